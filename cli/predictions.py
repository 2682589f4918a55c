"""Predictions, as the terminal shows them."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from foreact.cli.terminal import print_json, print_table
from foreact.core.display import plain, say

if TYPE_CHECKING:
    from foreact.core.input.stream import LivePrediction
    from foreact.core.prediction import Alert, Guess, Prediction
    from foreact.core.question import Question

UNFAMILIAR = 0.01

Table = tuple[list[str], list[tuple[str, Sequence[float | None], float]]]
"""Its headings, and for each row an action, seconds and a probability."""


def print_prediction(prediction: "Prediction", question: "Question", *, json: bool) -> None:
    if json:
        print_json(prediction.fields())
        return
    now = prediction.current
    print(plain(f"After {prediction.observed:g} s: {now.action} ({now.probability:.0%})"))
    if _unfamiliar(prediction):
        print("UNFAMILIAR: this input is unlike the training data. Do not trust the answer.")
    if prediction.next is not None:
        print(f"It ends {_countdown(prediction.next.seconds, question)}.")
    for alert in prediction.alerts or ():
        print(plain(_alert(alert, question)))
    if prediction.alerts == []:
        print("No alert.")
    for headings, rows in _tables(prediction, question):
        print()
        print_table(
            [*headings, "probability"],
            ([action, *map(_number, times), f"{chance:.0%}"] for action, times, chance in rows),
        )


def print_line(prediction: "LivePrediction | None", question: "Question", *, json: bool) -> None:
    """A line for the step, and one for each alert."""
    if prediction is None:
        return
    if prediction.new_version:
        say(f"now answered by version {prediction.version} of {prediction.model}")
    if json:
        print_json(prediction.fields())
        return
    time = f"{prediction.observed:7.1f} s  "
    line = time + prediction.current.action + ("  [UNFAMILIAR]" if _unfamiliar(prediction) else "")
    if question.outputs:
        line += f"  ->  {' | '.join(_phrases(prediction, question)) or 'nothing new'}"
    for text in (line, *(time + _alert(alert, question) for alert in prediction.alerts or ())):
        print(plain(text), flush=True)


def _tables(prediction: "Prediction", question: "Question") -> Iterator[Table]:
    if prediction.next is not None:
        yield ["next action"], [(it.action, [], it.probability) for it in prediction.next.actions]
    if prediction.when is not None:
        headings = [f"{quantile * 100:g}% by (s)" for quantile in question.quantiles]
        yield (
            ["action", *headings],
            [(it.action, it.seconds, it.probability) for it in prediction.when],
        )
    if prediction.timeline is not None:
        spans = prediction.timeline
        headings = ["action", "from (s)", "to (s)"]
        yield headings, [(it.action, [it.start, it.end], it.probability) for it in spans]
    if prediction.set is not None:
        headings = ["action", "begins in (s)"]
        yield headings, [(it.action, [it.start], it.probability) for it in prediction.set]
    if prediction.at is not None:
        guesses = [(it, moment.horizon) for moment in prediction.at for it in moment.actions]
        yield ["action", "in (s)"], [(it.action, [time], it.probability) for it, time in guesses]


def _phrases(prediction: "Prediction", question: "Question") -> Iterator[str]:
    if (following := prediction.next) is not None:
        yield f"ends {_countdown(following.seconds, question)}, then {_guesses(following.actions)}"
    for it in prediction.when or ():
        yield f"{it.action} {_countdown(it.seconds, question)} {it.probability:.0%}"
    for span in prediction.timeline or ():
        yield f"{span.action} {span.start:g}-{span.end:g} s {span.probability:.0%}"
    for onset in prediction.set or ():
        yield f"{onset.action} in {onset.start:.0f} s {onset.probability:.0%}"
    for moment in prediction.at or ():
        yield f"in {moment.horizon:g} s: {_guesses(moment.actions)}"


def _alert(alert: "Alert", question: "Question") -> str:
    if alert.state != "raised":
        return f"ALERT {alert.name} {alert.state}"
    countdown = _countdown(alert.seconds, question)
    return f"ALERT {alert.name} raised: {alert.probability:.0%}, {countdown}"


def _countdown(seconds: Sequence[float | None], question: "Question") -> str:
    """The time of the middle quantile, with those of the lowest and the highest."""
    by_quantile = sorted(zip(question.quantiles, seconds, strict=True), key=lambda pair: pair[0])
    times = [time for _, time in by_quantile]
    if len(times) == 2 and times[0] is not None:
        return f"in {times[0]:.0f} s to " + ("later" if times[1] is None else f"{times[1]:.0f} s")
    first, middle, last = times[0], times[len(times) // 2], times[-1]
    if first is None:
        return "past the horizon"
    if middle is None:
        return f"in {first:.0f} s or later"
    if len(times) == 1:
        return f"in {middle:.0f} s"
    return f"in {middle:.0f} s ({first:.0f} to {'later' if last is None else f'{last:.0f}'})"


def _guesses(guesses: "Sequence[Guess]") -> str:
    return ", ".join(f"{it.action} {it.probability:.0%}" for it in guesses)


def _number(seconds: float | None) -> str:
    return "later" if seconds is None else f"{round(seconds, 2 if seconds < 1 else 1):g}"


def _unfamiliar(prediction: "Prediction") -> bool:
    return prediction.familiar is not None and prediction.familiar < UNFAMILIAR
