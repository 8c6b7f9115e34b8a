import foolbox
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import cross_entropy

from lipbnn.attacks.balls import random_start
from lipbnn.attacks.catalogue import run_attack
from lipbnn.attacks.gradients import attack_loss
from lipbnn.errors import LipbnnError
from lipbnn.model.posterior import Ensemble, FixedPredictor
from lipbnn.model.stored import Predictor
from lipbnn.settings.attack import AttackSettings

PAPER_METHODS = ["pgd_sign", "pgd_gradient", "pgd_mean", "fgsm", "pgd_released"]


def attack(sampler, images, labels, epsilon, **settings):
    (resolved,) = AttackSettings(**settings).resolve()
    return run_attack(sampler, images, labels, epsilon, resolved, torch.Generator().manual_seed(0))


@pytest.mark.parametrize("method", ["pgd_mean", "pgd_sign"])
def test_pgd_on_a_deterministic_network_is_foolboxs(random_posterior, blobs, method):
    posterior, (images, labels) = random_posterior(std=0), blobs()
    model = foolbox.PyTorchModel(Predictor(Ensemble(posterior.network, posterior.mean[None]), "logits"), (0, 1), "cpu")
    peer = foolbox.attacks.LinfPGD(abs_stepsize=2.5 * 0.1 / 20, steps=20, random_start=False)
    _, expected, _ = peer(model, images, labels, epsilons=0.1)
    found = attack(posterior, images, labels, 0.1, method=method, random_start=False, gradient_samples=3)
    assert ((found - expected).abs() < 1e-5).float().mean() > 0.99


def test_fgsm_is_one_unclipped_step_of_the_mean_network(random_posterior, blobs):
    posterior, (images, labels) = random_posterior(), blobs()
    inputs = images.clone().requires_grad_()
    (gradient,) = torch.autograd.grad(cross_entropy(posterior.mean_logits(inputs), labels), inputs)
    found = attack(posterior, images, labels, 0.3, method="fgsm")
    torch.testing.assert_close(found, images + 0.3 * gradient.sign())
    assert found.min() < 0 and found.max() > 1


def test_raw_gradient_steps_follow_the_trajectory_worked_out_on_a_linear_model(random_posterior, blobs):
    posterior, (images, labels) = random_posterior({"widths": []}, std=0), blobs(6)
    weight, bias = posterior.mean[:48].view(3, 16), posterior.mean[48:]
    expected = start = images.flatten(1)
    for _ in range(4):
        error = (expected @ weight.T + bias).softmax(1) - torch.eye(3)[labels]
        expected = (expected + 0.05 * error @ weight).clamp(start - 0.1, start + 0.1).clamp(0, 1)
    found = attack(posterior, images, labels, 0.1, method="pgd_gradient", steps=4, step_size=0.05, random_start=False)
    torch.testing.assert_close(found.flatten(1), expected)


def test_the_losses_are_the_mean_cross_entropy_and_minus_the_log_of_the_mean_probability(random_posterior, blobs):
    draws, (images, labels) = torch.Generator().manual_seed(0), blobs()
    ensemble = random_posterior().draw(5, draws)
    probabilities = ensemble(images).softmax(-1)[:, range(len(labels)), labels]
    for source, expected in {
        "expected_loss": -probabilities.log().mean(0),
        "predictive": -probabilities.mean(0).log(),
    }.items():
        (settings,) = AttackSettings(method="pgd_sign", gradient=source).resolve()
        torch.testing.assert_close(attack_loss(FixedPredictor(ensemble), images, labels, settings, draws), expected)


@given(method=st.sampled_from(PAPER_METHODS), epsilon=st.floats(0, 1.5), clip=st.booleans())
def test_images_stay_within_the_threat_model(random_posterior, blobs, method, epsilon, clip):
    posterior, (images, labels) = random_posterior(), blobs(9)
    posterior.network.set_normalization(torch.tensor([0.5]), torch.tensor([0.1]))
    found = attack(posterior, images, labels, epsilon, method=method, clip=clip, steps=3, gradient_samples=3)
    assert (found - images).abs().max() <= epsilon + 1e-6
    assert not clip or 0 <= found.min() <= found.max() <= 1


@pytest.mark.parametrize("method", PAPER_METHODS)
def test_each_attack_raises_the_loss(random_posterior, blobs, method):
    posterior, (images, _) = random_posterior(std=0.02), blobs()
    labels = posterior.mean_logits(images).argmax(1)
    found = attack(posterior, images, labels, 0.2, method=method)
    clean, attacked = (cross_entropy(posterior.mean_logits(inputs), labels) for inputs in (images, found))
    assert attacked > 1.1 * clean
    assert torch.equal(attack(posterior, images, labels, 0, method=method), images)


def test_the_random_start_fills_the_ball():
    (settings,) = AttackSettings(method="pgd_sign").resolve()
    offsets = random_start(torch.full((10_000,), 0.5), 0.1, settings, torch.Generator().manual_seed(0)) - 0.5
    assert offsets.quantile(torch.tensor([0, 0.25, 0.5, 1])).tolist() == pytest.approx([-0.1, -0.05, 0, 0.1], abs=0.004)


@pytest.mark.parametrize(
    ("result", "message"),
    [("images.sub_(2 * epsilon)", "left the ball"), ("images[0]", "shape"), ("images / 0", "not finite")],
)
def test_a_users_attack_is_held_to_the_threat_model(random_posterior, blobs, tmp_path, result, message):
    (tmp_path / "own.py").write_text(
        f"def mine(sampler, images, labels, epsilon, settings, generator): return {result}"
    )
    with pytest.raises(LipbnnError, match=message):
        attack(random_posterior(), *blobs(), 0.1, method=f"{tmp_path}/own.py:mine")


def test_a_users_attack_cannot_change_what_it_is_given(random_posterior, blobs, tmp_path):
    (tmp_path / "own.py").write_text(
        "def mine(sampler, images, labels, epsilon, settings, generator):\n"
        "    labels.zero_()\n"
        "    return images.mul_(settings.options.pop('factor')).double()\n"
    )
    images, labels = blobs()
    (settings,) = AttackSettings(method=f"{tmp_path}/own.py:mine", options={"factor": 0.95}).resolve()
    for _ in range(2):
        found = run_attack(random_posterior(), images, labels, 0.1, settings, torch.Generator())
    torch.testing.assert_close((images, labels, found), (*blobs(), 0.95 * blobs()[0]))
