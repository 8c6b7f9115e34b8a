"""Estimates of the spectral norm ‖M‖₂: by power iteration, and by a vector that follows it from step to step."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from lipbnn.model.seeding import normal_like

# Singular values whose square is below this share of the current estimate's are damped.
DAMPED_SHARE = 0.9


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
    refine(matrix.detach(), vector, iterations)
    return _NormAlong.apply(matrix, vector)


def refine(matrix: Tensor, vector: Tensor, iterations: int) -> None:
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


class _NormAlong(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, matrix: Tensor, vector: Tensor) -> Tensor:
        image = torch.mv(matrix, vector)
        norm = torch.linalg.vector_norm(image)
        context.vectors = image.div_(norm.clamp(min=1e-30)), vector.clone()
        return norm

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        left, right = context.vectors
        return torch.outer(left * gradient, right), None
