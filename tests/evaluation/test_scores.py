from math import log

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.distributions import Categorical, MixtureSameFamily, Normal

from lipbnn import classification_uncertainty, regression_uncertainty
from lipbnn.evaluation.scores import brier, calibration_error, top_two_gap


@given(seed=st.integers(0, 1000), scale=st.sampled_from([0.1, 3, 1000]))
def test_the_entropies_are_those_of_torch_distributions(seed, scale):
    logits = scale * torch.randn(6, 4, 5, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)
    total, aleatoric, epistemic = classification_uncertainty(logits)
    torch.testing.assert_close(total, Categorical(logits.softmax(-1).mean(0)).entropy())
    torch.testing.assert_close(aleatoric, Categorical(logits=logits).entropy().mean(0))
    torch.testing.assert_close(epistemic, total - aleatoric)


def test_confident_disagreement_is_all_epistemic():
    found = classification_uncertainty(torch.tensor([[[99.0, 0.0]], [[0.0, 99.0]]]))
    assert [part.item() for part in found] == pytest.approx([log(2), 0, log(2)], abs=1e-6)


def test_the_regression_split_sums_to_the_mixtures_variance():
    means, stds = torch.rand(2, 7, generator=torch.Generator().manual_seed(0))
    total, aleatoric, _ = regression_uncertainty(means, stds**2)
    torch.testing.assert_close(total, MixtureSameFamily(Categorical(torch.ones(7)), Normal(means, stds)).variance)
    torch.testing.assert_close(aleatoric, (stds**2).mean())


def test_calibration_and_margin_worked_out_by_hand():
    probabilities = torch.tensor([[0.9, 0.1], [0.1, 0.9], [0.55, 0.45], [1.0, 0.0]])
    labels = torch.tensor([0, 0, 0, 0])
    assert brier(probabilities, labels).item() == pytest.approx(2 * (0.01 + 0.81 + 0.2025) / 4)
    assert calibration_error(probabilities, labels).item() == pytest.approx((2 * 0.4 + 0.45) / 4)
    assert top_two_gap(torch.tensor([[1.0, 5.0, 3.5]])).item() == 1.5
