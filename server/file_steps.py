"""The process behind `POST /steps`: it prints the steps that one file holds for a model."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from foreact.core.errors import ForeactError
from foreact.core.info import ModelInfo
from foreact.core.input.frames import check_frames
from foreact.core.input.steps import Pooler
from foreact.core.protocol import FileOptions, failure
from foreact.core.question import Timing
from foreact.core.readers import read_frames
from foreact.core.rows import Rows

MAX_MEMORY = 1 << 30
MAX_STEPS, MAX_NUMBERS = 200_000, 4 << 20


def steps_of(file: Path, model: ModelInfo, options: FileOptions) -> dict[str, Any]:
    frames, fps, notes = read_frames(file, model, layout=options.layout), options.fps, list[str]()
    if fps is None:
        raise ForeactError(f"say how many frames of {file} make a second", code="fps_required")
    named = frames.ndim == 1
    frames = frames if named else check_frames(model, frames, missing=True)
    pooler = Pooler.of(model, Timing(fps=fps))
    count = pooler.step_of(len(frames))
    if count > (most := min(MAX_STEPS, MAX_NUMBERS // (1 if named else model.step_dim))):
        raise MemoryError(f"it has {count} steps, and a page takes {most}")
    steps, rest, observed = pooler.push(frames)[1]
    partial = None
    if rest is not None:
        seconds = min(max(observed - count * model.step, 1e-9), model.step)
        partial = {"label" if named else "features": _wire(model, rest)[0], "seconds": seconds}
    return {
        "labels" if named else "features": _wire(model, steps),
        "partial": partial,
        "notes": [note.replace(str(file), options.name) for note in notes],
    }


def _wire(model: ModelInfo, rows: Rows) -> Any:
    if rows.ndim == 1:
        return [model.vocabulary[column] for column in rows.tolist()]
    return np.ascontiguousarray(rows)


def main() -> None:
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY, MAX_MEMORY))
    file, order = Path(sys.argv[1]), orjson.loads(sys.stdin.buffer.read())
    options = FileOptions.model_validate(order["options"])
    try:
        result = steps_of(file, ModelInfo.model_validate(order["model"]), options)
    except ForeactError as error:
        message = error.message.replace(str(file), options.name).replace(file.name, options.name)
        result = failure(error.code, message)
    except MemoryError as error:
        message = f"{options.name} is too large: {error}; `foreact stream` plays it"
        result = failure("too_large", message)
    sys.stdout.buffer.write(orjson.dumps(result, option=orjson.OPT_SERIALIZE_NUMPY))


if __name__ == "__main__":
    main()
