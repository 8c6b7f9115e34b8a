"""The terms of Theorem 2's bound on E‖W‖₂ (Zhang et al.): ‖M‖₂ for the means, and three for the deviations A."""

from functools import cache
from math import pi, sqrt
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from lipbnn.model.seeding import normal_like

BINS = 512
POINTS = 64
REACH = 8
"""The integral ends this many times the largest standard deviation from zero."""
DAMPED_SHARE = 0.9
"""Singular values whose square is below this share of the current estimate's are damped."""


def power_iteration(matrix: Tensor, iterations: int, generator: torch.Generator) -> Tensor:
    """uᵀMv after so many iterations from a random start (Zhang et al., Algorithm 1)."""
    with torch.no_grad():
        left = normal_like(matrix[:, 0], generator)
        for _ in range(iterations):
            right = normalize(torch.mv(matrix.T, left), dim=0)
            left = normalize(torch.mv(matrix, right), dim=0)
    return torch.dot(left, torch.mv(matrix, right))


def tracked_spectral_norm(matrix: Tensor, vector: Tensor, iterations: int) -> Tensor:
    """‖Mv‖, after refining `vector` in place. Its gradient is uvᵀ."""
    _refine(matrix.detach(), vector, iterations)
    return torch.linalg.vector_norm(torch.mv(matrix, vector.clone()))


def _refine(matrix: Tensor, vector: Tensor, iterations: int) -> None:
    """Power iteration with Chebyshev's recurrence.

    The penalty presses the largest singular values together, and plain iterations then fall behind. For the same
    matrix products, a Chebyshev polynomial in MᵀM separates close values far better than a power does.
    """
    transposed = matrix.T
    image = torch.mv(matrix, vector)
    scale = (4 / DAMPED_SHARE) / torch.dot(image, image).clamp_(min=1e-30)
    previous, current = vector, torch.addmv(vector, transposed, image.mul_(scale), beta=-1, alpha=0.5)
    for _ in range(iterations - 1):
        image = torch.mv(matrix, current).mul_(scale)
        previous, current = current, torch.addmv(current, transposed, image, beta=-2).sub_(previous)
    torch.div(current, torch.linalg.vector_norm(current).clamp_(min=1e-30), out=vector)


def noise_bound(std: Tensor) -> Tensor:
    """max_i ‖A_i,:‖ + max_j ‖A_:,j‖ + E max |G_ij|, with independent G_ij ~ N(0, A_ij²) (Zhang et al., Theorem 2)."""
    return _NoiseBound.apply(std)


def expected_maximum(std: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """E max |G| = ∫₀^∞ (1 − ∏ erf(t / (A_ij √2))) dt from a histogram of A, each entry's bin, and each bin's slope.

    With t and A in units of the largest entry, the factors come from a fixed table and only the counts change.
    """
    largest = std.amax()
    # The clamp keeps the NaN of a diverged run from becoming an index.
    bins = torch.mul(std, BINS / largest).round_().int().clamp_(0, BINS).flatten()
    # On CUDA, bincount would wait for the host.
    counts = torch.histc(bins, BINS + 1, 0, BINS + 1) if bins.is_cuda else torch.bincount(bins, minlength=BINS + 1)
    log_cdf, slope = integral_tables(largest.device, largest.dtype)
    all_below = torch.mv(log_cdf, counts.to(largest.dtype)).exp_()
    return largest * torch.rsub(all_below.mean(), REACH, alpha=REACH), bins, torch.mv(slope, all_below)


@cache
def integral_tables(device: torch.device, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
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
