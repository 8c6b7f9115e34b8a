"""How good a prediction is: accuracy, calibration, uncertainty and margin."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import nll_loss, one_hot

from lipbnn.evaluation.uncertainty import classification_uncertainty
from lipbnn.model.predictive import log_predictive
from lipbnn.settings.attack import Average

CALIBRATION_BINS = 15


@dataclass(frozen=True)
class Scored:
    logits: Tensor
    """[S, N, K]"""
    labels: Tensor
    average: Average

    @cached_property
    def log_probabilities(self) -> Tensor:
        return log_predictive(self.logits, self.average)

    @cached_property
    def prediction(self) -> Tensor:
        return self.log_probabilities.argmax(1)

    @cached_property
    def uncertainties(self) -> dict[str, Tensor]:
        return {f"{part}_uncertainty": v for part, v in classification_uncertainty(self.logits)._asdict().items()}

    def agreement(self, labels: Tensor) -> float:
        return (self.prediction == labels).sum().item() / len(labels)

    def loss(self) -> Tensor:
        """−log of the predicted probability of the label, averaged over the images."""
        return nll_loss(self.log_probabilities, self.labels)

    def confidence(self) -> dict[str, Tensor]:
        """Calibration beside the mean uncertainties: a low uncertainty is no virtue on a misclassified image."""
        probabilities = self.log_probabilities.exp()
        scores = {"brier": brier(probabilities, self.labels), "ece": calibration_error(probabilities, self.labels)}
        scores |= {name: values.mean() for name, values in self.uncertainties.items()}
        if (wrong := self.prediction != self.labels).any():
            scores["misclassified_uncertainty"] = self.uncertainties["total_uncertainty"][wrong].mean()
        return scores

    def columns(self) -> dict[str, Tensor]:
        return {"label": self.labels, "prediction": self.prediction, **self.uncertainties}


def brier(probabilities: Tensor, labels: Tensor) -> Tensor:
    """Squared distance to the one-hot label, summed over classes and averaged over images."""
    return (probabilities - one_hot(labels, probabilities.shape[1])).square().sum(1).mean()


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
