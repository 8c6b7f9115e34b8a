"""Upper bounds on the L2 constant that multiply the norms of the layers, and add up where branches join."""

from collections.abc import Sequence
from functools import partial, reduce

import torch
from torch import Tensor

from lipbnn.bounds.convolution import EXACT_UNITS, gram_norm
from lipbnn.bounds.graph import Graph, stacked
from lipbnn.bounds.lipschitz.averages import Draw
from lipbnn.bounds.nodes import Affine, Convolution, Dense, Node, Resample, Sum
from lipbnn.bounds.rewriting import folded
from lipbnn.bounds.tracing import trace
from lipbnn.model.network import Network


def constants(graph: Graph) -> Tensor:
    """∏ k ‖W‖₂ of each draw."""
    return _composed(graph, _norms(graph)).expand(graph.draws)


def product_bound(network: Network, draw: Draw, samples: int, independent_layers: bool) -> float:
    """E ∏ k ‖W‖₂ from `samples` draws. With independent layers, that is ∏ k E‖W‖₂ (Blaas & Roberts, Proposition 1)."""
    norms, products = [], []
    for _ in range(samples):
        graph = _graph(network, draw(1)[0])
        norms.append(torch.cat(_norms(graph)))
        products.append(_composed(graph, [*norms[-1]]))
    return (
        _composed(graph, [*torch.stack(norms).mean(0)]) if independent_layers else torch.stack(products).mean()
    ).item()


def frobenius_bound(network: Network, second_moments: Tensor) -> float:
    """∏ k √E‖W‖²_F (Blaas & Roberts, Eq. 14), from each parameter's m² + s². For independent dense layers only."""
    graph = _graph(network, second_moments.sqrt().float())
    return _composed(graph, _norms(graph, frobenius=True)).item()


def has_own_layers(network: Network, weights: Tensor) -> bool:
    """Whether each parameter is the weight or the bias of one fully connected layer, and serves nowhere else."""
    used = {slot for node in trace(network, weights).nodes if isinstance(node, Dense) for slot in node.slots}
    return used >= set(range(len(network.slots)))


def _graph(network: Network, weights: Tensor) -> Graph:
    return folded(stacked([trace(network, weights)], torch.float64))


def _norms(graph: Graph, frobenius: bool = False) -> list[Tensor]:
    norms = (node.weight.norm() if frobenius and isinstance(node, Dense) else _norm(node) for node in graph.nodes[1:])
    return [torch.as_tensor(norm, dtype=torch.float64).cpu().flatten() for norm in norms]


def _composed(graph: Graph, norms: Sequence[Tensor]) -> Tensor:
    found = {graph.image: torch.ones((), dtype=torch.float64)}
    for node, norm in zip(graph.nodes[1:], norms, strict=True):
        run = _with_padding(node)
        before = [found[source] for source in (run[0] if run else node).sources]
        found[node] = before[0] + before[1] if isinstance(node, Sum) else norm * before[0]
    return found[graph.output]


def _with_padding(node: Node) -> list[Affine]:
    """A convolution and the resampling before it, if the two are small enough to get one exact norm.

    Padding that repeats pixels has a norm of 2 or so, of which a convolution loses nearly all.
    """
    if not isinstance(node, Convolution):
        return []
    run: list[Affine] = [node]
    while isinstance(source := run[0].sources[0], Resample):
        run.insert(0, source)
    return run if len(run) > 1 and min(source.size, node.size) <= EXACT_UNITS else []


def _norm(node: Node) -> Tensor | float:
    if not (run := _with_padding(node)):
        return node.norm()

    def forward(layers: list[Affine], values: Tensor) -> Tensor:
        return reduce(lambda own, layer: layer.linear(own), layers, values[None])[0]

    def transposed(layers: list[Affine], rows: Tensor) -> Tensor:
        return reduce(lambda own, layer: layer.transposed(own), layers[::-1], rows[None])[0]

    sizes, workspace = (run[0].sources[0].size, node.size), node.fan_in * max(layer.size for layer in run)
    draws = ([layer.of_draw(draw) for layer in run] for draw in range(max(layer.draws for layer in run)))
    like = run[-1].weight
    return torch.stack(
        [gram_norm(partial(forward, own), partial(transposed, own), *sizes, like, workspace) for own in draws]
    )
