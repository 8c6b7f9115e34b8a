"""HMC's mass matrix. It is heavy where the likelihood is steep, so that one step size suits more directions.

Neighbouring pixels move together, so the likelihood curves far more along the mean image than along a pixel that is
seldom lit. The mass is the prior's precision plus the empirical Fisher information, as a matrix over each layer's
inputs that all its units share. Unlike one over the units, that stays apt when they trade roles.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from lipbnn.inference.potential import Potential
from lipbnn.model.seeding import normal_like
from lipbnn.settings.inference import WIDEST_MASS

BATCHES = 50
INFORMATION, ROOT, INVERSE = range(3)


@dataclass
class Mass:
    potential: Potential
    blocks: list[Tensor]
    """For each of the network's slots [3, width, width]: the information, the mass's square root, and its inverse."""

    @classmethod
    def of_prior(cls, potential: Potential) -> "Mass":
        variance, blocks = potential.problem.run.prior_variance, []
        for slot in potential.network.slots:
            width = slot.fan_in if slot.is_matrix and slot.fan_in and slot.fan_in <= WIDEST_MASS else 1
            identity = torch.eye(width, device=potential.problem.device)
            blocks.append(torch.stack([0 * identity, variance**-0.5 * identity, variance * identity]))
        return cls(potential, blocks)

    def learn(self, weights: Tensor, share: float, generator: torch.Generator) -> None:
        """Move the information, in place, by `share` of the way to that at `weights`."""
        problem, weights = self.potential.problem, weights.detach().requires_grad_()
        images = len(problem.labels)
        order = torch.randperm(images, generator=generator, device=generator.device)
        order = order[: BATCHES * problem.run.training.batch_size]
        scale = share * self.potential.power * images / len(order)
        for block in self.blocks:
            block[INFORMATION].mul_(1 - share)
        for indices in order.tensor_split(min(BATCHES, len(order))):
            # The images' gradients nearly cancel, so the square of their sum stands for the sum of their squares.
            (gradient,) = torch.autograd.grad(problem.log_likelihood(weights, indices) * len(indices) / images, weights)
            for block, rows in zip(self.blocks, self._rows(gradient), strict=True):
                block[INFORMATION].addmm_(rows.T, rows, alpha=scale / len(rows))
        for block in self.blocks:
            values, axes = torch.linalg.eigh(block[INFORMATION].double())
            values = values.clamp(min=0) + 1 / problem.run.prior_variance
            block[ROOT], block[INVERSE] = (axes * values.sqrt()) @ axes.T, (axes / values) @ axes.T

    def momentum(self, like: Tensor, generator: torch.Generator) -> Tensor:
        """A draw from N(0, M)."""
        return self._times(normal_like(like, generator), ROOT)

    def velocity(self, momentum: Tensor) -> Tensor:
        return self._times(momentum, INVERSE)

    def kinetic_energy(self, momentum: Tensor) -> Tensor:
        return (momentum * self.velocity(momentum)).sum(dtype=torch.float64) / 2

    def _rows(self, flat: Tensor) -> list[Tensor]:
        parts = zip(self.potential.network.unflatten(flat), self.blocks, strict=True)
        return [part.reshape(-1, block.shape[-1]) for part, block in parts]

    def _times(self, flat: Tensor, matrix: int) -> Tensor:
        parts = zip(self._rows(flat), self.blocks, strict=True)
        return torch.cat([(rows @ block[matrix]).flatten() for rows, block in parts])
