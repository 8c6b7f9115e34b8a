"""The last step of a linear bound: from rows on a graph's first layer to their least value over the ball."""

from functools import cached_property

import torch
from torch import Tensor

from lipbnn.bounds.ball import Ball, dot
from lipbnn.bounds.nodes import Dense
from lipbnn.model.predictive import CUDA_BUDGET
from lipbnn.model.products import linear

CACHE_BUDGET = 2**19
"""How many numbers the largest tensors hold on a CPU: elementwise passes are much faster from its cache."""


class Entry:
    """Without a `layer`, the rows are on the pixels. The layer's outputs may be off by `slack`."""

    def __init__(self, ball: Ball, layer: Dense | None, slack: Tensor | None = None) -> None:
        self.ball, self.layer, self.slack = ball, layer, slack
        self.center = ball.center[None] if layer is None else layer(ball.center[None])

    def least(self, rows: Tensor, offset: Tensor, joint: bool) -> Tensor:
        """[S, N, R], or if `joint` [1, N, R] for the mean over the draws."""
        at_center = offset + dot(rows, self.center)
        if self.slack is not None:
            at_center = at_center - dot(rows.abs(), self.slack)
        if self.layer is not None:
            if self.ball.norm == "inf" and not joint:
                return at_center - self._fall(rows)
            rows = self.layer.pull(rows)[0]
        if joint:  # The draws see one perturbation, so their linear bounds are averaged before its worst case is taken.
            at_center, rows = at_center.mean(0, keepdim=True), rows.mean(0, keepdim=True)
        return at_center - self.ball.fall(rows)

    def _fall(self, rows: Tensor) -> Tensor:
        """At least |rows · W| · reach.

        Nearly all of an MLP's work is here, so it is done in float32, and a bound on the rounding error is added.
        """
        weight, error = self._single
        rounding, reach = dot(rows.abs(), error), self.ball.reach.float()
        single, matrices = rows.expand(*rounding.shape, -1).float(), weight.expand(len(rounding), -1, -1)
        images = max(1, budget(rows) // (rows.shape[2] * weight.shape[2]))
        draws = max(1, images // len(reach))
        falls = [
            dot(_product(part.flatten(1, 2), matrix).abs_().unflatten(1, part.shape[1:3]), box).flatten()
            for some, matrix in zip(single.split(draws), matrices.split(draws), strict=True)
            for part, box in zip(some.split(images, 1), reach.split(images), strict=True)
        ]
        return torch.cat(falls).view(rounding.shape) + rounding

    @cached_property
    def _single(self) -> tuple[Tensor, Tensor]:
        """The weights in float32, and the most that rounding costs for each unit of a row."""
        assert self.layer is not None
        weight = self.layer.weight.float()
        share = (sum(weight.shape[1:]) + 4) * torch.finfo(torch.float32).eps  # Twice what is needed.
        return weight, share * (self.ball.reach.float() @ weight.abs().mT).double()


def budget(values: Tensor) -> int:
    return CUDA_BUDGET // 4 if values.is_cuda else CACHE_BUDGET


def _product(rows: Tensor, matrices: Tensor) -> Tensor:
    return linear(rows[0], matrices[0].T)[None] if len(rows) == 1 else rows @ matrices
