"""One exception tree. Every message is written for the person who will read it."""

import reprlib
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

Parsed = TypeVar("Parsed", bound=BaseModel)


class ForeactError(Exception):
    """A failure with a stable `code` for programs and a message for people."""

    code = "error"

    def __init__(self, message: str, *, code: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        if code is not None:
            self.code = code


class InputError(ForeactError):
    """Frames, a question or an option that cannot be used as given."""

    code = "invalid_input"


class DataError(ForeactError):
    """A dataset, or one of its files, is wrong or ambiguous."""

    code = "invalid_data"


class BundleError(ForeactError):
    """A bundle, a run or a models folder cannot be read or written."""

    code = "invalid_bundle"


class SetupError(ForeactError):
    """The machine lacks a device or a package that was asked for."""

    code = "invalid_setup"


_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 80
_brief.maxlevel = 2


def quoted(value: object) -> str:
    """A user's value as short, escaped text that is safe in a message or a log line."""
    return _brief.repr(value)


def parse(kind: type[Parsed], fields: Any, *, error: type[ForeactError] = InputError) -> Parsed:
    """`fields` as a `kind`, or an `error` that says what was expected and what came."""
    try:
        return kind.model_validate(fields)
    except ValidationError as invalid:
        problems = invalid.errors(include_url=False)[:5]
        raise error("; ".join(_explain(problem) for problem in problems)) from None


def _explain(problem: Any) -> str:
    field = ".".join(str(part) for part in problem["loc"])
    if problem["type"] == "extra_forbidden":
        return f"unknown field {quoted(field)}"
    if problem["type"] == "missing":
        return f"{field} is required"
    if problem["type"] == "value_error":
        reason = str(problem["ctx"]["error"])
    else:
        reason = f"{problem['msg'][0].lower()}{problem['msg'][1:]}, got {quoted(problem['input'])}"
    return f"{field}: {reason}" if field else reason
