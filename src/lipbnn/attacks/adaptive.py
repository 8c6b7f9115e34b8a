"""The adaptive attack: APGD and a gradient-free search, against the predictor that will score it."""

from collections.abc import Callable

import torch
from torch import Tensor

from lipbnn.attacks.apgd import Climb, Objective, apgd
from lipbnn.attacks.margins import log_odds, margin, rivals
from lipbnn.attacks.projected import ball, random_start
from lipbnn.attacks.search import square_search
from lipbnn.attacks.worst_case import WorstCase
from lipbnn.model.posterior import Ensemble, Posterior, Sampler
from lipbnn.model.predictive import batches, log_predictive
from lipbnn.settings.attack import Attack

Loss = Callable[[Tensor, Tensor], Tensor]
"""From class scores [N, K] and their rows to each image's loss."""

LOGIT_SPREAD = 4.0
TARGETS = 9
SCOUTING_STEPS = 4
HOPE = 0.5


@torch.no_grad()
def adaptive(
    sampler: Sampler, images: Tensor, labels: Tensor, epsilon: float, settings: Attack, generator: torch.Generator
) -> Tensor:
    """Each image's worst case over all phases. Every phase takes only the images that are not yet broken."""
    if epsilon == 0 or not len(images):
        return images
    if isinstance(sampler, Posterior) and not sampler.std.any():
        sampler = Ensemble(sampler.network, sampler.mean[None])
    phases = _Phases(sampler, images, labels, epsilon, settings, generator)
    phases.mean_network()
    phases.log_odds(resume=True)
    targets = phases.scout()
    for restart in range(settings.restarts):
        if restart:
            phases.log_odds(resume=False)
        phases.targeted(targets[:, restart % targets.shape[1]])
    square_search(phases.worst, images, epsilon, settings, generator)
    return phases.worst.images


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
        self.sampler, self.images, self.labels = sampler, images, labels
        self.epsilon, self.settings, self.generator = epsilon, settings, generator
        self.worst = WorstCase(sampler, images, labels, settings.prediction, generator)
        spread = self.worst.clean_logits.std(-1, keepdim=True) / LOGIT_SPREAD
        self.temperature = spread.where(spread > 0, 1)

    def mean_network(self) -> None:
        rows = self.worst.left()
        objective = self._objective(self._log_odds, of_mean=True)
        steps = max(1, self.settings.steps // 2)
        climb = apgd(objective, rows, self._start(rows), self._ball(rows), 2 * self.epsilon, steps, noisy=False)
        self.worst.offer(rows, climb.best)

    def log_odds(self, resume: bool) -> None:
        rows = self.worst.left()
        self._run(self._log_odds, rows, self.worst.images[rows] if resume else self._start(rows))

    def scout(self) -> Tensor:
        """Each image's wrong classes [N, ≤ TARGETS], by how near a few steps on the mean network bring them."""
        logits = self.worst.clean_logits
        targets = rivals(logits, self.labels).topk(min(TARGETS, logits.shape[1] - 1)).indices
        rows = self.worst.left()
        if targets.shape[1] == 1 or not len(rows):
            return targets
        bounds = self._ball(rows)
        objectives = (self._objective(self._margin(target), of_mean=True) for target in targets.T)
        peaks = [
            apgd(objective, rows, self.images[rows], bounds, self.epsilon, SCOUTING_STEPS, noisy=False).peak
            for objective in objectives
        ]
        targets[rows] = targets[rows].gather(1, torch.stack(peaks, 1).argsort(dim=1, descending=True, stable=True))
        return targets

    def targeted(self, targets: Tensor) -> None:
        rows = self.worst.left()
        self._run(self._margin(targets), rows, self._start(rows))

    def _run(self, loss: Loss, rows: Tensor, start: Tensor) -> None:
        worst = self.worst
        clean = loss(self.worst.clean_logits / self.temperature, torch.arange(len(self.images), device=rows.device))

        def review(climb: Climb, remaining: float) -> Tensor:
            hopeful = climb.peak + HOPE * remaining * (climb.peak - clean[climb.rows]) > 0
            looks_broken = (climb.trough if worst.is_random else climb.peak) > 0
            shown = (hopeful if remaining == 0 else looks_broken).nonzero().squeeze(1)
            worst.offer(climb.rows[shown], climb.best[shown])
            return hopeful & ~worst.broken[climb.rows]

        length = self.settings.step_size or 2 * self.epsilon
        apgd(self._objective(loss), rows, start, self._ball(rows), length, self.settings.steps, worst.is_random, review)

    def _objective(self, loss: Loss, of_mean: bool = False) -> Objective:
        samples = 1 if of_mean else self.settings.gradient_samples

        @torch.enable_grad()
        def objective(images: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
            values, gradients = [], []
            for batch in batches(self.sampler, images, samples):
                inputs = images[batch].detach().requires_grad_()
                value = loss(self._scores(inputs, rows[batch], of_mean), rows[batch])
                values.append(value.detach())
                gradients += torch.autograd.grad(value.sum(), inputs)
            return torch.cat(values), torch.cat(gradients).nan_to_num_(0)

        return objective

    def _scores(self, images: Tensor, rows: Tensor, of_mean: bool) -> Tensor:
        if of_mean:
            return self.sampler.mean_logits(images) / self.temperature[rows]
        logits = self.sampler.logits(images, self.settings.gradient_samples, self.generator, local=True)
        if self.settings.prediction.average == "logits" or (len(logits) == 1 and not self.worst.is_random):
            return logits.mean(0) / self.temperature[rows]
        return log_predictive(logits)

    def _log_odds(self, scores: Tensor, rows: Tensor) -> Tensor:
        return log_odds(scores, self.labels[rows])

    def _margin(self, targets: Tensor) -> Loss:
        return lambda scores, rows: margin(scores, self.labels[rows], targets[rows])

    def _start(self, rows: Tensor) -> Tensor:
        images = self.images[rows]
        if not self.settings.random_start:
            return images
        return random_start(images, self.epsilon, self.settings.clip, self.generator)

    def _ball(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        return ball(self.images[rows], self.epsilon, self.settings.clip)
