"""The part of Theorem 2's bound that depends on the standard deviations A, without any sampling."""

from functools import cache
from math import pi, sqrt
from typing import Any

import torch
from torch import Tensor

BINS = 512
POINTS = 64
REACH = 8
"""The integral ends this many times the largest standard deviation from zero."""


def noise_bound(std: Tensor) -> Tensor:
    """max_i ‖A_i,:‖ + max_j ‖A_:,j‖ + E max |G_ij|, with independent G_ij ~ N(0, A_ij²) (Zhang et al., Theorem 2)."""
    return _NoiseBound.apply(std)


def expected_maximum(std: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """E max |G|, each entry's bin, and the derivative for an entry of each bin."""
    largest = std.amax()
    # The clamp keeps the NaN of a diverged run from becoming an index.
    bins = torch.mul(std, BINS / largest).round_().int().clamp_(0, BINS).flatten()
    # On CUDA, bincount would wait for the host.
    counts = torch.histc(bins, BINS + 1, 0, BINS + 1) if bins.is_cuda else torch.bincount(bins, minlength=BINS + 1)
    maximum, slopes = maximum_of_counts(counts, largest)
    return maximum, bins, slopes


def maximum_of_counts(counts: Tensor, largest: Tensor) -> tuple[Tensor, Tensor]:
    """E max |G| = ∫₀^∞ (1 − ∏ erf(t / (A_ij √2))) dt from a histogram of A, and its derivative for each bin.

    With t and A in units of the largest entry, the factors come from a fixed table and only the counts change.
    """
    log_cdf, slope = _tables(largest.device, largest.dtype)
    all_below = torch.mv(log_cdf, counts.to(largest.dtype)).exp_()
    return largest * torch.rsub(all_below.mean(), REACH, alpha=REACH), torch.mv(slope, all_below)


@cache
def _tables(device: torch.device, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """log erf(t / (a √2)) for the midpoints t and the bins' centres a, and −dt times its derivative in a."""
    width = REACH / POINTS
    points = (torch.arange(POINTS, dtype=torch.float64) + 0.5) * width
    centres = torch.linspace(0, 1, BINS + 1, dtype=torch.float64).clamp(min=1e-9)
    ratio = points[:, None] / (centres * sqrt(2))
    log_cdf = torch.log1p(-torch.erfc(ratio))
    slope = width * 2 / sqrt(pi) * torch.exp(-(ratio**2)) * ratio / (centres * torch.erf(ratio))
    # Negligible entries would be denormal in single precision, and slow.
    log_cdf, slope = (torch.where(table.abs() < 1e-20, 0, table).to(device, dtype) for table in (log_cdf, slope))
    return log_cdf, slope.T.contiguous()


class _NoiseBound(torch.autograd.Function):
    """The three terms write their gradients into one matrix, where autograd would fill and add three."""

    @staticmethod
    def forward(context: Any, std: Tensor) -> Tensor:
        squares = std * std
        row_norm, row = squares.sum(1).sqrt_().max(0, keepdim=True)
        column_norm, column = squares.sum(0).sqrt_().max(0, keepdim=True)
        del squares
        maximum, bins, slopes = expected_maximum(std)
        context.save_for_backward(std, row, row_norm, column, column_norm, bins, slopes)
        return (row_norm + column_norm).add_(maximum).squeeze(0)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        std, row, row_norm, column, column_norm, bins, slopes = context.saved_tensors
        total = (slopes * gradient).index_select(0, bins).view_as(std)
        total.index_add_(0, row, std.index_select(0, row).mul_(gradient / row_norm))
        return total.index_add_(1, column, std.index_select(1, column).mul_(gradient / column_norm))
