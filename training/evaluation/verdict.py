"""Training's last words: how good the model is on its validation recordings."""

from collections.abc import Iterator
from typing import Any

from foreact.core.display import Table
from foreact.core.info import Signature
from foreact.core.manifest import Provenance

LEAST_GAIN = 0.01
"""A smaller gain in a share, or as a share of an error, is no gain."""
USEFUL_F1 = 0.2
"""Below this, either most onsets get no warning or most alerts are false, by a wide margin."""
FEW = 4
HONEST_COVERAGE = (0.7, 0.9)


def verdict(signature: Signature, training: Provenance) -> str:
    scores, told = training.validation, signature.input == "features"
    holds = f"the {', '.join(signature.statistics)} of its frames" if told else "its last label"
    count = len(training.validated_on)
    parts = [
        f"A step is {signature.step:g} s and holds {holds}.\n"
        f"These scores are from {count} validation recording{'s' * (count != 1)}."
        + " So few can be far off; score the test side with `foreact evaluate`."
        * (count < FEW),
        "\n".join(_horizons(scores["horizons"])),
    ]
    if "timing" in scores:
        parts.append("\n".join(_timing(scores["timing"], told)))
    if scores.get("alerts"):
        parts.append("\n".join(_alerts(scores["alerts"], told)))
    return "\n\n".join(parts)


def _horizons(rows: list[dict[str, Any]]) -> Iterator[str]:
    gains = {f"{row['horizon']:g}": row["top1"] - row["repeat"] for row in rows}
    figures = {
        "model": [100.0 * row["top1"] for row in rows],
        "repeat the last action": [100.0 * row["repeat"] for row in rows],
    }
    yield Table("The action at each horizon, top-1, %", [f"{h} s" for h in gains], figures).text()
    for outcome, sign in (("beats", 1), ("loses to", -1)):
        if at := [horizon for horizon, gain in gains.items() if gain * sign > LEAST_GAIN]:
            yield f'The model {outcome} "repeat" at {", ".join(at)} s.'
    if max(gains.values(), default=0) <= LEAST_GAIN:
        yield 'It is no better than "repeat" at any horizon. More recordings may help.'


def _timing(timing: dict[str, Any], told: bool) -> Iterator[str]:
    baseline = "the usual order and lengths" + " of the true actions" * told
    rows, useless = {}, []
    for key, what, measure, scale in (
        ("next", "the next action", "top-1, %", 100.0),
        ("end_error", "the end of the action", "mean error, s", 1.0),
        ("remaining_error", "the time remaining", "mean error, s", 1.0),
    ):
        own, usual = timing.get(key), timing.get(f"{key}_baseline")
        if own is not None and usual is not None:
            rows[f"{what}, {measure}"] = [scale * own, scale * usual]
            if own <= usual + LEAST_GAIN if key == "next" else own >= usual * (1 - LEAST_GAIN):
                useless.append(what)
    yield Table("What comes next, and when", ["model", "baseline"], rows).text()
    yield f"The baseline goes by {baseline}."
    if useless:
        yield f"The model is no better than that at {' or '.join(useless)}."
    if (coverage := timing.get("coverage")) is not None:
        honest = HONEST_COVERAGE[0] <= coverage <= HONEST_COVERAGE[1]
        yield f"Its 10-90 % intervals hold {100 * coverage:.0f} % of the time" + (
            "." if honest else ", not 80 %: do not rely on them."
        )


def _alerts(rows: list[dict[str, Any]], told: bool) -> Iterator[str]:
    def figures(key: str, scale: float = 100.0) -> list[float | None]:
        return [None if row[key] is None else scale * row[key] for row in rows]

    timer = "a timer" + " that is told the true action" * told
    table = {
        "default threshold, %": figures("threshold"),
        "onsets warned of, %": figures("recall"),
        "alerts that are right, %": figures("precision"),
        "false alerts an hour": figures("false_an_hour", 1.0),
        "F1, %": figures("f1"),
        f"F1 of {timer}, %": figures("timer_f1"),
    }
    yield Table(
        "Alerts on every action, by lead", [f"{row['lead']:g} s" for row in rows], table
    ).text()
    leads: dict[str, list[str]] = {}
    for row in rows:
        f1 = row["f1"] or 0
        if f1 < USEFUL_F1:
            words = "are useless: they miss most onsets, or most are false"
        elif f1 <= (row["timer_f1"] or 0) + LEAST_GAIN:
            words = f"are no better than {timer}"
        else:
            words = f"beat {timer}"
        leads.setdefault(words, []).append(f"{row['lead']:g}")
    for words, at in leads.items():
        yield f"Alerts {', '.join(at)} s ahead {words}."
