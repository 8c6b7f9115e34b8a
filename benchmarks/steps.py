"""A training step of mlp-1200 against its matrix products alone, on one core: python benchmarks/steps.py"""

import resource
import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from statistics import median

import torch
from torch.nn.functional import cross_entropy

from lipbnn.inference.vi.fused import fused_step
from lipbnn.inference.vi.trainer import Trainer
from lipbnn.model.device import prepare_device
from lipbnn.settings.model import PenaltySettings
from lipbnn.study.planning import make_plan

BATCH = 100
WIDTHS = (784, 1200, 1200, 10)
ROUNDS = {1: 60, 15: 25}
"""Timed steps, by the number of samples."""


def measure() -> dict[str, float]:
    """The variants take turns, and each ratio is the median of the rounds' own ratios."""
    prepare_device("cpu", threads=1)
    results = {}
    for samples, rounds in ROUNDS.items():
        variants = {
            "products": _products(samples),
            "plain": _step(_trainer(samples, 0)),
            "sebr": _step(_trainer(samples, 0.02)),
            "unfused": partial(_trainer(samples, 0.02).step, torch.arange(BATCH)),
        }
        times = [{name: _seconds(step) for name, step in variants.items()} for _ in range(2 + rounds)][2:]
        results |= {f"{name}_seconds_{samples}": median(round[name] for round in times) for name in variants}
        results[f"step_over_products_{samples}"] = median(round["sebr"] / round["products"] for round in times)
        results[f"penalty_share_{samples}"] = median(round["sebr"] / round["plain"] for round in times) - 1
    results["peak_gigabytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    literal = partial(_literal_step, _trainer(15, 0.02, "sebr_literal"))
    results["literal_over_step_15"] = min(_seconds(literal) for _ in range(2)) / results["sebr_seconds_15"]
    return results


def _step(trainer: Trainer) -> Callable[[], None]:
    return partial(fused_step(trainer) or trainer.step, torch.arange(BATCH))


def _trainer(samples: int, sebr_lambda: float, penalty: str = "sebr") -> Trainer:
    run = make_plan("sebr").experiments["mlp-mnist"].cells[0].run
    training = run.training.model_copy(update={"samples": samples, "learning_rate": 1e-3})
    changes = {"training": training, "sebr_lambda": sebr_lambda, "penalty": PenaltySettings(name=penalty)}
    draws = torch.Generator().manual_seed(0)
    images, labels = torch.rand(1000, 1, 28, 28, generator=draws), torch.randint(10, (1000,), generator=draws)
    return Trainer(run.model_copy(update=changes), images, labels, 10)


def _products(samples: int) -> Callable[[], None]:
    """For means and variances: each layer forwards, the gradient of its weights, and that of its inputs.

    The samples share the first layer's products, and the images need no gradient.
    """
    factors = []
    for layer, (inputs, outputs) in enumerate(pairwise(WIDTHS)):
        rows = BATCH * samples if layer else BATCH
        for _ in ("mean", "variance"):
            weight, hidden, error = torch.rand(outputs, inputs), torch.rand(rows, inputs), torch.rand(rows, outputs)
            factors += [(hidden, weight.T), (error.T, hidden), *([(error, weight)] if layer else [])]

    def multiply() -> None:
        for left, right in factors:
            torch.mm(left, right)

    return multiply


def _literal_step(trainer: Trainer) -> None:
    """Algorithm 1 inside the loop over samples: each has its own forward pass, KL and penalty."""
    images, labels, draws = trainer.images[:BATCH], trainer.labels[:BATCH], trainer.generators["weights"]
    for _ in range(trainer.run.training.samples):
        posterior = trainer.posterior()
        nll = cross_entropy(posterior.logits(images, 1, draws, local=True)[0], labels)
        kl = trainer.prior.kl(posterior.mean, posterior.std, draws) / len(trainer.labels)
        (nll + kl + trainer.run.sebr_lambda * trainer.penalty(posterior)).backward()


def _seconds(work: Callable[[], None]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


if __name__ == "__main__":
    for name, value in measure().items():
        print(f"{name:<24}{value:8.3f}")
