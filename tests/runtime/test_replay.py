"""The batching around CUDA graphs. On a machine without a GPU, nothing is captured."""

import numpy as np
import pytest
import torch

from foreact.core.input.steps import Observation
from foreact.core.question import Question
from foreact.runtime import load, replay
from foreact.runtime.forecaster import Forecaster
from foreact.runtime.job import run_round
from tests.compare import assert_same


def live_steps(model, counts):
    """The answers of 7 streams, of which only the first few take part in each round."""
    random = np.random.default_rng(0)
    streams = [Forecaster(model.engine, Question(horizon=9, output="at")) for _ in range(7)]
    answers = []
    for count in counts:
        steps = random.random((count, 1, model.info.step_dim), np.float32)
        jobs = [
            it.job(Observation(step, None, 1)) for it, step in zip(streams, steps, strict=False)
        ]
        run_round(jobs)
        answers += [stream.commit(job) for stream, job in zip(streams, jobs, strict=False)]
    return answers


@pytest.mark.parametrize("preset", ["online", "paper"])
@pytest.mark.parametrize("backend", ["onnx", "torchscript"])
def test_a_few_padded_batch_sizes_answer_like_plain_calls(bundle, monkeypatch, backend, preset):
    folder, device = (
        bundle("tos", preset, "features"),
        "cuda" if torch.cuda.is_available() else "cpu",
    )
    plain = load(folder, backend=backend)
    model = load(folder, backend=backend, device=device, cuda_graphs=True)
    monkeypatch.setattr(replay, "MAX_RECORDINGS", 6)
    counts = (1, 1, 1, 3, 4, 7, 5, 2, 6, 1, 2)
    assert_same(live_steps(model, counts), live_steps(plain, counts))
    assert sorted(key[1][0] for key in model.engine.backend._recordings) == [1, 1, 4, 4, 8, 8]
