import numpy as np
import pytest
import torch

from foreact.model.tos_attention import attention_map
from tests import tiny
from tests.plain_tos import PlainTos


@pytest.mark.parametrize("input", ["labels", "features"])
def test_the_factored_network_is_equations_1_to_7(input):
    network = tiny.network("tos", "paper", input, window=30)
    for weight in network.parameters():
        weight.data *= 3  # Far from uniform answers, which any network would match.
    steps = torch.rand(3, 30, network.signature.feature_dim) ** 8 * 4
    horizons = torch.tensor([0.5, 1, 7, 30, 60])
    rows = network.advance(steps, network.empty_state(3, steps))
    state = network.states_at(rows, torch.full((3,), 30))
    answer = network.answer(state, network.condition(horizons[None], horizons[None, :, None]))

    expected, current = PlainTos(network)(steps, horizons)
    assert expected.std(0).max() > 1e-3 and expected.std(1).max() > 1e-3
    torch.testing.assert_close(answer.at[:, :, 0].exp(), expected, atol=1e-5, rtol=0)
    torch.testing.assert_close(answer.current, current, atol=1e-5, rtol=0)


def test_the_attention_map_has_a_distribution_for_each_horizon(bundle):
    scales = attention_map(bundle("tos", "paper"), np.array([0, 1, 1, 2]), [1, 10, 30])
    assert [(kernel, weights.shape) for kernel, weights in scales] == [
        (1, (3, 40)),
        (3, (3, 38)),
        (7, (3, 34)),
        (15, (3, 26)),
    ]
    np.testing.assert_allclose(sum(weights.sum(1) for _, weights in scales), 1, atol=1e-5)
    assert attention_map(bundle(), np.array([0]), [1]) is None
