"""Mean-field variational inference: the training loop."""

from collections.abc import Iterator
from math import isfinite

import torch

from lipbnn.errors import LipbnnError
from lipbnn.inference.problem import Problem
from lipbnn.inference.vi.batch_norm import settled
from lipbnn.inference.vi.bound import noise_bound
from lipbnn.inference.vi.fused import FusedStep, can_fuse
from lipbnn.inference.vi.graph import Step, can_record, recorded_step
from lipbnn.inference.vi.trainer import TERMS, Trainer
from lipbnn.model.norms import spectral_norm
from lipbnn.model.posterior import MeanField
from lipbnn.model.seeding import generator, normal_like, seeded_globally

NORM_DRAWS = 3
"""The norm of a large random matrix hardly varies from draw to draw."""


def fit(problem: Problem) -> MeanField:
    trainer, progress = Trainer(problem), problem.progress
    trainer.restore(progress.resume(trainer.fits))
    for row in train(trainer, progress.finished):
        progress.record(row, trainer.state() if 0 < row["epoch"] < problem.run.training.epochs else None)
    return settled(trainer)


def train(trainer: Trainer, finished: int = 0) -> Iterator[dict[str, float]]:
    """Train from the epoch after `finished` to the last, and yield each one's row of the history."""
    run, device = trainer.run, trainer.images.device
    if run.training.track_norms and not finished:
        yield {"epoch": 0, **layer_norms(trainer, 0)}
    trainer.network.train()
    trainer.problem.environment["step"], step = fastest_step(trainer)
    for epoch in range(finished + 1, run.training.epochs + 1):
        trainer.reseed(epoch)
        trainer.optimizer.begin(epoch)
        trainer.sums.zero_()
        with seeded_globally(run.seed, "modules", epoch, device=device):
            for indices in trainer.problem.batches(epoch):
                step(indices)
        terms = dict(zip(TERMS, (trainer.sums / len(trainer.labels)).tolist(), strict=True))
        if not (isfinite(terms["loss"]) and trainer.mean.isfinite().all() and trainer.std_parameter.isfinite().all()):
            raise LipbnnError(
                f"The run {run.name} diverged in epoch {epoch}: its loss is not finite. Lower training.learning_rate."
            )
        yield {"epoch": epoch, **terms, **(layer_norms(trainer, epoch) if run.training.track_norms else {})}
    trainer.network.eval()


def fastest_step(trainer: Trainer) -> tuple[str, Step]:
    """A function with the effect of `trainer.step`, and its name for the run's provenance."""
    if can_fuse(trainer):
        return "fused", FusedStep(trainer)
    if can_record(trainer):
        return "cuda graph", recorded_step(trainer)
    return "plain", trainer.step


@torch.no_grad()
def layer_norms(trainer: Trainer, epoch: int) -> dict[str, float]:
    """E‖W‖₂ by Monte Carlo and Theorem 2's bound on it, with exact norms (Zhang et al., Figures 1 and 2)."""
    draws = generator(trainer.run.seed, "norms", epoch, device=trainer.images.device)
    norms = {}
    for layer, (mean, std) in enumerate(trainer.posterior().matrices(), start=1):
        noises = [normal_like(std, draws) for _ in range(NORM_DRAWS)]
        mean, std = mean.double(), std.double()  # On CUDA, training rounds the factors of a float32 product to TF32.
        sampled = [spectral_norm(mean + std * noise) for noise in noises]
        norms[f"norm_{layer}"] = torch.stack(sampled).mean().item()
        norms[f"bound_{layer}"] = (spectral_norm(mean) + noise_bound(std)).item()
    return norms
