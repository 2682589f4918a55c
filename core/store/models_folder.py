"""A models folder: bundles at `NAME/VERSION/`, and `NAME/current.json` to say which one serves.

A version is whole on disk before the pointer names it, and the pointer is replaced in one rename,
so readers need no lock and a kill at any point leaves a whole version current.
"""

import re
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

from foreact.core.errors import BundleError, InputError, quoted
from foreact.core.manifest import NAME_PATTERN, Manifest, Name, read_versioned

FORMAT = 1
POINTER = "current.json"


class Pointer(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: int = FORMAT
    history: tuple[Name, ...] = Field(min_length=1, description="Oldest first; the last serves.")
    rolled_back: tuple[Name, ...] = ()
    vocabularies: tuple[tuple[str, ...], ...] = Field(
        default=(), description="Of a label model's versions, which clients may outlast."
    )

    @property
    def version(self) -> str:
        return self.history[-1]


def names(models: Path) -> list[str]:
    """The names that have a published version."""
    found = (pointer.parent.name for pointer in models.glob(f"*/{POINTER}"))
    return sorted(name for name in found if re.fullmatch(NAME_PATTERN, name))


def read_pointer(models: Path, name: str) -> Pointer | None:
    path = home(models, name) / POINTER
    return read_versioned(Pointer, path, FORMAT) if path.exists() else None


def current(models: Path, name: str) -> Path | None:
    """The bundle that serves `name`, or None if none was ever published."""
    pointer = read_pointer(models, name)
    return None if pointer is None else models / name / pointer.version


def vocabularies(models: Path, name: str) -> list[tuple[str, ...]]:
    """The input actions of every label model ever published as `name`, the newest last."""
    if (pointer := read_pointer(models, name)) is None:
        return []
    found = []
    # The pointer has none of the versions that release 0.1 published.
    for version in (*pointer.rolled_back, *pointer.history):
        with suppress(BundleError):
            found.append(Manifest.read(models / name / version).vocabulary)
    unlisted = dict.fromkeys(each for each in found if each and each not in pointer.vocabularies)
    return [*unlisted, *pointer.vocabularies]


def home(models: Path, name: str) -> Path:
    """The folder of `name`'s versions."""
    if not re.fullmatch(NAME_PATTERN, name):
        raise InputError(
            "name: expected up to 64 letters, digits, dots, dashes and underscores, starting "
            f"with a letter or digit, got {quoted(name)}"
        )
    return models / name
