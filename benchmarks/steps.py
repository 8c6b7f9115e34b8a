"""Training steps against each other and their matrix products, on one core: python benchmarks/steps.py"""

import resource
from functools import partial
from itertools import pairwise
from statistics import median
from typing import Any

import torch
from limit import Work, fastest_products, milliseconds
from torch.nn.functional import cross_entropy

from lipbnn.inference.problem import Problem
from lipbnn.inference.vi.loop import fastest_step
from lipbnn.inference.vi.trainer import Trainer
from lipbnn.model.device import prepare_device
from lipbnn.settings.run import RunSettings

BATCH = 100
WIDTHS = (784, 1200, 1200, 10)
AUTHORS = {"optimizer": "sgd", "sampling": "local"}
"""The recipe of Zhang et al. lipbnn's default is Adam, with sampled weights."""


def measure() -> dict[str, float]:
    prepare_device("cpu", threads=1)
    results = {}
    for model, rounds in (("mlp-small", 1000), ("lenet", 200)):
        times = _take_turns(rounds, plain=_step(model, 0), sebr=_step(model, 0.02))
        results |= _medians(times, model) | {f"sebr_over_plain_{model}": _ratio(times, "sebr", "plain")}
    for samples, rounds, adam in ((1, 60, {"sampling": "local"}), (15, 15, {})):
        times = _take_turns(
            rounds,
            products=_products(samples),
            plain=_step("mlp-1200", 0, samples=samples, **AUTHORS),
            sebr=_step("mlp-1200", 0.02, samples=samples, **AUTHORS),
            adam=_step("mlp-1200", 0.02, samples=samples, **adam),
        )
        results |= _medians(times, str(samples)) | {
            f"step_over_products_{samples}": _ratio(times, "sebr", "products"),
            f"adam_over_products_{samples}": _ratio(times, "adam", "products"),
            f"adam_over_authors_{samples}": _ratio(times, "adam", "sebr"),
            f"penalty_share_{samples}": _ratio(times, "sebr", "plain") - 1,
        }
    results["peak_gigabytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    literal = partial(_literal_step, _trainer("mlp-1200", 0.02, "sebr_literal", samples=15, **AUTHORS))
    results["literal_over_step_15"] = min(milliseconds(literal) for _ in range(2)) / results["sebr_ms_15"]
    return results


def _take_turns(rounds: int, **variants: Work) -> list[dict[str, float]]:
    """So that other load slows all alike. Each works twice, because in training a step finds its own data cached."""
    return [{name: (work(), milliseconds(work))[1] for name, work in variants.items()} for _ in range(rounds)]


def _ratio(times: list[dict[str, float]], above: str, below: str) -> float:
    return median(turn[above] / turn[below] for turn in times)


def _medians(times: list[dict[str, float]], suffix: str) -> dict[str, float]:
    return {f"{name}_ms_{suffix}": median(turn[name] for turn in times) for name in times[0]}


def _step(model: str, sebr_lambda: float, **training: Any) -> Work:
    return partial(fastest_step(_trainer(model, sebr_lambda, **training))[1], torch.arange(BATCH))


def _trainer(model: str, sebr_lambda: float, penalty: str = "sebr", **training: Any) -> Trainer:
    settings = {"model": model, "penalty": penalty, "sebr_lambda": sebr_lambda, "prior_variance": 0.01}
    training |= {"learning_rate": 1e-5, "initial_mean": "uniform", "initial_std": [0.05, 0.13]}
    run = RunSettings(source={"name": "random", "digest": "0"}, training=training, **settings)
    draws = torch.Generator().manual_seed(0)
    images, labels = torch.rand(5000, 1, 28, 28, generator=draws), torch.randint(10, (5000,), generator=draws)
    return Trainer(Problem(run, images, labels, 10))


def _products(samples: int) -> Work:
    """For means and variances: each layer forwards, the gradient of its weights, and that of its inputs.

    The samples share the first layer's products, and the images need no gradient.
    """
    factors = []
    for layer, (inputs, outputs) in enumerate(pairwise(WIDTHS)):
        rows = BATCH * samples if layer else BATCH
        for _ in ("mean", "variance"):
            weight, hidden, error = torch.rand(outputs, inputs), torch.rand(rows, inputs), torch.rand(rows, outputs)
            factors += [(hidden, weight.T), (error.T, hidden), *([(error, weight)] if layer else [])]
    return fastest_products(factors)


def _literal_step(trainer: Trainer) -> None:
    """Algorithm 1 inside the loop over samples: each has its own forward pass, KL and penalty."""
    images, labels, draws = trainer.images[:BATCH], trainer.labels[:BATCH], trainer.generators["weights"]
    for _ in range(trainer.run.training.samples):
        posterior = trainer.posterior()
        nll = cross_entropy(posterior.logits(images, 1, draws, local=True)[0], labels)
        kl = trainer.prior.kl(posterior.mean, posterior.std, draws) / len(trainer.labels)
        (nll + kl + trainer.run.sebr_lambda * trainer.penalty(posterior, images, labels)).backward()


if __name__ == "__main__":
    for name, value in measure().items():
        print(f"{name:<28}{value:8.3f}")
