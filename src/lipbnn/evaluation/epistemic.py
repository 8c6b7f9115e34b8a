"""The three things that Zhang et al. call epistemic uncertainty, before and after temperature scaling.

All three change with the size of the logits, even where no prediction does. Scaling takes that part away.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from lipbnn.attacks.margins import score_of
from lipbnn.evaluation.record import Record, Subject
from lipbnn.evaluation.threats import contests
from lipbnn.evaluation.uncertainty import split_entropy
from lipbnn.model.posterior import Sampler
from lipbnn.model.predictive import Tile, log_softmax, logit_tiles
from lipbnn.settings.evaluation import EpistemicEvaluation

TEMPERATURES = 81


def evaluate(subject: Subject, evaluation: EpistemicEvaluation) -> Record:
    record, samples = Record(), subject.posterior.count(evaluation.prediction.samples)

    def tiles(sampler: Sampler, images: Tensor, samples: int) -> Iterator[Tile]:
        return logit_tiles(sampler, images, samples, subject.generator("prediction"))

    def add(sampler: Sampler, images: Tensor, tags: dict[str, Any]) -> None:
        for variant, divisors in (("raw", torch.ones_like(temperatures)), ("scaled", temperatures)):
            found = measures(
                tiles(sampler, images, tags["samples"]), divisors, tags["samples"], sampler.network.classes
            )
            for metric, values in found.items():
                record.add(metric, values, variant=variant, **tags)

    clean = tiles(subject.posterior, subject.x_test, samples)
    temperatures = held_out_temperatures(clean, subject.y_test, evaluation.epistemic.largest_temperature)
    tags = {"samples": samples, "images": len(temperatures)}
    record.add("calibration_temperature", temperatures.mean(), **tags)
    add(subject.posterior, subject.x_test, tags)
    for contest in contests(subject, evaluation.attacks):
        for epsilon in filter(None, contest.attack.epsilon):
            add(contest.scorer, contest.attacked(epsilon), contest.tags(epsilon))
    return record


def held_out_temperatures(tiles: Iterator[Tile], labels: Tensor, largest: float) -> Tensor:
    """For each image, the temperature that gives the other half of the images their lowest predictive NLL."""
    grid = largest ** torch.linspace(-1, 1, TEMPERATURES, device=labels.device)
    log_sums = grid.new_full((len(grid), len(labels)), -torch.inf)
    for rows, logits in tiles:
        found = [score_of(log_softmax(logits / temperature), labels[rows]).logsumexp(0) for temperature in grid]
        log_sums[:, rows] = log_sums[:, rows].logaddexp(torch.stack(found))
    best = torch.stack([grid[log_sums[:, other::2].sum(1).argmax()] for other in (1, 0)])
    return best[torch.arange(len(labels), device=labels.device) % 2]


def measures(tiles: Iterator[Tile], temperatures: Tensor, samples: int, classes: int) -> dict[str, Tensor]:
    """For each image, with its logits divided by its temperature: Eq. 9, Eq. 10 and the measure of the authors' code.

    The logits are centred over the classes, since a shift of them all changes no prediction.
    """
    entropies = temperatures.new_zeros(samples, len(temperatures), dtype=torch.float64)
    sums, seen = entropies.new_zeros(3, len(temperatures), classes), [0] * len(temperatures)
    for rows, tile in tiles:
        logits = tile.double() / temperatures[rows, None]
        logits, probabilities = logits - logits.mean(-1, keepdim=True), logits.softmax(-1)
        first = seen[rows.start]
        seen[rows] = [first + len(tile)] * tile.shape[1]
        entropies[first : first + len(tile), rows] = torch.special.entr(probabilities).sum(-1)
        sums[:, rows] += torch.stack([probabilities, logits, logits.square()]).sum(1)
    probabilities, means, squares = sums / samples
    return {
        "mutual_information": split_entropy(probabilities, entropies.mean(0)).epistemic,
        "output_variance": (squares - means.square()).clamp(min=0).mean(1),
        "entropy_deviation": (entropies - entropies.mean(0)).abs().mean(0),
    }
