"""Every bound on random graphs, against the module itself."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from torch import nn

from lipbnn.bounds.ball import Ball
from lipbnn.bounds.crown import Crown, margin_floor
from lipbnn.bounds.exact import search
from lipbnn.bounds.graph import stacked
from lipbnn.bounds.intervals import interval_leads, intervals
from lipbnn.bounds.lipschitz import ascent, eclipse
from lipbnn.bounds.lipschitz.products import constants
from lipbnn.bounds.radius import label_lead
from lipbnn.bounds.rewriting import without_max_pooling
from lipbnn.bounds.tracing import graph_of, trace
from lipbnn.model.posterior import Ensemble
from tests.bounds.random_modules import Steps, as_ensemble, exact_logits, random_module

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")
SEEDS, DRAWS, NORMS = st.integers(0, 10**6), st.integers(1, 3), st.sampled_from(["inf", 2])


def seeded(seed):
    return torch.Generator().manual_seed(seed)


def random_case(seed, draws=1, curved=True, images=2):
    """An ensemble, its graph, and images of which some pixels are 0 or 1."""
    ensemble = as_ensemble(*random_module(seed, curved), draws, seed)
    pixels = (1.4 * torch.rand(images, *ensemble.network.shape, generator=seeded(seed)) - 0.2).clamp(0, 1)
    return ensemble, graph_of(ensemble, pixels), pixels


def inside(points, image, radius, norm):
    steps = points.clamp(0, 1) - image
    if norm == "inf":
        return image + steps.clamp(-radius, radius)
    return image + steps * (radius / steps.norm(dim=1, keepdim=True).clamp(min=1e-30)).clamp(max=1)


def explored(ensemble, image, label, radius, norm, starts=24, steps=12):
    """Random points of the ball, and all that a descent on the label's lead over each class passes through."""
    image = image.flatten().double()
    found = [inside(image + radius * torch.randn(starts, len(image), generator=seeded(0)), image, radius, norm)]
    for step in range(steps):
        points = found[-1].clone().requires_grad_()
        logits = exact_logits(ensemble, points).mean(0)
        leads = logits[:, label] - logits[range(starts), torch.arange(starts) % logits.shape[1]]
        (gradient,) = torch.autograd.grad(leads.sum(), points)
        direction = gradient.sign() if norm == "inf" else nn.functional.normalize(gradient)
        found.append(inside(found[-1] - radius * 0.8**step * direction, image, radius, norm))
    return torch.cat(found)


@settings(max_examples=30)
@given(SEEDS, DRAWS)
def test_the_graph_computes_what_the_module_does(seed, draws):
    ensemble, graph, _ = random_case(seed, draws)
    points = torch.rand(5, graph.image.size, generator=seeded(seed + 1), dtype=torch.float64)
    truth = exact_logits(ensemble, points)
    for form in (graph, without_max_pooling(graph, points)):
        torch.testing.assert_close(form(points).expand_as(truth), truth, rtol=1e-6, atol=1e-6)


@settings(max_examples=20)
@given(SEEDS, DRAWS, NORMS, st.sampled_from([0, 0.003, 0.05, 0.3, 1]))
def test_no_point_of_the_ball_leaves_an_interval_or_falls_below_a_floor(seed, draws, norm, radius):
    ensemble, graph, images = random_case(seed, draws)
    ball, labels = Ball.around(images, radius, norm), torch.tensor([0, seed % 3])
    points, plain = (
        explored(ensemble, images[1], labels[1], radius, norm, steps=5),
        without_max_pooling(graph, ball.pixels),
    )
    crown = Crown(plain, ball)
    for form, found in ((graph, intervals(graph, ball)), (plain, crown.intervals)):
        for node, values in form.values(points).items():
            low, high = (end[:, 1:] for end in found[node])
            assert ((low - 1e-9 <= values) & (values <= high + 1e-9)).all()

    logits = exact_logits(ensemble, points)
    leads = logits[..., labels[1], None] - logits
    floors = [interval_leads(graph, intervals(graph, ball), labels), crown.leads(labels), crown.leads(labels, steps=3)]
    for floor in floors:
        assert (floor[:, 1] <= leads.amin(1) + 1e-6).all()
        assert radius or floor[:, 1].allclose(leads[:, 0], atol=1e-5)
    for steps in (0, 3):
        assert (crown.leads(labels, True, steps)[0, 1] <= leads.mean(0).amin(0) + 1e-6).all()
    assert (
        margin_floor(graph, ball, labels)[1] <= label_lead(logits.mean(0), labels[1:].expand(len(points))).min() + 1e-6
    )


def test_optimised_slopes_hold_at_a_leaky_unit_that_cannot_move():
    module = Steps(nn.Flatten(), nn.Linear(1, 1), nn.LeakyReLU(0.5), nn.Linear(1, 2, bias=False))
    ensemble = Ensemble(as_ensemble(module, (1, 1, 1)).network, torch.tensor([[0.0, -4, 1, 0]]))
    image = torch.full((1, 1, 1, 1), 0.5)
    leads = Crown(graph_of(ensemble, image), Ball.around(image, 0.1)).leads(torch.tensor([0]), steps=2)
    assert leads[0, 0, 1].item() == pytest.approx(-2)


@given(SEEDS, st.sampled_from([0, 0.05, 0.4, 1, 3]))
def test_the_fall_over_an_l2_ball_is_that_of_a_convex_solver(seed, radius):
    pixels = (1.6 * torch.rand(1, 6, generator=seeded(seed)) - 0.3).clamp(0, 1)
    gradient = torch.randn(6, generator=seeded(seed), dtype=torch.float64) * (torch.arange(6) != seed % 8)
    ball, room = Ball.around(pixels, radius, 2), [(-pixel, 1 - pixel) for pixel in pixels[0].tolist()]
    within = {"type": "ineq", "fun": lambda step: radius**2 - step @ step, "jac": lambda step: -2 * step}
    solved = minimize(gradient.numpy().dot, np.zeros(6), bounds=room, constraints=within, tol=1e-12)
    truth = -solved.fun if radius else 0
    for rounds in (0, 2):
        assert ball.fall(gradient[None, None], rounds).item() >= truth - 1e-6
    assert ball.fall(gradient[None, None], 6).item() == pytest.approx(truth, abs=1e-5)
    step = ball.nearest(ball.steepest(gradient[None, None], 6))[0]
    assert -(step @ gradient).item() == pytest.approx(truth, abs=1e-5)
    rounded = ball.rounded_inward(ball.center + step)
    assert (rounded.double() - pixels).norm() <= radius + 1e-15 and 0 <= rounded.min() <= rounded.max() <= 1


class FromTwoPixels(nn.Module):
    """Spreads two pixels over a module's image, so that a grid covers the ball."""

    def __init__(self, module, shape, seed):
        super().__init__()
        self.module, self.shape = module, shape
        self.register_buffer("spread", torch.randn(2, int(np.prod(shape)), generator=seeded(seed)))
        self.register_buffer("offsets", torch.zeros(3))

    def forward(self, x):
        return self.module(((x.flatten(1) - 0.4) @ self.spread).view(-1, *self.shape)) + self.offsets


@settings(max_examples=5)
@given(SEEDS, st.integers(1, 2), NORMS)
def test_branching_decides_on_both_sides_of_the_minimum(seed, draws, norm):
    ensemble = as_ensemble(FromTwoPixels(*random_module(seed, curved=False), seed), (2, 1, 1), draws, seed)
    image, label, radius = torch.tensor([0.2, 0.5]), torch.tensor(seed % 3), 0.3
    grid = image + torch.cartesian_prod(*[torch.linspace(-radius, radius, 61, dtype=torch.float64)] * 2)
    logits = exact_logits(ensemble, inside(grid, image.double(), radius, norm)).mean(0)
    leads = label_lead(logits, label.expand(len(grid))).view(61, 61)
    # Between the grid's points, the lead falls by less than it changes from one to the next.
    unseen = max(leads.diff(dim=0).abs().max(), leads.diff(dim=1).abs().max()) + 1e-3 * (1 + logits.abs().max())
    ball = Ball.around(image[None], radius, norm)

    def answer(least):
        ensemble.network.body.offsets[label] = least - leads.min()
        return search.decide(graph_of(ensemble, image.view(1, 2, 1, 1)), ensemble, ball, label, 2000)

    assert answer(unseen).answer == "safe"
    decision = answer(-unseen)
    assert decision.answer == "broken"
    assert (decision.counterexample.double() - image).norm(float(norm)) <= radius + 1e-15
    assert label_lead(ensemble.mean_logits(decision.counterexample.view(1, 2, 1, 1)), label[None]) <= 0
    with pytest.MonkeyPatch.context() as patch:  # A counterexample would hide a wrong proof.
        patch.setattr(search._Search, "_descend", lambda *arguments: None)
        ensemble.network.body.offsets[label] = -1e-4 - leads.min()
        assert search.decide(graph_of(ensemble, image.view(1, 2, 1, 1)), ensemble, ball, label, 150).answer != "safe"


@settings(max_examples=5)
@given(SEEDS, DRAWS, NORMS)
def test_branching_from_the_pixels_proves_nothing_that_a_descent_breaks(seed, draws, norm):
    ensemble, _, images = random_case(seed, draws, curved=False, images=1)
    label, radius = torch.tensor(seed % 3), 0.1 if norm == "inf" else 0.4
    logits = exact_logits(ensemble, explored(ensemble, images[0], label, radius, norm)).mean(0)
    ensemble.network.unflatten(ensemble.weights)[-1][:, label] -= label_lead(logits, label.expand(len(logits))).min()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search._Search, "_descend", lambda *arguments: None)
        ball = Ball.around(images, radius, norm)
        assert search.decide(graph_of(ensemble, images), ensemble, ball, label, 100).answer != "safe"


@settings(max_examples=12)
@given(SEEDS, DRAWS)
def test_no_jacobian_is_steeper_than_the_lipschitz_bounds(seed, draws):
    ensemble, graph, images = random_case(seed, draws)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ascent, "STEPS", 1)
        steep = ascent.steep_points(graph, images, seeded(seed))[-1]
    points = torch.cat([steep, torch.rand(100, graph.image.size, generator=seeded(seed))]).double().requires_grad_()
    columns = exact_logits(ensemble, points).mean(0).sum(0)
    jacobians = torch.stack([torch.autograd.grad(column, points, retain_graph=True)[0] for column in columns], 1)
    steepest, upper = torch.linalg.matrix_norm(jacobians, 2).max().item(), eclipse.upper_bound(graph)
    assert max(steepest, ascent.lower_bound(ensemble, graph, steep)) <= upper * (1 + 1e-6)
    assert upper <= constants(graph).mean().item() * (1 + 1e-9)


@settings(max_examples=4)
@given(SEEDS, NORMS)
def test_intervals_and_norms_are_differentiable_in_the_weights(seed, norm):
    ensemble, _, images = random_case(seed)
    network, ball = ensemble.network.double(), Ball.around(images, 0.05, norm)

    def bounds(weights):
        graph = stacked([trace(network, weights)], torch.float64)
        return interval_leads(graph, intervals(graph, ball), torch.tensor([0, 1])), constants(graph)

    assert torch.autograd.gradcheck(bounds, ensemble.weights[0].double().requires_grad_(), fast_mode=True)
