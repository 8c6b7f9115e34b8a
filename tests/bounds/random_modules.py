"""Small random modules with their own `forward`, and what they truly compute."""

import random
from copy import deepcopy

import torch
from torch import nn
from torch.nn import functional

from lipbnn.model.network import Network
from lipbnn.model.posterior import Ensemble

PIECEWISE = [
    nn.ReLU(),
    nn.ReLU(inplace=True),
    functional.relu,
    torch.relu_,
    torch.Tensor.relu,
    nn.LeakyReLU(0.3),
    nn.LeakyReLU(0.1, inplace=True),
    functional.leaky_relu,
    lambda x: functional.leaky_relu_(x, 0.5),
]
CURVED = [
    nn.Tanh(),
    torch.tanh,
    functional.tanh,
    torch.Tensor.tanh_,
    nn.Sigmoid(),
    torch.sigmoid_,
    torch.Tensor.sigmoid,
    nn.ELU(0.4),
    nn.ELU(inplace=True),
    functional.elu,
    functional.elu_,
]
FLATTENINGS = [nn.Flatten(), lambda x: x.view(x.size(0), -1), lambda x: torch.flatten(x, 1)]


class Steps(nn.Module):
    """Layers and plain functions, one after the other."""

    def __init__(self, *steps):
        super().__init__()
        self.steps, self.layers = steps, nn.ModuleList(step for step in steps if isinstance(step, nn.Module))

    def forward(self, x):
        for step in self.steps:
            x = step(x.clone())  # A step in place must not spoil what a gradient or a shortcut needs.
        return x


class Residual(nn.Module):
    def __init__(self, branch, shortcut, join):
        super().__init__()
        self.branch, self.shortcut, self.join = branch, shortcut, join

    def forward(self, x):
        return self.join(self.branch(x), self.shortcut(x))


def convolution(rng, channels, activations):
    def pair(*values):
        return rng.choice(values), rng.choice(values)

    groups = rng.choice([1, channels])
    padding = rng.choice(["same", "valid", pair(0, 1, 2), pair(0, 1, 2)])
    stride = 1 if padding == "same" else pair(1, 1, 2, 3)
    mode = rng.choice(["zeros", "zeros", "reflect", "replicate", "circular"])
    filters = groups * rng.randint(1, 3 if groups == 1 else 1)
    layer = nn.Conv2d(
        channels, filters, pair(1, 2, 3), stride, padding, pair(1, 1, 2), groups, rng.random() < 0.7, mode
    )
    norm = [nn.BatchNorm2d(filters, affine=rng.random() < 0.7)] if rng.random() < 0.4 else []
    return Steps(layer, *norm, rng.choice(activations))


def pooling(rng, channels, activations):
    kernel, stride = (rng.randint(1, 3), rng.randint(2, 3)), rng.choice([None, 1, 2, (2, 1)])
    padding, ceil, size = (
        (kernel[0] // 2, rng.randint(0, 1)),
        rng.random() < 0.5,
        (rng.randint(1, 4), rng.choice([None, 2])),
    )
    return rng.choice(
        [
            nn.MaxPool2d(2),
            nn.MaxPool2d(kernel, stride, padding, ceil_mode=ceil),
            nn.MaxPool2d(2, stride, dilation=2, ceil_mode=ceil),
            nn.AdaptiveMaxPool2d(size),
            lambda x: functional.avg_pool2d(x, 2),
            nn.AvgPool2d(kernel, stride, padding, ceil, rng.random() < 0.5, rng.choice([None, None, 3])),
            nn.AdaptiveAvgPool2d(size),
            lambda x: x.mean(-1, keepdim=True),
        ]
    )


def residual(rng, channels, activations):
    stride = rng.choice([1, 2])
    wider = channels + stride - 1
    branch = Steps(nn.Conv2d(channels, 2, 3, stride, 1), rng.choice(activations), nn.Conv2d(2, wider, 1))
    projection = Steps(nn.Conv2d(channels, wider, 1, stride, bias=False), nn.BatchNorm2d(wider))
    padded = Steps(lambda x: functional.pad(x[:, :, ::stride, ::stride], (0, 0, 0, 0, stride - 1, 0, 0, 0)))
    join = rng.choice([torch.add, torch.Tensor.add_, lambda a, b: b - 0.5 * a, lambda a, b: a.add(b, alpha=-2)])
    return Steps(Residual(branch, rng.choice([projection, padded]), join), rng.choice(activations))


def scaling(rng, channels, activations):
    shift = torch.randn(channels, 1, 1)
    steps = [nn.BatchNorm2d(channels), nn.Dropout2d(), lambda x: (x - shift.to(x)) / -0.7, lambda x: 1 - (x + x)]
    return Steps(rng.choice(steps), rng.choice([nn.Identity(), *activations]))


def random_module(seed, curved=True, classes=3):
    """The module, in evaluation mode, and the shape of its images."""
    rng, activations = random.Random(seed), PIECEWISE + CURVED * curved
    shape = rng.randint(1, 2), rng.randint(3, 6), rng.randint(3, 6)
    with torch.random.fork_rng([]), torch.no_grad():
        torch.manual_seed(seed)
        steps, x, count = [], torch.rand(2, *shape), rng.randint(2, 4)
        while len(steps) < count:
            kind = rng.choice([convolution, convolution, pooling, pooling, residual, scaling])
            step = Steps(kind(rng, x.shape[1], activations)).eval()
            try:
                x = step(x)
            except RuntimeError:  # The image has become too small for it.
                continue
            steps.append(step)
        hidden = [nn.Linear(x[0].numel(), 4), *[nn.BatchNorm1d(4)] * rng.randint(0, 1), rng.choice(activations)]
        head = rng.choice([[*hidden, nn.Linear(4, classes)], [nn.Linear(x[0].numel(), classes)]])
        module = Steps(*steps, rng.choice(FLATTENINGS), *head).eval()
        for layer in module.modules():
            if getattr(layer, "running_mean", None) is not None:
                layer.running_mean.normal_(0, 0.3), layer.running_var.uniform_(0.5, 2)
            for parameter in layer.parameters(recurse=False):
                parameter.normal_(0, 1.5 / parameter[0].numel() ** 0.5 if parameter.dim() > 1 else 0.5)
    return module, shape


def as_ensemble(module, shape, draws=1, seed=0):
    """The module's weights, and draws around them. Some tensors are the same in all draws, as frozen ones are."""
    network, rng = Network(deepcopy(module), shape, module(torch.zeros(2, *shape)).shape[1]), random.Random(seed)
    weights = nn.utils.parameters_to_vector(module.parameters()).detach().repeat(draws, 1)
    for part in network.unflatten(weights[1:]):
        part += rng.choice([0, 0.2, 0.2]) * torch.randn(part.shape, generator=torch.Generator().manual_seed(seed))
    return Ensemble(network, weights)


def exact_logits(ensemble, points):
    """[S, N, K] by the module itself, in float64."""
    network = deepcopy(ensemble.network).double()
    images = points.double().view(-1, *network.shape)
    return torch.stack([network.plainly(images, weights.double()) for weights in ensemble.weights])
