"""Options that several commands share, declared once as the fields of a dataclass."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each parameter whose type is a dataclass as that class's fields, and hand the
    command one object. A parameter of the command replaces the field of the same name."""
    own = inspect.signature(command).parameters
    groups: dict[str, list[str]] = {}
    shown = []
    for name, parameter in own.items():
        if dataclasses.is_dataclass(group := parameter.annotation) and isinstance(group, type):
            fields = [f for f in inspect.signature(group).parameters.values() if f.name not in own]
            groups[name] = [field.name for field in fields]
            shown += fields
        else:
            shown.append(parameter)

    @functools.wraps(command)
    def run(**given: Any) -> None:
        made = {
            name: own[name].annotation(**{field: given.pop(field) for field in fields})
            for name, fields in groups.items()
        }
        command(**given, **made)

    shown = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in shown]
    run.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in shown}
    return run
