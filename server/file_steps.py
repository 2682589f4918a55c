"""The process behind `POST /steps`: it prints the steps that one file holds for a model."""

import functools
import sys
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from foreact.core.errors import ForeactError
from foreact.core.info import ModelInfo
from foreact.core.input.steps import Pooler
from foreact.core.protocol import FileOptions, failure
from foreact.core.question import Timing
from foreact.core.readers import read_input
from foreact.core.rows import Rows

MAX_MEMORY = 1 << 30
MAX_STEPS, MAX_NUMBERS = 200_000, 4 << 20


def steps_of(file: Path, model: ModelInfo, options: FileOptions) -> dict[str, Any]:
    frames, fps, notes = read_input(file, model, fps=options.fps, layout=options.layout)
    # With tracks, labels come as rows of flags.
    named = frames.ndim == 1 or bool(
        model.parallel and model.vocabulary and np.isin(frames, (0, 1)).all()
    )
    pooler = Pooler.of(model, Timing(fps=fps))
    count = pooler.step_of(len(frames))
    if count > (most := min(MAX_STEPS, MAX_NUMBERS // (1 if frames.ndim == 1 else model.step_dim))):
        raise MemoryError(f"it has {count} steps, and a page takes {most}")
    steps, rest, observed = pooler.push(frames)[1]
    wire = functools.partial(_names, model) if named else np.ascontiguousarray
    partial = None
    if rest is not None:
        seconds = min(max(observed - count * model.step, 1e-9), model.step)
        partial = {"label" if named else "features": wire(rest)[0], "seconds": seconds}
    return {
        "labels" if named else "features": wire(steps),
        "partial": partial,
        "notes": [note.replace(str(file), options.name) for note in notes],
    }


def _names(model: ModelInfo, rows: Rows) -> list[Any]:
    if rows.ndim == 1:
        return [model.vocabulary[column] for column in rows]
    return [[model.vocabulary[column] for column in np.flatnonzero(row)] for row in rows]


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
