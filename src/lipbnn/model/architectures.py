"""The built-in architectures, as plain torch modules. A user's function has the same first two arguments."""

from collections.abc import Sequence
from itertools import pairwise
from math import prod

from torch import nn

Shape = tuple[int, int, int]

ACTIVATIONS: dict[str, type[nn.Module]] = {
    "relu": nn.ReLU,
    "leaky_relu": nn.LeakyReLU,
    "elu": nn.ELU,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
}
VGG16_BLOCKS = ((64, 64), (128, 128), (256, 256, 256), (512, 512, 512), (512, 512, 512))


def mlp(shape: Shape, classes: int, widths: Sequence[int], activation: str) -> nn.Module:
    return nn.Sequential(*_classifier(prod(shape), widths, classes, activation))


def lenet(shape: Shape, classes: int, widths: Sequence[int], activation: str) -> nn.Module:
    """LeNet-5, with max pooling."""
    channels, height, width = shape
    features = 16 * ((height // 2 - 4) // 2) * ((width // 2 - 4) // 2)
    return nn.Sequential(
        nn.Conv2d(channels, 6, 5, padding=2),
        nn.MaxPool2d(2),  # Pooling commutes with a monotone activation, and leaves it a quarter of the work.
        ACTIVATIONS[activation](),
        nn.Conv2d(6, 16, 5),
        nn.MaxPool2d(2),
        ACTIVATIONS[activation](),
        *_classifier(features, widths, classes, activation),
    )


def vgg16(shape: Shape, classes: int, widths: Sequence[int], activation: str) -> nn.Module:
    """The thirteen convolutions of VGG16, with batch norm."""
    channels, height, width = shape
    layers: list[nn.Module] = []
    for block in VGG16_BLOCKS:
        for filters in block:
            layers += [nn.Conv2d(channels, filters, 3, padding=1), nn.BatchNorm2d(filters), ACTIVATIONS[activation]()]
            channels = filters
        layers.append(nn.MaxPool2d(2, ceil_mode=True))
        height, width = (height + 1) // 2, (width + 1) // 2
    return nn.Sequential(*layers, *_classifier(channels * height * width, widths, classes, activation))


def _classifier(features: int, widths: Sequence[int], classes: int, activation: str) -> list[nn.Module]:
    layers: list[nn.Module] = [nn.Flatten()]
    for inputs, outputs in pairwise([features, *widths, classes]):
        layers += [nn.Linear(inputs, outputs), ACTIVATIONS[activation]()]
    return layers[:-1]


ARCHITECTURES = {"mlp-small": mlp, "mlp-1200": mlp, "mlp": mlp, "lenet": lenet, "vgg16": vgg16}
