"""Keeps each image's worst perturbation so far, and knows which images need no more work."""

from math import sqrt

import torch
from torch import Tensor

from lipbnn.attacks.margins import margin
from lipbnn.model.posterior import Sampler
from lipbnn.model.predictive import fixed_logits, log_predictive
from lipbnn.settings.attack import PredictionSettings

SAMPLES = 32
RESAMPLES = 64
CONFIDENCE = 3.5
"""The lead at which a fresh prediction is right again about once in 4,000 times."""


class WorstCase:
    """Compares all candidates under one set of samples, which no gradient and no final score has seen.

    A candidate's `lead` is the margin of the best wrong class. If the predictor is random, it is counted in standard
    deviations of a fresh prediction, so the largest lead is the likeliest to be misclassified again.
    """

    def __init__(
        self,
        sampler: Sampler,
        images: Tensor,
        labels: Tensor,
        prediction: PredictionSettings,
        generator: torch.Generator,
    ) -> None:
        self.sampler, self.labels, self.prediction = sampler, labels, prediction
        self.is_random = sampler.is_random(prediction.samples)
        self._ensemble = sampler.draw(SAMPLES if self.is_random else sampler.count(prediction.samples), generator)
        resampling = torch.randn(RESAMPLES, SAMPLES, generator=generator, device=images.device)
        self._resampling = resampling[:, : len(self._ensemble)]
        self.clean_logits = self._logits(images)
        self.images, self.lead = images.clone(), self._lead(self.clean_logits, labels)

    @property
    def broken(self) -> Tensor:
        return self.lead > (CONFIDENCE if self.is_random else 0)

    def left(self) -> Tensor:
        """The rows of the images that are not broken."""
        return (~self.broken).nonzero().squeeze(1)

    def offer(self, rows: Tensor, candidates: Tensor) -> None:
        """Keep the candidates that are at least as bad as the worst cases of these rows."""
        if not len(rows):
            return
        lead = self._lead(self._logits(candidates), self.labels[rows])
        is_worse = lead >= self.lead[rows]
        self.lead[rows] = lead.where(is_worse, self.lead[rows])
        self.images[rows] = candidates.where(is_worse.view(-1, 1, 1, 1), self.images[rows])

    def _logits(self, images: Tensor) -> Tensor:
        return fixed_logits(self._ensemble, images)

    def _lead(self, logits: Tensor, labels: Tensor) -> Tensor:
        if not self.is_random:
            return margin(log_predictive(logits, self.prediction.average), labels)
        votes = logits.softmax(-1) if self.prediction.average == "probabilities" else logits
        center = votes.mean(0)
        # A multiplier bootstrap of fresh predictions. They differ from `center` by their own noise and by its noise.
        scale = sqrt((1 / self.prediction.samples + 1 / len(votes)) / (len(votes) - 1))
        noise = torch.tensordot(self._resampling.to(votes.dtype), votes - center, dims=1) * scale
        margins = margin(center + torch.cat([noise, -noise]), labels)
        return margins.mean(0) / margins.std(0).clamp(min=1e-12)
