"""The bounds for one draw, with noisy layers, against the graph's own values on a fine grid of the ball."""

import pytest
import torch
from torch import nn

from lipbnn.bounds.ball import Ball
from lipbnn.bounds.crown import Crown
from lipbnn.bounds.intervals import interval_leads, intervals
from lipbnn.bounds.predictive.draws import Draws
from lipbnn.bounds.rewriting import without_max_pooling

SHAPE = (1, 1, 2)
IMAGES = torch.tensor([[0.6, 0.45], [0.02, 0.0], [1.0, 0.3]]).view(3, *SHAPE)


class Branches(nn.Module):
    """Two noisy layers meet the image, so neither is the graph's entry."""

    def __init__(self):
        super().__init__()
        self.a, self.b, self.c, self.out = nn.Linear(2, 3), nn.Linear(2, 3), nn.Linear(3, 3), nn.Linear(3, 3)

    def forward(self, images):
        hidden = self.a(images.flatten(1)).relu()
        return self.out((hidden + self.c(hidden)).relu()) - self.b(images.flatten(1))


def mlp(activation, *widths, bias=True):
    sizes = zip((2, *widths), (*widths, 3), strict=True)
    return nn.Sequential(nn.Flatten(), *[own for pair in sizes for own in (nn.Linear(*pair, bias), activation())][:-1])


MODELS = {
    "linear": lambda: mlp(nn.ReLU),
    "through the origin": lambda: mlp(nn.ReLU, bias=False),
    "no bias": lambda: mlp(nn.ReLU, 2, bias=False),
    "deep": lambda: mlp(nn.ReLU, 3, 3, 2),
    "tanh": lambda: mlp(nn.Tanh, 3, 3),
    "leaky": lambda: mlp(lambda: nn.LeakyReLU(0.3), 1, 1),
    "batch norm": lambda: mlp(lambda: nn.Sequential(nn.BatchNorm1d(3), nn.ReLU(), nn.BatchNorm1d(3)), 3, 3),
    "branches": Branches,
    "convolution": lambda: nn.Sequential(nn.Conv2d(1, 2, 1), nn.MaxPool2d((1, 2)), *mlp(nn.ReLU, 3)),
}


def points_of(ball):
    """A grid of the box, with what lies outside an L2 ball moved onto it."""
    steps = torch.cartesian_prod(*[torch.linspace(-1, 1, 21, dtype=torch.float64)] * 2)
    steps = steps / steps.norm(dim=1, keepdim=True).clamp(min=1) if ball.norm == 2 else steps
    return (ball.pixels + ball.radii * steps).clamp(0, 1)


@pytest.mark.parametrize("norm", ["inf", 2])
@pytest.mark.parametrize("name", MODELS)
@torch.no_grad()
def test_no_point_of_the_ball_has_a_smaller_lead(name, norm, mean_field, generator):
    torch.manual_seed(0)
    posterior = mean_field(MODELS[name](), SHAPE, 3, 1.0)
    posterior.std *= 2 * torch.rand(len(posterior.std)) ** 2
    if name in ("linear", "through the origin", "deep"):
        posterior.network.set_normalization(torch.tensor(0.5), torch.tensor(0.3))
    graph = Draws(posterior, IMAGES, generator).graph(24)
    for index, radius in [(0, 0.0), (0, 0.001), (0, 0.1), (0, 0.4), (1, 0.05), (2, 0.6)]:
        ball, label = Ball.around(IMAGES[index, None], radius, norm), torch.tensor([index])
        logits = graph(points_of(ball))
        least = (logits[..., label] - logits).amin(1, keepdim=True)
        crown = Crown(without_max_pooling(graph, ball.pixels), ball)
        found = interval_leads(graph, intervals(graph, ball), label), crown.leads(label), crown.leads(label, steps=3)
        for leads in found:
            assert (leads <= least + 1e-7).all()
            assert radius or leads.allclose(least, atol=1e-5)
        if radius == 0.001:  # Linear bounds lose only what is of second order.
            fall = (logits[..., label] - logits)[:, len(points_of(ball)) // 2, None] - least
            assert (least - found[1]).median() <= 0.05 * fall.mean()
