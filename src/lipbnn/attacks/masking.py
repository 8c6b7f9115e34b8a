"""Symptoms of masked gradients, after Athalye, Carlini & Wagner, "Obfuscated gradients give a false sense of security".

A flag says that an attack's accuracy overstates the model's robustness. A pass proves nothing.
"""

from math import sqrt
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from lipbnn.attacks.adaptive import log_odds_gradient
from lipbnn.attacks.balls import huge_radius
from lipbnn.attacks.catalogue import run_attack
from lipbnn.attacks.gradients import loss_gradient
from lipbnn.attacks.search import square_search
from lipbnn.attacks.worst_case import WorstCase
from lipbnn.model.posterior import Sampler
from lipbnn.model.predictive import logit_tiles
from lipbnn.settings.attack import Attack
from lipbnn.settings.evaluation import MASKING_IMAGES

TOLERANCE = 0.02
STANDARD_ERRORS = 2.0
SCORING_SAMPLES = 50
ITERATED = {"steps": 20, "step_size": None}
SEARCH = {"queries": 200, "gradient_samples": 4}


class Check(NamedTuple):
    name: str
    gap: float
    """A share of the checked images. Larger is more suspect."""
    flagged: bool


def check_masking(
    sampler: Sampler,
    images: Tensor,
    labels: Tensor,
    epsilon: float,
    settings: Attack,
    generator: torch.Generator,
    scorer: Sampler | None = None,
) -> list[Check]:
    """Five checks of the attack in `settings`, on the first `MASKING_IMAGES` images. Their gaps are:

    - `one_step`: accuracy under the attack, less that under a single steepest step.
    - `more_steps`: accuracy under the attack, less that with twice the steps.
    - `gradient_free`: accuracy under the attack, less that under a random search.
    - `zero_gradients`: the share of images that are classified correctly and have no gradient.
    - `huge_epsilon`: accuracy under the attack when the ball holds every image.

    The last two count only hits beyond guessing, which no attack can take from a constant or random predictor.
    The first two, and the last, replace a one-step attack by its iterated form.
    The attacks get `sampler`. Their results are scored by `scorer`, if that is another.
    """
    images, labels = images[:MASKING_IMAGES], labels[:MASKING_IMAGES]
    is_adaptive = settings.method == "adaptive"
    if is_adaptive:
        settings = settings.model_copy(update={"queries": 0})  # Its own search would hide what the gradients miss.

    def attacked(attack: Attack, radius: float = epsilon, **changes: Any) -> Tensor:
        return run_attack(sampler, images, labels, radius, attack.model_copy(update=changes), generator)

    iterated = settings.model_copy(update=ITERATED) if settings.steps == 1 else settings
    found = attacked(settings)
    many = found if iterated is settings else attacked(iterated)
    one = attacked(settings, method="fgsm", steps=1, step_size=epsilon, random_start=False)
    doubled = attacked(iterated, steps=2 * iterated.steps)
    searched = WorstCase(sampler, images, labels, settings.prediction, generator)
    square_search(searched, images, epsilon, settings.model_copy(update=SEARCH), generator)
    radius = huge_radius(images, epsilon, settings)
    huge = attacked(iterated, radius, step_size=iterated.step_size and iterated.step_size * radius / (epsilon or 1))

    predictions = _predict(
        scorer or sampler, torch.stack([images, found, many, one, doubled, searched.images, huge]), settings, generator
    )
    clean, found, many, one, doubled, free, huge = (predictions == labels).float().mean(0)
    guessed = _guessing_rate(predictions[:, 0], labels, sampler.network.classes)
    gradient = (log_odds_gradient if is_adaptive else loss_gradient)(sampler, images, labels, settings, generator)
    is_flat = ~(gradient.flatten(1).abs() > 0).any(1)
    return [
        _check("one_step", many - one),
        _check("more_steps", many - doubled),
        _check("gradient_free", found - free),
        _check("zero_gradients", is_flat * (clean - guessed)),
        _check("huge_epsilon", huge - guessed),
    ]


def _check(name: str, evidence: Tensor) -> Check:
    """Flagged if the mean over the images exceeds both `TOLERANCE` and what their sampling noise explains."""
    gap = evidence.double().mean().item()
    error = evidence.std(correction=0).item() / sqrt(len(evidence))
    return Check(name, gap, gap > max(TOLERANCE, STANDARD_ERRORS * error))


def _predict(sampler: Sampler, versions: Tensor, settings: Attack, generator: torch.Generator) -> Tensor:
    """Classes [R, V, N] from R fresh predictions for V versions of N images, which all share their samples.

    A predictor with few samples is noisy, and is repeated.
    """
    samples, average = settings.prediction.samples, settings.prediction.average
    repeats = max(1, SCORING_SAMPLES // samples) if sampler.is_random(samples) else 1
    images, classes = versions.flatten(0, 1), []
    for _ in range(repeats):
        votes = images.new_zeros(len(images), sampler.network.classes)
        for rows, logits in logit_tiles(sampler, images, samples, generator):
            votes[rows] += (logits if average == "logits" else logits.softmax(-1)).sum(0)
        classes.append(votes.argmax(1))
    return torch.stack(classes).unflatten(1, versions.shape[:2])


def _guessing_rate(predictions: Tensor, labels: Tensor, classes: int) -> Tensor:
    """For each image, how often `predictions` [R, N] give its label to the images of other classes."""
    others = 1 - one_hot(labels, classes).float()
    given = torch.zeros_like(others).scatter_add_(1, predictions.T, others.new_ones(predictions.T.shape)) / len(
        predictions
    )
    return ((given * others).sum(0) / others.sum(0).clamp(min=1))[labels]
