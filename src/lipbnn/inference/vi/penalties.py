"""The penalties, which λ multiplies. A user's function has the same first two arguments."""

import inspect
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from lipbnn.inference.vi.bound import noise_bound, power_iteration, tracked_spectral_norm
from lipbnn.model.norms import top_singular_vector
from lipbnn.model.posterior import Sampler
from lipbnn.model.seeding import normal_like

ITERATIONS = 3


class Layer(NamedTuple):
    mean: Tensor
    """M, outputs × inputs. A convolution has one row per filter."""
    std: Tensor
    """A, in the same shape."""
    memory: dict[str, Tensor]
    """Kept from step to step, and in checkpoints."""


def asked_for(penalty: Callable[..., Tensor]) -> list[str]:
    """Which of `sampler`, `images` and `labels` a penalty needs. One that has a value already is an option."""
    later = list(inspect.signature(penalty).parameters.values())[2:]
    return [p.name for p in later if p.name in ("sampler", "images", "labels") and p.default is p.empty]


def sebr(
    layers: Sequence[Layer], generator: torch.Generator, iterations: int = ITERATIONS, squared: bool = True
) -> Tensor:
    """L_S, half the sum of the squares of Theorem 2's bounds with c = 1 (Zhang et al., Eq. 16)."""
    bounds = []
    for mean, std, memory in layers:
        if "vector" not in memory:
            memory["vector"] = top_singular_vector(mean.detach())
        bounds.append(tracked_spectral_norm(mean, memory["vector"], iterations) + noise_bound(std))
    return _total(bounds, squared)


def sebr_literal(
    layers: Sequence[Layer], generator: torch.Generator, iterations: int = 10, draws: int = 10, squared: bool = True
) -> Tensor:
    """L_S as Algorithm 1 estimates it, but with a draw for each entry, as Theorem 2 requires."""
    bounds = []
    for mean, std, _ in layers:
        maxima = [(std * normal_like(std, generator)).abs().amax() for _ in range(draws)]
        lines = std.norm(dim=1).amax() + std.norm(dim=0).amax()
        bounds.append(power_iteration(mean, iterations, generator) + lines + torch.stack(maxima).mean())
    return _total(bounds, squared)


def direct(
    layers: Sequence[Layer], generator: torch.Generator, iterations: int = 10, draws: int = 10, squared: bool = True
) -> Tensor:
    """Half the sum of the squares of E‖W‖₂ itself, by Monte Carlo and power iteration (Zhang et al., Eq. 13)."""
    norms = []
    for mean, std, _ in layers:
        samples = (torch.addcmul(mean, std, normal_like(std, generator)) for _ in range(draws))
        norms.append(torch.stack([power_iteration(sample, iterations, generator) for sample in samples]).mean())
    return _total(norms, squared)


def weight_decay(layers: Sequence[Layer], generator: torch.Generator) -> Tensor:
    """Half the sum of the squared means. Unlike a tighter prior, it leaves the standard deviations alone."""
    return torch.stack([layer.mean.square().sum() for layer in layers]).sum() / 2


def jacobian(
    layers: Sequence[Layer], generator: torch.Generator, sampler: Sampler, images: Tensor, projections: int = 1
) -> Tensor:
    """Half the mean of ‖∂ logits / ∂ image‖²_F under one draw, estimated along random directions of the logits.

    Hoffman, Roberts & Yaida, "Robust Learning with Jacobian Regularization".
    """
    logits = sampler.logits(images.requires_grad_(), 1, generator)[0]
    directions = normalize(normal_like(logits, generator, projections), dim=2)
    slopes = [torch.autograd.grad(logits, images, own, create_graph=True)[0].flatten() for own in directions]
    return torch.stack([slope.dot(slope) for slope in slopes]).mean() * (logits.shape[1] / (2 * len(images)))


def _total(per_layer: list[Tensor], squared: bool) -> Tensor:
    values = torch.stack(per_layer)
    return torch.dot(values, values) / 2 if squared else values.sum()


PENALTIES = {penalty.__name__: penalty for penalty in (sebr, sebr_literal, direct, weight_decay, jacobian)}
