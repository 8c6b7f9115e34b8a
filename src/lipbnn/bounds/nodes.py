"""The kinds of node in a graph. Each knows its value, its interval and its norm, and an affine one its transpose.

Values are flat, [S draws, ..., units], so reshaping is no node. S is 1 wherever all draws agree.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import chain, count
from math import prod, sqrt
from typing import Any, Self

import torch
from torch import Tensor, nn

from lipbnn.bounds.activations import largest_slope
from lipbnn.bounds.convolution import Geometry, convolution_norm
from lipbnn.model.norms import spectral_norm

Interval = tuple[Tensor, Tensor]


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """Without sources, it is the image."""

    sources: tuple["Node", ...]
    size: int
    serial: int = field(init=False, default_factory=count().__next__)
    """A node is made after its sources, so this puts a graph in order."""

    def __call__(self, *values: Tensor) -> Tensor:
        raise NotImplementedError

    def interval(self, *intervals: Interval) -> Interval:
        """As written, for a node that rises with each input."""
        lows, highs = zip(*intervals, strict=True)
        return self(*lows), self(*highs)

    def norm(self) -> Tensor | float:
        """For each draw, a bound on the node's Lipschitz constant in L2 with respect to any one source."""
        return 1.0

    @property
    def draws(self) -> int:
        return 1

    @property
    def fan_in(self) -> int:
        """The inputs to each unit, if it is a layer."""
        return 0


@dataclass(frozen=True, eq=False, repr=False)
class Affine(Node):
    weight: Tensor
    """[S, ...]"""
    bias: Tensor
    """[S, 1, units], or a last dimension of 1 for all units"""

    def linear(self, values: Tensor) -> Tensor:
        """[S, B, inputs] → [S, B, units], without the bias."""
        raise NotImplementedError

    def transposed(self, rows: Tensor) -> Tensor:
        """[S, B, units] → [S, B, inputs]"""
        raise NotImplementedError

    def pull(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Linear functions [S, N, R, units] of its outputs, as functions of its inputs and offsets."""
        flat, batch = rows.flatten(1, 2), rows.shape[1:3]
        offset = flat @ self.bias.expand(-1, 1, self.size).squeeze(0).mT
        return self.transposed(flat).unflatten(1, batch), offset.view(-1, *batch)

    def __call__(self, *values: Tensor) -> Tensor:
        return self.linear(values[0]) + self.bias

    def interval(self, *intervals: Interval) -> Interval:
        ((low, high),) = intervals
        middle, reach = self((low + high) / 2), replace(self, weight=self.weight.abs()).linear((high - low) / 2)
        return middle - reach, middle + reach

    @property
    def draws(self) -> int:
        return max(len(self.weight), len(self.bias))

    def of_draw(self, draw: int) -> Self:
        weight, bias = (part[draw % len(part), None] for part in (self.weight, self.bias))
        return replace(self, weight=weight, bias=bias)

    def _by_draw(self, values: Tensor, apply: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        """`apply` takes one draw's weight, and values [B, units]."""
        if len(self.weight) == 1:
            return apply(self.weight[0], values.flatten(0, 1)).unflatten(0, values.shape[:2])
        return torch.stack([*map(apply, self.weight, values.expand(len(self.weight), -1, -1))])


@dataclass(frozen=True, eq=False, repr=False)
class Dense(Affine):
    """`weight` is [S, units, inputs]."""

    slots: tuple[int | None, int | None] = (None, None)
    """The network's slots that are this weight and this bias, if they serve nowhere else."""

    def linear(self, values: Tensor) -> Tensor:
        return values @ self.weight.squeeze(0).mT

    def transposed(self, rows: Tensor) -> Tensor:
        return rows @ self.weight.squeeze(0)

    def norm(self) -> Tensor:
        return torch.stack([spectral_norm(matrix) for matrix in self.weight])

    @property
    def fan_in(self) -> int:
        return self.weight.shape[2]


@dataclass(frozen=True, eq=False, repr=False)
class Convolution(Affine):
    """`weight` is [S, filters, channels of a group, height, width]."""

    geometry: Geometry

    def linear(self, values: Tensor) -> Tensor:
        return self._by_draw(values, self.geometry.forward)

    def transposed(self, rows: Tensor) -> Tensor:
        return self._by_draw(rows, self.geometry.transposed)

    def norm(self) -> Tensor:
        return torch.stack([convolution_norm(kernel, self.geometry) for kernel in self.weight])

    @property
    def fan_in(self) -> int:
        return prod(self.weight.shape[2:])


@dataclass(frozen=True, eq=False, repr=False)
class Scale(Affine):
    """Each unit times its own factor, as in batch norm. `weight` is [S, 1, units]."""

    def linear(self, values: Tensor) -> Tensor:
        return values * self.weight

    def transposed(self, rows: Tensor) -> Tensor:
        return rows * self.weight

    def norm(self) -> Tensor:
        return self.weight.abs().amax((1, 2))


@dataclass(frozen=True, eq=False, repr=False)
class Resample(Affine):
    """A matrix [S, new, old] along one axis of an image. Average pooling, padding and cropping are made of these."""

    inner: int
    """The product of the axes after that one."""

    def linear(self, values: Tensor) -> Tensor:
        return self._by_draw(values, self._along)

    def transposed(self, rows: Tensor) -> Tensor:
        return self._by_draw(rows, lambda matrix, own: self._along(matrix.T, own))

    def norm(self) -> Tensor:
        return torch.stack([spectral_norm(matrix) for matrix in self.weight])

    def _along(self, matrix: Tensor, values: Tensor) -> Tensor:
        lines = values.reshape(-1, matrix.shape[1], self.inner)
        return (lines[..., 0] @ matrix.T if self.inner == 1 else matrix @ lines).reshape(len(values), -1)


@dataclass(frozen=True, eq=False, repr=False)
class Sum(Node):
    """Of its first two sources."""

    def __call__(self, *values: Tensor) -> Tensor:
        return values[0] + values[1]


@dataclass(frozen=True, eq=False, repr=False)
class Larger(Sum):
    """max(a, b) as a + relu(b − a). Its third source is b, which gives it a tighter interval than that sum has."""

    def interval(self, *intervals: Interval) -> Interval:
        first, _, second = intervals
        return first[0].maximum(second[0]), first[1].maximum(second[1])


@dataclass(frozen=True, eq=False, repr=False)
class Activation(Node):
    function: nn.Module

    def __call__(self, *values: Tensor) -> Any:
        return self.function.forward(values[0])

    def norm(self) -> float:
        return largest_slope(self.function)


@dataclass(frozen=True, eq=False, repr=False)
class MaxPool(Node):
    shape: tuple[int, ...]
    """Of its input."""
    windows: tuple[list[list[int]], ...]
    """For the height and for the width, the places that each output looks at."""
    pool: Callable[[Tensor], Tensor]

    def __call__(self, *values: Tensor) -> Tensor:
        return self.pool(values[0].reshape(-1, *self.shape)).reshape(*values[0].shape[:2], -1)

    def norm(self) -> float:
        """An output changes by no more than one of its inputs, and an input lies in at most so many windows."""
        return sqrt(prod(int(torch.tensor([*chain(*axis)]).bincount().max()) for axis in self.windows))
