"""Adversarial training: the images that it adds to a batch, and the loss of TRADES."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from lipbnn.attacks.balls import Box, ball
from lipbnn.attacks.projected import pgd
from lipbnn.model.posterior import Ensemble, FixedPredictor, MeanField
from lipbnn.settings.attack import AttackSettings
from lipbnn.settings.training import TrainingSettings

NUDGE = 1e-3
"""TRADES starts about this far from the image, since at the image itself its divergence has no gradient."""


class Adversary:
    def __init__(self, settings: TrainingSettings) -> None:
        self.method, self.steps = settings.adversarial_method, settings.adversarial_steps or 1
        (self._fgsm,) = AttackSettings(method=("fgsm",), clip=settings.adversarial_clip).resolve()

    def box(self, images: Tensor, epsilon: float) -> Box:
        return ball(images, epsilon, self._fgsm)

    def __call__(
        self, posterior: MeanField, images: Tensor, labels: Tensor, epsilon: float, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        """The batch that is trained on.

        `pgd` replaces the images, and takes each of its steps under a new draw (Liu et al., "Adv-BNN"). `fgsm` and
        `trades` attack the mean network, and put their images after the clean ones.
        """
        network, mean = posterior.network, posterior.mean.detach()
        if self.method == "pgd":
            # Drawn activations have the same expected gradient as drawn weights, whose noise would drown its sign.
            local, posterior = type(posterior) is MeanField, replace(posterior, mean=mean, std=posterior.std.detach())
            logits = partial(posterior.logits, samples=1, generator=generator, local=local)
            targets = images.new_zeros(len(labels), network.classes).scatter_(1, labels[:, None], 1)
            return self._away_from(targets, logits, images, epsilon, generator, epsilon), labels
        if self.method == "trades":
            logits = partial(network.under, network.unflatten(mean))
            found = self._away_from(logits(images).softmax(1), logits, images, epsilon, generator, NUDGE)
        else:
            found = pgd(FixedPredictor(Ensemble(network, mean[None])), images, labels, epsilon, self._fgsm, generator)
        return torch.cat([images, found]), labels.repeat(2)

    @torch.enable_grad()
    def _away_from(
        self,
        targets: Tensor,
        logits: Callable[[Tensor], Tensor],
        images: Tensor,
        epsilon: float,
        generator: torch.Generator,
        scatter: float,
    ) -> Tensor:
        """Ascends KL(targets ‖ softmax(logits)) by signed steps, from a start within `scatter` of the images."""
        box = self.box(images, epsilon)
        points = box.project_(torch.empty_like(images).uniform_(-scatter, scatter, generator=generator).add_(images))
        for _ in range(self.steps):
            outputs = logits(tracked := points.detach().requires_grad_())
            (gradient,) = torch.autograd.grad(outputs, tracked, outputs.detach().softmax(-1) - targets)
            box.project_(points.add_(gradient.sign(), alpha=2.5 * epsilon / self.steps))
        return points


def divergence(clean: Tensor, attacked: Tensor) -> Tensor:
    """The mean KL(p(x) ‖ p(x')) of logits [..., K].

    Zhang et al., "Theoretically Principled Trade-off between Robustness and Accuracy", Eq. 5.
    """
    log_probabilities = clean.log_softmax(-1)
    return (log_probabilities.exp() * (log_probabilities - attacked.log_softmax(-1))).sum(-1).mean()
