"""An attacker who knows that uncertain images are rejected, and wants a wrong answer that looks certain.

After Carlini & Wagner, "Adversarial examples are not easily detected".
"""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from lipbnn.attacks.apgd import Objective, apgd
from lipbnn.attacks.balls import ball, random_start
from lipbnn.attacks.margins import log_odds, margin, rivals
from lipbnn.model.entropy import log_entropies
from lipbnn.model.posterior import Sampler
from lipbnn.model.predictive import batches, fixed_logits, log_predictive, log_softmax
from lipbnn.settings.attack import Attack, Entropy

Loss = Callable[[Tensor, Tensor | slice], Tensor]
"""From the logits [S, N, K] of some of the images, and which those are, to each one's loss."""

JUDGING_SAMPLES = 32
TARGETS, SCOUTING_STEPS = 9, 5
SAFE_MARGIN, MARGIN_WEIGHT = 0.2, 10.0
"""A wrong class that leads by less may lose under other samples. So much log-uncertainty is paid per unit of it."""
FOOLED = 100.0
"""More than any loss can differ, so that every wrong answer beats every right one."""


class Evasion:
    """Finds confident mistakes once, and then lowers whichever uncertainty the detector reads."""

    @torch.no_grad()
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
        samples = settings.prediction.samples
        self.is_random = sampler.is_random(samples)
        self.judge = sampler.draw(min(samples, JUDGING_SAMPLES) if self.is_random else samples, generator)
        self.confident = [
            self._ascend(_confidence(targets), start, settings.steps)
            for targets in self._scout().T
            for start in (images, random_start(images, epsilon, settings, generator))
        ]

    @torch.no_grad()
    def evade(self, entropy: Entropy, found: Iterable[Tensor]) -> Tensor:
        """For each image the most certain mistake, also among those that other attacks have `found`."""
        safe = SAFE_MARGIN if self.is_random else SAFE_MARGIN / 10

        def lead(logits: Tensor, part: Tensor | slice) -> Tensor:
            return margin(log_predictive(logits, self.settings.prediction.average), self.labels[part])

        def cost(ahead: Tensor) -> Tensor:
            return MARGIN_WEIGHT * (safe - ahead).relu()

        def loss(logits: Tensor, part: Tensor | slice) -> Tensor:
            doubt = (uncertainty(logits, entropy) + 1e-12).log()
            return -doubt - cost(lead(logits, part))

        def merit(logits: Tensor, part: Tensor | slice) -> Tensor:
            # As the detector ranks them: `loss` would tie all entropies that underflow.
            doubt = log_entropies([(slice(None), logits)], logits[0], logits.shape[2], len(logits))[entropy]
            ahead = lead(logits, part)
            return (FOOLED - doubt.clamp(min=-1e30) - cost(ahead)).where(ahead > 0, ahead)

        def best_of(candidates: list[Tensor]) -> Tensor:
            best = torch.stack([self._judged(merit, images) for images in candidates]).argmax(0)
            return torch.stack(candidates)[best, torch.arange(len(best), device=best.device)]

        start = best_of([*self.confident, *found])
        return best_of([start, *(self._ascend(loss, start, self.settings.steps, length) for length in (0.25, 2))])

    def _scout(self) -> Tensor:
        """The wrong classes [N, ≤ restarts] of which a few steps make the predictor surest."""
        clean = self._judged(lambda logits, _: log_predictive(logits), self.images)
        targets = rivals(clean, self.labels).topk(min(TARGETS, clean.shape[1] - 1)).indices
        if targets.shape[1] <= self.settings.restarts:
            return targets
        losses = map(_confidence, targets.T)
        reached = [self._judged(loss, self._ascend(loss, self.images, SCOUTING_STEPS, 1)) for loss in losses]
        return targets.gather(1, torch.stack(reached, 1).topk(self.settings.restarts).indices)

    def _judged(self, loss: Loss, images: Tensor) -> Tensor:
        return torch.cat([loss(logits, part) for part, logits in fixed_logits(self.judge, images)])

    def _ascend(self, loss: Loss, start: Tensor, steps: int, first_step: float = 2) -> Tensor:
        sampler, samples = self.sampler, self.sampler.count(self.settings.gradient_samples)

        def loss_at(images: Tensor, rows: Tensor) -> Tensor:
            logits = (
                sampler.logits(images, samples, self.generator, local=True) if self.is_random else self.judge(images)
            )
            return loss(logits, rows)

        held = samples if self.is_random else len(self.judge)
        objective = Objective(loss_at, lambda images: batches(sampler.network, images, held))
        rows, region = torch.arange(len(start), device=start.device), ball(self.images, self.epsilon, self.settings)
        return apgd(objective, rows, start, region, first_step * self.epsilon, steps, self.is_random).best


def uncertainty(logits: Tensor, entropy: Entropy) -> Tensor:
    """As `classification_uncertainty`, but from log-probabilities, so that the gradient is finite where one is 0."""
    own, mean = log_softmax(logits), log_predictive(logits)
    against = {"total": mean, "aleatoric": own, "epistemic": mean - own}[entropy]
    return -(own.exp() * against).sum(-1).mean(0).clamp(max=0)


def _confidence(targets: Tensor) -> Loss:
    """The log-odds of the target. As its mean probability nears 1, every part of the uncertainty vanishes."""
    return lambda logits, part: -log_odds(log_predictive(logits), targets[part])
