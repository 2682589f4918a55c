"""A models folder: bundles at `NAME/VERSION/`, and `NAME/current.json` to say which one serves.

A version is whole on disk before the pointer names it, and the pointer is replaced in one rename,
so readers need no lock and a kill at any point leaves a whole version current.
"""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import EllipsisType

from pydantic import BaseModel, ConfigDict, Field

from foreact.core.errors import BundleError, InputError, quoted
from foreact.core.files import atomic
from foreact.core.info import Signature
from foreact.core.manifest import MANIFEST, NAME_PATTERN, Manifest, Name, read_versioned

FORMAT = 1
POINTER = "current.json"
LOCK_SECONDS = 60


class Pointer(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: int = FORMAT
    history: tuple[Name, ...] = Field(min_length=1, description="Oldest first; the last serves.")
    rolled_back: tuple[Name, ...] = ()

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


def home(models: Path, name: str) -> Path:
    """The folder of `name`'s versions."""
    if not re.fullmatch(NAME_PATTERN, name):
        raise InputError(
            "name: expected up to 64 letters, digits, dots, dashes and underscores, starting "
            f"with a letter or digit, got {quoted(name)}"
        )
    return models / name


def publish(
    bundle: Path,
    models: Path,
    name: str,
    *,
    replaces: str | EllipsisType | None = ...,
    new_labels: bool = False,
) -> Manifest:
    """Copy `bundle` in and make it current, unless that would break the clients of `name`.

    Given `replaces`, a version or None, it is refused if anything else has become current. With
    `new_labels`, a label model may append actions to its input; servers pad the narrower rows.
    """
    manifest = _whole(bundle)
    if (models / MANIFEST).exists():
        raise BundleError(f"expected a models folder at {models}, found a bundle")
    with _locked(home(models, name)) as folder:
        pointer = read_pointer(models, name)
        history, rolled_back = (pointer.history, pointer.rolled_back) if pointer else ((), ())
        version, serving = manifest.version, pointer and pointer.version
        if replaces not in (..., serving):
            raise BundleError(
                f"expected {name} to be at version {replaces}, but it is now at {serving}",
                code="superseded",
            )
        if (before := _newest_readable(folder, history)) is not None:
            _check_compatible(name, before, manifest, new_labels)
        _copy(bundle, manifest, folder / version)
        history = (*(older for older in history if older != version), version)
        rolled_back = tuple(other for other in rolled_back if other != version)
        _point(folder, Pointer(history=history, rolled_back=rolled_back))
    return manifest


def rollback(models: Path, name: str) -> Manifest:
    """Withdraw the current version of `name`, and return the one before it, which now serves."""
    if read_pointer(models, name) is None:
        known = ", ".join(names(models)) or "none"
        raise BundleError(f"expected a name published in {models} ({known}), got {quoted(name)}")
    with _locked(models / name) as folder:
        pointer = read_versioned(Pointer, folder / POINTER, FORMAT)
        *history, withdrawn = pointer.history
        if not history:
            raise BundleError(f"{name} has no version before {withdrawn} to roll back to")
        manifest = _whole(folder / history[-1])
        rolled_back = (*pointer.rolled_back, withdrawn)
        _point(folder, Pointer(history=tuple(history), rolled_back=rolled_back))
    return manifest


def input_changes(old: Signature, new: Signature) -> list[str]:
    """Why steps made for `old` would not suit `new`. Class scores may gain or lose a tail."""
    labels = old.input == new.input == "labels"
    changes = [
        f"{field} from {getattr(old, field)} to {getattr(new, field)}"
        for field in (("step",) if labels else ("input", "feature_dim", "step"))
        if getattr(old, field) != getattr(new, field)
    ]
    shared = min(old.feature_dim, new.feature_dim)
    if labels and old.actions[:shared] != new.actions[:shared]:
        changes.append("the order of the actions that its class scores stand for")
    if not labels and old.columns and new.columns and old.columns != new.columns:
        changes.append("the names or the order of its feature columns")
    # A backbone's name only says where it is kept.
    before, after = (
        model.backbone and (model.backbone.fingerprint, model.backbone.fps) for model in (old, new)
    )
    if before != after:
        changes.append("the backbone that makes its features")
    return changes


def _newest_readable(folder: Path, history: tuple[str, ...]) -> Manifest | None:
    """A broken current version must not stop the publish that replaces it."""
    for version in reversed(history):
        with suppress(BundleError):
            return Manifest.read(folder / version)
    return None


def _check_compatible(name: str, old: Signature, new: Signature, new_labels: bool) -> None:
    """Clients pool, order and keep their frames by these, and cannot know of a change."""
    changes, added = input_changes(old, new), new.feature_dim - old.feature_dim
    if old.input == new.input == "labels" and (added < 0 or (added and not new_labels)):
        changes.append(f"feature_dim from {old.feature_dim} to {new.feature_dim}")
    if new.context > old.context:
        changes.append(f"context from {old.context:g} s to a longer {new.context:g} s")
    if changes:
        raise BundleError(
            f"this bundle would break the clients of {name}: it changes {'; '.join(changes)}. "
            "Publish it under a new name",
            code="incompatible_bundle",
        )


@contextmanager
def _locked(folder: Path) -> Iterator[Path]:
    import filelock  # Slow to import, and a server only reads.

    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / ".lock").acquire(LOCK_SECONDS)
    except filelock.Timeout:
        raise BundleError(f"another command is changing {folder}; try again later") from None
    with lock:
        # What `atomic` was building when its publisher was killed.
        drafts = "." + "[0-9a-f]" * 8
        for draft in folder.glob(f"{drafts}.{POINTER}"):
            draft.unlink()
        for draft in filter(Path.is_dir, folder.glob(f"{drafts}.*")):
            shutil.rmtree(draft)
        yield folder


def _whole(bundle: Path) -> Manifest:
    manifest = Manifest.read(bundle)
    manifest.verify(bundle)
    return manifest


def _copy(bundle: Path, manifest: Manifest, target: Path) -> None:
    with suppress(BundleError):  # Absent, or damaged: publishing a version again mends it.
        if _whole(target).files == manifest.files:
            return
    with atomic(target) as draft:
        draft.mkdir()
        for file in (*manifest.files, MANIFEST):
            shutil.copyfile(bundle / file, draft / file)
        manifest.verify(draft)
        shutil.rmtree(target, ignore_errors=True)


def _point(folder: Path, pointer: Pointer) -> None:
    with atomic(folder / POINTER) as draft:
        draft.write_text(pointer.model_dump_json(indent=1) + "\n", "utf-8")
