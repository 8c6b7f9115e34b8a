"""The three things that Zhang et al. call epistemic uncertainty, before and after temperature scaling.

All three change with the size of the logits, even where no prediction does. Scaling takes that part away.
"""

from collections.abc import Iterator
from math import exp, log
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
NUDGE = 0.01
"""Of the temperature's logarithm, for a measure's slope."""


def evaluate(subject: Subject, evaluation: EpistemicEvaluation) -> Record:
    record, samples = Record(), subject.posterior.count(evaluation.prediction.samples)

    def tiles(sampler: Sampler, images: Tensor, samples: int) -> Iterator[Tile]:
        return logit_tiles(sampler, images, samples, subject.generator("prediction"))

    def add(sampler: Sampler, images: Tensor, tags: dict[str, Any]) -> None:
        raw, scaled, nudged = (
            measures(tiles(sampler, images, tags["samples"]), divisors, tags["samples"], sampler.network.classes)
            for divisors in (torch.ones_like(temperatures), temperatures, temperatures * exp(NUDGE))
        )
        for metric, values in scaled.items():
            record.add(metric, raw[metric], variant="raw", **tags)
            # Each image also acts through the temperature. That moves no mean, but the interval must know of it.
            slope = (nudged[metric] - values).mean() / NUDGE
            record.add(metric, values + slope * pulls, variant="scaled", **tags)

    clean = tiles(subject.posterior, subject.x_test, samples)
    temperatures, pulls = held_out_temperatures(clean, subject.y_test, evaluation.epistemic.largest_temperature)
    tags = {"samples": samples, "images": len(temperatures)}
    record.add("calibration_temperature", temperatures.mean(), **tags)
    add(subject.posterior, subject.x_test, tags)
    for contest in contests(subject, evaluation.attacks):
        for epsilon in filter(None, contest.attack.epsilon):
            add(contest.scorer, contest.attacked(epsilon), contest.tags(epsilon))
    return record


def held_out_temperatures(tiles: Iterator[Tile], labels: Tensor, largest: float) -> tuple[Tensor, Tensor]:
    """For each image, the temperature that gives the other half of the images their lowest predictive NLL.

    Also each image's pull on the logarithm of the temperature that it helps to fit. These sum to 0.
    """
    grid = torch.linspace(-log(largest), log(largest), TEMPERATURES, dtype=torch.float64, device=labels.device)
    fits = grid.new_full((len(grid), len(labels)), -torch.inf)
    for rows, logits in tiles:
        found = [score_of(log_softmax(logits.double() / point.exp()), labels[rows]).logsumexp(0) for point in grid]
        fits[:, rows] = fits[:, rows].logaddexp(torch.stack(found))
    logs, pulls = grid.new_zeros(2, len(labels))
    for half in range(min(2, len(labels))):
        own = fits[:, half::2]
        best, shift = int(own.sum(1).argmax()), grid.new_zeros(())
        if 0 < best < len(grid) - 1:  # The top of the parabola through the best point and its neighbours.
            (left, middle, right), step = own[best - 1 : best + 2], grid[1] - grid[0]
            slopes, curvatures = (right - left) / (2 * step), (2 * middle - left - right) / step**2
            shift = slopes.sum() / curvatures.sum()
            pulls[half::2] = (slopes - shift * curvatures) / curvatures.mean()
        logs[1 - half :: 2] = grid[best] + shift
    return logs.exp(), pulls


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
