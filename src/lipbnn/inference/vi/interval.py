"""Training on interval bounds, under the same noise as the proof about the exact predictive draws.

That holds whatever `sampling` says, and the images of a batch share their dropout masks.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from lipbnn.attacks.balls import Box
from lipbnn.bounds.graph import Graph
from lipbnn.bounds.intervals import interval_leads
from lipbnn.bounds.nodes import Dense, Node
from lipbnn.bounds.noise import left_to_draw, with_noise
from lipbnn.bounds.tracing import UnboundableError, graph_of, trace
from lipbnn.model.members import BATCH_NORMS
from lipbnn.model.network import Network
from lipbnn.model.posterior import Ensemble, MeanField
from lipbnn.model.seeding import normal_like, seeded_globally


def require_bounds(network: Network, weights: Tensor, images: Tensor, model: str) -> None:
    """Before training, and on the CPU: a GPU trains with TF32, which rounds by more than the check allows."""
    try:
        graph_of(Ensemble(network, weights[None]), images, leads_only=True)
        WorstLogits(network, weights)
    except UnboundableError as error:
        subject = f"`training.adversarial_method: interval` cannot bound the model {model}"
        raise error.refusal(subject, ", or choose `pgd` or `trades`") from None


class WorstLogits:
    """For one draw: each class's logit minus the label's, at the most that intervals allow in each image's box."""

    def __init__(self, network: Network, weights: Tensor) -> None:
        self.network, weights = network.train(), weights.detach()
        self.norms = [one for one in network.modules() if isinstance(one, BATCH_NORMS)]
        with seeded_globally(0, "trace", device=weights.device), self._stored_statistics():
            self.graph = trace(network, weights, weights.dtype, leads_only=True)
        network.eval()
        self.is_drawn = left_to_draw(self.graph.nodes, network, torch.ones_like(weights))
        self.draws_weights = bool(self.is_drawn.any())
        layers = [node for node in self.graph.nodes if isinstance(node, Dense)]
        self.keeps_graph = network.is_dense and not self.draws_weights and all(n.slots[0] is not None for n in layers)
        """Whether new weights can be put into the one graph, which is faster than to trace again."""

    def __call__(
        self, posterior: MeanField, images: Tensor, box: Box, labels: Tensor, generator: torch.Generator
    ) -> Tensor:
        """[N, K]. Gaussian dense layers draw their outputs, for each image apart. All else draws its weights."""

        def noise(units: int) -> Tensor:
            return torch.randn(1, len(images), units, generator=generator, dtype=images.dtype, device=images.device)

        if type(posterior) is MeanField:
            weights = posterior.mean
            if self.draws_weights:
                weights = torch.addcmul(weights, posterior.std, self.is_drawn * normal_like(weights, generator))
            stds = self.network.unflatten(posterior.std[None])
            graph = self._graph(weights, images).rewritten(partial(with_noise, stds=stds, noise=noise))
        else:
            graph = self._graph(posterior.draw(1, generator).weights[0], images)
        corners = box.lower.flatten(1)[None], box.upper.flatten(1)[None]
        return -interval_leads(graph, graph.walk(corners, lambda node, *own: node.interval(*own)), labels)[0]

    def _graph(self, weights: Tensor, images: Tensor) -> Graph:
        if self.keeps_graph:
            return self.graph.rewritten(partial(_with_parts, parts=self.network.unflatten(weights)))
        with self._batch_statistics(weights, images):
            return trace(self.network, weights, weights.dtype, leads_only=True)

    @contextmanager
    def _batch_statistics(self, weights: Tensor, images: Tensor) -> Iterator[None]:
        """Within it, batch norm is the affine map that it is on the clean images, with a gradient in their statistics.

        Shi et al., "Fast Certified Robust Training with Short Warmup".
        """
        seen: list[Tensor] = []

        def fixed(layer: Any, inputs: tuple[Tensor], output: Tensor) -> Tensor:
            clean = seen.pop(0)
            variance, mean = torch.var_mean(clean, [0, *range(2, clean.dim())], correction=0, keepdim=True)
            scale, shift = (layer.weight.view_as(mean), layer.bias.view_as(mean)) if layer.affine else (1, 0)
            factor = scale * (variance + layer.eps).rsqrt()
            return inputs[0] * factor + (shift - factor * mean)

        live = [layer for layer in self.norms if layer.training]
        with ExitStack() as hooks:
            for layer in live:
                hooks.enter_context(layer.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].clone())))
            if live:
                self.network.plainly(images, weights)
        with self._stored_statistics(), ExitStack() as hooks:
            for layer in live:
                hooks.enter_context(layer.register_forward_hook(fixed))
            yield

    @contextmanager
    def _stored_statistics(self) -> Iterator[None]:
        live: list[nn.Module] = [layer.eval() for layer in self.norms if layer.training]
        yield
        for layer in live:
            layer.train()


def _with_parts(node: Node, parts: list[Tensor]) -> Node:
    weight, bias = node.slots if isinstance(node, Dense) else (None, None)
    if not isinstance(node, Dense) or weight is None:
        return node
    return replace(node, weight=parts[weight][None], bias=node.bias if bias is None else parts[bias].view(1, 1, -1))
