"""Attacks in the L₂ norm, against closed forms, a general solver and foolbox."""

import foolbox
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

from lipbnn.attacks.balls import ball, random_start
from lipbnn.attacks.catalogue import run_attack
from lipbnn.errors import LipbnnError
from lipbnn.model.posterior import Ensemble
from lipbnn.model.stored import Predictor
from lipbnn.settings.attack import METHODS, AttackSettings


def l2(method="pgd_sign", **changes):
    return AttackSettings(method=method, norm=2, **changes).resolve()[0]


def attack(posterior, images, labels, epsilon, **settings):
    return run_attack(posterior, images, labels, epsilon, l2(**settings), torch.Generator().manual_seed(0))


def saturated(count, seed=0):
    """Images with many black and white pixels."""
    return (2 * torch.rand(count, 1, 4, 4, generator=torch.Generator().manual_seed(seed)) - 0.5).clamp(0, 1)


def distances(found, images):
    return (found - images).flatten(1).norm(dim=1)


@settings(max_examples=10)
@given(st.integers(0, 1000), st.sampled_from([0.1, 0.7, 1.5]), st.sampled_from([0.1, 1, 3]))
def test_the_projection_is_the_nearest_point_of_the_clipped_ball(seed, epsilon, spread):
    image = saturated(1, seed).double()
    point = image + spread * torch.randn(image.shape, generator=torch.Generator().manual_seed(seed + 1))
    center, target = image.flatten().numpy(), point.flatten().numpy()
    nearest = minimize(
        lambda x: ((x - target) ** 2).sum(),
        center,
        jac=lambda x: 2 * (x - target),
        bounds=[(0, 1)] * 16,
        constraints={"type": "ineq", "fun": lambda x: epsilon**2 - ((x - center) ** 2).sum()},
        tol=1e-12,
    )
    assert ball(image, epsilon, l2()).project_(point.clone()).flatten().numpy() == pytest.approx(nearest.x, abs=1e-4)


@pytest.mark.parametrize("method", ["pgd_sign", "pgd_mean", "fgsm"])
def test_a_linear_model_is_moved_along_its_normal(random_posterior, method):
    posterior, images = random_posterior({"widths": []}, classes=2, std=0), saturated(20)
    labels, weight = torch.arange(20) % 2, posterior.mean[:32].view(2, 1, 4, 4)
    normal = (weight[1 - labels] - weight[labels]) / (weight[1] - weight[0]).norm()
    found = attack(posterior, images, labels, 0.5, method=method, clip=False, random_start=False)
    torch.testing.assert_close(found, images + 0.5 * normal)


@pytest.mark.parametrize("clip", [False, True])
@pytest.mark.parametrize("classes", [2, 10])
def test_adaptive_breaks_exactly_the_breakable_images_of_a_linear_model(random_posterior, classes, clip):
    posterior, images, epsilon = random_posterior({"widths": []}, classes=classes, std=0), saturated(200), 0.3
    logits = posterior.mean_logits(images)
    labels, weight = logits.argmax(1), posterior.mean[: 16 * classes].view(classes, 16)
    slopes, pixels = (weight - weight[labels, None]).double(), images.view(-1, 1, 16)
    gains = epsilon * slopes.norm(dim=-1)
    if clip:  # By Lagrange, the best move is t · slope, clamped, for the t that spends the budget.
        low, high = torch.zeros_like(slopes[..., :1]), torch.full_like(slopes[..., :1], 1e4)
        for _ in range(50):
            moves = (pixels + (middle := (low + high) / 2) * slopes).clamp(0, 1) - pixels
            fits = moves.norm(dim=-1, keepdim=True) <= epsilon
            low, high = middle.where(fits, low), high.where(fits, middle)
        gains = (moves * slopes).sum(-1)
    breakable = (logits - logits.amax(1, keepdim=True) + gains).amax(1) > 0
    found = attack(posterior, images, labels, epsilon, method="adaptive", clip=clip)
    assert 0.1 < breakable.float().mean() < 0.95
    assert torch.equal(posterior.mean_logits(found).argmax(1) != labels, breakable)


def test_pgd_is_foolboxs_where_no_pixel_meets_its_bound(random_posterior, blobs):
    posterior, (images, labels) = random_posterior(std=0), blobs()
    images = 0.3 + 0.4 * images
    model = foolbox.PyTorchModel(Predictor(Ensemble(posterior.network, posterior.mean[None]), "logits"), (0, 1), "cpu")
    peer = foolbox.attacks.L2PGD(abs_stepsize=2.5 * 0.25 / 20, steps=20, random_start=False)
    _, expected, _ = peer(model, images, labels, epsilons=0.25)
    found = attack(posterior, images, labels, 0.25, random_start=False)
    assert ((found - expected).abs() < 1e-4).float().mean() > 0.99


@given(method=st.sampled_from(list(METHODS)), epsilon=st.floats(0, 5), clip=st.booleans())
def test_images_stay_within_the_ball(random_posterior, method, epsilon, clip):
    images, labels = saturated(9), torch.arange(9) % 3
    found = attack(random_posterior(), images, labels, epsilon, method=method, clip=clip, steps=2, queries=3)
    assert distances(found, images).max() <= epsilon + 1e-5
    assert not clip or 0 <= found.min() <= found.max() <= 1


def test_a_vanishing_gradient_still_gives_a_whole_step_and_none_gives_none():
    images = torch.full((2, 1, 4, 4), 0.5)
    gradient = torch.tensor([1e-30, 0]).view(2, 1, 1, 1).expand_as(images)
    assert distances(ball(images, 1, l2()).steepest(gradient, images), 0).tolist() == pytest.approx([1, 0])


def test_the_random_start_is_uniform_in_the_ball():
    images = torch.full((10_000, 1, 1, 3), 0.5)
    radii = distances(random_start(images, 0.4, l2(), torch.Generator().manual_seed(0)), images) / 0.4
    assert (radii**3).quantile(torch.tensor([0, 0.25, 0.5, 1])).tolist() == pytest.approx([0, 0.25, 0.5, 1], abs=0.02)


def test_a_users_attack_is_told_the_norm_and_held_to_it(random_posterior, blobs, tmp_path):
    (tmp_path / "own.py").write_text(
        "def old(sampler, images, labels, epsilon, settings, generator): return images + epsilon\n"
        "def new(sampler, images, labels, epsilon, settings, generator):\n"
        "    return images + epsilon / (4 if settings.norm == 2 else 1)\n"
    )
    images, labels = blobs()
    found = attack(random_posterior(), images, labels, 0.2, method=f"{tmp_path}/own.py:new", clip=False)
    torch.testing.assert_close(found, images + 0.05)
    with pytest.raises(LipbnnError, match=r"left the ball .* read `settings\.norm`"):
        attack(random_posterior(), images, labels, 0.2, method=f"{tmp_path}/own.py:old", clip=False)
