"""The largest difference quotient over all pairs of images (Blaas & Roberts, Eq. 10)."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.linalg import vector_norm

BLOCK = 512
"""Pairs are screened in squares of this many images a side."""
SCREEN_PIXELS = 48
MEASURED_AT_ONCE = 256
GRAM_ERROR = 1e-10
"""Far more than the rounding error of a float64 Gram matrix, relative to the squared norms."""


def pairwise_lipschitz(inputs: Tensor, outputs: Sequence[Tensor], norm: float, resolution: float = 0) -> list[float]:
    """max ‖g(x) − g(x')‖ / ‖x − x'‖ for each function g, given as its finite values [N, K]. `norm` is 2 or inf.

    A lower bound on the global constant. Inputs no further apart than `resolution` are skipped, and with no pair
    left the result is 0. A cheap floor on the input distance caps each quotient, and only pairs whose cap exceeds the
    best quotient so far are measured, so the result is that of measuring all.
    """
    inputs = inputs.flatten(1)
    screened = inputs if norm == 2 else _most_varying_pixels(inputs)
    best = [0.0] * len(outputs)
    for top in range(0, len(inputs), BLOCK):
        for left in range(top, len(inputs), BLOCK):
            rows, columns = slice(top, top + BLOCK), slice(left, left + BLOCK)
            floors = _distance_floors(screened[rows].double(), screened[columns].double(), norm)
            for index, values in enumerate(outputs):
                changes = _distances(values[rows].double(), values[columns].double(), norm)
                changes = changes.triu_(1) if top == left else changes
                best[index] = _improve(best[index], inputs[rows], inputs[columns], changes, floors, norm, resolution)
    return best


def _improve(
    best: float, first: Tensor, second: Tensor, changes: Tensor, floors: Tensor, norm: float, resolution: float
) -> float:
    """Measure the pairs of one block that could beat `best`, the most promising first."""
    row, column = (changes > best * floors).nonzero(as_tuple=True)
    changes, floors = changes[row, column], floors[row, column]
    count = MEASURED_AT_ONCE
    while len(changes):
        chosen = (changes / floors).topk(min(count, len(changes))).indices
        for pairs in chosen.split(MEASURED_AT_ONCE):
            distances = vector_norm(first[row[pairs]].double() - second[column[pairs]].double(), norm, dim=1)
            best = max(best, torch.where(distances > resolution, changes[pairs] / distances, 0).max().item())
        changes[chosen] = 0
        undecided = changes > best * floors
        row, column, changes, floors = (values[undecided] for values in (row, column, changes, floors))
        count *= 2
    return best


def _distance_floors(first: Tensor, second: Tensor, norm: float) -> Tensor:
    if norm != 2:
        return _distances(first, second, norm)
    # ‖a‖² + ‖b‖² − 2a·b is fast, but cancels for near-duplicates: good for a floor only.
    squares = (first.square().sum(1)[:, None] + second.square().sum(1)).mul_(1 - GRAM_ERROR)
    return squares.addmm_(first, second.T, alpha=-2).clamp_(min=0).sqrt_()


def _distances(first: Tensor, second: Tensor, norm: float) -> Tensor:
    return torch.cdist(first, second, norm, compute_mode="donot_use_mm_for_euclid_dist")


def _most_varying_pixels(inputs: Tensor) -> Tensor:
    """The L∞ distance over some of the pixels is a floor on that over all."""
    return inputs[:, inputs.var(0, correction=0).topk(min(SCREEN_PIXELS, inputs.shape[1])).indices]
