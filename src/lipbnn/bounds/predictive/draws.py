"""Independent draws from a posterior as graphs, with the noise of Gaussian dense layers drawn in their outputs."""

import threading
from collections.abc import Collection
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, softplus

from lipbnn.bounds.graph import Graph, joined, stacked
from lipbnn.bounds.nodes import Dense
from lipbnn.bounds.noise import left_to_draw, with_noise
from lipbnn.bounds.rewriting import folded
from lipbnn.bounds.tracing import graph_of, require_one_structure, trace
from lipbnn.model.posterior import MeanField, Posterior
from lipbnn.model.seeding import global_state

BAYESIAN_TORCH = {
    "bayesian_torch.layers.variational_layers.linear_variational.LinearReparameterization",
    "bayesian_torch.layers.flipout_layers.linear_flipout.LinearFlipout",
}
"""For one input, the output of these has the law of a mean-field layer's, and each call draws anew."""


class Draws:
    """For any one image, the logits of a drawn graph have the law that those of a drawn network have."""

    def __init__(self, posterior: Posterior, images: Tensor, generator: torch.Generator) -> None:
        """The module is traced and checked on `images` first, under two draws."""
        self.posterior, self.network, self.generator = posterior, posterior.network, generator
        self.example = graph_of(posterior.draw(2, generator), images, leads_only=True)
        self.stds: list[Tensor] = []
        if isinstance(posterior, MeanField):
            state = global_state(images.device)
            self.at_mean = self._traced(posterior.mean)
            self.has_own_noise = state != global_state(images.device)
            self.stds = self.network.unflatten(posterior.std.double()[None])
            left = left_to_draw(self.at_mean.nodes, self.network, posterior.std)
            self.posterior = MeanField(self.network, posterior.mean, left)

    def graph(self, count: int) -> Graph:
        """So many new draws."""
        device, of_draws = self.generator.device, list[list[Tensor]]()
        if self.stds and self.posterior.size == 1 and not self.has_own_noise:
            graphs = [self.at_mean]
        elif self.stds:
            graphs = [*map(self._traced, self.posterior.draw(count, self.generator).weights)]
        else:
            graphs = []
            for weights in self.posterior.draw(count, self.generator).weights:
                graph, own = self._with_means(weights)
                graphs.append(graph)
                of_draws.append(own)

        def noise(units: int) -> Tensor:
            return torch.randn(count, 1, units, generator=self.generator, dtype=torch.float64, device=device)

        require_one_structure([self.at_mean, *graphs] if self.stds else graphs)
        stds = self.stds or [*map(joined, zip(*of_draws, strict=True))]
        graph = stacked(graphs, torch.float64)
        return folded(graph.rewritten(partial(with_noise, stds=stds, noise=noise)) if stds else graph)

    def structure(self) -> str:
        """Of a new draw of a module's own noise. `graph` needs all to have the same."""
        return self._with_means(self.posterior.draw(1, self.generator).weights[0])[0].structure()

    def _traced(self, weights: Tensor, parts: list[Tensor] | None = None) -> Graph:
        return trace(self.network, weights, leads_only=True, parts=parts)

    def _with_means(self, weights: Tensor, drawn: Collection[int] = ()) -> tuple[Graph, list[Tensor]]:
        """With bayesian-torch's dense layers at their means, but for the calls `drawn`, and each slot's deviations."""
        hook = _ByMeans(drawn)
        with nn.modules.module.register_module_forward_hook(hook):
            graph = self._traced(weights, hook.means)
        # A layer whose input does not depend on the image is no node, so none could add its noise.
        seen = {slot for node in graph.nodes if isinstance(node, Dense) for slot in node.slots}
        lost = [call for slot, call in enumerate(hook.calls) if slot not in seen]
        return self._with_means(weights, [*drawn, *lost]) if lost else (graph, hook.stds)


class _ByMeans:
    """A forward hook for all modules. Each call that it replaces by its mean adds slots for the weight and the bias."""

    def __init__(self, drawn: Collection[int]) -> None:
        self.drawn, self.thread, self.call = drawn, threading.get_ident(), 0
        self.means, self.stds, self.calls = list[Tensor](), list[Tensor](), list[int]()

    def __call__(self, layer: Any, inputs: tuple[Any, ...], output: Any) -> Any:
        if f"{type(layer).__module__}.{type(layer).__name__}" not in BAYESIAN_TORCH:
            return None
        if threading.get_ident() != self.thread or "forward" in vars(layer) or layer.quant_prepare or not inputs:
            return None
        self.call += 1
        if self.call in self.drawn:
            return None
        roles = ["weight"] if layer.mu_bias is None else ["weight", "bias"]
        means = [getattr(layer, f"mu_{role}").clone() for role in roles]
        self.means += means
        self.stds += [softplus(getattr(layer, f"rho_{role}").double())[None] for role in roles]
        self.calls += [self.call] * len(roles)
        answer = linear(inputs[0], *means)
        return (answer, *output[1:]) if isinstance(output, tuple) else answer
