"""Linear bound propagation for the mean of fixed networks' logits.

CROWN (Zhang, Weng, Chen, Hsieh & Daniel, "Efficient Neural Network Robustness Certification with General Activation
Functions"). Tensors are [S samples, N images, rows, units], in float64.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from lipbnn.lipschitz.layers import Layer, pixel_layers
from lipbnn.model.posterior import Ensemble
from lipbnn.model.predictive import CUDA_BUDGET
from lipbnn.verification.relaxation import Line, enclose

CACHE_BUDGET = 2**19
"""How many numbers the largest tensors hold on a CPU: elementwise passes are much faster from its cache."""


@torch.no_grad()
def margin_floor(ensemble: Ensemble, images: Tensor, labels: Tensor, radii: Tensor) -> Tensor:
    """For each image, a lower bound on the label's mean logit minus any other, over its L∞ ball cut to [0, 1]."""
    layers = pixel_layers(ensemble.network, ensemble.weights.double())
    pixels, radii = images.flatten(1).double(), radii[:, None]
    low, high = (pixels - radii).clamp(min=0), (pixels + radii).clamp(max=1)
    widest = max(layer.weight.shape[1] for layer in layers)
    per_image = max(len(ensemble.weights) * widest**2, ensemble.network.classes * pixels.shape[1])
    size = max(1, _budget(images) // per_image)
    parts = zip(((low + high) / 2).split(size), ((high - low) / 2).split(size), labels.split(size), strict=True)
    return torch.cat([_margin_floor(layers, *part) for part in parts])


def _margin_floor(layers: Sequence[Layer], center: Tensor, reach: Tensor, labels: Tensor) -> Tensor:
    first, last = layers[0], layers[-1]
    middle, spread = center @ first.weight.mT + first.bias[:, None], reach @ first.weight.abs().mT
    low, high = middle - spread, middle + spread
    lines: list[tuple[Line, Line]] = []
    for index, layer in enumerate(layers[:-1]):
        if index:
            # An upper bound is minus a lower bound on the negated unit.
            rows, offset = (torch.cat([part, -part], dim=1)[:, None] for part in (layer.weight, layer.bias))
            rows, offset = _substitute(layers, lines, rows, offset)
            floor = offset + _dot(rows, middle) - _deviation(rows, first.weight, reach, spread)
            low, negated_high = floor.chunk(2, dim=-1)
            high = -negated_high
        lines.append(enclose(layer.activation, low, high))

    # The samples see the same perturbation, so their linear bounds are averaged before its worst case is taken.
    if lines:
        rows, offset = _substitute(
            layers, lines, *(part[:, labels, None] - part[:, None] for part in (last.weight, last.bias))
        )
        slopes = torch.einsum("snrh,shd->nrd", rows, first.weight) / len(rows)
        margins = (offset + _dot(rows, middle)).mean(0)
    else:
        weight, logits = first.weight.mean(0), middle.mean(0)
        slopes, margins = weight[labels, None] - weight, logits.gather(1, labels[:, None]) - logits
    floors = margins - _dot(slopes.abs(), reach)
    return floors.scatter(1, labels[:, None], torch.inf).amin(1)


def _substitute(
    layers: Sequence[Layer], lines: Sequence[tuple[Line, Line]], rows: Tensor, offset: Tensor
) -> tuple[Tensor, Tensor]:
    """From linear functions of the last enclosed activations, lower bounds that are linear in the first layer."""
    for index in reversed(range(len(lines))):
        below, above = lines[index]
        positive, negative = rows.clamp(min=0), rows.clamp(max=0)
        offset = offset + _dot(positive, below.offset) + _dot(negative, above.offset)
        rows = (positive * below.slope[:, :, None]).addcmul_(negative, above.slope[:, :, None])
        if index:
            rows, offset = _through(layers[index], rows, offset)
    return rows, offset


def _through(layer: Layer, rows: Tensor, offset: Tensor) -> tuple[Tensor, Tensor]:
    """Linear functions of a layer's outputs, as functions of its inputs."""
    inner = (rows.flatten(1, 2) @ layer.weight).unflatten(1, rows.shape[1:3])
    return inner, offset + (rows.flatten(1, 2) @ layer.bias[..., None]).view(rows.shape[:3])


def _deviation(rows: Tensor, weight: Tensor, reach: Tensor, spread: Tensor) -> Tensor:
    """At least |rows · W| · reach: how far the functions can fall within the box.

    Nearly all the work is here, so it is done in float32, and a bound on the rounding error is added.
    """
    size = max(1, _budget(rows) // (rows.shape[2] * weight.shape[2]))
    deviations = [
        _dot((part @ matrix).abs_(), box)
        for sample, matrix in zip(rows.float(), weight.float(), strict=True)
        for part, box in zip(sample.split(size), reach.float().split(size), strict=True)
    ]
    rounding = (sum(weight.shape[1:]) + 3) * torch.finfo(torch.float32).eps
    return torch.cat(deviations).view(rows.shape[:3]) + rounding * _dot(rows.abs(), spread)


def _dot(rows: Tensor, vectors: Tensor) -> Tensor:
    """[..., rows, units] · [..., units] → [..., rows]."""
    if rows.dim() == 4 and rows.shape[1] == 1:  # Rows that all images share are not copied for each.
        return vectors @ rows[:, 0].mT
    return (vectors[..., None, :] @ rows.mT).squeeze(-2)


def _budget(values: Tensor) -> int:
    return CUDA_BUDGET // 4 if values.is_cuda else CACHE_BUDGET
