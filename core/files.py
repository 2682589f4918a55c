"""Writes that a kill at any moment leaves whole or undone."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """A hidden path to build a file or folder at; it becomes `target` if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex[:8]}.{target.name}")
    aside = draft.with_name(f"{draft.name}.replaced")
    try:
        yield draft
        for path in (draft, *draft.rglob("*")):
            if path.is_file():
                with path.open("rb+") as file:
                    os.fsync(file.fileno())
        if draft.is_dir() and target.is_dir():  # A rename replaces a file, but no folder.
            target.rename(aside)
        draft.replace(target)
    finally:
        if aside.exists() and not target.exists():
            aside.rename(target)
        for leftover in (draft, aside):
            if leftover.is_dir():
                shutil.rmtree(leftover)
            leftover.unlink(missing_ok=True)
