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
def lower_bound(ensemble: Ensemble, images: Tensor, generator: torch.Generator) -> float:
    """The largest ‖g(x) − g(x')‖₂ / ‖x − x'‖₂ found, for x and x' in [0, 1], starting from the first images.

    A ReLU network's Jacobian is piecewise constant, so its norm has no gradient to follow. The search ascends the norm
    of a Jacobian with blurred slopes, and sharpens it in stages. Only true quotients, in float64, count as results.
    """
    layers = pixel_layers(ensemble.network, ensemble.weights)
    points = images.flatten(1)[torch.arange(STARTS, device=images.device) % len(images)]
    search = _Search(layers, points, generator)
    box = torch.zeros_like(points), torch.ones_like(points)
    best = _steepest_quotient(ensemble, points)
    for search.blur, search.length in STAGES:
        points = ascend(points, box, search.step, STEPS)
        best = max(best, _steepest_quotient(ensemble, points))
    return best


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


def _steepest_quotient(ensemble: Ensemble, points: Tensor) -> float:
    """The largest quotient between a point and a neighbour along the top singular vector of its Jacobian."""
    network = ensemble.network
    points = points.double().clamp(SEPARATION, 1 - SEPARATION)

    def summed_logits(inputs: Tensor, weights: Tensor) -> Tensor:
        return network(inputs.view(-1, *network.shape), weights).sum(0)

    neighbours = points + SEPARATION * _steepest_directions(ensemble, points)  # A flat place may have none.
    both = torch.cat([points, neighbours])
    here, there = torch.stack([summed_logits(both, w.double()) for w in ensemble.weights.split(1)]).mean(0).chunk(2)
    changes = ((here - there).norm(dim=1) - ROUNDING * here.norm(dim=1)).clamp(min=0)
    return (changes / (points - neighbours).norm(dim=1).clamp(min=SEPARATION / 2)).max().item()


def _steepest_directions(ensemble: Ensemble, points: Tensor) -> Tensor:
    """The top right singular vector of each point's Jacobian, from the products of its matrices and slopes."""
    *hidden, last = pixel_layers(ensemble.network, ensemble.weights)
    directions = []
    for point in points.float():
        values, slopes = point[:, None], []
        for weight, bias, activation in hidden:
            values = weight @ values + bias[..., None]
            slopes.append(derivative(activation, values))
            values = activate(activation, values)
        rows = last.weight
        for layer, slope in zip(hidden[::-1], slopes[::-1], strict=True):
            rows = (rows * slope.mT) @ layer.weight
        directions.append(top_singular_vector(rows.sum(0).double()))
    return torch.stack(directions)


def _unit(rows: Tensor) -> Tensor:
    return normalize(rows, dim=1, eps=1e-30)
