"""Who is in a recording, and which recordings are held out."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from foreact.core.errors import DataError, quoted

MIN_SUBJECTS = 4


def subjects_from_names(names: Iterable[str]) -> dict[str, str]:
    """A name up to the end of its first number: P03 in P03_cam01_tea, rgb-01 in rgb-01-2.

    Where that makes too few groups to cut between, each recording is its own subject.
    """
    subjects = {name: re.sub(r"(?<=\d)\D.*", "", name, count=1) for name in names}
    if len(set(subjects.values())) < MIN_SUBJECTS:
        return {name: name for name in subjects}
    return subjects


def subject_hash(subject: str) -> float:
    """A subject's fixed place in [0, 1), the same on every machine and in every release."""
    return int.from_bytes(hashlib.sha256(subject.encode()).digest()[:6]) / 2**48


def choose_split(path: Path, splits: Sequence[str], split: int | str | None) -> str:
    """The one of a dataset's `splits` that was asked for, or the only one."""
    if split is None and len(splits) == 1:
        return splits[0]
    if str(split) not in splits:
        got = "none" if split is None else quoted(split)
        raise DataError(f"{path}: expected --split with one of {', '.join(splits)}, got {got}")
    return str(split)
