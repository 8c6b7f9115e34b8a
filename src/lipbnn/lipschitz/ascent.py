"""A lower bound on the L2 constant of the mean of fixed networks' logits: a search for the steepest place."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from lipbnn.attacks.projected import ascend
from lipbnn.lipschitz.layers import Layer, activate, derivative, pixel_layers
from lipbnn.model.norms import top_singular_vector
from lipbnn.model.posterior import Ensemble
from lipbnn.model.seeding import normal_like

STARTS = 16
STEPS = 30
STAGES = ((1, 0.1), (0.7, 0.1), (0.5, 0.05), (0.3, 0.03), (0.15, 0.02), (0.07, 0.01))
"""The blur of the slopes, as a share of each layer's typical input, and the step per pixel."""
MOMENTUM = 0.8
SEPARATION = 1e-6
ROUNDING = 1e-13
"""This share of the logits is taken off their difference, so that rounding cannot lift a quotient."""


@torch.no_grad()
def lower_bound(ensemble: Ensemble, points: Tensor) -> float:
    """The largest ‖g(x) − g(x')‖₂ / ‖x − x'‖₂ between one of the points and a neighbour in its steepest direction."""
    points = inside(points)
    directions = torch.stack([top_singular_vector(jacobian) for jacobian in summed_jacobians(ensemble, points)])
    neighbours = points + SEPARATION * directions  # A flat place may have no direction.
    here, there = (precise_logits(ensemble, ends).mean(0) for ends in (points, neighbours))
    changes = ((here - there).norm(dim=1) - ROUNDING * here.norm(dim=1)).clamp(min=0)
    return (changes / (points - neighbours).norm(dim=1).clamp(min=SEPARATION / 2)).max().item()


@torch.no_grad()
def steep_points(ensemble: Ensemble, images: Tensor, generator: torch.Generator) -> list[Tensor]:
    """The first images as flat points, and where each stage of a search for the steepest place in [0, 1] takes them.

    A ReLU network's Jacobian is piecewise constant, so its norm has no gradient to follow. The search ascends the norm
    of a Jacobian with blurred slopes, and sharpens it in stages.
    """
    stages = [images.flatten(1)[torch.arange(STARTS, device=images.device) % len(images)]]
    search = _Search(pixel_layers(ensemble.network, ensemble.weights), stages[0], generator)
    box = torch.zeros_like(stages[0]), torch.ones_like(stages[0])
    for search.blur, search.length in STAGES:
        stages.append(ascend(stages[-1], box, search.step, STEPS))
    return stages


def inside(points: Tensor) -> Tensor:
    """In float64, and so far inside [0, 1] that every neighbour is too."""
    return points.double().clamp(SEPARATION, 1 - SEPARATION)


def precise_logits(ensemble: Ensemble, points: Tensor) -> Tensor:
    """[S, N, K] in float64, which a quotient over so short a way needs."""
    images = points.view(-1, *ensemble.network.shape)
    return torch.stack([ensemble.network(images, weights.double()) for weights in ensemble.weights])


def summed_jacobians(ensemble: Ensemble, points: Tensor) -> Tensor:
    """[N, K, D]: of the sum of the samples' logits, from the products of their matrices and slopes."""
    *hidden, last = pixel_layers(ensemble.network, ensemble.weights)
    jacobians = []
    for point in points.float():
        values, slopes = point[:, None], []
        for weight, bias, activation in hidden:
            values = weight @ values + bias[..., None]
            slopes.append(derivative(activation, values))
            values = activate(activation, values)
        rows = last.weight
        for layer, slope in zip(hidden[::-1], slopes[::-1], strict=True):
            rows = (rows * slope.mT) @ layer.weight
        jacobians.append(rows.sum(0).double())
    return torch.stack(jacobians)


class _Search:
    """Ascends ‖uᵀJ(x)‖ in x by signed steps with momentum, and in the output direction u by power iteration."""

    blur: float
    length: float

    def __init__(self, layers: Sequence[Layer], points: Tensor, generator: torch.Generator) -> None:
        self.layers = layers
        self.directions = normal_like(layers[-1].weight[0, :, 0], generator, len(points))
        self.velocity = torch.zeros_like(points)
        # Under one strong blur, all starts would run to the same place.
        self.shares = torch.linspace(0.05, 1.5, len(points)).to(points)

    @torch.enable_grad()
    def step(self, points: Tensor, iteration: int) -> Tensor:
        points, directions = points.detach().requires_grad_(), _unit(self.directions).requires_grad_()
        steepness = _pull_back(self.layers, points, directions, self.blur * self.shares).norm(dim=1).sum()
        gradient, self.directions = torch.autograd.grad(steepness, (points, directions), materialize_grads=True)
        self.velocity.mul_(MOMENTUM).add_(_unit(gradient))
        return self.velocity.sign() * self.length


def _pull_back(layers: Sequence[Layer], points: Tensor, directions: Tensor, blur: Tensor) -> Tensor:
    """uᵀJ(x) of the summed logits, with each slope replaced by a chord around its input."""
    values, slopes = points.T, []
    for weight, bias, activation in layers[:-1]:
        values = weight @ values + bias[..., None]
        reach = (blur * values.detach().abs().mean(-2, keepdim=True)).clamp(min=1e-4)
        slopes.append((activate(activation, values + reach) - activate(activation, values - reach)) / (2 * reach))
        values = activate(activation, values)
    rows = directions @ layers[-1].weight
    for layer, slope in zip(layers[-2::-1], slopes[::-1], strict=True):
        rows = (rows * slope.mT) @ layer.weight
    return rows.sum(0)


def _unit(rows: Tensor) -> Tensor:
    return normalize(rows, dim=1, eps=1e-30)
