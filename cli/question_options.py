"""A question, as the options of `predict`, `stream` and `bridge`."""

from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

if TYPE_CHECKING:
    from collections.abc import Collection

    from foreact.core.question import QuestionFields

DEFAULT_LEAD = 8.0


class OutputName(StrEnum):
    timeline = "timeline"
    set = "set"
    at = "at"
    when = "when"
    next = "next"


def _repeated(name: str, metavar: str, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=f"{help} Repeatable.")


@dataclass(frozen=True, kw_only=True)
class QuestionOptions:
    horizon: Annotated[
        list[float] | None,
        typer.Option(metavar="T", help="Seconds after now; repeat it for --output at."),
    ] = None
    output: Annotated[
        list[OutputName] | None,
        typer.Option(help="Repeatable. Default: timeline, or at for several horizons."),
    ] = None
    action: Annotated[list[str] | None, _repeated("--action", "ACTION", "Say when it begins.")] = (
        None
    )
    group: Annotated[
        list[str] | None, _repeated("--group", "NAME=A,B", "Say when the first of these begins.")
    ] = None
    quantile: Annotated[
        list[float] | None, _repeated("--quantile", "Q", "For when and next; 0.1, 0.5 and 0.9.")
    ] = None
    watch: Annotated[
        list[str] | None, _repeated("--watch", "[NAME=]A,B", "Alert before the first of these.")
    ] = None
    lead: Annotated[
        list[float] | None,
        typer.Option(metavar="S", help="Seconds of warning, for all or for each watch. Default 8."),
    ] = None
    alert_threshold: Annotated[
        list[float] | None,
        typer.Option(metavar="P", help="For all or for each watch. Default: the model's own."),
    ] = None
    top_k: Annotated[int | None, typer.Option(help="How many actions to list.")] = None
    threshold: Annotated[float | None, typer.Option(help="The least probability, for set.")] = None
    exclude: Annotated[list[str] | None, _repeated("--exclude", "ACTION", "Rule it out.")] = None
    balanced: Annotated[bool, typer.Option("--balanced", help="Weigh rare actions up.")] = False

    def fields(self, known: "Collection[str]") -> "QuestionFields":
        """Those that were given. A name in `known` is one action, whatever signs it holds."""
        from foreact.core.errors import InputError, quoted

        horizons, outputs = self.horizon or [], [it.value for it in self.output or ()]
        if not outputs and len(horizons) > 1:
            outputs = ["at", "when"] if self.action or self.group else ["at"]
        groups = dict(_named(text, known) for text in self.group or ())
        if len(groups) < len(self.group or ()):
            raise InputError(f"--group: expected different names, got {quoted(self.group)}")
        named = [_named(text, known) for text in self.watch or ()]
        leads = _for_each_watch("--lead", self.lead, len(named))
        thresholds = _for_each_watch("--alert-threshold", self.alert_threshold, len(named))
        watches = [
            {"name": name, "actions": actions, "threshold": threshold}
            | {"lead": DEFAULT_LEAD if lead is None else lead}
            for (name, actions), lead, threshold in zip(named, leads, thresholds, strict=True)
        ]
        fields = {
            "horizon": horizons[0] if len(horizons) == 1 else horizons,
            "output": outputs,
            "actions": self.action,
            "groups": groups or None,
            "quantiles": self.quantile,
            "watch": watches,
            "top_k": self.top_k,
            "threshold": self.threshold,
            "exclude": self.exclude,
            "balanced": self.balanced or None,
        }
        return cast("QuestionFields", {k: v for k, v in fields.items() if v not in (None, [])})


def _named(text: str, known: "Collection[str]") -> tuple[str, list[str]]:
    """`NAME=A,B`, or `A,B`, which is then its own name."""
    import csv

    name, equals, members = text.partition("=")
    if text in known or not equals:
        name, members = text[:128], text
    if members in known:
        return name.strip(), [members]
    actions = next(csv.reader([members.replace("\n", " ")], skipinitialspace=True), [])
    return name.strip(), [action.strip() for action in actions]


def _for_each_watch(option: str, values: list[float] | None, watches: int) -> list[float | None]:
    from foreact.core.errors import InputError

    if not values:
        return [None] * watches
    if not watches or len(values) not in (1, watches):
        raise InputError(
            f"{option}: expected it once for all of --watch, or once for each, "
            f"got it {len(values)} times for {watches}"
        )
    return [*values] * (watches // len(values))
