"""Matrix products, by the faster of torch's two libraries for this kind of processor and this size.

torch multiplies with Intel's MKL, which keeps its AVX-512 kernels for Intel's processors. From Zen 5 on, that leaves
half of an AMD core idle. oneDNN, which torch ships too, uses all of it. Both compute in float32, and differ only in
rounding. No timing decides between them, so a machine gives the same bytes each time.
"""

from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from lipbnn.machine import processor_field

ZEN_5 = 26
"""AMD's first family whose AVX-512 units are 512 bits wide."""
LARGE = 2**24
"""So many multiplications repay the call to oneDNN, which compiles a kernel for each new shape."""
WIDE = 128
"""oneDNN copies a left factor that is not contiguous, and so many columns of the right one repay that."""
HEAVY = 2**19
"""Stacking the samples' matrices copies them. With so many weights in each, only a backward pass repays that."""


@cache
def library() -> str:
    """What multiplies large matrices on this CPU."""
    is_zen_5 = processor_field("vendor_id") == "AuthenticAMD" and int(processor_field("cpu family") or 0) >= ZEN_5
    has_kernels = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return "oneDNN" if is_zen_5 and has_kernels else "torch"


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """As `torch.nn.functional.linear`."""
    if _suits_onednn(inputs, weight):
        return _Linear.apply(inputs, weight, bias)
    return functional.linear(inputs, weight, bias)


def multiply_into(result: Tensor, left: Tensor, right: Tensor) -> None:
    """As `torch.mm` with `out`."""
    if _suits_onednn(left, right.T):
        result.copy_(_Linear.forward(left, right.T, None))
    else:
        torch.mm(left, right, out=result)


def columnwise(weights: Tensor, biases: Tensor, columns: Tensor) -> Tensor:
    """S layers [S, out, in] and [S, out] on inputs as columns, [in, N] or [S, in, N] → [S·out, N] or [S, out, N]."""
    if not (_is_traced() or torch.is_grad_enabled()) and weights.shape[1:].numel() >= HEAVY:
        columns = columns.expand(len(weights), -1, -1)
    if columns.dim() == 2:  # Shared inputs meet all S matrices in a single product.
        stacked, offsets = weights.flatten(0, 1), biases.reshape(-1, 1)
        if _suits_onednn(stacked, columns.T):
            return _Linear.apply(stacked, columns.T, None).add_(offsets)
        return torch.addmm(offsets, stacked, columns)
    if not _suits_onednn(weights[0], columns[0].T):
        return torch.baddbmm(biases.unsqueeze(-1), weights, columns)
    products = [_Linear.apply(weight, own.T, None) for weight, own in zip(weights, columns, strict=True)]
    return torch.stack(products).add_(biases.unsqueeze(-1))


def _suits_onednn(inputs: Tensor, weight: Tensor) -> bool:
    return (
        inputs.numel() * weight.shape[0] >= LARGE
        and inputs.is_cpu
        and inputs.dtype == weight.dtype == torch.float32
        and library() == "oneDNN"
        and (inputs.is_contiguous() or weight.shape[0] >= WIDE)
        and not _is_traced()
    )


def _is_traced() -> bool:
    """A user's graph needs standard operators, and the same ones with and without gradients."""
    return torch.jit.is_tracing() or torch.compiler.is_compiling()


class _Linear(torch.autograd.Function):
    """torch's operator for oneDNN has no derivatives. These serve any order, and `torch.func` too."""

    @staticmethod
    def forward(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        # With any other strides, such as those of an expanded gradient, oneDNN falls back on a far slower loop.
        weight = weight if weight.T.is_contiguous() else weight.contiguous()
        bias = None if bias is None else bias.contiguous()
        return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")

    @staticmethod
    def setup_context(context: Any, arguments: tuple[Tensor, Tensor, Tensor | None], output: Tensor) -> None:
        # Each factor is kept only for the other's gradient, so that it is otherwise free to go or to change.
        (inputs, weight, _), (for_inputs, for_weight, _) = arguments, context.needs_input_grad
        context.save_for_backward(inputs if for_weight else None, weight if for_inputs else None)
        context.save_for_forward(inputs, weight)

    @staticmethod
    def backward(context: Any, error: Tensor) -> tuple[Tensor | None, ...]:
        (inputs, weight), rows = context.saved_tensors, error.reshape(-1, error.shape[-1])
        return (
            None if weight is None else linear(error, weight.T),
            None if inputs is None else linear(rows.T, inputs.reshape(len(rows), -1).T),
            rows.sum(0) if context.needs_input_grad[2] else None,
        )

    @staticmethod
    def jvp(context: Any, of_inputs: Tensor, of_weight: Tensor, of_bias: Tensor | None) -> Tensor:
        inputs, weight = context.saved_tensors
        return functional.linear(of_inputs, weight, of_bias) + functional.linear(inputs, of_weight)

    @staticmethod
    def vmap(info: Any, dimensions: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> tuple[Tensor, int]:
        return torch.vmap(functional.linear, dimensions)(inputs, weight, bias), 0
