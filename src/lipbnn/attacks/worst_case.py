"""Keeps each image's worst perturbation so far, and knows which images need no more work."""

from collections.abc import Iterator
from math import inf, sqrt

import torch
from torch import Tensor

from lipbnn.attacks.knowledge import Surrogate
from lipbnn.attacks.margins import margin
from lipbnn.model.posterior import Sampler
from lipbnn.model.predictive import Tile, fixed_logits, log_predictive
from lipbnn.settings.attack import PredictionSettings

SAMPLES = 32
RESAMPLES = 64
CONFIDENCE = 3.5
"""The lead at which a fresh prediction is right again about once in 4,000 times."""


class WorstCase:
    """Compares all candidates under one set of samples, which no gradient and no final score has seen.

    A candidate's `lead` is the margin of the best wrong class. If the predictor is random, it is counted in standard
    deviations of a fresh prediction, so the largest lead is the likeliest to be misclassified again.

    A surrogate has no unseen samples, and an attack overfits those that it has. So no lead is enough there.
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
        self._is_surrogate = isinstance(sampler, Surrogate)
        self._enough = inf if self._is_surrogate else CONFIDENCE if self.is_random else 0
        self._ensemble = sampler.draw(SAMPLES if self.is_random else sampler.count(prediction.samples), generator)
        resampling = torch.randn(RESAMPLES, SAMPLES, generator=generator, device=images.device)
        self._resampling = resampling[:, : len(self._ensemble)]
        self.images, self.lead = images.clone(), images.new_empty(len(images))
        self.clean_logits, self.clean_log_probabilities = images.new_empty(2, len(images), sampler.network.classes)
        """Of the clean images: the samples' mean logits, and the log of their mean probabilities."""
        for part, logits in self._logits(images):
            self.clean_logits[part], self.clean_log_probabilities[part] = logits.mean(0), log_predictive(logits)
            self.lead[part] = self._lead(logits, labels[part])

    @property
    def broken(self) -> Tensor:
        return self.lead > self._enough

    def left(self) -> Tensor:
        """The rows of the images that are not broken."""
        return (~self.broken).nonzero().squeeze(1)

    def offer(self, rows: Tensor, candidates: Tensor) -> None:
        """Keep the candidates that are at least as bad as the worst cases of these rows."""
        if not len(rows):
            return
        lead = torch.cat([self._lead(logits, self.labels[rows[part]]) for part, logits in self._logits(candidates)])
        is_worse = lead >= self.lead[rows]
        self.lead[rows] = lead.where(is_worse, self.lead[rows])
        self.images[rows] = candidates.where(is_worse.view(-1, 1, 1, 1), self.images[rows])

    def _logits(self, images: Tensor) -> Iterator[Tile]:
        resampled = 4 * RESAMPLES * self.sampler.network.classes if self.is_random else 0
        return fixed_logits(self._ensemble, images, workspace=resampled)

    def _lead(self, logits: Tensor, labels: Tensor) -> Tensor:
        if self._is_surrogate or not self.is_random:
            return margin(log_predictive(logits, self.prediction.average), labels)
        votes = logits.softmax(-1) if self.prediction.average == "probabilities" else logits
        center = votes.mean(0)
        # A multiplier bootstrap of fresh predictions. They differ from `center` by their own noise and by its noise.
        scale = sqrt((1 / self.prediction.samples + 1 / len(votes)) / (len(votes) - 1))
        noise = torch.tensordot(self._resampling.to(votes.dtype), votes - center, dims=1) * scale
        margins = margin(center + torch.cat([noise, -noise]), labels)
        return margins.mean(0) / margins.std(0).clamp(min=1e-12)
