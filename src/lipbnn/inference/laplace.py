"""The Laplace approximation of the last layer, around the posterior's mode.

With features a and Λ = diag(p) − ppᵀ, the likelihood's Hessian in that layer is H = Σ Λ ⊗ aaᵀ over the images. It is
taken as diagonal in the eigenvectors of its two partial traces, where its diagonal is exact. With two classes, so is H.
A defence or a penalty moves the mode, and adds nothing to H.
"""

import logging
from collections.abc import Iterator
from contextlib import ExitStack

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from lipbnn.errors import LipbnnError
from lipbnn.inference.map import modes
from lipbnn.inference.problem import Problem
from lipbnn.model.last_layer import LastLayer
from lipbnn.model.predictive import batches


def fit(problem: Problem) -> LastLayer:
    layer, places = last_layer(problem)
    if problem.run.prior.name != "gaussian":
        logging.getLogger(__name__).warning(
            "`inference: laplace` finds the mode under the prior %s, but takes the prior's curvature from a Gaussian "
            "of the same variance.",
            problem.run.prior.name,
        )
    (mode,) = modes(problem, 1, problem.progress.resume()).weights
    return around(problem, mode, layer, places)


@torch.no_grad()
def around(problem: Problem, mode: Tensor, layer: nn.Module, places: Tensor) -> LastLayer:
    classes, features = places.shape
    by_class, by_feature, curvature = (
        mode.new_zeros(shape, dtype=torch.float64) for shape in ((classes, classes), (features, features), places.shape)
    )
    for a, p in _features(problem, mode, layer, features):
        weighted = p * a.square().sum(1, keepdim=True)
        by_class += weighted.sum(0).diag() - weighted.T @ p
        by_feature += (a * (p * (1 - p)).sum(1, keepdim=True)).T @ a
    u, v = (torch.linalg.eigh(factor).eigenvectors for factor in (by_class, by_feature))
    for a, p in _features(problem, mode, layer, features):
        curvature += (p @ u.square() - (p @ u).square()).clamp(min=0).T @ (a @ v).square()
    precision = curvature / problem.run.training.kl_weight + 1 / problem.run.prior_variance
    return LastLayer(problem.network, mode, places, u.float(), v.float(), precision.rsqrt().float())


@torch.no_grad()
def last_layer(problem: Problem) -> tuple[nn.Module, Tensor]:
    """The learned linear layer that puts out the logits, and the places of its weight and bias in the flat vector."""
    network, calls = problem.network, list[tuple[nn.Module, Tensor]]()
    numbered = network.unflatten(torch.arange(network.size, device=problem.device))
    places = {slot.name: part for slot, part in zip(network.slots, numbered, strict=True)}
    names = {network.layer_of(slot): slot.name for slot in network.slots if slot.is_matrix}
    with ExitStack() as hooks:
        for layer in names:
            hooks.enter_context(layer.register_forward_hook(lambda own, _, output: calls.append((own, output.clone()))))
        logits = network.plainly(problem.images[[0, -1]], problem.start())
    layer, output = calls[-1] if calls else (network, logits)
    if not (
        isinstance(layer, nn.Linear)
        and sum(called is layer for called, _ in calls) == 1
        and output.shape == logits.shape
        and torch.allclose(output.log_softmax(1), logits.log_softmax(1), atol=1e-5)
    ):
        raise LipbnnError(
            f"`inference: laplace` needs a model whose logits come straight from a learned `nn.Linear`, and those of "
            f"{problem.run.model.name} do not. End it with one, or choose another method."
        )
    weight, bias = places[names[layer]], places.get(names[layer].removesuffix("weight") + "bias")
    return layer, weight if bias is None else torch.column_stack([weight, bias])


def _features(problem: Problem, mode: Tensor, layer: nn.Module, width: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Batch by batch, the layer's inputs with a 1 for its bias, and the probabilities."""
    inputs: list[Tensor] = []
    with layer.register_forward_pre_hook(lambda _, arguments: inputs.append(arguments[0])):
        for batch in batches(problem.network, problem.images, 1):
            logits = problem.network.plainly(problem.images[batch], mode)
            features = inputs.pop()[: len(logits)].double()
            yield pad(features, (0, width - features.shape[1]), value=1), logits.double().softmax(1)
