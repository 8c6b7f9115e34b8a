"""Symptoms of masked gradients, after Athalye, Carlini & Wagner, "Obfuscated gradients give a false sense of security".

A flag says that an attack's accuracy overstates the model's robustness. A pass proves nothing.
"""

from math import sqrt
from typing import Any, NamedTuple

import torch
from torch import Tensor

from lipbnn.attacks.catalogue import run_attack
from lipbnn.attacks.gradients import loss_gradient
from lipbnn.attacks.search import square_search
from lipbnn.attacks.worst_case import WorstCase
from lipbnn.model.posterior import Sampler
from lipbnn.model.predictive import log_predictive, sample_logits
from lipbnn.settings.attack import Attack

IMAGES = 200
TOLERANCE = 0.02
STANDARD_ERRORS = 2.0
SCORING_SAMPLES = 50
ITERATED_STEPS = 20
SEARCH = {"queries": 200, "gradient_samples": 4}
HUGE_EPSILON = 1.0


class Check(NamedTuple):
    name: str
    gap: float
    """A share of the checked images. Larger is more suspect."""
    flagged: bool


def check_masking(
    sampler: Sampler, images: Tensor, labels: Tensor, epsilon: float, settings: Attack, generator: torch.Generator
) -> list[Check]:
    """Five checks of the attack in `settings`, on the first `IMAGES` images."""
    images, labels = images[:IMAGES], labels[:IMAGES]
    if settings.method == "adaptive":
        settings = settings.model_copy(update={"queries": 0})  # Its own search would hide what the gradients miss.

    def attacked(radius: float = epsilon, **changes: Any) -> Tensor:
        return run_attack(sampler, images, labels, radius, settings.model_copy(update=changes), generator)

    iterated = {"steps": ITERATED_STEPS, "step_size": None} if settings.steps == 1 else {}
    single = {"method": "fgsm", "steps": 1, "step_size": epsilon, "random_start": False}
    found = attacked()
    many = attacked(**iterated) if iterated else found
    one = found if iterated else attacked(**single)
    doubled = attacked(**{**iterated, "steps": 2 * (ITERATED_STEPS if iterated else settings.steps)})
    searched = WorstCase(sampler, images, labels, settings.prediction, generator)
    square_search(searched, images, epsilon, settings.model_copy(update=SEARCH), generator)
    huge = attacked(max(epsilon, HUGE_EPSILON), **{**iterated, "step_size": None})

    versions = torch.stack([images, found, many, one, doubled, searched.images, huge])
    clean, found, many, one, doubled, free, huge = _chance_correct(sampler, versions, labels, settings, generator)
    is_flat = ~(loss_gradient(sampler, images, labels, settings, generator).flatten(1).abs() > 0).any(1)
    return [
        _check("one_step", many - one),
        _check("more_steps", many - doubled),
        _check("gradient_free", many - free),
        _check("zero_gradients", is_flat * clean),
        _check("huge_epsilon", huge),
    ]


def _check(name: str, evidence: Tensor) -> Check:
    """Flagged if the mean over the images exceeds both `TOLERANCE` and what their sampling noise explains."""
    gap = evidence.mean().item()
    error = evidence.std(correction=0).item() / sqrt(len(evidence))
    return Check(name, gap, gap > max(TOLERANCE, STANDARD_ERRORS * error))


def _chance_correct(
    sampler: Sampler, versions: Tensor, labels: Tensor, settings: Attack, generator: torch.Generator
) -> Tensor:
    """How often fresh predictions get each version [V, N, ...] of each image right. All versions share the samples."""
    samples, average = settings.prediction.samples, settings.prediction.average
    hits = [
        log_predictive(sample_logits(sampler, versions.flatten(0, 1), samples, generator), average).argmax(-1)
        for _ in range(max(1, SCORING_SAMPLES // samples))
    ]
    return (torch.stack(hits).unflatten(1, versions.shape[:2]) == labels).float().mean(0)
