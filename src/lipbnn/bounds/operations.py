"""The torch functions that can be bounded, and the nodes that each one becomes.

A handler gets the call, and then the function's own arguments under torch's names. It runs before the function does.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import ceil, prod
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from lipbnn.bounds.convolution import HELD_NUMBERS, Geometry
from lipbnn.bounds.nodes import Activation, Convolution, Dense, MaxPool, Node, Resample, Scale, Sum


class UnsupportedError(Exception):
    """Says how the function was used, to follow its name."""


@dataclass(frozen=True)
class Call:
    function: Callable[..., Any]
    name: str
    arguments: dict[int | str, Any]
    """By position or by keyword."""
    nodes: dict[int | str, Node]
    """Of the arguments that depend on the image."""
    dtype: torch.dtype
    slot: Callable[[Tensor | None], int | None]

    @property
    def input(self) -> Any:
        return self.arguments[next(iter(self.nodes))]

    @property
    def source(self) -> Node:
        if [*self.nodes] not in ([0], ["input"]):
            raise UnsupportedError("with a weight or another argument that depends on the image")
        return next(iter(self.nodes.values()))

    def on(self, *inputs: Tensor, cast: bool = True) -> Any:
        """The function's result with these in place of the arguments that depend on the image."""
        given = {key: self._copy(value) if cast else value for key, value in self.arguments.items()}
        given |= zip(self.nodes, inputs, strict=True)
        keywords = {key: value for key, value in given.items() if isinstance(key, str)}
        return self.function(*(value for key, value in given.items() if isinstance(key, int)), **keywords)

    def filled(self, value: float) -> Tensor:
        return torch.full_like(self.input, value, dtype=self.dtype)

    def row(self, values: Tensor) -> Tensor:
        """[1, 1, units]: the first image's."""
        return values.reshape(1, 1, -1)[..., : self.units]

    @property
    def units(self) -> int:
        return next(iter(self.nodes.values())).size

    def image_shape(self) -> tuple[int, ...]:
        if self.input.dim() < 3 or prod(shape := tuple(self.input.shape[-3:])) != self.source.size:
            raise UnsupportedError("on something else than channels × height × width")
        return shape

    def _copy(self, value: Any) -> Any:
        return value.to(self.dtype, copy=True) if isinstance(value, Tensor) and value.is_floating_point() else value


def linear(call: Call, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Node:
    if weight.dim() != 2 or weight.shape[1] != call.source.size:
        raise UnsupportedError("on each part of an image apart")
    offsets = (weight.new_zeros(1) if bias is None else bias).view(1, 1, -1)
    of_each_unit = bias if bias is not None and bias.shape == weight.shape[:1] else None
    return Dense((call.source,), len(weight), weight[None], offsets, (call.slot(weight), call.slot(of_each_unit)))


def matmul(call: Call, input: Tensor, other: Tensor) -> Node:
    """It names no slot, since a transposed weight can be used again unseen."""
    return linear(replace(call, slot=lambda _: None), input, other.transpose(0, -1))


def conv2d(
    call: Call,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Node:
    source, shape = call.source, call.image_shape()
    if padding == "same":
        down, across = (gap * (taps - 1) for gap, taps in zip(_pair(dilation), weight.shape[2:], strict=True))
        odd = 0, across % 2, 0, down % 2
        source, shape = _separable(source, shape, call.filled(0), lambda images: functional.pad(images, odd))
        padding = down // 2, across // 2
    geometry = Geometry(shape, _pair(stride), _pair(0 if padding == "valid" else padding), _pair(dilation), groups)
    filters, *sides = geometry.output(weight)
    offsets = weight.new_zeros(1) if bias is None else bias.repeat_interleave(prod(sides))
    return Convolution((source,), filters * prod(sides), weight[None], offsets.view(1, 1, -1), geometry)


def elementwise(call: Call, *_: Any, **__: Any) -> Node:
    """With constants, or as a sum of two branches. An affine function shows its factors at 0 and 1."""
    if len(call.nodes) > 1 and call.name not in ("add", "sub", "subtract"):
        raise UnsupportedError("of two tensors that both depend on the image")
    shift = call.on(*(call.filled(0) for _ in call.nodes))
    if any(call.arguments[key].shape != shift.shape for key in call.nodes):
        raise UnsupportedError("with broadcasting of what depends on the image")
    terms = []
    for key, source in call.nodes.items():
        factor = call.row(call.on(*(call.filled(other == key) for other in call.nodes)) - shift)
        is_plain = len(call.nodes) > 1 and (factor == 1).all()
        terms.append(source if is_plain else Scale((source,), source.size, factor, call.row(shift)))
    return terms[0] if len(terms) == 1 else Sum(tuple(terms), call.units)


def divide(call: Call, input: Any, other: Any, rounding_mode: str | None = None) -> Node:
    if rounding_mode or {1, "other"} & {*call.nodes}:
        raise UnsupportedError("with rounding, or by a tensor that depends on the image")
    return elementwise(call)


def batch_norm(call: Call, *_: Any, training: bool = True, **__: Any) -> Node:
    if training or 0 not in call.nodes:
        raise UnsupportedError("with the statistics of the batch")
    return elementwise(call)


def dropout(call: Call, input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Node:
    """Where it is on, its mask is the one that the call itself draws next."""
    if not training:
        return call.source
    ends = []
    for value in (0, 1):
        with torch.random.fork_rng(devices=[input.device] if input.is_cuda else []):
            ends.append(call.row(call.on(torch.full_like(input, value))).to(call.dtype))
    return Scale((call.source,), call.units, ends[1] - ends[0], ends[0])


def leaky_relu(call: Call, input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Node:
    if not 0 <= negative_slope <= 1:
        raise UnsupportedError("with a slope outside [0, 1]")
    return Activation((call.source,), call.units, nn.LeakyReLU(negative_slope))


def elu(call: Call, input: Tensor, alpha: float = 1.0, *, inplace: bool = False) -> Node:
    if not 0 <= alpha <= 1:
        raise UnsupportedError("with an alpha outside [0, 1]")
    return Activation((call.source,), call.units, nn.ELU(alpha))


def _activation(function: nn.Module) -> Callable[..., Node]:
    return lambda call, input, inplace=False: Activation((call.source,), call.units, function)


def max_pool2d(
    call: Call, input: Tensor, kernel_size: Any, stride: Any = None, padding: Any = 0, dilation: Any = 1, **_: Any
) -> Node:
    options = zip(_pair(kernel_size), _pair(stride or kernel_size), _pair(padding), _pair(dilation), strict=True)

    def windows(side: int, outputs: int) -> list[list[int]]:
        taps, step, pad, gap = next(options)
        starts = range(-pad, outputs * step - pad, step)
        return [[place for place in range(start, start + taps * gap, gap) if 0 <= place < side] for start in starts]

    return _max_pool(call, windows)


def adaptive_max_pool2d(call: Call, *_: Any, **__: Any) -> Node:
    return _max_pool(call, lambda side, n: [[*range(i * side // n, ceil((i + 1) * side / n))] for i in range(n)])


def _max_pool(call: Call, windows: Callable[[int, int], list[list[int]]]) -> Node:
    shape = call.image_shape()
    output = call.on(call.input.detach()).shape[-3:]
    return MaxPool((call.source,), prod(output), shape, tuple(map(windows, shape[1:], output[1:])), call.on)


def resample(call: Call, *_: Any, **__: Any) -> Node:
    return _separable(call.source, call.image_shape(), call.filled(0), call.on)[0]


def pad(call: Call, input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Node:
    if value or any(pad[2 * min(3, input.dim() - 1) :]):
        raise UnsupportedError("with a value other than 0, or of the batch")
    return resample(call)


def crop(call: Call, input: Tensor, index: Any) -> Node:
    parts = index if isinstance(index, tuple) else (index,)
    only_slices = len(parts) <= input.dim() == 4 and all(part is ... or type(part) is slice for part in parts)
    if not only_slices or parts[0] not in (..., slice(None)):
        raise UnsupportedError("other than slices of the channels, height and width")
    return resample(call)


def pool_axes(call: Call, input: Tensor, dim: Any = None, keepdim: bool = False) -> Node:
    axes = [] if dim is None else [axis % input.dim() for axis in ([dim] if isinstance(dim, int) else dim)]
    if not axes or 0 in axes or not 3 <= input.dim() <= 4 or input[0].numel() != call.units:
        raise UnsupportedError("other than over the channels, height or width")
    return _separable(call.source, input.shape[1:], call.filled(0), lambda x: call.function(x, axes, keepdim=True))[0]


def reshape(call: Call, *_: Any, **__: Any) -> Node:
    """Values are flat anyway. The tracer sees to it that the images stay apart."""
    return call.source


def _separable(
    node: Node, shape: Sequence[int], like: Tensor, function: Callable[[Tensor], Tensor]
) -> tuple[Node, tuple[int, ...]]:
    """A linear map that acts on each axis apart. Images of one bright slice show its matrix there, up to a factor."""
    shape, factor = list(shape), function(like.new_ones(1, *shape)).sum()
    matrices, size = [], max(1, HELD_NUMBERS // prod(shape))
    for axis, side in enumerate(shape):
        slices = torch.eye(side).to(like).view(side, *(side if own == axis else 1 for own in range(len(shape))))
        parts = (function(part.expand(-1, *shape).contiguous()) for part in slices.split(size))
        matrix = torch.cat([part.movedim(axis + 1, 1).flatten(2).sum(2) for part in parts]).T
        matrices.append(matrix / matrix.max())
        factor = factor / matrices[-1].sum()
    for axis, matrix in enumerate(matrices):
        unchanged = len(matrix) == shape[axis] and matrix.allclose(torch.eye(len(matrix)).to(like), 1e-12, 0)
        if not unchanged or (axis == len(shape) - 1 and not factor.isclose(like.new_ones(()), 1e-12, 0)):
            shape[axis] = len(matrix)
            weight, zero = (factor * matrix)[None], like.new_zeros(1, 1, 1)
            node, factor = Resample((node,), prod(shape), weight, zero, prod(shape[axis + 1 :])), like.new_ones(())
    return node, tuple(shape)


def _pair(value: Any) -> tuple[int, ...]:
    return (int(value[0]), int(value[-1])) if isinstance(value, Sequence) else (int(value), int(value))


HANDLERS: dict[str, Callable[..., Node]] = {
    "linear": linear,
    "conv2d": conv2d,
    "batch_norm": batch_norm,
    "relu": _activation(nn.ReLU()),
    "tanh": _activation(nn.Tanh()),
    "sigmoid": _activation(nn.Sigmoid()),
    "leaky_relu": leaky_relu,
    "elu": elu,
    "max_pool2d": max_pool2d,
    "adaptive_max_pool2d": adaptive_max_pool2d,
    "pad": pad,
    "getitem": crop,
    **dict.fromkeys(("matmul", "mm"), matmul),
    **dict.fromkeys(("avg_pool2d", "adaptive_avg_pool2d"), resample),
    **dict.fromkeys(("mean", "sum"), pool_axes),
    **dict.fromkeys(("add", "sub", "subtract", "rsub", "mul", "multiply", "neg"), elementwise),
    **dict.fromkeys(("div", "divide", "true_divide"), divide),
    **dict.fromkeys(("dropout", "dropout1d", "dropout2d", "alpha_dropout"), dropout),
    **dict.fromkeys(("flatten", "unflatten", "view", "reshape", "squeeze", "unsqueeze"), reshape),
    **dict.fromkeys(("view_as", "reshape_as", "clone", "contiguous", "detach", "data"), reshape),
    **dict.fromkeys(("to", "float", "double", "type", "type_as", "cpu", "cuda"), reshape),
}
"""By the function's name, without the underscores of an operator or of its version in place."""
