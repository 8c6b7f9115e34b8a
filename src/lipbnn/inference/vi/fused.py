"""`Trainer.step` on a CPU, with autograd only for the terms that have no gradient by hand.

A dense network's likelihood, a Gaussian prior's KL and `sebr` have one. All terms add to the same two vectors, and
one pass over the parameters then takes the optimiser's step.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from lipbnn.inference.vi import kernels
from lipbnn.inference.vi.backprop import Backpropagation
from lipbnn.inference.vi.penalties import Layer
from lipbnn.inference.vi.trainer import Trainer
from lipbnn.model.posterior import MeanField
from lipbnn.model.priors import Gaussian


def can_fuse(trainer: Trainer) -> bool:
    return trainer.mean.is_cpu and trainer.mean.dtype == torch.float32 and kernels.available()


class FusedStep:
    def __init__(self, trainer: Trainer) -> None:
        self.trainer, run, network = trainer, trainer.run, trainer.network
        self.mean, self.std = trainer.mean.detach(), torch.empty(network.size)
        self.gradients = torch.empty(network.size), torch.empty(network.size)
        self._kl_sums, self._sums = torch.zeros(2, dtype=torch.float64), trainer.sums.numpy()
        self._to_std = kernels.to_std(run.training.std_parameter, trainer.std_parameter, self.std)

        self.likelihood: Callable[[Tensor, Tensor], list[float]] = self._likelihood_by_autograd
        if network.is_dense and trainer.defence not in ("trades", "interval"):  # Those have losses of their own.
            parts = [part for layer in network.dense_layers(self.mean) for part in layer[:2] if part is not None]
            if _places(parts) == _places(network.unflatten(self.mean)):  # None is frozen, shared or derived.
                self.likelihood = Backpropagation(trainer, self.std, self.gradients)

        self.gaussian = trainer.prior if type(trainer.prior) is Gaussian else None
        kl_weight = run.training.kl_weight / len(trainer.labels) if self.gaussian else 0
        self._descend = kernels.descend(
            trainer.optimizer, self.std, self.gradients, kl_weight, run.prior_variance, self._kl_sums
        )
        self.sebr_layers = self._sebr_layers() if run.sebr_lambda and run.penalty.name == "sebr" else []

    def __call__(self, indices: Tensor) -> None:
        trainer = self.trainer
        kl_weight, sebr_lambda = trainer.run.training.kl_weight, trainer.run.sebr_lambda
        self._to_std()
        images, labels = trainer.batch(indices)
        images = trainer.augmented(images)
        nll, accuracy = self.likelihood(*trainer.with_adversarial(images, labels))
        if not self.gaussian:
            (kl,) = self._add(lambda posterior: [trainer.kl(posterior)], kl_weight)
        penalty = sum(layer() for layer in self.sebr_layers)
        if sebr_lambda and not self.sebr_layers:
            (penalty,) = self._add(lambda posterior: [trainer.penalty(posterior, images, labels)], sebr_lambda)
        self._descend()
        if self.gaussian:
            squares, log_stds = self._kl_sums.tolist()
            kl = self.gaussian.kl_of_sums(squares, log_stds, len(self.std)) / len(trainer.labels)
        loss = nll + kl_weight * kl + sebr_lambda * penalty
        self._sums += [term * len(indices) for term in (loss, nll, kl, penalty, accuracy)]

    def _sebr_layers(self) -> list[Callable[[], float]]:
        trainer = self.trainer
        options: dict[str, Any] = trainer.run.penalty.options
        matrices, gradients = (
            MeanField(trainer.network, *pair).matrices() for pair in ((self.mean, self.std), self.gradients)
        )
        return [
            kernels.add_sebr(Layer(*matrices[index], memory), gradients[index], trainer.run.sebr_lambda, **options)
            for index, memory in trainer.memories.items()
        ]

    def _likelihood_by_autograd(self, images: Tensor, labels: Tensor) -> list[float]:
        for gradient in self.gradients:
            gradient.zero_()
        return self._add(partial(self.trainer.likelihood, images=images, labels=labels), 1)

    @torch.enable_grad()
    def _add(self, terms: Callable[[MeanField], Sequence[Tensor]], weight: float) -> list[float]:
        """The values of `terms`. Adds the gradient of `weight` times the first."""
        leaves = self.mean.detach().requires_grad_(), self.std.detach().requires_grad_()
        values = terms(MeanField(self.trainer.network, *leaves))
        if values[0].requires_grad:
            found = torch.autograd.grad(values[0], leaves, materialize_grads=True)
            for total, gradient in zip(self.gradients, found, strict=True):
                total.add_(gradient, alpha=weight)
        return [value.item() for value in values]


def _places(parts: Sequence[Tensor]) -> list[tuple[int, int]]:
    return [(part.data_ptr(), part.numel()) for part in parts]
