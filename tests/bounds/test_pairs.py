from math import inf

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from lipbnn.bounds.lipschitz import pairs
from lipbnn.bounds.lipschitz.averages import running_mean_logits
from lipbnn.bounds.lipschitz.pairs import pairwise_lipschitz


def equation_10(inputs, outputs, norm):
    distances, changes = (torch.pdist(values.double(), norm) for values in (inputs, outputs))
    return max((changes / distances)[distances > 0].tolist(), default=0)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(0, 999), st.integers(1, 40), st.integers(1, 9), st.sampled_from([2, inf]))
def test_pruning_changes_nothing(seed, count, pixels, norm):
    generator = torch.Generator().manual_seed(seed)
    inputs = torch.randint(0, 4, (count, pixels), generator=generator) / 3
    outputs = [torch.randn(count, 3, generator=generator), inputs.sin(), torch.ones(count, 2)]
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"BLOCK": 16, "SCREEN_PIXELS": 2, "MEASURED_AT_ONCE": 2}.items():
            patch.setattr(pairs, name, value)
        found = pairwise_lipschitz(inputs, outputs, norm)
    assert found == pytest.approx([equation_10(inputs, values, norm) for values in outputs], rel=1e-12)


@pytest.mark.parametrize("norm", [2, inf])
def test_near_duplicates_do_not_cancel(norm):
    inputs = torch.rand(20, 784, generator=torch.Generator().manual_seed(0))
    inputs[1] = inputs[2] = inputs[0]
    inputs[1, 5] = inputs[1, 5].nextafter(torch.tensor(2.0))
    outputs = 7 * inputs[:, 5:6].double()
    assert pairwise_lipschitz(inputs, [outputs], norm) == pytest.approx([7], rel=1e-9)


def test_pairs_within_the_resolution_are_skipped():
    inputs, outputs = torch.tensor([[0.0], [1e-6], [1.0]]), torch.tensor([[0.0], [1.0], [2.0]])
    assert pairwise_lipschitz(inputs, [outputs], 2, resolution=1e-3) == [2]


def test_running_means_are_those_of_the_first_samples(make_ensemble):
    ensemble = make_ensemble(0, samples=30)
    images = torch.linspace(0, 1, 8).view(4, 2, 1, 1)
    stream = iter(ensemble.weights)
    means = running_mean_logits(
        ensemble.network, lambda size: torch.stack([next(stream) for _ in range(size)]), images, {1, 10, 23}
    )
    assert sorted(means) == [1, 10, 23]
    for count, mean in means.items():
        torch.testing.assert_close(mean.float(), ensemble(images)[:count].mean(0))
