"""From any module to its graph, by watching which torch functions its `forward` calls."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from inspect import signature
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from lipbnn.bounds.graph import Graph, stacked
from lipbnn.bounds.nodes import Dense, Node, Scale
from lipbnn.bounds.operations import HANDLERS, Call, UnsupportedError, reshape
from lipbnn.bounds.rewriting import folded
from lipbnn.errors import LipbnnError
from lipbnn.model.network import Network
from lipbnn.model.posterior import Ensemble
from lipbnn.model.predictive import CPU_BUDGET

CHECKED_IMAGES = 8
TOLERANCE = 1e-4
"""The graph's logits may differ from the module's by this share of the largest value in the network."""
BY_TYPE = re.compile(r"dtype|device|layout|requires_grad|grad_fn|is_(?!nonzero).*|new_.*")
BY_SHAPE = re.compile(r"shape|size|dim|ndim|numel|len|stride|.*_like")
"""These two kinds of function read no value of their first argument."""
AFTER_ANOTHER = {"to", "type_as", "view_as", "reshape_as", "expand_as"}
"""These read no value of their second."""
OVERWRITING = {"uniform_", "normal_", "bernoulli_", "zero_", "fill_"}
"""Nothing of the first argument is left after one of these."""
BOUNDABLE = (
    "Use only linear layers, 2-D convolutions, batch norm, average and max pooling, sums, flattening, ReLU, LeakyReLU, "
    "ELU, tanh and sigmoid"
)


class UnboundableError(LipbnnError):
    def __init__(self, cause: str, advice: str = BOUNDABLE) -> None:
        super().__init__(f"The model cannot be bounded: it {cause}. {advice}.")
        self.cause, self.advice = cause, advice

    def refusal(self, subject: str, remedy: str = "") -> LipbnnError:
        return LipbnnError(f"{subject}: it {self.cause}. {self.advice}{remedy}.")


@dataclass(frozen=True, eq=False, repr=False)
class _Unknown(Node):
    """It is an obstacle only if the logits depend on it."""

    name: str
    detail: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class _LogSoftmax(_Unknown):
    """Over the classes. It changes no difference of logits."""


def graph_of(ensemble: Ensemble, images: Tensor, leads_only: bool = False) -> Graph:
    """The draws in float64, checked against the module on the first images.

    With `leads_only`, only differences of logits matter, so a `log_softmax` at the end is left out.
    """
    with _Exposing():
        graphs = [trace(ensemble.network, ensemble.weights[0], leads_only=leads_only)]
    graphs += [trace(ensemble.network, weights, leads_only=leads_only) for weights in ensemble.weights[1:]]
    require_one_structure(graphs)
    graph = folded(stacked(graphs, torch.float64))
    check(graph, ensemble, images, leads_only)
    return graph


def require_one_structure(graphs: Sequence[Graph]) -> None:
    """The draws may differ in their weights and biases only."""
    if len({graph.structure() for graph in graphs}) > 1:
        advice = "Its noise may change weights and values, but not which layers run"
        raise UnboundableError("runs other layers in one draw than in another", advice)


@torch.no_grad()
def check(graph: Graph, ensemble: Ensemble, images: Tensor, leads_only: bool) -> None:
    size = max(1, CPU_BUDGET // (graph.draws * sum(node.size for node in graph.nodes)))
    # A module's own noise may take the shape of the batch, and the graph is that of one image.
    for batch in images[:CHECKED_IMAGES].split(size if ensemble.network.has_weights else 1):
        values = graph.values(batch.flatten(1).double())
        errors = values[graph.output] - ensemble(batch)
        errors = errors - errors.mean(-1, keepdim=True) if leads_only else errors
        if not errors.abs().max() <= TOLERANCE * max(part.abs().max() for part in [*values.values()][1:]):
            raise UnboundableError(
                "gives other logits than the torch functions that it was seen to call. It may compute outside of "
                "torch, overflow, or change from call to call"
            )


def trace(
    network: Network,
    weights: Tensor,
    dtype: torch.dtype = torch.float64,
    leads_only: bool = False,
    parts: Sequence[Tensor] | None = None,
) -> Graph:
    """The graph under weights [P], as a differentiable function of them. It is not checked.

    The layers' weights stay as they are. Factors that are worked out, such as batch norm's, get this `dtype`. A dense
    layer names the slots of its weight and bias: their places among `parts`, by default the network's own.
    """
    images = weights.new_full((1 if network.takes_one_image else 2, *network.shape), 0.5)
    tracer = _Tracer(images, network.unflatten(weights) if parts is None else parts, dtype)
    try:
        with tracer:
            logits = network.plainly(images, weights)
    except RuntimeError as error:  # It runs without the tracer, so it does something that cannot be watched.
        raise UnboundableError(f"cannot be traced ({str(error).splitlines()[0]})") from error
    output = tracer.node(logits)
    if output is None:
        raise UnboundableError("computes its logits in a way that torch does not see")
    while leads_only and isinstance(output, _LogSoftmax):
        output = output.sources[0]
    if output is tracer.image:  # The bounds expect a node after it.
        ones = images.new_ones(1, 1, output.size, dtype=dtype)
        output = Scale((output,), output.size, ones, 0 * ones)
    graph = Graph(output)
    _refuse_unknown(graph)
    return graph.rewritten(tracer.without_shared_slots)


def require_boundable(network: Network, model: str, setting: str, leads_only: bool = False) -> Graph:
    """Before training: the graph under the module's own first weights, checked on noise."""
    weights = torch.cat([network.body.get_parameter(slot.name).detach().flatten() for slot in network.slots])
    images = torch.rand(2, *network.shape, generator=torch.Generator().manual_seed(0)).to(weights)
    try:
        return graph_of(Ensemble(network, weights[None]), images, leads_only)
    except UnboundableError as error:
        raise error.refusal(f"`{setting}` cannot bound the model {model}", f", or set `{setting}: false`") from None


def _refuse_unknown(graph: Graph) -> None:
    for node in graph.nodes:
        if isinstance(node, _Unknown):
            raise UnboundableError(f"calls `{node.name}` {node.detail}".strip())


class _Exposing(TorchDispatchMode):
    """Takes each operator through Python, so that the tracer also meets those of TorchScript and of extensions."""

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return operator(*args, **(kwargs or {}))

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Or torch would import its compiler, which takes seconds."""
        return False


class _Tracer(TorchFunctionMode):
    """Tensors that depend on the image have a node. All others are constants: weights, and what is made of them."""

    def __init__(self, images: Tensor, parts: Sequence[Tensor], dtype: torch.dtype) -> None:
        self.batch, self.dtype = len(images), dtype
        self.image = Node((), images[0].numel())
        # The tensors are kept, so that no other gets their id or their memory.
        self.tracked: dict[int, tuple[Tensor, Node]] = {}
        self.memory: dict[int, list[Tensor]] = {}
        self._track(images, self.image)
        self.parts, self.slots = parts, dict[tuple[Any, ...], int]()
        self.uses: Counter[int | None] = Counter()

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = (function.__self__ if function.__name__ == "__get__" else function).__name__.strip("_")
        arguments: dict[int | str, Any] = {**dict(enumerate(args)), **kwargs}
        read = self._read(name, arguments, function.__name__ in OVERWRITING)
        self.uses.update(map(self.slot, _tensors([*read.values()])))
        if not (sources := tuple(filter(None, map(self.node, _tensors([*read.values()]))))):
            if function.__name__ in OVERWRITING and args and self.node(args[0]):
                self._overwrite(args[0], None)
            return function(*args, **kwargs)
        nodes = {key: own for key, value in read.items() if isinstance(value, Tensor) and (own := self.node(value))}
        node = self._make(Call(function, name, arguments, nodes, self.dtype, self.slot), sources, args, kwargs)
        result = function(*args, **kwargs)
        if not _tensors(result):  # The values have left torch, perhaps to steer the module.
            _refuse_unknown(Graph(_Unknown(sources, 0, name)))
        if type(node) is not _Unknown and not self._fits(result, node):
            node = _Unknown(sources, 0, name, "so that it mixes images, or changes the type of their numbers")
        for tensor in _tensors(result):
            if any(tensor is own for own in _tensors([*arguments.values()])) and node is not self.node(tensor):
                self._overwrite(tensor, node)
            else:
                self._track(tensor, node)
        return result

    def node(self, tensor: Tensor) -> Node | None:
        if id(tensor) in self.tracked:
            return self.tracked[id(tensor)][1]
        return self._changed_in_part() if _memory(tensor) in self.memory else None

    def slot(self, tensor: Tensor | None) -> int | None:
        known = len(self.slots)  # More parts may come as the module runs.
        self.slots |= {_place(part): index for index, part in enumerate(self.parts[known:], known)}
        return None if tensor is None else self.slots.get(_place(tensor))

    def without_shared_slots(self, node: Node) -> Node:
        if not isinstance(node, Dense):
            return node
        weight, bias = (slot if self.uses[slot] == 1 else None for slot in node.slots)
        return replace(node, slots=(weight, bias))

    def _read(self, name: str, arguments: dict[int | str, Any], overwrites: bool) -> dict[int | str, Any]:
        """The arguments whose values matter."""
        by_shape = BY_SHAPE.fullmatch(name) or (name in AFTER_ANOTHER and name not in ("to", "type_as"))
        if name in AFTER_ANOTHER:
            unread: tuple[int | str, ...] = 1, "other", "tensor"
        else:
            unread = (0, "input") if by_shape or overwrites or BY_TYPE.fullmatch(name) else ()
        for tensor in _tensors([*map(arguments.get, unread)]) if by_shape or overwrites else ():
            if type(node := self.node(tensor)) is _Unknown:  # As after `nonzero`, its shape may tell of values.
                _refuse_unknown(Graph(node))
        return {key: value for key, value in arguments.items() if key not in unread}

    def _make(self, call: Call, sources: tuple[Node, ...], args: Any, kwargs: Any) -> Node:
        handler: Callable[..., Node] | None = HANDLERS.get(call.name)
        if isinstance(call.function, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
            return _Unknown(sources, 0, call.name.partition(".")[0], "in TorchScript or through `torch.ops`")
        if call.name == "log_softmax":
            axis = call.arguments.get("dim", call.arguments.get(1))
            if axis in (1, -1, None) and call.input.shape == (self.batch, sources[0].size):
                return _LogSoftmax(sources, sources[0].size, call.name)
            return _Unknown(sources, 0, call.name, "over something else than the classes")
        is_known = handler is reshape or not any(isinstance(source, _Unknown) for source in sources)
        if handler is None or len(call.nodes) < len(sources) or not is_known:
            return _Unknown(sources, 0, call.name)
        try:
            if kwargs.get("out") is not None or not _binds(handler, call, args, kwargs):
                raise UnsupportedError("with arguments that are not known here")
            return handler(call, *args, **kwargs)
        except UnsupportedError as error:
            return _Unknown(sources, 0, call.name, str(error))

    def _fits(self, result: Any, node: Node) -> bool:
        if not isinstance(result, Tensor) or result.dtype not in (torch.float32, torch.float64):
            return False
        return result.numel() == self.batch * node.size and (self.batch == 1 or len(result) == self.batch)

    def _track(self, tensor: Tensor, node: Node) -> None:
        self.tracked[id(tensor)] = tensor, node
        self.memory.setdefault(_memory(tensor), []).append(tensor)

    def _overwrite(self, tensor: Tensor, node: Node | None) -> None:
        """A change in place also shows in every view of the tensor. Without a node, it has become a constant."""
        before, views = self.node(tensor), [*self.memory.pop(_memory(tensor), ()), tensor]
        found = {id(view): (view, self.tracked.pop(id(view), (view, before))[1]) for view in reversed(views)}
        is_whole = all(own is before for _, own in found.values())
        for view, own in found.values() if node or not is_whole else ():
            self._track(view, node if node and own is before else self._changed_in_part())

    def _changed_in_part(self) -> Node:
        return _Unknown((self.image,), 0, "an operation in place", "on a part of a tensor")


def _binds(handler: Callable[..., Node], call: Call, args: Any, kwargs: Any) -> bool:
    try:
        _SIGNATURES[handler].bind(call, *args, **kwargs)
    except TypeError:
        return False
    return True


def _tensors(value: Any) -> list[Tensor]:
    if isinstance(value, slice):
        return _tensors([value.start, value.stop, value.step])
    if isinstance(value, list | tuple):
        return [tensor for part in value for tensor in _tensors(part)]
    return [value] if isinstance(value, Tensor) else []


def _memory(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr() or -id(tensor)


def _place(tensor: Tensor) -> tuple[Any, ...]:
    return tensor.data_ptr(), tensor.shape, tensor.stride()


_SIGNATURES = {handler: signature(handler) for handler in HANDLERS.values()}
