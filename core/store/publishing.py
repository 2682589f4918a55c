"""Changing which version of a name serves: `foreact publish` and `rollback`."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import EllipsisType

import filelock

from foreact.core.errors import BundleError, quoted
from foreact.core.files import atomic
from foreact.core.manifest import MANIFEST, Manifest, read_versioned
from foreact.core.store.compatibility import breaking_changes
from foreact.core.store.models_folder import (
    FORMAT,
    POINTER,
    Pointer,
    home,
    names,
    read_pointer,
    vocabularies,
)

LOCK_SECONDS = 60


def publish(
    bundle: Path,
    models: Path,
    name: str,
    *,
    replaces: str | EllipsisType | None = ...,
) -> Manifest:
    """Copy `bundle` in and make it current, unless that would break the clients of `name`.

    Given `replaces`, a version or None, it is refused if anything else has become current.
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
        before = _newest_readable(folder, history)
        if before and (changes := breaking_changes(before, manifest)):
            raise BundleError(
                f"this bundle would break the clients of {name}: it {'; it '.join(changes)}. "
                "Publish it under a new name",
                code="incompatible_bundle",
            )
        known = [each for each in vocabularies(models, name) if each != manifest.vocabulary]
        known += [manifest.vocabulary] if manifest.vocabulary else []
        _copy(bundle, manifest, folder / version)
        history = (*(older for older in history if older != version), version)
        rolled_back = tuple(other for other in rolled_back if other != version)
        _point(folder, Pointer(history=history, rolled_back=rolled_back, vocabularies=tuple(known)))
    return manifest


def rollback(models: Path, name: str) -> Manifest:
    """Withdraw the current version of `name`, and return the one before it, which now serves."""
    if read_pointer(models, name) is None:
        published = ", ".join(names(models)) or "none"
        raise BundleError(
            f"expected a name published in {models} ({published}), got {quoted(name)}"
        )
    with _locked(models / name) as folder:
        pointer = read_versioned(Pointer, folder / POINTER, FORMAT)
        *history, withdrawn = pointer.history
        if not history:
            raise BundleError(f"{name} has no version before {withdrawn} to roll back to")
        manifest = _whole(folder / history[-1])
        rolled_back = (*pointer.rolled_back, withdrawn)
        known = tuple(vocabularies(models, name))
        _point(folder, Pointer(history=tuple(history), rolled_back=rolled_back, vocabularies=known))
    return manifest


def _newest_readable(folder: Path, history: tuple[str, ...]) -> Manifest | None:
    """A broken current version must not stop the publish that replaces it."""
    for version in reversed(history):
        with suppress(BundleError):
            return Manifest.read(folder / version)
    return None


@contextmanager
def _locked(folder: Path) -> Iterator[Path]:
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
