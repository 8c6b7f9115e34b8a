"""A Gaussian over the last layer's weights, with all other weights fixed."""

from dataclasses import dataclass

import torch
from torch import Tensor

from lipbnn.model.dense import apply_many, apply_one
from lipbnn.model.posterior import Ensemble, Storable
from lipbnn.model.seeding import normal_like


@dataclass(eq=False)
class LastLayer(Storable):
    """W = M + U (S ∘ ε) Vᵀ with standard normal ε. W is classes × features, with the bias as its last column."""

    mean: Tensor
    places: Tensor
    """Where each entry of W lies in the flat vector."""
    class_basis: Tensor
    """U"""
    feature_basis: Tensor
    """V"""
    basis_std: Tensor
    """S"""

    per_parameter = ("mean",)
    size = None
    independent_layers = True
    has_mean_network = True

    def draw(self, samples: int, generator: torch.Generator) -> Ensemble:
        weights = self.mean.repeat(samples, 1)
        weights[:, self.places] = self._matrices(samples, generator)
        return Ensemble(self.network, weights)

    def logits(self, images: Tensor, samples: int, generator: torch.Generator, local: bool = False) -> Tensor:
        """A dense network computes its features once for all samples."""
        if not self.network.is_dense:
            return super().logits(images, samples, generator)
        *earlier, last = self.network.dense_layers(self.mean)
        drawn, features = self._matrices(samples, generator), last.weight.shape[1]
        last = last._replace(weight=drawn[..., :features], bias=None if last.bias is None else drawn[..., features])
        return apply_many([last], apply_one(earlier, self.network.dense_inputs(images)))

    def mean_logits(self, images: Tensor) -> Tensor:
        return self.network(images, self.mean)

    def second_moments(self) -> Tensor:
        moments = self.mean.double().square()
        moments[self.places] += self.class_basis.square() @ self.basis_std.square() @ self.feature_basis.square().T
        return moments

    def _matrices(self, samples: int, generator: torch.Generator) -> Tensor:
        noise = normal_like(self.basis_std, generator, samples).mul_(self.basis_std)
        return self.mean[self.places] + self.class_basis @ noise @ self.feature_basis.T
