"""Each test here would catch a fault that an implementation of this paper has had."""

import numpy as np
import pytest
import torch

from foreact.core.dataset import UNLABELLED
from foreact.model.families import build
from foreact.model.instances import (
    Instances,
    instance_loss,
    match_greedily,
    overlap,
    read_off,
    to_spans,
)
from foreact.training.evaluation.course import Course
from foreact.training.loop import Loop
from foreact.training.ranks import Rank
from foreact.training.targets import future_after, within
from tests import tiny


def test_the_second_stage_keeps_the_segment_encoder_of_the_first(tmp_path):
    config = tiny.config("anticipatr", "paper", max_steps=6, first_stage=0.5, recordings=2)
    network = build(tiny.signature("anticipatr"), config.network)
    encoder, seen = network.encoders["segment"], []

    def note(*_):
        seen.append(torch.nn.utils.parameters_to_vector(encoder.parameters()).detach().clone())

    note()
    sampler = tiny.sampler(config)
    kept = Loop(network, config, Rank(torch.device("cpu")), tmp_path / "checkpoint.pt").fit(
        sampler, sampler, note
    )
    assert not torch.equal(seen[0], seen[3])
    assert torch.equal(seen[3], seen[6])
    final = torch.nn.utils.parameters_to_vector(kept.encoders["segment"].parameters())
    torch.testing.assert_close(final, seen[3])


def test_the_frozen_segment_encoder_drops_nothing_out():
    network = tiny.network("anticipatr", "paper", dropout=0.5).train()
    steps = torch.rand(1, tiny.CONTEXT, 5)
    first, second = (network.memories(network.advance(steps, {}))[0] for _ in range(2))
    assert torch.equal(first[0], second[0]) and not torch.equal(first[1], second[1])


def test_a_segment_window_sees_its_own_steps_and_no_other_stream():
    network = tiny.network("anticipatr", "paper", window=6)
    steps = torch.rand(2, tiny.CONTEXT, 5)
    before = network.memories(network.advance(steps, {}))[0][0]
    for step, window in ((8, range(6, 12)), (38, range(36, 40))):
        changed = steps.clone()
        changed[1, step] = torch.rand(5)
        moved = (network.memories(network.advance(changed, {}))[0][0] - before).abs().amax(
            -1
        ) > 1e-6
        assert moved[:, : tiny.CONTEXT].nonzero().tolist() == [[1, place] for place in window]


def test_the_first_stage_averages_over_real_steps_only():
    network = tiny.network("anticipatr", "paper")
    excerpts = tiny.sampler(tiny.config("anticipatr", "paper")).excerpts(
        np.random.default_rng(0), 16
    )
    assert not excerpts.real.all()
    littered = torch.where(
        excerpts.real[..., None], excerpts.steps, torch.rand_like(excerpts.steps)
    )
    torch.testing.assert_close(
        network.first_stage_loss(excerpts._replace(steps=littered)),
        network.first_stage_loss(excerpts),
    )


def test_matches_are_given_in_the_order_of_the_truth_and_the_longest_chooses_first():
    queries = torch.tensor([[[0.9, 1.0], [0.1, 0.7], [0.0, 0.05], [0.3, 0.35]]])
    truth = torch.tensor([[[0.1, 0.6], [0.95, 1.0], [0.0, 0.9]]])
    assert match_greedily(queries, truth).tolist() == [[3, 0, 1]]


@pytest.mark.parametrize("matcher", ["greedy", "hungarian"])
def test_a_perfect_prediction_in_any_order_costs_nothing(matcher):
    actions = torch.tensor([[1, 0, UNLABELLED]])
    spans = torch.tensor([[[0.3, 1.0], [0.0, 0.3], [0.0, 0.0]]])
    predicted = Instances(
        torch.eye(3)[None, [2, 0, 2, 1]] * 50,
        torch.tensor([[[0.5, 0.6], [0.0, 0.3], [0.1, 0.9], [0.3, 1.0]]]),
    )
    weights = {"l1": 3, "iou": 5, "matcher": matcher}
    assert instance_loss(predicted, actions, spans, **weights) == pytest.approx(0, abs=1e-5)
    assert instance_loss(predicted, actions[:, [1, 0, 2]], spans, **weights) > 10


def test_spans_reach_both_bounds_and_never_end_before_they_start():
    spans = to_spans(torch.randn(2000, 2, generator=torch.Generator().manual_seed(0)) * 3)
    assert (spans[:, 0] <= spans[:, 1]).all()
    assert (spans[:, 0].min(), spans[:, 1].max()) == (0, 1)


def test_spans_that_do_not_overlap_are_still_drawn_together():
    span = torch.tensor([0.1, 0.2], requires_grad=True)
    overlap(span, torch.tensor([0.7, 0.9])).backward()
    assert span.grad[1] > 0


def test_the_action_in_progress_and_the_one_crossing_the_horizon_are_clipped_targets():
    edges, actions = np.array([0.0, 10, 13, 40]), np.array([0, 1, 2, 3])
    course, times = Course(edges, actions, edges, actions), np.array([[[10.0]]])
    future = future_after(course, np.array([8.0]), times, events=4, runs=4)
    current, at, known, start, kept, spans = within(future, torch.tensor(times).float())
    assert (current.item(), at.item(), known.item()) == (0, 2, True)
    assert kept[0, 0].tolist() == [2, 1, 0]
    np.testing.assert_allclose(spans[0, 0, :3], [[0.5, 1], [0.2, 0.5], [0, 0.2]], atol=1e-6)
    assert start[0, 0, 0, 1:].tolist() == pytest.approx([0.2, 0.5, 3.2]) and start[0, 0, 0, 0] > 1e6


def test_instances_are_read_off_with_the_most_confident_on_top():
    chances = torch.tensor([[[[0.6, 0, 0], [0, 0.9, 0], [0, 0, 0.01]]]])
    spans = torch.tensor([[[[0, 0.8], [0.5, 0.9], [0, 1]]]])
    answer = read_off(None, chances, spans, torch.tensor([[[0.2, 0.7, 1.0]]]))
    assert answer.at[0, 0].argmax(-1).tolist() == [0, 1, 1]
    assert answer.begins[0, 0, -1].sigmoid().tolist() == pytest.approx([0, 0.9, 0], abs=2e-3)
    assert answer.start[0, 0, -1, 1] == pytest.approx(0.5)
