"""The summary remembers what it says it does, and no forecast can contradict itself."""

import pytest
import torch

from foreact.model.online.forecast import KNOTS, Chances, reconcile, surprise
from foreact.model.online.summary import Summary
from foreact.training.playing import extended


def played(summary, scores, chunk):
    state = {ring.name: torch.zeros(len(scores), ring.length, ring.width) for ring in summary.rings}
    for steps in scores.split(chunk, 1):
        state = extended(state, summary.advance(steps, state))
    return summary.recall({name: rows[:, -1:] for name, rows in state.items()})


def test_the_summary_knows_when_each_action_was_done_and_for_how_long():
    labels = torch.tensor([0] * 7 + [1] * 30 + [2] * 12)
    table, steps = played(Summary(4, 4, 200), torch.eye(4)[labels][None], 5)
    since, lasted = (table[0, 3:5] * 3).expm1().round().tolist()
    assert table[0, 1].tolist() == [1, 1, 1, 0]
    # The first two steps of an action both count as its beginning.
    assert (since, lasted, steps.round().tolist()) == ([42, 12, 0, 0], [5, 28, 10, 0], [[49, 10]])


@pytest.mark.parametrize("context", [4, 11, 12, 40, 600])
def test_the_summary_depends_on_neither_chunks_nor_older_steps(context):
    random = torch.Generator().manual_seed(context)
    scores = (torch.randn(3, context + 50, 5, generator=random) * 3).softmax(-1)
    scores = scores.repeat_interleave(3, 1)
    summary = Summary(5, 5, context)
    whole = played(summary, scores, 7)
    torch.testing.assert_close(
        played(summary, scores[:, -context:], 10**6), whole, atol=1e-4, rtol=0
    )


def test_any_chances_are_made_to_agree():
    random = torch.Generator().manual_seed(0)

    def draw(*shape):
        return torch.randn(200, *shape, generator=random) * 4

    onset = draw(KNOTS, 6).exp().cumsum(1).mul(1e-4).tanh()
    tensors = reconcile(
        Chances(draw(5).softmax(-1), draw(KNOTS, 5).softmax(-1), onset, onset[..., 0], draw(6))
    )
    at, most = tensors["at"], tensors["current"][:, None] + tensors["onset"]
    assert (at >= 0).all() and (at <= most + 1e-6).all() and (at[..., -1].diff() >= 0).all()
    torch.testing.assert_close(at.sum(-1), torch.ones(200, KNOTS + 1))


def test_an_event_past_the_labels_counts_only_as_not_yet():
    chances, knots = torch.tensor([0.1, 0.3, 0.8]).expand(1, 4, 3).mT, torch.tensor([1.0, 2, 4])
    found = surprise(chances, torch.tensor([[0.5, 1.5, 3.5, 99]]), torch.tensor([[3.0]]), knots)
    torch.testing.assert_close((-found).exp(), torch.tensor([[0.1, 0.2, 0.7, 0.7]]))


def test_an_action_never_seen_does_not_look_recent_after_a_whole_context_of_another():
    table, _ = played(Summary(3, 3, 200), torch.eye(3)[[0] * 300][None], 50)
    assert table[0, :, 1:].abs().max() < 1e-6
