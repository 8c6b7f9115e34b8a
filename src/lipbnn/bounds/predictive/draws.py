"""Independent draws from a posterior as graphs, with the noise of Gaussian dense layers drawn in their outputs."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, softplus

from lipbnn.bounds.graph import Graph, joined, stacked
from lipbnn.bounds.nodes import Dense
from lipbnn.bounds.noise import with_noise
from lipbnn.bounds.rewriting import folded
from lipbnn.bounds.tracing import graph_of, require_one_structure, trace
from lipbnn.model.posterior import MeanField, Posterior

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
            self.at_mean, left = self._traced(posterior.mean), posterior.std.clone()
            self.stds, parts = self.network.unflatten(posterior.std.double()[None]), self.network.unflatten(left)
            for node in self.at_mean.nodes:
                if isinstance(node, Dense) and node.slots[0] is not None:
                    for slot in (slot for slot in node.slots if slot is not None):
                        parts[slot].zero_()
            self.posterior = MeanField(self.network, posterior.mean, left)  # What still has to be drawn as weights.

    def graph(self, count: int) -> Graph:
        """So many new draws."""
        device, of_draws = self.generator.device, list[list[Tensor]]()
        if self.stds and self.posterior.size == 1:
            graphs = [self.at_mean]
        elif self.stds:
            graphs = [*map(self._traced, self.posterior.draw(count, self.generator).weights)]
        else:
            graphs = []
            for weights in self.posterior.draw(count, self.generator).weights:
                with _means_of_bayesian_torch() as (means, own):
                    graphs.append(self._traced(weights, means))
                of_draws.append(own)

        def noise(units: int) -> Tensor:
            return torch.randn(count, 1, units, generator=self.generator, dtype=torch.float64, device=device)

        require_one_structure([self.at_mean, *graphs] if self.stds else graphs)
        stds = self.stds or [*map(joined, zip(*of_draws, strict=False))]
        graph = stacked(graphs, torch.float64)
        return folded(graph.rewritten(partial(with_noise, stds=stds, noise=noise)) if stds else graph)

    def _traced(self, weights: Tensor, parts: list[Tensor] | None = None) -> Graph:
        return trace(self.network, weights, leads_only=True, parts=parts)


@contextmanager
def _means_of_bayesian_torch() -> Iterator[tuple[list[Tensor], list[Tensor]]]:
    """Within it, that library's dense layers answer by their means. Each call adds these and their deviations."""
    means: list[Tensor] = []
    stds: list[Tensor] = []

    def by_means(layer: nn.Module, inputs: tuple[Any, ...], output: Any) -> Any:
        kind, own = type(layer), layer._parameters
        if f"{kind.__module__}.{kind.__name__}" not in BAYESIAN_TORCH or "forward" in vars(layer) or not inputs:
            return None
        pairs = [(own.get(f"mu_{role}"), own.get(f"rho_{role}")) for role in ("weight", "bias")]
        found = [(mean.clone(), softplus(rho.double())) for mean, rho in pairs if mean is not None and rho is not None]
        means.extend(mean for mean, _ in found)
        stds.extend(std[None] for _, std in found)
        answer = linear(inputs[0], *(mean for mean, _ in found))
        return (answer, *output[1:]) if isinstance(output, tuple) else answer

    with nn.modules.module.register_module_forward_hook(by_means):
        yield means, stds
