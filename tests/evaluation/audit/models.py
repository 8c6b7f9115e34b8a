"""Small models for 3×3 images, and an audit's numbers by name."""

import random

import numpy as np
import torch
from torch import nn
from torch.nn.functional import batch_norm, dropout

import lipbnn

IMAGES = 0.25 + 0.5 * torch.rand(60, 1, 3, 3, generator=torch.Generator().manual_seed(0))


class Applying(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, inputs):
        return self.function(inputs)


class OwnNorm(nn.Module):
    """A batch norm of no class of torch's."""

    def __init__(self, noise=0):
        super().__init__()
        self.noise = noise
        self.register_buffer("mean", torch.tensor([0.3, -0.2]))
        self.register_buffer("variance", torch.tensor([2.0, 3.0]))

    def forward(self, inputs):
        return dropout(batch_norm(inputs, self.mean, self.variance, training=self.training), self.noise, self.training)


class Noisy(nn.Module):
    """Adds a standard normal number to the first logit, drawn as `how` says."""

    def __init__(self, how):
        super().__init__()
        self.how = how
        self.of_torch, self.of_numpy = torch.Generator(), np.random.default_rng()
        self.register_buffer("last", torch.zeros(()))

    def forward(self, logits):
        draw = {
            "torch": lambda: torch.randn(len(logits)),
            "times the mode": lambda: torch.randn(()) * self.training,
            "into a buffer": lambda: self.last.normal_().clone() if self.training else 0,
            "numpy": np.random.randn,
            "python": lambda: random.gauss(0, 1),
            "own torch generator": lambda: torch.randn((), generator=self.of_torch),
            "own numpy generator": self.of_numpy.standard_normal,
        }[self.how]()
        return logits + torch.as_tensor(draw).reshape(-1, 1) * torch.tensor([1.0, 0])


def linear(*last, first=None, seed=0, classes=2):
    layer = nn.Linear(9, classes)
    with torch.no_grad():
        layer.weight.normal_(0, 4, generator=torch.Generator().manual_seed(seed))
        layer.bias.copy_(-layer.weight.sum(1) / 2)
    return nn.Sequential(first or nn.Identity(), nn.Flatten(), layer, *last).eval()


LABELS = linear()(IMAGES).argmax(1)


def values(model, images=IMAGES, labels=LABELS, **options):
    frame = lipbnn.audit(model, images, labels, **{"epsilon": 0.03, "progress": False, **options})
    attacked = frame[frame["metric"] == "adversarial_accuracy"].iloc[0]
    return dict(zip(frame["metric"], frame["value"], strict=True)) | dict(attacked[["knows", "samples"]]) | frame.attrs
