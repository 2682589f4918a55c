"""An activity that the `trained` model knows, at 1 fps, and watches that it sets off."""

from tests.synthetic import SCRIPT

SCRIPTED = [action for action, seconds in SCRIPT for _ in range(seconds)]
WATCH = [
    {"name": action, "actions": [action], "lead": 4, "threshold": 0.3}
    for action in ("cut", "mix", "serve")
]


def alerts_of(predictions):
    return [(alert.name, alert.state) for it in predictions if it for alert in it.alerts]


def unbroken(model):
    """The prediction after each step."""
    stream = model.stream(fps=1, watch=WATCH)
    predictions = [stream.send(labels=[label]) for label in SCRIPTED]
    assert {("mix", "raised"), ("mix", "began")} <= set(alerts_of(predictions))
    return predictions
