"""The exact spectral norm and its singular vector. The smaller Gram matrix takes a fraction of an SVD's time."""

import torch
from torch import Tensor
from torch.nn.functional import normalize


def spectral_norm(matrix: Tensor) -> Tensor:
    """‖W‖₂ (Zhang et al., Eq. 12)."""
    gram = matrix @ matrix.T if len(matrix) <= matrix.shape[1] else matrix.T @ matrix
    return torch.linalg.eigvalsh(gram)[-1].sqrt()


def top_singular_vector(matrix: Tensor) -> Tensor:
    """The right singular vector of the largest singular value."""
    if len(matrix) < matrix.shape[1]:
        return normalize(torch.mv(matrix.T, top_singular_vector(matrix.T)), dim=0)
    return torch.linalg.eigh(matrix.T @ matrix).eigenvectors[:, -1].contiguous()
