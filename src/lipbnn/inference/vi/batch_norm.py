"""Makes a trained posterior give, under batch norm's stored statistics, what it gave under each batch's own."""

from itertools import count, islice

import torch
from torch import Tensor
from torch.nn.modules.batchnorm import _NormBase

from lipbnn.inference.vi.trainer import Trainer
from lipbnn.model.posterior import MeanField
from lipbnn.model.seeding import normal_like, seeded_globally

BATCHES = 100
"""Behind the stored statistics, each under a draw of its own."""
CANCELLED = 1e-3
"""A shift counts as cancelled if training sees less than this share of what it does at evaluation."""


@torch.no_grad()
def settled(trainer: Trainer) -> MeanField:
    """The trainer's posterior, with no noise where training could not see any, and with statistics that fit it.

    A batch's own mean cancels the bias in front of a batch norm, so that bias stays as wide as the prior. A stored mean
    cannot follow the draw, and the noise would drown a layer that a penalty has shrunk.
    """
    network, run = trainer.network, trainer.run
    posterior = MeanField(network, trainer.mean.detach(), trainer.posterior().std.detach().clone())
    layers = [one for one in network.train().modules() if isinstance(one, _NormBase) and one.training]
    if run.training.epochs and (layers := [layer for layer in layers if layer.track_running_stats]):
        for slot in _cancelled_slots(trainer):
            network.unflatten(posterior.std)[slot].zero_()
        trainer.reseed(run.training.epochs + 1)
        batches = (indices for epoch in count() for indices in trainer.problem.batches("statistics", epoch))
        momenta = [layer.momentum for layer in layers]
        with seeded_globally(run.seed, "statistics", device=trainer.images.device):
            for done, indices in enumerate(islice(batches, BATCHES), start=1):
                for layer in layers:
                    layer.momentum = 1 / done  # The plain mean over the batches.
                images, labels = trainer.batch(indices)
                trainer.likelihood(posterior, *trainer.with_adversarial(trainer.augmented(images), labels))
        for layer, momentum in zip(layers, momenta, strict=True):
            layer.momentum = momentum
    network.eval()
    return posterior


def _cancelled_slots(trainer: Trainer) -> list[int]:
    """Found by shifting each vector of parameters, since a user's module may be wired in any way."""
    network, (indices, *_) = trainer.network, trainer.problem.batches("statistics")
    images, generator = trainer.images[indices], trainer.problem.generator("shifts")
    stored = [buffer.clone() for buffer in network.buffers()]

    def in_both_modes(weights: Tensor) -> Tensor:
        with seeded_globally(0, "shifts", device=images.device):
            logits = torch.stack([network.train(mode)(images, weights) for mode in (False, True)])
        for buffer, values in zip(network.buffers(), stored, strict=True):
            buffer.copy_(values)
        return logits

    plain, cancelled = in_both_modes(trainer.mean), []
    for index in (index for index, slot in enumerate(network.slots) if len(slot.shape) == 1):
        part = network.unflatten(weights := trainer.mean.clone())[index]
        part += normal_like(part, generator)
        at_evaluation, in_training = (in_both_modes(weights) - plain).flatten(1).norm(dim=1)
        if in_training < CANCELLED * at_evaluation:
            cancelled.append(index)
    return cancelled
