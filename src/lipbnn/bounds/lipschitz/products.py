"""Upper bounds on the L2 constant that multiply the norms of the layers, and add up where branches join."""

from collections.abc import Sequence

import torch
from torch import Tensor

from lipbnn.bounds.graph import Graph, stacked
from lipbnn.bounds.lipschitz.averages import Draw
from lipbnn.bounds.nodes import Dense, Node, Sum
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
    norms = (node.weight.norm() if frobenius and isinstance(node, Dense) else node.norm() for node in graph.nodes[1:])
    return [torch.as_tensor(norm, dtype=torch.float64).cpu().flatten() for norm in norms]


def _composed(graph: Graph, norms: Sequence[Tensor]) -> Tensor:
    own = dict(zip(graph.nodes[1:], norms, strict=True))

    def step(node: Node, *before: Tensor) -> Tensor:
        return before[0] + before[1] if isinstance(node, Sum) else own[node] * before[0]

    return graph.walk(torch.ones((), dtype=torch.float64), step)[graph.output]
