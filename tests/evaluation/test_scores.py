from math import log

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.distributions import Categorical, MixtureSameFamily, Normal

from lipbnn import classification_uncertainty, regression_uncertainty
from lipbnn.evaluation.scores import brier, calibration_error, score, top_two_gap
from lipbnn.model import predictive
from lipbnn.settings.attack import PredictionSettings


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
    assert brier(probabilities, labels).mean().item() == pytest.approx(2 * (0.01 + 0.81 + 0.2025) / 4)
    assert calibration_error(probabilities, labels).item() == pytest.approx((2 * 0.4 + 0.45) / 4)
    assert top_two_gap(torch.tensor([[1.0, 5.0, 3.5]])).item() == 1.5


@pytest.mark.parametrize("average", ["probabilities", "logits"])
@pytest.mark.parametrize("scale", [0.5, 20])
def test_sums_over_tiles_equal_the_formulas_on_all_logits(random_posterior, blobs, monkeypatch, average, scale):
    monkeypatch.setattr(predictive, "TILE_SAMPLES", 3)
    monkeypatch.setattr(predictive, "TILE_IMAGES", 7)
    posterior, (images, labels) = random_posterior(scale=scale), blobs(20)
    found = score(posterior, images, labels, PredictionSettings(samples=8, average=average), torch.manual_seed(0))
    logits = posterior.draw(8, torch.manual_seed(0))(images).double()
    own, rows = logits.log_softmax(-1), torch.arange(20)
    logs = logits.mean(0).log_softmax(-1) if average == "logits" else own.logsumexp(0) - log(8)
    torch.testing.assert_close(
        (found.probabilities, found.losses, found.expected_losses, found.mean_logits, *found.uncertainty),
        (
            logs.exp(),
            -logs[rows, labels],
            -own[:, rows, labels].mean(0),
            logits.mean(0),
            *classification_uncertainty(logits),
        ),
        rtol=1e-3,
        atol=1e-3,
        check_dtype=False,
    )


@pytest.mark.parametrize(("shared", "spread"), [(True, 0.46), (False, 0.026)])
def test_noise_for_each_image_keeps_the_mean_accuracy_and_lowers_its_spread(random_posterior, shared, spread):
    """The label leads by N(1, 4²) in a draw, so the mean of five is right with probability p = Φ(√5 / 4).

    The accuracy on 300 copies of an image has the spread √(p (1 − p)) under shared draws, and 1 / √300 of it if not.
    """
    posterior = random_posterior({"name": "mlp", "widths": []}, classes=2, std=0, scale=0)
    posterior.mean[-1], posterior.std[-1] = 1, 4
    images, labels = torch.zeros(300, 1, 4, 4), torch.ones(300, dtype=torch.long)
    prediction, generator = PredictionSettings(samples=5, average="logits", shared=shared), torch.Generator()
    generator.manual_seed(0)
    found = torch.tensor(
        [score(posterior, images, labels, prediction, generator).agreement(labels) for _ in range(200)]
    )
    assert found.mean().item() == pytest.approx(0.712, abs=3 * spread / 200**0.5)
    assert found.std().item() == pytest.approx(spread, rel=0.15)
