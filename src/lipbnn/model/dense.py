"""Fully connected layers, for many samples at once."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from lipbnn.model.products import columnwise, linear
from lipbnn.model.seeding import normal_like

# The square root has no derivative at 0, which a layer without a bias reaches on an all-zero input.
VARIANCE_FLOOR = 1e-16


class DenseLayer(NamedTuple):
    weight: Tensor
    """[..., out, in]"""
    bias: Tensor | None
    """[..., out]"""
    activation: nn.Module | None


def apply_one(layers: Sequence[DenseLayer], inputs: Tensor) -> Tensor:
    """One set of weights: [N, in] → [N, out]."""
    for weight, bias, activation in layers:
        inputs = activate(linear(inputs, weight, bias), activation)
    return inputs


def apply_many(layers: Sequence[DenseLayer], inputs: Tensor) -> Tensor:
    """S sets of weights: [N, in] or [S, N, in] → [S, N, out]."""
    columns = inputs.mT
    for weight, bias, activation in layers:
        bias = weight.new_zeros(weight.shape[:2]) if bias is None else bias
        columns = activate(columnwise(weight, bias, columns), activation).view(*bias.shape, inputs.shape[-2])
    return columns.mT


def apply_local(
    means: Sequence[DenseLayer],
    variances: Sequence[DenseLayer],
    inputs: Tensor,
    samples: int,
    generator: torch.Generator,
) -> Tensor:
    """Local reparameterisation: draw each pre-activation from N(Mx + m, A²x² + a²). Shapes as in `apply_many`.

    The moments of inputs that the samples share are computed once.
    """
    for mean, variance in zip(means, variances, strict=True):
        center, spread = _moments(mean, variance, inputs)
        noise = normal_like(center, generator, samples) if center.dim() == 2 else normal_like(center, generator)
        inputs = activate(torch.addcmul(center, spread, noise), mean.activation)
    return inputs


def apply_local_once(
    mean: DenseLayer, variance: DenseLayer, inputs: Tensor, samples: int, generator: torch.Generator
) -> Tensor:
    """`apply_local` for one layer and inputs [N, in], laid out for `apply_many`: mixed layouts cost it a third more."""
    center, spread = _moments(mean, variance, inputs)
    noise = normal_like(center, generator, samples)
    center, spread, noise = (values.mT.contiguous() for values in (center, spread, noise))
    return activate(torch.addcmul(center, spread, noise), mean.activation).mT


def _moments(mean: DenseLayer, variance: DenseLayer, inputs: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the standard deviation of a layer's pre-activations."""
    center = linear(inputs, mean.weight, mean.bias)
    floor = center.new_full(center.shape[-1:], VARIANCE_FLOOR)
    bias_variance = floor if variance.bias is None else floor + variance.bias
    return center, linear(_Square.apply(inputs), variance.weight, bias_variance).sqrt()


def squared(layers: Sequence[DenseLayer]) -> list[DenseLayer]:
    """Variances from standard deviations."""
    return [DenseLayer(_Square.apply(w), None if b is None else _Square.apply(b), after) for w, b, after in layers]


class _Square(torch.autograd.Function):
    """x², with one pass over memory for its gradient where `pow` takes three."""

    @staticmethod
    def forward(context: torch.autograd.function.FunctionCtx, values: Tensor) -> Tensor:
        context.save_for_backward(values)
        return values * values

    @staticmethod
    def backward(context: torch.autograd.function.BackwardCFunction, gradient: Tensor) -> Tensor:
        (values,) = context.saved_tensors
        return torch.addcmul(values.new_zeros(()), gradient, values, value=2)


def activate(values: Tensor, activation: nn.Module | None) -> Tensor:
    """`values` are a layer's own result, which nothing else needs."""
    if type(activation) is nn.ReLU:
        return values.relu_()
    return values if activation is None else activation.forward(values)
