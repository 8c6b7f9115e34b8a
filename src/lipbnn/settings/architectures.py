"""The sizes of the built-in networks. Planning reads them here, without torch, and `model/` builds from them."""

from itertools import count, pairwise
from math import ceil
from typing import Literal, NamedTuple

Shape = tuple[int, int, int]


class Block(NamedTuple):
    """A convolution, and what follows it besides the activation. Pooling halves each side."""

    filters: int
    kernel: int
    padding: int
    pooling: Literal["max", "average"] | None = None
    batch_norm: bool = False
    rounds_up: bool = False
    """Whether pooling keeps an odd last row and column."""
    pools_first: bool = False
    """Max pooling commutes with a monotone activation, and before it leaves it a quarter of the work."""
    stride: int = 1

    def convolved(self, side: int) -> int:
        return (side + 2 * self.padding - self.kernel) // self.stride + 1

    def pooled(self, side: int) -> int:
        if not self.pooling:
            return side
        return ceil(side / 2) if self.rounds_up else side // 2


class LayerSize(NamedTuple):
    inputs: int
    """For each output."""
    outputs: int
    """At each position."""
    positions: int = 1


CONVOLUTIONS: dict[str, tuple[Block, ...]] = {
    "lenet": (Block(6, 5, 2, "max", pools_first=True), Block(16, 5, 0, "max", pools_first=True)),
    "lenet-bn": (Block(6, 5, 2, "average", batch_norm=True), Block(16, 5, 0, "average", batch_norm=True)),
    "cnn-small": (Block(8, 4, 1, stride=2), Block(16, 4, 1, stride=2)),
    "vgg16": tuple(
        Block(filters, 3, 1, "max" if place == depth else None, batch_norm=True, rounds_up=True)
        for filters, depth in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))
        for place in range(1, depth + 1)
    ),
}
"""What comes before the fully connected layers. The MLPs have nothing there."""


def layer_sizes(model: str, widths: tuple[int, ...], shape: Shape, classes: int) -> list[LayerSize]:
    """The convolutions, then the fully connected layers. An image that is too small leaves those no inputs."""
    channels, *sides = shape
    layers = []
    for block in CONVOLUTIONS.get(model, ()):
        height, width = (max(0, block.convolved(side)) for side in sides)
        layers.append(LayerSize(channels * block.kernel**2, block.filters, height * width))
        channels, sides = block.filters, [block.pooled(height), block.pooled(width)]
    return layers + [LayerSize(*pair) for pair in pairwise([channels * sides[0] * sides[1], *widths, classes])]


def smallest_side(model: str) -> int:
    return next(side for side in count(1) if layer_sizes(model, (), (1, side, side), 1)[-1].inputs)
