"""A loaded bundle, as a program uses it in process."""

from pathlib import Path
from typing import Unpack

from numpy.typing import ArrayLike

from foreact.core.device import Device
from foreact.core.errors import parse
from foreact.core.input.frames import Segments, observe_window
from foreact.core.input.labels import Labels
from foreact.core.manifest import Manifest
from foreact.core.prediction import Prediction
from foreact.core.question import Question, QuestionFields
from foreact.runtime.backend import BackendName, open_backend
from foreact.runtime.engine import Engine
from foreact.runtime.forecaster import Forecaster
from foreact.runtime.stream import Stream

EMBEDDED = {
    name: Path(__file__).parent / "bundles" / name
    for name in ("breakfast-tos", "breakfast-anticipatr")
}
"""The bundles that ship with foreact. The first is the default."""


class Model:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.manifest = engine.manifest
        self.info = engine.info

    def anticipate(
        self,
        features: ArrayLike | None = None,
        *,
        labels: Labels | None = None,
        segments: Segments | None = None,
        fps: float | None = None,
        offset: int = 0,
        **question: Unpack[QuestionFields],
    ) -> Prediction:
        """Answer one question about one window of frames."""
        forecaster = Forecaster(self.engine, parse(Question, question))
        observation = observe_window(
            self.info, features=features, labels=labels, segments=segments, fps=fps, offset=offset
        )
        return forecaster.answer(observation)

    def stream(
        self,
        *,
        fps: float | None = None,
        offset: int = 0,
        max_gap: float | None = None,
        **question: Unpack[QuestionFields],
    ) -> Stream:
        """Open a stream with a standing question. Without `fps`, every frame needs its time."""
        standing = parse(Question, question)
        return Stream(self.engine, fps=fps, offset=offset, max_gap=max_gap, question=standing)


def load(
    path: str | Path,
    *,
    backend: BackendName = "onnx",
    device: Device = "auto",
    threads: int = 1,
    name: str | None = None,
    cuda_graphs: bool = False,
) -> Model:
    """Verify and load the bundle at `path`, or the embedded one so named. `name` renames it.

    `cuda_graphs` replays live steps as CUDA graphs. It has not yet been tried on a GPU.
    """
    bundle = locate(path)
    manifest = Manifest.read(bundle)
    manifest.verify(bundle)
    if name is not None:
        manifest = manifest.model_copy(update={"name": name})
    return Model(
        Engine(manifest, open_backend(bundle, manifest, backend, device, threads, cuda_graphs))
    )


def locate(path: str | Path) -> Path:
    """The folder that `path` means: itself if it exists, else the embedded bundle of that name."""
    return Path(path) if Path(path).exists() else EMBEDDED.get(str(path), Path(path))
