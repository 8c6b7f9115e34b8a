"""Modules as users write them, for 4×4 images."""

import torch
from torch import nn
from torch.nn.functional import dropout


def plain(shape, classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(16, 8), nn.ReLU(), nn.Linear(8, classes))


class Around(nn.Module):
    """`plain` within the function of that name below."""

    def __init__(self, shape, classes, how):
        super().__init__()
        self.layers, self.how, self.calls = plain(shape, classes), how, 0
        self.unknown = torch.randn(1, 4, 4)

    def forward(self, images):
        self.calls += 1
        return AROUND[self.how](self, images)


def without_gradient(self, images):
    with torch.no_grad():
        hidden = self.layers[:3](images)
    return self.layers[3](hidden)


def clipped_weights(self, images):
    self.layers[1].weight.data.clamp_(-1, 1)
    return self.layers(images)


AROUND = {
    "shifted": lambda self, x: self.layers(x - 0.5),
    "in place": lambda self, x: self.layers(x.sub_(0.5)),
    "squeezed": lambda self, x: self.layers(x - 0.5).squeeze(),
    "softmax": lambda self, x: self.layers(x).softmax(1),
    "softmax at evaluation": lambda self, x: self.layers(x) if self.training else self.layers(x).softmax(1),
    "softmax in training": lambda self, x: self.layers(x).softmax(1) if self.training else self.layers(x),
    "sigmoid": lambda self, x: self.layers(x).sigmoid(),
    "percent": lambda self, x: 100 * self.layers(x).softmax(1),
    "softmax twice": lambda self, x: self.layers(x).softmax(1).log_softmax(1),
    "softmax by hand": lambda self, x: (e := 2 ** self.layers(x).clamp(-30, 30)) / e.sum(1, keepdim=True) * 5,
    "sigmoid by hand": lambda self, x: 1 / (1 + (-self.layers(x)).exp()),
    "place in the batch": lambda self, x: self.layers(x * (1 + torch.arange(len(x)) % 4).view(-1, 1, 1, 1)),
    "log-softmax": lambda self, x: self.layers(x).log_softmax(1),
    "batch mean": lambda self, x: self.layers(x - x.mean(0)),
    "batch maximum": lambda self, x: self.layers(x / x.max().clamp(min=0.1)),
    "batch size": lambda self, x: self.layers(x) / len(x),
    "dropout": lambda self, x: self.layers(dropout(x, training=self.training)),
    "lasting dropout": lambda self, x: self.layers(dropout(x)),
    "other noise": lambda self, x: self.layers(x) + self.calls % 2,
    "unregistered": lambda self, x: self.layers(x * self.unknown),
    "rounded": lambda self, x: self.layers(x.round()),
    "root of a weight": lambda self, x: self.layers(x) * self.layers[1].weight.sqrt().sum(),
    "no gradient": without_gradient,
    "clipped weights": clipped_weights,
}


def with_dropout(shape, classes):
    flatten, first, activation, last = plain(shape, classes)
    return nn.Sequential(flatten, nn.Sequential(first, nn.Dropout(0.3), activation), last)


def pretrained(shape, classes, freeze=False):
    model = plain(shape, classes)
    model[1].weight.data = torch.linspace(-1, 1, 128).sin().mul(50).sin().view(8, 16)
    model[1].requires_grad_(not freeze)
    return model


def backbone(shape, classes):
    features = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2)).requires_grad_(False)
    return nn.Sequential(features, nn.Flatten(), nn.Linear(8, classes))


def spectral_hook(shape, classes):
    return nn.Sequential(nn.Flatten(), nn.utils.spectral_norm(nn.Linear(16, classes)))


def spectral(shape, classes, hook):
    normalized = nn.utils.spectral_norm if hook else nn.utils.parametrizations.spectral_norm
    return nn.Sequential(nn.Flatten(), normalized(nn.Linear(16, 8)), nn.ReLU(), normalized(nn.Linear(8, classes)))


class OwnSpectralNorm(nn.Linear):
    def __init__(self, shape, classes):
        super().__init__(16, classes)
        self.register_buffer("norm", torch.ones(()))

    def forward(self, images):
        if self.training:
            self.norm = torch.linalg.matrix_norm(self.weight.detach(), 2)
        return super().forward(images.flatten(1)) / self.norm


class TwoNames(nn.Module):
    def __init__(self, shape, classes):
        super().__init__()
        self.layers = plain(shape, classes)
        self.head = self.layers[3]

    def forward(self, images):
        return self.head(self.layers[:3](images - 0.5))


def parametrized(shape, classes):
    model = plain(shape, classes)
    nn.utils.parametrizations.weight_norm(model[1])
    return model


def hooked(shape, classes):
    model = plain(shape, classes)
    model[1].register_forward_pre_hook(lambda _, inputs: inputs[0] - 0.5)
    return model


def batch_norm(shape, classes, tracks, affine=True):
    return plain(shape, classes).insert(2, nn.BatchNorm1d(8, affine=affine, track_running_stats=tracks))


def layer_norm(shape, classes):
    return plain(shape, classes).insert(2, nn.LayerNorm(8))


def tied(shape, classes):
    layer = nn.Linear(1, 1)
    return nn.Sequential(nn.Flatten(), nn.Linear(16, 1), layer, layer, nn.Linear(1, classes))
