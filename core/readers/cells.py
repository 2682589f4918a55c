"""Numbers and times as people write them."""

import re
import unicodedata
from collections.abc import Collection, Iterable

MISSING = frozenset(("", "-", "nan", "-nan", "na", "n/a", "#n/a", "<na>", "null", "none"))
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+|(?i:inf|infinity))([eE][-+]?\d+)?")
GROUPED = re.compile(r"-?[1-9]\d{0,2}([., '])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
CLOCK = re.compile(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]?\d(?:[.,]\d*)?)")
MAX_SECONDS = 1e7

_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
_NEGATIVE = re.compile(r"^\(([\d., ]+)\)$|^([\d., ]+)-$")
_DECIMALS = re.compile(r"([.,])\d+([eE][-+]?\d+)?$")


def decimal_marks(cells: Iterable[str], separator: str) -> set[str]:
    """The marks that a file plainly uses before decimals, going by these of its numbers."""
    plain = (
        _DECIMALS.search(cell) for cell in map(respelled, cells) if not _THOUSANDS.fullmatch(cell)
    )
    marks = {match[1] for match in plain if match}
    return marks or ({"."} if separator in ("", ",") else {".", ","})


def respelled(text: str) -> str:
    """With plain digits and spaces, and a plain minus sign in front."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("\u2212", "-")
    return _NEGATIVE.sub(r"-\1\2", text) if text.endswith(("-", ")")) else text


def number(text: str, marks: Collection[str]) -> float:
    """Raises a `ValueError` that says what was expected."""
    text = respelled(text)
    if _THOUSANDS.fullmatch(text) and text[-4] not in marks:
        raise ValueError(f"a number in which {text[-4]!r} cannot be a thousands mark")
    if NUMBER.fullmatch(text):
        return float(text.replace(",", "."))
    if grouped := GROUPED.fullmatch(text):
        return float(text.replace(grouped[1], "").replace(",", "."))
    raise ValueError("a number")


def seconds(text: str, marks: Collection[str]) -> float:
    """A `number`, or m:ss.f or h:mm:ss.f."""
    text = respelled(text).removesuffix("s").rstrip()
    if clock := CLOCK.fullmatch(text):
        hours, minutes, rest = (float(part.replace(",", ".")) for part in clock.groups("0"))
        value = hours * 3600 + minutes * 60 + rest
    elif text.startswith("-") or not (NUMBER.fullmatch(text) or GROUPED.fullmatch(text)):
        raise ValueError("seconds from 0 up, or h:mm:ss.f")
    else:
        value = number(text, marks)
    if value > MAX_SECONDS:
        raise ValueError("a time since the start of the recording")
    return value
