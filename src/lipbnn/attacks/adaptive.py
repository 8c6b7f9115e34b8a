"""The adaptive attack: APGD and a gradient-free search, against the predictor that will score it."""

from collections.abc import Callable

import torch
from torch import Tensor

from lipbnn.attacks.apgd import Climb, Objective, apgd
from lipbnn.attacks.balls import Box, ball, random_start
from lipbnn.attacks.margins import log_odds, margin, rivals, spread_temperature
from lipbnn.attacks.search import square_search
from lipbnn.attacks.worst_case import WorstCase
from lipbnn.model.posterior import FixedPredictor, Sampler
from lipbnn.model.predictive import batches, log_predictive
from lipbnn.settings.attack import Attack

Loss = Callable[[Tensor, Tensor], Tensor]
"""From class scores [N, K] and their rows to each image's loss."""

TARGETS = 9
SCOUTING_STEPS = 5
HOPE = 0.5
"""The most that a whole run is expected to add to an image's gain in loss. Beyond that reach, the run gives it up."""


@torch.no_grad()
def adaptive(
    sampler: Sampler,
    images: Tensor,
    labels: Tensor,
    epsilon: float,
    settings: Attack,
    generator: torch.Generator,
    on_phase: Callable[[str, int], None] = lambda name, left: None,
) -> Tensor:
    """Each image's worst case over all phases. Every phase takes only the images that are `left`: not yet broken."""
    if epsilon == 0 or not len(images):
        return images
    phases, names = _Phases(sampler, images, labels, epsilon, settings, generator), iter(phase_names(settings))

    def begin() -> None:
        on_phase(next(names), len(phases.worst.left()))

    begin()
    phases.mean_network()
    targets = phases.scout()
    for restart in range(settings.restarts):
        begin()
        phases.targeted(targets[:, restart % targets.shape[1]])
        phases.untargeted(resume=restart == 0)
    begin()
    square_search(phases.worst, images, epsilon, settings, generator)
    return phases.worst.images


def phase_names(settings: Attack) -> list[str]:
    return ["first steps", *(f"start {restart + 1}" for restart in range(settings.restarts)), "search"]


def log_odds_gradient(
    sampler: Sampler, images: Tensor, labels: Tensor, settings: Attack, generator: torch.Generator
) -> Tensor:
    """The gradient that the untargeted runs follow."""
    phases = _Phases(sampler, images, labels, 0, settings, generator)
    return phases.objective(phases.log_odds).with_gradient(images, phases.rows)[1]


class _Phases:
    """The gradient phases of one attack."""

    def __init__(
        self,
        sampler: Sampler,
        images: Tensor,
        labels: Tensor,
        epsilon: float,
        settings: Attack,
        generator: torch.Generator,
    ) -> None:
        if not sampler.is_random(settings.prediction.samples):
            sampler = FixedPredictor(sampler.draw(sampler.count(settings.prediction.samples), generator))
        # The phases without noise follow the mean network, or else the mean logits of a few draws.
        self.guide = sampler
        if not sampler.has_mean_network:
            self.guide = FixedPredictor(sampler.draw(settings.gradient_samples, generator))
        self.sampler, self.images, self.labels = sampler, images, labels
        self.epsilon, self.settings, self.generator = epsilon, settings, generator
        self.rows = torch.arange(len(images), device=images.device)
        self.worst = WorstCase(sampler, images, labels, settings.prediction, generator)
        self.temperature = spread_temperature(self.worst.clean_logits)
        # Only a mean of several probabilities depends on the scale of the logits.
        self.is_scale_free = settings.prediction.average == "logits" or sampler.size == 1

    def mean_network(self) -> None:
        """Untargeted, without noise. It costs a fraction of a run on the predictor, and breaks most of the images."""
        rows = self.worst.left()
        climb = self._on_mean(self.log_odds, rows, self._start(rows), 2 * self.epsilon, (self.settings.steps + 1) // 2)
        self.worst.offer(climb.rows, climb.best)

    def scout(self) -> Tensor:
        """Each image's wrong classes [N, ≤ TARGETS], by how near a few steps on the mean network bring them."""
        logits = self.worst.clean_logits
        targets = rivals(logits, self.labels).topk(min(TARGETS, logits.shape[1] - 1)).indices
        if targets.shape[1] == 1:
            return targets
        peaks = logits.new_zeros(targets.shape)
        for index, target in enumerate(targets.T):
            rows = self.worst.left()
            climb = self._on_mean(self._margin(target), rows, self.images[rows], self.epsilon, SCOUTING_STEPS)
            peaks[climb.rows, index] = climb.peak
        return targets.gather(1, peaks.argsort(dim=1, descending=True, stable=True))

    def targeted(self, targets: Tensor) -> None:
        rows = self.worst.left()
        self._on_predictor(self._margin(targets), rows, self._start(rows))

    def untargeted(self, resume: bool) -> None:
        rows = self.worst.left()
        self._on_predictor(self.log_odds, rows, self.worst.images[rows] if resume else self._start(rows))

    def _on_mean(self, loss: Loss, rows: Tensor, start: Tensor, length: float, steps: int) -> Climb:
        def review(climb: Climb, remaining: float) -> Tensor:
            return self._unbroken(climb, climb.peak > 0)

        # Judging a random predictor would cost more than the remaining steps.
        wanted = None if self.worst.is_random else review
        return apgd(self.objective(loss, of_mean=True), rows, start, self._ball(rows), length, steps, False, wanted)

    def _on_predictor(self, loss: Loss, rows: Tensor, start: Tensor) -> None:
        noisy = self.worst.is_random
        scores = (
            self.worst.clean_logits / self.temperature if self.is_scale_free else self.worst.clean_log_probabilities
        )
        clean = loss(scores, self.rows)

        def review(climb: Climb, remaining: float) -> Tensor:
            hopeful = climb.peak + HOPE * remaining * (climb.peak - clean[climb.rows]) > 0
            looks_broken = (climb.trough if noisy else climb.peak) > 0
            return hopeful & self._unbroken(climb, looks_broken if remaining else climb.peak.isfinite())

        length = self.settings.step_size or 2 * self.epsilon
        apgd(self.objective(loss), rows, start, self._ball(rows), length, self.settings.steps, noisy, review)

    def _unbroken(self, climb: Climb, worth_judging: Tensor) -> Tensor:
        shown = worth_judging.nonzero().squeeze(1)
        self.worst.offer(climb.rows[shown], climb.best[shown])
        return ~self.worst.broken[climb.rows]

    def objective(self, loss: Loss, of_mean: bool = False) -> Objective:
        samples = self.guide.count(1) if of_mean else self.sampler.count(self.settings.gradient_samples)
        return Objective(
            lambda images, rows: loss(self._scores(images, rows, of_mean), rows),
            lambda images: batches(self.sampler.network, images, samples),
        )

    def _scores(self, images: Tensor, rows: Tensor, of_mean: bool) -> Tensor:
        if of_mean:
            return self.guide.mean_logits(images) / self.temperature[rows]
        logits = self.sampler.logits(images, self.settings.gradient_samples, self.generator, local=True)
        return logits.mean(0) / self.temperature[rows] if self.is_scale_free else log_predictive(logits)

    def log_odds(self, scores: Tensor, rows: Tensor) -> Tensor:
        return log_odds(scores, self.labels[rows])

    def _margin(self, targets: Tensor) -> Loss:
        return lambda scores, rows: margin(scores, self.labels[rows], targets[rows])

    def _start(self, rows: Tensor) -> Tensor:
        images = self.images[rows]
        if not self.settings.random_start:
            return images
        return random_start(images, self.epsilon, self.settings, self.generator)

    def _ball(self, rows: Tensor) -> Box:
        return ball(self.images[rows], self.epsilon, self.settings)
