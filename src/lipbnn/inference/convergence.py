"""Whether chains have converged: they agree on their predictions, and are as hot as the posterior."""

import logging

import numpy as np
import torch
from arviz_stats.base import array_stats
from torch import Tensor

from lipbnn.inference.potential import Potential

IMAGES = 100
R_HAT = 1.1
SAMPLES_PER_CHAIN = 10
TEMPERATURE_TOLERANCE = 0.05


def diagnose(potential: Potential, draws: Tensor) -> dict[str, float]:
    """Of draws [chains, draws, P]. Nine in ten of the watched predictions have a better R-hat, or sample size."""
    watched = _watched_predictions(potential, draws)
    temperatures = np.array([[temperature(potential, weights) for weights in chain] for chain in draws])
    with np.errstate(divide="ignore", invalid="ignore"):  # Chains that never moved have no variance.
        r_hats, sizes = array_stats.rhat(watched), array_stats.ess(watched)
        error = np.nan_to_num(array_stats.mcse(temperatures))
    found = {
        "r_hat": float(np.quantile(np.nan_to_num(r_hats, nan=1e6).clip(max=1e6), 0.9)),
        "effective_samples": float(np.quantile(np.where(np.isfinite(r_hats), sizes, 0), 0.1)),
        "temperature": float(temperatures.mean()),
    }
    faults = {
        f"R-hat is above {R_HAT}": found["r_hat"] > R_HAT,
        f"a chain has fewer than {SAMPLES_PER_CHAIN} effective samples": (
            found["effective_samples"] < SAMPLES_PER_CHAIN * len(draws)
        ),
        "the temperature is not 1": not abs(found["temperature"] - 1) <= TEMPERATURE_TOLERANCE + 3 * error,
    }
    if reasons := [reason for reason, holds in faults.items() if holds]:
        logging.getLogger(__name__).warning(
            "The chains of %s have not converged: %s. Their draws are not the posterior's. Raise `steps` or `warmup`.",
            potential.problem.run.inference.name,
            ", and ".join(reasons),
        )
    return found | {"converged": float(not reasons)}


def temperature(potential: Potential, weights: Tensor) -> float:
    """w·∇U / P, whose mean under the posterior is 1, by partial integration.

    Chains that are stuck near their starts may agree on every prediction, but they are far too cold. For a weight that
    the likelihood ignores, such as that of a pixel that is always black, this says that it has the prior's variance.
    """
    return torch.dot(weights, potential(weights)[1]).item() / len(weights)


@torch.no_grad()
def _watched_predictions(potential: Potential, draws: Tensor) -> np.ndarray:
    """[inputs, chains, draws]: the log-odds of the label, on training images and halfway to other ones.

    The likelihood pins down the first, so chains disagree sooner on the second.
    """
    problem = potential.problem
    order = torch.randperm(len(problem.labels), generator=problem.generator("watched"), device=problem.device)[:IMAGES]
    images, labels = problem.images[order], problem.labels[order].repeat(2)[:, None]
    inputs = torch.cat([images, (images + images.roll(1, 0)) / 2])

    def log_odds(weights: Tensor) -> Tensor:
        logits = problem.network(inputs, weights)
        return logits.gather(1, labels)[:, 0] - logits.scatter(1, labels, -torch.inf).logsumexp(1)

    return (
        torch.stack([torch.stack([log_odds(w) for w in chain]) for chain in draws])
        .permute(2, 0, 1)
        .cpu()
        .double()
        .numpy()
    )
