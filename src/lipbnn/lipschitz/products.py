"""Upper bounds on the L2 constant of a fully connected network that multiply the norms of its layers."""

from math import prod

import torch
from torch import Tensor

from lipbnn.lipschitz.averages import Draw
from lipbnn.lipschitz.layers import largest_slope, pixel_layers
from lipbnn.model.network import Network
from lipbnn.model.norms import spectral_norm


def product_bound(network: Network, draw: Draw, samples: int, independent_layers: bool) -> float:
    """E ∏ k ‖W‖₂ from `samples` draws. With independent layers, that is ∏ k E‖W‖₂ (Blaas & Roberts, Proposition 1)."""
    norms = torch.stack([_layer_constants(network, draw(1)[0]) for _ in range(samples)])
    return (norms.mean(0).prod() if independent_layers else norms.prod(1).mean()).item()


def fixed_product_bound(network: Network, weights: Tensor) -> float:
    """The mean of ∏ k ‖W‖₂ over fixed weights [S, P]: a bound for the mean of their logits."""
    return torch.stack([_layer_constants(network, sample.double()).prod() for sample in weights]).mean().item()


def frobenius_bound(network: Network, second_moments: Tensor) -> float:
    """∏ k √E‖W‖²_F (Blaas & Roberts, Eq. 14), from each parameter's m² + s². For independent layers only."""
    layers = pixel_layers(network, second_moments.double().sqrt())
    return prod(largest_slope(layer.activation) * layer.weight.norm().item() for layer in layers)


def _layer_constants(network: Network, weights: Tensor) -> Tensor:
    layers = pixel_layers(network, weights)
    return torch.stack([largest_slope(layer.activation) * spectral_norm(layer.weight.double()) for layer in layers])
