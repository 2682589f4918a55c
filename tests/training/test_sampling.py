"""A moment shows a network what a live stream would, and tells it the truth."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from foreact.core.dataset import UNLABELLED
from foreact.model.families import build
from foreact.model.network import PLAIN_TRAINING
from foreact.training import sampling
from foreact.training.objective import forecast
from foreact.training.targets import within
from foreact.training.train import train
from tests import synthetic, tiny

CUT = synthetic.ACTIONS.index("cut")


def draw(dataset, preset="online", size=256, **settings):
    sampler = tiny.sampler(tiny.config("tos", preset, **PLAIN_TRAINING | settings), dataset)
    network = build(sampler.signature, sampler.config.network).eval()
    return network, next(sampler.batches(network, np.random.default_rng(0), 1, size))


def only(recording, width=None):
    return replace(synthetic.scripted(0), train=(recording,), feature_dim=width)


def test_unlabelled_time_and_a_cut_off_end_are_never_targets():
    recording = synthetic.scripted(1).train[0]
    labels = np.where(recording.labels == CUT, UNLABELLED, recording.labels)
    segments = recording.segments[recording.segments[:, 2] != CUT]
    _, batch = draw(
        only(replace(recording, labels=labels, segments=segments, ended=False)), "paper"
    )
    targets = within(batch.future, batch.times)
    assert set(targets.at.unique().tolist()) == {UNLABELLED, 0, 1, 3, 4}
    assert not (targets.known & (targets.at == UNLABELLED)).any()
    assert not batch.steps[..., CUT].any()


def test_cuts_can_be_kept_to_a_part_of_each_recording():
    script, random = [("take", 100)], np.random.default_rng(0)
    _, batch = draw(only(synthetic.performance("r", script, random, jitter=0)), observed=(0.1, 0.5))
    now = 100 - batch.future.ends[:, 0]
    assert 10 <= now.min() < 15 and 45 < now.max() <= 50


@pytest.mark.parametrize("preset", ["online", "paper"])
def test_no_feature_from_after_a_cut_is_among_its_steps(preset):
    """Each frame holds its own time, and the only segment that begins shows where the cut is."""
    script, random = [("take", 250), ("cut", 5)], np.random.default_rng(0)
    recording = synthetic.performance("clock", script, random, jitter=0)
    clock = np.repeat(np.arange(1, 511)[:, None] / 2, 8, 1)
    dataset = only(replace(recording, features=lambda: clock), 8)
    _, batch = draw(dataset, preset, step=5, statistics=("mean",))
    now = 250 - batch.future.onset[:, CUT]
    newest = batch.steps[torch.arange(len(now)), batch.lengths - 1, 0]
    torch.testing.assert_close(newest[now > 0], now[now > 0] - 2.25, atol=1e-3, rtol=0)


@pytest.mark.parametrize("features", [False, True])
def test_a_moment_is_answered_as_after_its_whole_past(features):
    """The recording is far longer than the context, so it is played in blocks."""
    script, random = [*synthetic.SCRIPT * 20, ("cut", 1)], np.random.default_rng(0)
    recording = synthetic.performance("long", script, random, features=features, jitter=0, fps=1)
    recording = replace(recording, parallel=np.array([[len(recording.labels) - 1] * 2 + [0]]))
    dataset = replace(only(recording, 8 if features else None), parallel=("last",))
    network, batch = draw(dataset, size=24, max_horizon=1000)
    ends = (len(recording.labels) - 1 - batch.future.onset[:, -1]).ceil().long().tolist()
    steps = torch.tensor(
        recording.frames() if features else np.eye(6, dtype="f4")[recording.labels]
    )
    for end, found in zip(ends, forecast(network, batch)[1].at, strict=True):
        rows = network.advance(steps[None, :end], network.empty_state(1, steps))
        expected = network.answer({name: row[:, -1:] for name, row in rows.items()}, ()).at[0]
        torch.testing.assert_close(found, expected, atol=1e-5, rtol=0)


def test_moments_are_drawn_evenly():
    _, batch = draw(synthetic.scripted(4), size=4000)
    shares = batch.future.current.bincount() / 4000
    np.testing.assert_allclose(shares, np.array([4, 12, 12, 10, 8]) / 46, atol=0.025)


def test_wide_data_is_taken_in_passes_that_fit_in_memory(tmp_path, monkeypatch):
    sizes, batches = [], sampling.Sampler.batches
    monkeypatch.setattr(sampling, "PASS_NUMBERS", 50_000)
    monkeypatch.setattr(
        sampling.Sampler, "batches", lambda s, *rest: sizes.append(rest[2:4]) or batches(s, *rest)
    )
    train(synthetic.scripted(4), tiny.config(max_steps=1), tmp_path)
    passes, size = sizes[0]
    assert passes > 2 and 128 <= passes * size < 128 + passes
