"""Predictions, as the terminal shows them."""

from typing import TYPE_CHECKING

from foreact.cli.terminal import plain, print_json, print_table, say

if TYPE_CHECKING:
    from foreact.core.input.stream import LivePrediction
    from foreact.core.prediction import Prediction


def print_prediction(prediction: "Prediction", *, json: bool) -> None:
    if json:
        print_json(prediction.fields())
        return
    now = prediction.current
    print(plain(f"After {prediction.observed:g} s: {now.action} ({now.probability:.0%})\n"))
    if prediction.at is not None:
        header = ["action", "in (s)"]
        rows = [(it, [moment.horizon]) for moment in prediction.at for it in moment.actions]
        cells = [(it.action, times, it.probability) for it, times in rows]
    elif prediction.set is not None:
        header = ["action", "begins in (s)"]
        cells = [(it.action, [round(it.start, 1)], it.probability) for it in prediction.set]
    else:
        header = ["action", "from (s)", "to (s)"]
        cells = [
            (it.action, [it.start, it.end], it.probability) for it in prediction.timeline or []
        ]
    print_table(
        [*header, "probability"],
        ([action, *(f"{t:g}" for t in times), f"{chance:.0%}"] for action, times, chance in cells),
    )


def print_line(prediction: "LivePrediction | None", *, json: bool) -> None:
    if prediction is None:
        return
    if prediction.new_version:
        say(f"now answered by version {prediction.version} of {prediction.model}")
    if json:
        print_json(prediction.fields())
        return
    if prediction.at is not None:
        ahead = [
            f"in {moment.horizon:g} s: "
            + ", ".join(f"{it.action} {it.probability:.0%}" for it in moment.actions)
            for moment in prediction.at
        ]
    elif prediction.set is not None:
        ahead = [f"{it.action} in {it.start:.0f} s {it.probability:.0%}" for it in prediction.set]
    else:
        ahead = [
            f"{it.action} {it.start:g}-{it.end:g} s {it.probability:.0%}"
            for it in prediction.timeline or []
        ]
    line = f"{prediction.observed:7.1f} s  {prediction.current.action}  ->  {' | '.join(ahead)}"
    print(plain(line if ahead else f"{line}nothing new"), flush=True)
