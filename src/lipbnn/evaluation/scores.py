"""How good a prediction is: accuracy, calibration, uncertainty and margin."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import log

import torch
from torch import Tensor

from lipbnn.attacks.margins import score_of
from lipbnn.errors import LipbnnError
from lipbnn.evaluation.uncertainty import Uncertainty, split_entropy
from lipbnn.model.posterior import Sampler
from lipbnn.model.predictive import Tile, log_softmax, logit_tiles, unshared_tiles
from lipbnn.settings.attack import PredictionSettings

CALIBRATION_BINS = 15


@dataclass(frozen=True)
class Scored:
    """One row per image. The samples are summed up, since [S, N, K] outgrows the memory with many classes."""

    labels: Tensor
    probabilities: Tensor
    """The predictor's."""
    losses: Tensor
    """−log of the label's entry there, which keeps its value where that underflows."""
    expected_losses: Tensor
    """The mean of the samples' own losses."""
    mean_logits: Tensor
    uncertainty: Uncertainty

    @cached_property
    def prediction(self) -> Tensor:
        return self.probabilities.argmax(1)

    @property
    def uncertainties(self) -> dict[str, Tensor]:
        return {f"{part}_uncertainty": values for part, values in self.uncertainty._asdict().items()}

    def agreement(self, labels: Tensor) -> float:
        return (self.prediction == labels).sum().item() / len(labels)

    def confidence(self) -> dict[str, Tensor]:
        """Calibration beside the uncertainties: a low uncertainty is no virtue on a misclassified image."""
        probabilities = self.probabilities
        scores = {"brier": brier(probabilities, self.labels), "ece": calibration_error(probabilities, self.labels)}
        scores |= self.uncertainties
        if (wrong := self.prediction != self.labels).any():
            scores["misclassified_uncertainty"] = self.uncertainties["total_uncertainty"][wrong].mean()
        return scores

    def columns(self) -> dict[str, Tensor]:
        return {"label": self.labels, "prediction": self.prediction, **self.uncertainties}


def tiles(
    sampler: Sampler, images: Tensor, prediction: PredictionSettings, generator: torch.Generator
) -> Iterator[Tile]:
    return (logit_tiles if prediction.shared else unshared_tiles)(sampler, images, prediction.samples, generator)


def score(
    sampler: Sampler, images: Tensor, labels: Tensor, prediction: PredictionSettings, generator: torch.Generator
) -> Scored:
    logits, probabilities = images.new_zeros(2, len(images), sampler.network.classes)
    entropies, expected_losses = images.new_zeros(2, len(images))
    log_sums = torch.full_like(entropies, -torch.inf)
    for rows, tile in tiles(sampler, images, prediction, generator):
        logs = log_softmax(tile)
        of_label, shares = score_of(logs, labels[rows]), logs.exp()
        logits[rows] += tile.mT.sum(0).T
        probabilities[rows] += shares.mT.sum(0).T
        entropies[rows] -= logs.mul_(shares).mT.sum((0, 1))
        expected_losses[rows] -= of_label.sum(0)
        log_sums[rows] = log_sums[rows].logaddexp(of_label.logsumexp(0))
    if len(broken := probabilities.isnan().any(1).nonzero()):
        raise LipbnnError(
            f"The model returns values that are not finite for {len(broken)} of {len(images)} images, the first of "
            f"which is number {int(broken[0])}. It should return logits for every image in [0, 1]."
        )
    samples = sampler.count(prediction.samples)
    for sums in (logits, probabilities, entropies, expected_losses):
        sums /= samples
    uncertainty, losses = split_entropy(probabilities, entropies), log(samples) - log_sums
    if prediction.average == "logits":
        probabilities, losses = logits.softmax(1), -score_of(logits.log_softmax(1), labels)
    return Scored(labels, probabilities, losses, expected_losses, logits, uncertainty)


def brier(probabilities: Tensor, labels: Tensor) -> Tensor:
    """Squared distance to the one-hot label, summed over classes, for each image."""
    errors = probabilities.scatter(1, labels[:, None], score_of(probabilities, labels)[:, None] - 1)
    return errors.square().sum(1)


def calibration_error(probabilities: Tensor, labels: Tensor) -> Tensor:
    """ECE: the gap between accuracy and confidence in bins of equal width, weighted by the bins' sizes."""
    confidence, prediction = probabilities.cpu().max(1)
    bins = (confidence * CALIBRATION_BINS).ceil().long().clamp(1, CALIBRATION_BINS) - 1
    gaps = torch.bincount(bins, (prediction == labels.cpu()).to(confidence.dtype) - confidence)
    return gaps.abs().sum() / len(labels)


def top_two_gap(scores: Tensor) -> Tensor:
    """The largest of each image's scores minus its second largest."""
    first, second = scores.topk(2).values.unbind(1)
    return first - second
