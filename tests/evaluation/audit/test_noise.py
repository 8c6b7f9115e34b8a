"""`lipbnn.audit` keeps the noise that a model draws, and adds none."""

import copy
import random

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy

import lipbnn
from tests.evaluation.audit.models import IMAGES, LABELS, Applying, Noisy, OwnNorm, linear, values


def epistemic(draws):
    entropy = torch.special.entr
    return (entropy(draws.mean(0)).sum(1) - entropy(draws).sum(2).mean(0)).mean().item()


@pytest.mark.parametrize("knows", [None, "samples"])
def test_monte_carlo_dropout_is_a_posterior_that_follows_the_seed(unchecked, knows):
    model = linear(first=nn.Dropout(0.05))
    model[0].train()
    first, again = (values(model, IMAGES[:8], LABELS[:8], samples=3, knows=knows, epsilon=0.3) for _ in range(2))
    assert first == again and first["nll"] != values(model, IMAGES[:8], LABELS[:8], samples=3, epsilon=0, seed=1)["nll"]
    assert (first["knows"], first["samples"]) == (knows or "posterior", 3)
    assert first["epistemic_uncertainty"] > 0.01 and first["adversarial_accuracy"] == 0


@pytest.mark.parametrize(
    "how", ["torch", "times the mode", "into a buffer", "numpy", "python", "own torch generator", "own numpy generator"]
)
def test_noise_is_kept_however_it_is_made_while_batch_norm_uses_its_statistics(how):
    model, images = linear(OwnNorm(), nn.BatchNorm1d(2), Noisy(how)).train(), IMAGES[:12]
    quantiles = torch.special.ndtri(torch.linspace(0.0005, 0.9995, 1000))
    logits = copy.deepcopy(model[:-1]).eval()(images).detach() + quantiles.view(-1, 1, 1) * torch.tensor([1.0, 0])
    found, again = (values(model, images, LABELS[:12], epsilon=0, samples=300) for _ in range(2))
    assert found == again
    assert found["epistemic_uncertainty"] == pytest.approx(epistemic(logits.softmax(2)), rel=0.2)
    assert found["nll"] == pytest.approx(cross_entropy(logits.softmax(2).mean(0).log(), LABELS[:12]).item(), rel=0.1)
    assert how != "into a buffer" or values(model.eval(), epsilon=0)["samples"] == 1


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("wrap", [lambda model: model, torch.jit.script, lambda model: nn.Sequential(model)])
def test_dropout_acts_in_any_wrapping_as_it_does_in_the_model(wrap):
    model = linear(nn.BatchNorm1d(2), first=nn.Dropout(0.1))
    model[0].train()
    with torch.random.fork_rng():
        torch.manual_seed(0)
        expected = epistemic(model(IMAGES.repeat(100, 1, 1, 1)).softmax(1).view(100, -1, 2))
    for given in (wrap(model), wrap(copy.deepcopy(model).train())):
        assert values(given, epsilon=0)["epistemic_uncertainty"] == pytest.approx(expected, rel=0.1)


def test_a_transformers_fast_path_does_not_skip_the_dropout_that_was_switched_on():
    layer = nn.TransformerEncoderLayer(4, 2, 4, dropout=0.3, batch_first=True)
    model = nn.Sequential(
        nn.Flatten(), nn.Linear(9, 12), nn.Unflatten(1, (3, 4)), layer, nn.Flatten(), nn.Linear(12, 2)
    )
    assert values(model.eval(), epsilon=0)["samples"] == 1
    layer.dropout1.train()
    assert values(model, epsilon=0, samples=3)["samples"] == 3


def test_rare_noise_and_noisy_members_of_a_list_are_kept():
    rare = linear(Applying(lambda logits: -logits if random.random() < 0.05 else logits))
    for model, share in ((rare, 0.05), ([linear(), rare], 0.025)):
        logits = linear()(IMAGES).detach()
        expected = torch.lerp(logits.softmax(1), (-logits).softmax(1), share)
        found = values(model, epsilon=0, samples=1000)
        assert found["nll"] == pytest.approx(cross_entropy(expected.log(), LABELS).item(), abs=0.012)


def test_noise_that_follows_no_seed_is_kept_but_gives_no_fixed_draws():
    unseeded = np.random.default_rng(0)
    model = linear(Applying(lambda logits: logits + torch.tensor(unseeded.normal(size=2)).float()))
    found = values(model, epsilon=0)
    assert found["epistemic_uncertainty"] > 0.05 and "cannot be repeated" in found["notes"][0]
    with pytest.raises(lipbnn.LipbnnError, match="no draw of it can be repeated"):
        values(model, knows="samples")


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_deterministic_model_is_one_network_in_any_form():
    spectral = linear()
    nn.utils.spectral_norm(spectral[2])
    for given, twin in [
        (torch.jit.freeze(torch.jit.script(linear())), linear()),
        (linear(Applying(torch.squeeze)), linear()),
        (linear(Applying(lambda x: x * x.softmax(1))), None),
        (linear(Applying(lambda x: (x.sigmoid()[:, :, None] * (torch.eye(2) - 0.3)).sum(1))), None),
        (linear(OwnNorm()).train(), linear(OwnNorm()).eval()),
        (spectral.train(), copy.deepcopy(spectral).eval()),
    ]:
        found, expected = values(given, epsilon=0), cross_entropy((twin or given)(IMAGES), LABELS).item()
        assert (found["samples"], found["nll"]) == (1, pytest.approx(expected, rel=1e-4))
