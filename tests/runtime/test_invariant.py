"""A prediction is a pure function of the bundle and the last `context` seconds of frames."""

import math

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from foreact.core.input.frames import observe_window
from foreact.core.question import Question
from foreact.runtime import load
from foreact.runtime.job import Job, run_round
from foreact.runtime.sweep import sweep
from tests import tiny
from tests.compare import assert_same

KINDS = [
    ("tos", "online", "labels"),
    ("tos", "online", "features"),
    ("tos", "paper", "features"),
    ("anticipatr", "online", "labels"),
    ("anticipatr", "paper", "features"),
]
QUESTIONS = [
    {"horizon": [0.4, 7, 60], "output": "at", "top_k": 9},
    {"horizon": 12.5, "output": "set", "threshold": 0},
    {"horizon": 3, "output": "at", "top_k": 9, "exclude": ["<end>"], "balanced": True},
    {"horizon": 20.5},
]
seeded = settings(
    max_examples=12, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
seeds = st.integers(0, 2**16)
rates = st.sampled_from([0.3, 0.5, 1, 1.5, 3, 29.97])
questions = st.sampled_from(QUESTIONS)


@pytest.fixture(
    scope="module",
    params=[(kind, backend) for kind in KINDS for backend in ("onnx", "torchscript")],
    ids=lambda param: "-".join((*param[0], param[1])),
)
def model(request, bundle):
    kind, backend = request.param
    return load(bundle(*kind), backend=backend)


def frames_of(model, seconds, fps, seed):
    random = np.random.default_rng(seed)
    count = max(math.ceil(seconds * fps), 1)
    runs = np.cumsum(random.random(count) < 0.2 / fps)
    rows = random.random((runs[-1] + 1, model.info.feature_dim)) ** 6 * 3
    return (rows[runs] + random.random((count, rows.shape[1])) / 10).astype(np.float32)


@seeded
@given(seed=seeds, fps=rates, seconds=st.integers(4, 3 * tiny.CONTEXT), question=questions)
def test_any_chunking_of_a_stream_answers_like_one_window(model, seed, fps, seconds, question):
    frames = frames_of(model, seconds, fps, seed)
    stops = np.unique([*np.random.default_rng(seed).integers(1, len(frames) + 1, 8), len(frames)])
    stream, answered = model.stream(fps=fps, **question), 0
    for begin, stop in zip([0, *stops], stops, strict=False):
        if (prediction := stream.send(frames[begin:stop])) is not None:
            assert_same(prediction, model.anticipate(frames[:stop], fps=fps, **question))
            answered += 1
    assert answered


def test_step_by_step_past_the_context_answers_like_one_window(model):
    frames, stream = frames_of(model, 3 * tiny.CONTEXT, 1, 0), model.stream(fps=1, **QUESTIONS[0])
    for stop in range(1, len(frames) + 1):
        prediction = stream.send(frames[stop - 1 : stop])
        if stop % 7 == 1:
            assert_same(prediction, model.anticipate(frames[:stop], fps=1, **QUESTIONS[0]))


@seeded
@given(seed=seeds, fps=rates, seconds=st.floats(tiny.CONTEXT + 5, 200), question=questions)
def test_the_last_context_with_its_offset_is_all_that_matters(model, seed, fps, seconds, question):
    frames = frames_of(model, seconds, fps, seed)
    offset = len(frames) - math.ceil(model.info.context * fps)
    whole = model.anticipate(frames, fps=fps, **question)
    assert_same(model.anticipate(frames[offset:], fps=fps, offset=offset, **question), whole)
    assert_same(model.stream(fps=fps, offset=offset, **question).send(frames[offset:]), whole)


@seeded
@given(seed=seeds, question=questions, later=st.integers(32_400, 36_000))
def test_hour_ten_is_like_hour_one(model, seed, question, later):
    frames = frames_of(model, tiny.CONTEXT, 3, seed)
    late = model.stream(fps=3, offset=3 * later, **question)
    late.send(frames_of(model, 50, 3, seed + 1))
    early = model.anticipate(frames, fps=3, **question)
    early.observed += later + 50
    assert_same(late.send(frames), early)


@seeded
@given(
    seed=seeds, asked=st.lists(st.tuples(st.sampled_from([1, 5, 5.5, 70]), questions), min_size=6)
)
def test_batch_mates_change_nothing(model, seed, asked):
    engine = model.engine
    windows = [frames_of(model, seconds, 2, seed + n) for n, (seconds, _) in enumerate(asked)]
    jobs = [
        Job(
            engine,
            engine.empty,
            observe_window(model.info, features=frames, fps=2),
            engine.plan(Question(**question)),
        )
        for frames, (_, question) in zip(windows, asked, strict=True)
    ]
    while not all(job.done for job in jobs):
        run_round(jobs)
    for job, frames, (_, question) in zip(jobs, windows, asked, strict=True):
        assert_same(job.prediction, model.anticipate(frames, fps=2, **question))


def test_a_horizon_is_answered_the_same_whatever_others_are_asked(model):
    frames, horizons = frames_of(model, 25, 1, 0), np.linspace(0.1, 60, 300).tolist()
    together = model.anticipate(frames, fps=1, horizon=horizons, output="at", top_k=9)
    for moment in together.at[::37]:
        alone = model.anticipate(frames, fps=1, horizon=moment.horizon, output="at", top_k=9)
        together.at = [moment]
        assert_same(together, alone)


def test_the_newest_frame_and_the_oldest_of_a_short_stream_both_count(model):
    frames = frames_of(model, 5.5, 2, 0)

    def chances(frames):
        moment = model.anticipate(frames, fps=2, horizon=5, output="at", top_k=9).at[0]
        return sorted(guess.probability for guess in moment.actions)

    for place in (1, -1):
        changed = frames.copy()
        changed[place] = np.roll(changed[place], 1) * 3
        assert chances(changed) != chances(frames)


def test_evaluation_sees_what_a_stream_is_told(model):
    frames, stream = frames_of(model, 150, 1, 0), model.stream(fps=1, horizon=9, output="at")
    blocks = sweep(model.engine, [frames], Question(horizon=9, output="at"))
    swept = np.concatenate([block.forecast.at for block in blocks])
    for frame, at in zip(frames, swept, strict=True):
        best = stream.send(frame[None]).at[0].actions[0]
        assert best.probability == pytest.approx(at.max(), abs=1e-4)
