"""`when`, `next` and alerts, over the wire."""

import json

import pytest

from foreact.core.prediction import raised_after, read_prediction
from foreact.runtime import load
from tests.compare import assert_same
from tests.server.talk import FEATURES, LABELS, following, frames, post, post_npy, problem, stream

# So low a threshold raises the watch whenever its action is not under way.
WATCH = [{"name": "knife, #1", "actions": ["cut"], "lead": 4, "threshold": 1e-6}]
EVERYTHING = {
    "horizon": [3, 20],
    "output": ["at", "set", "timeline", "when", "next"],
    "actions": ["mix", "<end>"],
    "groups": {"either, or": ["cut", "take"]},
    "quantiles": [0.2, 0.6],
    "watch": WATCH,
}
SCRIPT = ["take", "take", "cut", "cut", "mix", "mix", "cut"]


def changes(replies):
    return [(reply["observed"], alert["state"]) for reply in replies for alert in reply["alerts"]]


@pytest.mark.parametrize("raised", [[], [WATCH[0]["name"]]])
def test_json_a_query_string_and_a_stream_answer_every_output_as_in_process(server, local, raised):
    rows, question = frames(9), {**EVERYTHING, "raised": raised}
    expected = local.anticipate(rows, fps=1, **question)
    assert_same(post(server, model=FEATURES, features=rows, **question).json(), expected)
    as_text = {name: json.dumps(question[name]) for name in ("groups", "watch")}
    query = question | as_text | {"quantiles": "0.2,0.6"}
    assert_same(post_npy(server, rows, **query).json(), expected)
    with stream(server, model=FEATURES, **question) as talk:
        assert_same(talk(rows), expected)


@pytest.mark.parametrize(
    ("question", "words"),
    [
        ({"output": "when", "actions": ["fly"]}, "'fly'"),
        ({"groups": {"some": ["fly"]}}, "'fly'"),
        ({"output": "next", "quantiles": [1]}, "quantiles"),
        ({"watch": [WATCH[0] | {"lead": 61}]}, "max_horizon"),
        ({"watch": [WATCH[0] | {"name": str(number)} for number in range(1025)]}, "1024"),
        ({"watch": WATCH, "raised": ["other"]}, "'other'"),
    ],
)
def test_a_bad_question_is_refused_with_its_cause(server, question, words):
    status, _, message = problem(post(server, model=LABELS, labels=["take"], **question))
    assert (status, words in message) == (422, True), message
    with stream(server, model=LABELS) as talk:
        talk(type="frames", labels=["take"])
        assert talk(type="query", horizon=5, **question)["error"]["message"] == message


def test_each_alert_comes_once_to_a_sender_that_loses_replies_and_to_its_follower(server, bundle):
    with load(bundle()).stream(fps=1, watch=WATCH) as local:
        unbroken = [
            (prediction.observed, alert.state)
            for prediction in (local.send(labels=[label]) for label in SCRIPT)
            for alert in prediction.alerts
        ]
    assert [state for _, state in unbroken] == ["raised", "began"] * 2

    start = {"model": LABELS, "watch": WATCH, "stream": "lossy", "activity": "one"}
    raised, replies = frozenset(), []
    with following(server, "lossy") as events:
        for answered, label in enumerate(SCRIPT):
            for _ in ("the reply is lost", "it arrives"):
                with stream(server, **start, answer_from=answered, raised=list(raised)) as talk:
                    if answered:
                        assert talk(type="frames", labels=SCRIPT[:answered])["type"] == "ack"
                    reply = talk(type="frames", labels=[label])
            raised = raised_after(raised, read_prediction(reply).alerts)
            replies.append(reply)
        followed = [events.next()[1] for _ in 2 * SCRIPT]
    assert changes(replies) == changes(followed) == unbroken


def test_a_watch_stays_raised_over_a_query_but_not_over_a_reset(server):
    before = server.metric("foreact_alerts_total", model=LABELS, state="raised")
    with stream(server, model=LABELS, watch=WATCH) as talk:
        replies = [talk(type="frames", labels=["take"]), talk(type="query", watch=WATCH)]
        talk(type="reset")
        replies.append(talk(type="frames", labels=["take", "take"]))
    assert changes(replies) == [(1, "raised"), (2, "raised")]
    assert server.metric("foreact_alerts_total", model=LABELS, state="raised") == before + 2
