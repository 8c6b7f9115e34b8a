"""The draws over one image's ball, with only the units whose sign is open there.

All others are linear, so they fold into the matrices between the open ones. Whatever the graph was, what is left is a
stack of ReLU layers, each of which sees the input and all earlier layers. Tensors are [S draws, B nodes, ...].
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise

import torch
from torch import Tensor

from lipbnn.bounds.ball import Ball
from lipbnn.bounds.exact.matrices import Matrices


@dataclass(frozen=True, eq=False)
class Region:
    """Its variables are the features, which are linear in the step from the ball's center, and each unit's ReLU."""

    ball: Ball
    entry: Tensor | None
    """[S, F, D], from steps to features. Without it, they are the step itself."""
    low: Tensor
    """[S, 1, units], of the units' inputs"""
    high: Tensor
    weights: tuple[Matrices, ...] = ()
    """For each layer, [S, its units, the variables before it]"""
    biases: tuple[Tensor, ...] = ()
    """[S, 1, its units]"""

    @cached_property
    def single(self) -> "Region":
        weights, biases = tuple(part.single for part in self.weights), tuple(part.float() for part in self.biases)
        entry = None if self.entry is None else self.entry.float()
        return Region(self.ball.single, entry, self.low.float(), self.high.float(), weights, biases)

    @property
    def features(self) -> int:
        return self.ball.pixels.shape[1] if self.entry is None else self.entry.shape[1]

    @cached_property
    def places(self) -> list[slice]:
        """Each layer's among the units."""
        return [slice(*ends) for ends in pairwise(accumulate((bias.shape[2] for bias in self.biases), initial=0))]

    def extended(self, weight: Tensor, bias: Tensor, low: Tensor, high: Tensor) -> "Region":
        low, high = torch.cat([self.low, low], -1), torch.cat([self.high, high], -1)
        return replace(self, low=low, high=high, weights=(*self.weights, Matrices(weight)), biases=(*self.biases, bias))

    def featured(self, steps: Tensor) -> Tensor:
        """[S or 1, B, D] → [S, B, F]"""
        return (steps if self.entry is None else steps @ self.entry.mT).expand(len(self.low), -1, -1)

    def gradients(self, rows: Tensor, joint: bool = False) -> Tensor:
        """Rows on the features as rows on the step: for each draw, or [1, B, D] for their sum."""
        if self.entry is None:
            return rows.sum(0, keepdim=True) if joint else rows
        return (rows.transpose(0, 1).flatten(1) @ self.entry.flatten(0, 1))[None] if joint else rows @ self.entry

    def linearized(self, rows: Tensor, steps: Tensor) -> tuple[Tensor, Tensor]:
        """The true value [B] of rows [S, B, variables] at steps [B, D], summed over the draws, and its gradient."""
        values, first = self.featured(steps[None]), self.features
        for weight, bias in zip(self.weights, self.biases, strict=True):
            values = torch.cat([values, (bias + weight.times(values)).relu_()], -1)
        total, rows = (rows * values).sum((0, 2)), rows.clone()
        for weight, own in zip(self.weights[::-1], self.places[::-1], strict=True):
            rows[..., : first + own.start] += weight.pull(
                rows[..., first:][..., own] * values[..., first:][..., own].sign()
            )
        return total, self.gradients(rows[..., :first], joint=True)[0]
