"""The posterior's mode, by descent. Ensembles, dropout, Laplace and the chains' starts use the same loop."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isfinite

import torch
from torch import Tensor

from lipbnn.errors import LipbnnError
from lipbnn.inference.problem import Problem
from lipbnn.inference.progress import State
from lipbnn.inference.vi.optimizers import Optimizer
from lipbnn.inference.vi.trainer import TERMS, Trainer
from lipbnn.model.members import named_tensors, pooled
from lipbnn.model.posterior import MeanField, Samples
from lipbnn.model.seeding import seeded_globally


def fit(problem: Problem) -> Samples:
    return modes(problem, 1, problem.progress.resume())


def modes(problem: Problem, count: int, state: State) -> Samples:
    """From `count` starts of their own. `state` is the checkpoint's."""
    members = [Descent(problem.member(index)) for index in range(count)]
    descend(members, state)
    return pooled(problem.network, [member.named_tensors() for member in members])


@dataclass(eq=False)
class Point(MeanField):
    """One set of weights, as the objective and the penalties take it: with standard deviations of 0."""

    def _sample(self, generator: torch.Generator, *leading: int) -> Tensor:
        return self.mean.expand(*leading, -1)


class Descent(Trainer):
    """The objective of variational training, with −log prior in place of the KL."""

    def __init__(self, problem: Problem) -> None:
        self.no_std = problem.images.new_zeros(problem.network.size)
        super().__init__(problem)
        self.std_parameter = self.no_std[:0]
        self.optimizer = Optimizer([self.mean], self.run.training)

    def posterior(self) -> MeanField:
        return Point(self.network, self.mean, self.no_std)

    def kl(self, posterior: MeanField) -> Tensor:
        return self.problem.prior_loss(self.mean)

    def step(self, indices: Tensor) -> None:
        terms = self.objective(*self.batch(indices))
        self.optimizer.step(torch.autograd.grad(terms[0], self.mean))
        with torch.no_grad():
            self.sums.add_(torch.stack(terms), alpha=len(indices))

    def epoch(self, epoch: int) -> Tensor:
        """Train for one, and return the means of `TERMS`."""
        self.reseed(epoch)
        self.optimizer.begin(epoch)
        self.sums.zero_()
        self.network.train()
        with seeded_globally(self.run.seed, "modules", epoch, device=self.mean.device):
            for indices in self.problem.batches(epoch):
                self.step(indices)
        self.network.eval()
        return self.sums / len(self.labels)

    def named_tensors(self) -> dict[str, Tensor]:
        parts = zip(self.network.slots, self.network.unflatten(self.mean.detach()), strict=True)
        return named_tensors(self.network.body) | {slot.name: part for slot, part in parts}


def descend(members: Sequence[Descent], state: State) -> None:
    """Train all members in step, from the checkpoint's `state`. The history holds their mean."""
    run, progress = members[0].run, members[0].problem.progress
    for index, member in enumerate(members):
        member.restore({name.partition(".")[2]: t for name, t in state.items() if name.startswith(f"{index}.")})
    for epoch in range(progress.finished + 1, run.training.epochs + 1):
        terms = dict(zip(TERMS, torch.stack([m.epoch(epoch) for m in members]).mean(0).tolist(), strict=True))
        if not isfinite(terms["loss"]):
            raise LipbnnError(
                f"The run {run.name} diverged in epoch {epoch}: its loss is not finite. Lower training.learning_rate."
            )
        if epoch == 1:  # Members that cannot share one network are refused now, and not after all epochs.
            pooled(members[0].network, [member.named_tensors() for member in members])
        del terms["kl"]
        state = {f"{i}.{name}": t for i, member in enumerate(members) for name, t in member.state().items()}
        progress.record({"epoch": epoch, **terms}, state)
