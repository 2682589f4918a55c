"""The models on offer, kept in step with the models folders."""

import weakref
from contextlib import suppress
from pathlib import Path

from foreact.core.errors import BundleError, ForeactError, SetupError, quoted
from foreact.core.manifest import MANIFEST, WEIGHTS
from foreact.core.store import models_folder
from foreact.runtime.model import EMBEDDED, locate
from foreact.server import metrics
from foreact.server.heap import return_memory
from foreact.server.loaded_model import LoadedModel
from foreact.server.logs import log
from foreact.server.settings import Settings


class Catalog:
    """`refresh` runs in a thread. It replaces `models` whole, so readers need no lock."""

    def __init__(self, settings: Settings) -> None:
        self.models: dict[str, LoadedModel] = {}
        self.rolled_back: dict[str, tuple[str, ...]] = {}
        """For each name, the versions that its streams must leave."""
        self._settings = settings
        self.folders: list[Path] = []
        self._owners: dict[str, Path] = {}
        self._seen: dict[Path, object] = {}
        self._freed = False
        for path in map(locate, settings.paths or EMBEDDED.values()):
            if (path / MANIFEST).exists() or (path / WEIGHTS).exists():
                self._add_bundle(path)
            elif path.is_dir():
                self._add_folder(path)
            else:
                raise BundleError(f"expected a bundle or a models folder at {path}, found neither")
        self.refresh(starting=True)

    @property
    def default(self) -> str | None:
        models = self.models
        return next(iter(models)) if len(models) == 1 or not self._settings.paths else None

    def find(self, name: str | None) -> LoadedModel:
        models = self.models
        if loaded := models.get((self.default or "") if name is None else name):
            return loaded
        if not models:
            raise ForeactError("no model has been published yet", code="not_ready")
        expected = f"model: expected one of {', '.join(models)}"
        if name is None:
            raise ForeactError(f"{expected}, got none", code="model_required")
        raise ForeactError(
            f"{expected}, got the unknown model {quoted(name)}", code="unknown_model"
        )

    def refresh(self, *, starting: bool = False) -> None:
        """Load whatever was published or rolled back. A bad bundle changes nothing."""
        for folder in self.folders:
            names = models_folder.names(folder)
            for name in names:
                try:
                    self._follow(folder, name)
                except Exception as error:
                    if starting and isinstance(error, SetupError):
                        raise
                    metrics.MODEL_LOADS.labels("refused").inc()
                    metrics.MODEL_REFUSED.labels(name).set(1)
                    log("model_refused", "error", model=name, reason=str(error))
                    if name not in self.models:
                        self._fall_back(folder, name)
            for name, owner in list(self._owners.items()):
                # A folder that has vanished whole is more likely unmounted than emptied on purpose.
                if owner == folder and names and not (folder / name).exists():
                    self._remove(name)
        if self._freed:
            self._freed = False
            return_memory()

    def _add_bundle(self, bundle: Path) -> None:
        loaded = LoadedModel(bundle, self._settings)
        self._claim(loaded.info.name, bundle)
        self._swap(loaded)

    def _add_folder(self, folder: Path) -> None:
        if (folder / models_folder.POINTER).exists():
            raise BundleError(f"{folder} holds one name's versions; serve {folder.parent} instead")
        if not models_folder.names(folder):
            if stray := next(folder.glob(f"*/{MANIFEST}"), None):
                raise BundleError(
                    f"nothing is published in {folder}; serve {stray.parent} itself, "
                    "or `foreact publish` it"
                )
            log("waiting_for_models", "warning", folder=str(folder))
        self.folders.append(folder)

    def _claim(self, name: str, path: Path) -> None:
        if (owner := self._owners.setdefault(name, path)) != path:
            raise SetupError(f"both {owner} and {path} hold a model named {name}")

    def _follow(self, folder: Path, name: str) -> None:
        home = folder / name
        version = None
        with suppress(BundleError):
            version = models_folder.current(folder, name)
        # A refused bundle is tried again when its files change, as when a copy completes.
        look = _look(home / models_folder.POINTER, *(version.glob("*") if version else ()))
        if self._seen.get(home) == look:
            return
        self._seen[home] = look
        self._claim(name, folder)
        if (pointer := models_folder.read_pointer(folder, name)) is None:
            return
        if name not in self.models or self.models[name].info.version != pointer.version:
            self._swap(self._load(folder, name, pointer.version))
        self.rolled_back[name] = pointer.rolled_back
        metrics.MODEL_REFUSED.labels(name).set(0)

    def _fall_back(self, folder: Path, name: str) -> None:
        """A replica that starts beside a bad bundle serves what the running ones still do."""
        with suppress(ForeactError):
            pointer = models_folder.read_pointer(folder, name)
            history = pointer.history if pointer else ()
            while name not in self.models and (history := history[:-1]):
                with suppress(ForeactError, OSError):
                    self._swap(self._load(folder, name, history[-1]))

    def _load(self, folder: Path, name: str, version: str) -> LoadedModel:
        loaded = LoadedModel(folder / name / version, self._settings, name)
        published = models_folder.vocabularies(folder, name)
        widths = {0, loaded.info.feature_dim}
        loaded.published = {len(each): each for each in published if len(each) not in widths}
        return loaded

    def _swap(self, loaded: LoadedModel) -> None:
        info = loaded.info
        old = self.models.get(info.name)
        self.models = {**self.models, info.name: loaded}
        weakref.finalize(loaded, setattr, self, "_freed", True)
        if old is not None:
            metrics.MODEL_INFO.remove(*self._labels(old))
        metrics.MODEL_INFO.labels(*self._labels(loaded)).set(1)
        metrics.MODEL_LOADS.labels("loaded").inc()
        log("model_loaded", model=info.name, version=info.version, device=info.device)

    def _remove(self, name: str) -> None:
        del self._seen[self._owners.pop(name) / name]
        metrics.MODEL_REFUSED.labels(name).set(0)
        if old := self.models.get(name):
            self.models = {other: loaded for other, loaded in self.models.items() if other != name}
            metrics.MODEL_INFO.remove(*self._labels(old))
            log("model_removed", model=name)

    def _labels(self, loaded: LoadedModel) -> tuple[str, ...]:
        info = loaded.info
        return info.name, info.version, info.family, info.device, self._settings.backend


def _look(*files: Path) -> object:
    """Changes whenever one of `files` does."""
    stats = {file.name: file.stat() for file in files}
    return {name: (stat.st_ino, stat.st_size, stat.st_ctime_ns) for name, stat in stats.items()}
