"""A fully connected network in the form that all bounds assume: affine maps of the pixels, and monotone activations."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from lipbnn.errors import LipbnnError
from lipbnn.model.anatomy import evaluated_layers
from lipbnn.model.dense import DenseLayer
from lipbnn.model.network import Network


class Layer(NamedTuple):
    weight: Tensor
    """[..., out, in]"""
    bias: Tensor
    """[..., out]"""
    activation: nn.Module | None


def is_boundable(network: Network) -> bool:
    """Whether the network is fully connected, ends in a linear layer, and has only activations that are known here."""
    if not network.is_chain:
        return False
    *hidden, last = _outline(network)
    return last.activation is None and all(_is_known(layer.activation) for layer in hidden)


def matrix_shapes(network: Network) -> list[tuple[int, int]]:
    """Each layer's outputs and inputs."""
    return [(layer.weight.shape[0], layer.weight.shape[1]) for layer in _outline(network)]


def activations(network: Network) -> list[nn.Module | None]:
    return [layer.activation for layer in _outline(network)]


def shares_weights(network: Network) -> bool:
    """Whether a matrix serves in two layers, which are then not independent under any posterior."""
    layers = [layer for layer in evaluated_layers(network.body) if isinstance(layer, nn.Linear)]
    return len({id(layer.weight) for layer in layers}) < len(layers)


def require_boundable(network: Network, model: str, setting: str) -> None:
    if not is_boundable(network):
        raise LipbnnError(
            f"`{setting}` needs a fully connected network, and the model {model} is not one: a Sequential of Flatten, "
            f"Dropout and Linear layers without hooks or parametrizations, with ReLU, LeakyReLU, ELU, Tanh or Sigmoid "
            f"between them, none steeper than 1. Set `{setting}: false` for this model."
        )


def pixel_layers(network: Network, weights: Tensor) -> list[Layer]:
    """The layers under weights [..., P], with the normalisation folded into the first."""
    layers = [
        Layer(weight, weight.new_zeros(weight.shape[:-1]) if bias is None else bias, activation)
        for weight, bias, activation in network.dense_layers(weights)
    ]
    mean, std = (part.expand(network.shape).flatten().to(weights) for part in (network.input_mean, network.input_std))
    weight, bias, activation = layers[0]
    weight = weight / std
    return [Layer(weight, bias - weight @ mean, activation), *layers[1:]]


def activate(activation: nn.Module | None, inputs: Tensor) -> Tensor:
    """Leaves `inputs` as they are, even if the activation works in place."""
    if activation is None:
        return inputs
    return activation(inputs.clone() if getattr(activation, "inplace", False) else inputs)


@torch.enable_grad()
def derivative(activation: nn.Module | None, inputs: Tensor) -> Tensor:
    inputs = inputs.detach().requires_grad_()
    return torch.autograd.grad(activate(activation, inputs).sum(), inputs)[0]


def largest_slope(activation: nn.Module | None) -> float:
    """k, such that all of the activation's difference quotients lie in [0, k]."""
    return 0.25 if isinstance(activation, nn.Sigmoid) else 1.0


def _outline(network: Network) -> list[DenseLayer]:
    return network.dense_layers(torch.empty(network.size, device="meta"))


def _is_known(activation: nn.Module | None) -> bool:
    if isinstance(activation, nn.LeakyReLU):
        return 0 <= activation.negative_slope <= 1
    if isinstance(activation, nn.ELU):
        return 0 <= activation.alpha <= 1
    return activation is None or isinstance(activation, nn.ReLU | nn.Tanh | nn.Sigmoid)
