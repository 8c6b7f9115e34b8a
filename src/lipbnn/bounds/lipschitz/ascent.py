"""A lower bound on the L2 constant of the mean of fixed networks' logits: a search for the steepest place."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from lipbnn.bounds.graph import Graph, stacked
from lipbnn.bounds.lipschitz.jacobian import linearized
from lipbnn.bounds.nodes import Node
from lipbnn.bounds.rewriting import without_max_pooling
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
def lower_bound(ensemble: Ensemble, graph: Graph, points: Tensor) -> float:
    """The largest ‖g(x) − g(x')‖₂ / ‖x − x'‖₂ between one of the points and a neighbour in its steepest direction."""
    points = inside(points)
    directions = torch.stack([top_singular_vector(jacobian) for jacobian in summed_jacobians(ensemble, points)])
    neighbours = points + SEPARATION * directions  # A flat place may have no direction.
    here, there = (graph(ends).mean(0) for ends in (points, neighbours))  # So short a way needs float64.
    changes = ((here - there).norm(dim=1) - ROUNDING * here.norm(dim=1)).clamp(min=0)
    return (changes / (points - neighbours).norm(dim=1).clamp(min=SEPARATION / 2)).max().item()


@torch.no_grad()
def steep_points(graph: Graph, images: Tensor, generator: torch.Generator) -> list[Tensor]:
    """The first images as flat points, and where each stage of a search for the steepest place in [0, 1] takes them.

    A ReLU network's Jacobian is piecewise constant, so its norm has no gradient to follow. The search ascends the norm
    of a Jacobian with blurred slopes, and sharpens it in stages.
    """
    stages = [images.flatten(1)[torch.arange(STARTS, device=images.device) % len(images)]]
    search = _Search(without_max_pooling(stacked([graph], torch.float32), stages[0]), stages[0], generator)
    for search.blur, search.length in STAGES:
        points = stages[-1]
        for _ in range(STEPS):
            points = (points + search.step(points)).clamp_(0, 1)
        stages.append(points)
    return stages


def inside(points: Tensor) -> Tensor:
    """In float64, and so far inside [0, 1] that every neighbour is too."""
    return points.double().clamp(SEPARATION, 1 - SEPARATION)


def summed_jacobians(ensemble: Ensemble, points: Tensor) -> Tensor:
    """[N, K, D]: of the sum of the samples' logits."""
    parts = linearized(ensemble.network, lambda: [ensemble], points.float().view(-1, *ensemble.network.shape))
    return len(ensemble) * torch.cat([jacobians for *_, jacobians in parts]).double()


class _Search:
    """Ascends ‖uᵀJ(x)‖ in x by signed steps with momentum, and in the output direction u by power iteration."""

    blur: float
    length: float

    def __init__(self, graph: Graph, points: Tensor, generator: torch.Generator) -> None:
        self.graph = graph
        self.directions = normal_like(points.new_empty(graph.output.size), generator, len(points))
        self.velocity = torch.zeros_like(points)
        # Under one strong blur, all starts would run to the same place.
        self.shares = torch.linspace(0.05, 1.5, len(points)).to(points)

    @torch.enable_grad()
    def step(self, points: Tensor) -> Tensor:
        points, directions = points.detach().requires_grad_(), _unit(self.directions).requires_grad_()
        steepness = _pull_back(self.graph, points, directions, self.blur * self.shares).norm(dim=1).sum()
        gradient, self.directions = torch.autograd.grad(steepness, (points, directions), materialize_grads=True)
        self.velocity.mul_(MOMENTUM).add_(_unit(gradient))
        return self.velocity.sign() * self.length


def _pull_back(graph: Graph, points: Tensor, directions: Tensor, blur: Tensor) -> Tensor:
    """uᵀJ(x) of the summed logits, with each slope replaced by a chord around its input."""
    values = graph.values(points)

    def blurred(node: Node, rows: Tensor) -> tuple[Tensor, float]:
        inputs = values[node.sources[0]]
        reach = (blur[:, None] * inputs.detach().abs().mean(-1, keepdim=True)).clamp(min=1e-4)
        return rows * ((node(inputs + reach) - node(inputs - reach)) / (2 * reach))[:, :, None], 0.0

    return graph.pull(graph.output, directions[None, :, None], blurred)[0].sum(0)[:, 0]


def _unit(rows: Tensor) -> Tensor:
    return normalize(rows, dim=1, eps=1e-30)
