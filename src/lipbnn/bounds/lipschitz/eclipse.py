"""A sound upper bound on the L2 constant of the mean of fixed networks' logits, tighter than the product of norms."""

from collections.abc import Sequence

import torch
from torch import Tensor

from lipbnn.bounds.activations import largest_slope
from lipbnn.bounds.graph import Graph, Layer
from lipbnn.bounds.lipschitz.products import constants

JOINT_WIDTH = 2048
"""Samples are bounded together for as long as their widest layers have this many units between them."""


def upper_bound(graph: Graph) -> float:
    """The better of two bounds: the samples one by one, and side by side as one wide network.

    Only the second sees that independent noise in the weights cancels in the mean. It needs a fully connected network.
    In any other, what comes before the last dense layers gets the product of its norms.
    """
    start, layers = graph.head()
    if start is not graph.image:
        before = constants(Graph(start)).expand(graph.draws)
        return (before * before.new_tensor(_in_groups(layers, 1) if layers else 1)).mean().item()
    widest = max(layer.weight.shape[1] for layer in layers)
    return min(sum(_in_groups(layers, size)) for size in {1, max(1, JOINT_WIDTH // widest)}) / graph.draws


def eclipse_fast(matrices: Sequence[Tensor]) -> float:
    """ECLipsE-Fast (Xu & Sivaranjani, "ECLipsE: Efficient Compositional Lipschitz Constant Estimation").

    After each layer, ‖Δx‖² ≥ Δzᵀ M Δz holds for any two inputs. With slopes in [0, 1], S = W M⁻¹ Wᵀ and
    λ = 2 / ‖S‖₂, it holds again for the next M = λI − λ²S / 4. The constant is √‖S‖₂ of the last layer.
    """
    constant, factor = 1.0, None
    for matrix in matrices:
        root = matrix.T if factor is None else torch.linalg.solve_triangular(factor, matrix.T, upper=False)
        shape = root.T @ root
        norm = torch.linalg.eigvalsh(shape)[-1].item()
        if norm <= 0:
            return 0.0
        # Without the scale 1 / ‖S‖₂, which `constant` carries, M has its eigenvalues in [1, 2].
        constant *= norm**0.5
        factor = torch.linalg.cholesky(2 * torch.eye(len(shape)).to(shape) - shape / norm)
    return constant


def _in_groups(layers: Sequence[Layer], size: int) -> list[float]:
    """For the sum of the logits of each so many samples."""
    groups = zip(*(layer.weight.split(size) for layer in layers), strict=True)
    return [eclipse_fast(_side_by_side(weights, layers)) for weights in groups]


def _side_by_side(weights: Sequence[Tensor], layers: Sequence[Layer]) -> list[Tensor]:
    """From S networks, the matrices k W of a single one that computes the sum of their logits."""
    matrices = [largest_slope(layer.activation) * weight for weight, layer in zip(weights, layers, strict=True)]
    if len(matrices) == 1:
        return [matrices[0].sum(0)]
    first, *hidden, last = matrices
    return [first.flatten(0, 1), *(torch.block_diag(*blocks) for blocks in hidden), torch.cat([*last], dim=1)]
