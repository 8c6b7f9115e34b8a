"""A graph as ONNX, in the few operations that Marabou and the other verifiers of VNN-COMP read.

Marabou has no average pooling, and passes over a convolution's dilation and a pooling's padding without a word. So none
of these is written.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import conv1d, pad

from lipbnn.bounds.graph import Graph, Layer
from lipbnn.bounds.nodes import Activation, Affine, Convolution, Dense, MaxPool, Node, Resample, Scale, Sum
from lipbnn.bounds.rewriting import as_relus, by_channel, folded
from lipbnn.errors import LipbnnError

OPSET, IR_VERSION = 18, 8
"""The oldest that torch writes. Verifiers pin old releases of onnxruntime."""
MOST_WEIGHTS = 5 * 10**8
"""An ONNX file holds under 2 GB."""
EPSILON = 1e-5
"""What batch norm adds to a variance, by default."""
ACTIVATIONS = {nn.ReLU: "Relu", nn.LeakyReLU: "LeakyRelu", nn.ELU: "Elu", nn.Tanh: "Tanh", nn.Sigmoid: "Sigmoid"}


def as_onnx(graph: Graph, shape: Sequence[int]) -> Any:
    """The mean of the draws' logits, as a model from `X` [batch, *shape] to `Y` [batch, classes]."""
    from onnx import TensorProto, helper, numpy_helper

    graph = graph.rewritten(
        lambda n: replace(n, weight=n.weight.cpu(), bias=n.bias.cpu()) if isinstance(n, Affine) else n
    )
    start, layers = graph.head()
    graph = _side_by_side(start, layers) if start is graph.image else _in_branches(graph)
    like, writer = torch.zeros((), dtype=torch.float64), _Writer()
    graph = graph.rewritten(lambda n: as_relus(n, like) if isinstance(n, MaxPool) and not _plain_pooling(n) else n)
    graph = graph.rewritten(lambda node: Sum(node.sources[:2], node.size) if isinstance(node, Sum) else node)
    last = writer.shaped(graph.walk(_Value("X", tuple(shape)), writer.write)[graph.output], (graph.output.size,))
    nodes = [
        helper.make_node(kind, inputs, ["Y" if name == last.name else name], name, **options)
        for kind, inputs, name, options in writer.operations
    ]
    inputs, outputs = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", *own])]
        for name, own in (("X", shape), ("Y", last.shape))
    ]
    constants = [numpy_helper.from_array(tensor.numpy(), name) for name, tensor in writer.constants.items()]
    body = helper.make_graph(nodes, "network", inputs, outputs, constants)
    return helper.make_model(body, ir_version=IR_VERSION, opset_imports=[helper.make_opsetid("", OPSET)])


def require_room(weights: int) -> None:
    if weights > MOST_WEIGHTS:
        raise LipbnnError(f"The exported network would have {weights:.1e} weights, too many for ONNX. Use fewer draws.")


def _side_by_side(node: Node, layers: list[Layer]) -> Graph:
    """Fully connected draws as one wide network, the form that every verifier takes."""
    draws = len(layers[0].weight)
    first, *later = (layer.weight[0].numel() for layer in layers)
    require_room(draws * first + draws**2 * sum(later))
    for index, (weights, biases, activation) in enumerate(layers):
        weight, bias = torch.block_diag(*weights.float()) if index else weights.flatten(0, 1), biases.flatten()
        if index == len(layers) - 1:
            weight, bias = weight.unflatten(0, (draws, -1)).mean(0), biases.mean(0)
        node = Dense((node,), len(weight), weight[None], bias[None, None])
        node = Activation((node,), node.size, activation) if activation else node
    return Graph(node)


def _in_branches(graph: Graph) -> Graph:
    """Each draw as a branch of its own, from where the draws begin to differ."""

    def copies(node: Node, *sources: list[Node]) -> list[Node]:
        found = []
        for draw in range(max(node.draws, *map(len, sources))):
            own = replace(node, sources=tuple(source[draw % len(source)] for source in sources))
            found.append(own.of_draw(draw) if isinstance(own, Affine) else own)
        return found

    ends, size = graph.walk([graph.image], copies)[graph.output], graph.output.size
    if len(ends) > 1:
        share = torch.full((1, 1, size), 1 / len(ends), dtype=torch.float64)
        ends = [Scale((end,), size, share, 0 * share) for end in ends]
    return folded(Graph(reduce(lambda total, end: Sum((total, end), size), ends)))


class _Value(NamedTuple):
    name: str
    shape: tuple[int, ...]
    """Without the batch."""


class _Writer:
    def __init__(self) -> None:
        self.operations: list[tuple[str, list[str], str, dict[str, Any]]] = []
        self.constants: dict[str, Tensor] = {}
        self.numbers = 0

    def write(self, node: Node, value: _Value, *others: _Value) -> _Value:
        if isinstance(node, Sum):
            return self._add("Add", value.shape, value, self.shaped(others[0], value.shape))
        if isinstance(node, Activation):
            slope = getattr(node.function, "negative_slope", getattr(node.function, "alpha", None))
            options = {} if slope is None else {"alpha": float(slope)}
            return self._add(ACTIVATIONS[type(node.function)], value.shape, value, **options)
        if isinstance(node, MaxPool):
            shape = node.shape[0], *map(len, node.windows)
            return self._add("MaxPool", shape, self.shaped(value, node.shape), **_plain_pooling(node))
        if isinstance(node, Dense):
            flat, bias = self.shaped(value, (node.fan_in,)), node.bias[0, 0].expand(node.size)
            return self._add("Gemm", (node.size,), flat, node.weight[0], bias, transB=1)
        if isinstance(node, Scale):
            return self._scale(node, value)
        if isinstance(node, Resample):
            return self._resample(node, value)
        assert isinstance(node, Convolution)
        return self._convolution(node, value)

    def shaped(self, value: _Value, shape: tuple[int, ...]) -> _Value:
        if value.shape == shape:
            return value
        if len(shape) == 1:
            return self._add("Flatten", shape, value, axis=1)
        return self._add("Reshape", shape, value, torch.tensor([-1, *shape]))

    def _convolution(self, node: Convolution, value: _Value) -> _Value:
        """Groups and dilation become zeros in the kernel."""
        shape, stride, padding, (down, across), groups = node.geometry
        filters, _, height, width = node.weight.shape[1:]
        kernel = node.weight.new_zeros(filters, shape[0], down * (height - 1) + 1, across * (width - 1) + 1)
        for group, (rows, part) in enumerate(zip(kernel.chunk(groups), node.weight[0].chunk(groups), strict=True)):
            rows.chunk(groups, 1)[group][..., ::down, ::across] = part
        bias = node.bias[0, 0].expand(node.size).reshape(filters, -1)
        found = self._conv(self.shaped(value, shape), kernel, stride, 2 * padding, bias[:, 0])
        if (
            left := bias - bias[:, :1]
        ).any():  # Zero padding after a normalisation gives the edges a bias of their own.
            return self._add("Add", found.shape, found, left.view(1, *found.shape))
        return found

    def _scale(self, node: Scale, value: _Value) -> _Value:
        parts = [part.expand(1, 1, node.size) for part in (node.weight, node.bias)]
        if len(value.shape) != 3 or any(by_channel(part, value.shape[0]) is None for part in parts):
            value = self.shaped(value, (node.size, 1, 1))
        weight, bias = (part.reshape(value.shape[0], -1)[:, 0] for part in parts)
        statistics = torch.zeros_like(bias), torch.full_like(bias, 1 - EPSILON)
        return self._add("BatchNormalization", value.shape, value, weight, bias, *statistics, epsilon=EPSILON)

    def _resample(self, node: Resample, value: _Value) -> _Value:
        (new, old), inner = node.weight.shape[1:], node.inner
        outer, matrix = node.size // (new * inner), node.weight[0]
        channels, height, width = value.shape if len(value.shape) == 3 else (0, 0, 0)
        if (outer, old) == (1, channels):
            return self._conv(value, matrix[..., None, None], (1, 1))
        is_down, is_across = (height, width) == (old, inner), (width, 1) == (old, inner)
        if (is_down or is_across) and (sliding := _sliding(matrix)):
            taps, stride, before, after = sliding
            kernel = torch.eye(channels)[..., None, None] * taps
            if is_down:
                return self._conv(value, kernel.mT, (stride, 1), (before, 0, after, 0))
            return self._conv(value, kernel, (1, stride), (0, before, 0, after))
        # Any other matrix is one filter for each of its rows.
        found = self._conv(self.shaped(value, (1, outer * old, inner)), matrix[:, None, :, None], (old, 1))
        found = self._add("Transpose", (outer, new, inner), found, perm=(0, 2, 1, 3))
        return self.shaped(found, (channels, height, new)) if is_across else found

    def _conv(
        self, value: _Value, kernel: Tensor, strides: Sequence[int], pads: Sequence[int] = (0,) * 4, bias: Any = None
    ) -> _Value:
        axes = zip(value.shape[1:], kernel.shape[2:], strides, pads[:2], pads[2:], strict=True)
        shape = len(kernel), *((side + first + last - taps) // step + 1 for side, taps, step, first, last in axes)
        bias = torch.zeros(len(kernel)) if bias is None else bias
        options = {"kernel_shape": tuple(kernel.shape[2:]), "strides": strides, "pads": pads}
        return self._add("Conv", shape, value, kernel, bias, dilations=(1, 1), group=1, **options)

    def _add(self, kind: str, shape: tuple[int, ...], *inputs: _Value | Tensor, **options: Any) -> _Value:
        name = f"{kind}_{len(self.operations)}"
        names = [given.name if isinstance(given, _Value) else f"{name}_{place}" for place, given in enumerate(inputs)]
        for own, given in zip(names, inputs, strict=True):
            if isinstance(given, Tensor):
                self.constants[own] = given.detach().float() if given.is_floating_point() else given
                self.numbers += given.numel()
        require_room(self.numbers)
        self.operations.append((kind, names, name, options))
        return _Value(name, shape)


def _plain_pooling(node: MaxPool) -> dict[str, Any]:
    """ONNX's options, if all windows are whole and evenly spaced. Otherwise none."""
    taps = [len(own[0]) for own in node.windows]
    strides = [
        max(1, own[1][0]) if len(own) > 1 else side for own, side in zip(node.windows, node.shape[1:], strict=True)
    ]
    for own, side, size, step in zip(node.windows, node.shape[1:], taps, strides, strict=True):
        if own != [[*range(start, start + size)] for start in range(0, side - size + 1, step)]:
            return {}
    return {"kernel_shape": taps, "strides": strides, "pads": [0] * 4}


def _sliding(matrix: Tensor) -> tuple[Tensor, int, int, int] | None:
    """The taps, stride and zeros at either end of the convolution that has this matrix, if there is one."""
    (new, old), (rows, columns) = matrix.shape, matrix.nonzero().T
    stride = max(1, int((matrix != 0).int().argmax(1).diff().max())) if new > 1 else old
    places = columns - stride * rows
    before = max(0, -int(places.min()))
    taps = matrix.new_zeros(before + int(places.max()) + 1).index_put_((places + before,), matrix[rows, columns])
    after = max(0, stride * (new - 1) + len(taps) - before - old)
    found = conv1d(pad(torch.eye(old).to(matrix), (before, after))[:, None], taps[None, None], stride=stride)[:, 0].T
    return (taps, stride, before, after) if found.shape == matrix.shape and found.allclose(matrix, 1e-9, 0) else None
