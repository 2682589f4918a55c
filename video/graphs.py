"""Where a backbone's ONNX graph comes from: a bundle, this machine's cache, a server, or torch."""

import logging
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias
from urllib.parse import quote

from foreact.core.errors import InputError, SetupError
from foreact.core.files import atomic
from foreact.core.info import Backbone
from foreact.core.manifest import BACKBONE
from foreact.video.crop import network_fingerprint

Download: TypeAlias = Callable[[Path], None]
"""Writes the graph to a path, or raises `InputError` if the server has none."""

_log = logging.getLogger(__name__)


def find_graph(
    backbone: Backbone, *, bundle: Path | None = None, download: Download | None = None
) -> Path:
    """The backbone's `name` may be a bundle too. What is downloaded or converted is cached."""
    cache = Path(os.environ.get("FOREACT_CACHE") or Path.home() / ".cache" / "foreact")
    # The fingerprint may come from a server, and must stay one name.
    cached = cache / f"backbone-{quote(network_fingerprint(backbone), safe='')}"
    for folder in (bundle, Path(backbone.name), cached):
        if folder and (folder / BACKBONE).is_file():
            return folder / BACKBONE
    with atomic(cached) as draft:
        draft.mkdir()
        _obtain(backbone, draft / BACKBONE, download)
    return cached / BACKBONE


def add_to_bundle(backbone: Backbone, bundle: Path, run: Path) -> None:
    """A run can also be exported where only its features are at hand."""
    try:
        graph = find_graph(backbone, bundle=run)
    except SetupError as error:
        _log.warning("warning: the bundle takes features, but holds no backbone: %s", error)
        return
    for file in graph.parent.glob(f"{BACKBONE}*"):  # Very large weights lie in a second file.
        shutil.copyfile(file, bundle / file.name)


def _obtain(backbone: Backbone, target: Path, download: Download | None) -> None:
    if download:
        from foreact.video.encoder import PictureEncoder

        with suppress(InputError):
            download(target)
            PictureEncoder(backbone, target, "cpu")  # Only the right graph may enter the cache.
            return
    try:
        from foreact.video.networks import convert

        convert(backbone, target)
    except ModuleNotFoundError as error:
        raise SetupError(
            f"converting the backbone {backbone.name} needs {error.name}. Install the [video] "
            "extra, or run `foreact export BUNDLE --out BUNDLE` on a machine that has it"
        ) from None
