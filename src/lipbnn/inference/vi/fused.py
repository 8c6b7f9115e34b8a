"""`Trainer.step` for the wide MLPs of Zhang et al., in two passes over the parameters.

Autograd makes some twenty, and with millions of parameters they take longer than the matrix products. Here it
differentiates the likelihood alone. The gradients of the KL and of the penalty are in closed form.
"""

from functools import partial
from math import log
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import softplus

from lipbnn.inference.vi import kernels
from lipbnn.inference.vi.kernels import Moments, Pulls
from lipbnn.inference.vi.noise import BINS, maximum_of_counts
from lipbnn.inference.vi.penalties import ITERATIONS
from lipbnn.inference.vi.replay import TAPE_LIMIT, Step
from lipbnn.inference.vi.spectral import refine
from lipbnn.inference.vi.trainer import Trainer


def fused_step(trainer: Trainer) -> Step | None:
    """None unless the run is of that kind, and this machine can compile the kernels."""
    run, settings, network = trainer.run, trainer.run.training, trainer.network
    recipe = (settings.optimizer, settings.momentum, settings.sampling, settings.std_parameter, run.prior.name)
    if (
        recipe == ("sgd", 0, "local", "softplus", "gaussian")
        and (not run.sebr_lambda or run.penalty.name == "sebr")
        and (trainer.mean.is_cpu and trainer.mean.dtype == torch.float32)
        and (network.is_dense and network.size > TAPE_LIMIT)
        and kernels.library()
    ):
        return partial(step, trainer)
    return None


@torch.no_grad()
def step(trainer: Trainer, indices: Tensor) -> None:
    run, network = trainer.run, trainer.network
    means, parameters = (network.unflatten(flat.detach()) for flat in (trainer.mean, trainer.std_parameter))
    matrices = [position for position, slot in enumerate(network.slots) if slot.is_matrix]
    memories = {matrices[layer]: memory for layer, memory in trainer.memories.items() if run.sebr_lambda}

    moments, bounds, pulls = [], [], {}
    for position, (mean, parameter) in enumerate(zip(means, parameters, strict=True)):
        if position not in memories:
            moments.append(kernels.measure(torch.atleast_2d(parameter)))
            continue
        largest_std = softplus(parameter.amax()).item()
        moments.append(kernels.measure(parameter, BINS, largest_std))
        term, pulls[position] = _penalty_term(trainer, mean, moments[-1], largest_std, memories[position]["vector"])
        bounds.append(term)
    penalty = sum(bounds, torch.zeros(()))
    kl = _kl(trainer.mean, moments, run.prior_variance) / len(trainer.labels)
    nll, accuracy, gradients = _likelihood(trainer, indices, means, moments)

    weights = (trainer.optimizer.rate.item(), run.training.kl_weight / len(trainer.labels), run.prior_variance)
    for position, layer in enumerate(zip(means, parameters, strict=True)):
        mean, parameter = torch.atleast_2d(layer)
        kernels.descend(mean, parameter, moments[position], gradients[position], pulls.get(position), *weights)
    loss = nll + run.training.kl_weight * kl + run.sebr_lambda * penalty
    trainer.sums.add_(torch.stack([loss, nll, kl, penalty, accuracy]), alpha=len(indices))


@torch.enable_grad()
def _likelihood(
    trainer: Trainer, indices: Tensor, means: list[Tensor], moments: list[Moments]
) -> tuple[Tensor, Tensor, list[tuple[Tensor, Tensor]]]:
    """The NLL, the accuracy, and the NLL's gradients for each slot's means and variances."""
    images, labels = trainer.inputs(trainer.images[indices], trainer.labels[indices])
    means = [mean.detach().requires_grad_() for mean in means]
    variances = [of.variance.view_as(mean).requires_grad_() for of, mean in zip(moments, means, strict=True)]
    samples, generator = trainer.run.training.samples, trainer.generators["weights"]
    logits = trainer.network.local_dense(images, means, variances, samples, generator)
    nll, accuracy = trainer.nll_and_accuracy(logits, labels)
    gradients = torch.autograd.grad(nll, [*means, *variances])
    return nll.detach(), accuracy, list(zip(gradients[: len(means)], gradients[len(means) :], strict=True))


def _kl(mean: Tensor, moments: list[Moments], prior_variance: float) -> Tensor:
    squares = torch.dot(mean, mean) + sum(of.row_sums.sum() for of in moments)
    log_stds = sum(of.log_stds for of in moments)
    return squares / (2 * prior_variance) - log_stds + len(mean) * (log(prior_variance) - 1) / 2


def _penalty_term(
    trainer: Trainer, mean: Tensor, moments: Moments, largest_std: float, vector: Tensor
) -> tuple[Tensor, Pulls]:
    """One layer's part of `penalties.sebr`, and the gradient of λ times it."""
    options: dict[str, Any] = trainer.run.penalty.options
    squared = options.get("squared", True)
    refine(mean, vector, options.get("iterations", ITERATIONS))
    image = torch.mv(mean, vector)
    norm = torch.linalg.vector_norm(image)
    (row_norm, row), (column_norm, column) = moments.row_sums.sqrt().max(0), moments.column_sums.sqrt().max(0)
    maximum, slopes = maximum_of_counts(moments.counts, torch.tensor(largest_std))
    bound = norm + row_norm + column_norm + maximum

    weight = trainer.run.sebr_lambda * (bound if squared else 1)
    rows, columns = torch.zeros_like(moments.row_sums), torch.zeros_like(moments.column_sums)
    rows[row], columns[column] = weight / row_norm, weight / column_norm
    pulls = Pulls(image * (weight / norm.clamp(min=1e-30)), vector, rows, columns, slopes * weight)
    return bound * bound / 2 if squared else bound, pulls
