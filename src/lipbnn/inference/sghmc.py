"""Stochastic-gradient Hamiltonian Monte Carlo: Langevin dynamics with momentum, on batches.

There is no Metropolis step, so the batches' noise and the finite steps bias the draws. Both vanish with the step size,
which therefore falls to zero before each draw.
"""

from math import cos, pi, sqrt

import torch
from torch import Tensor

from lipbnn.errors import LipbnnError
from lipbnn.inference.chains import run_chains
from lipbnn.inference.potential import Potential
from lipbnn.inference.problem import Problem
from lipbnn.model.posterior import Samples
from lipbnn.model.seeding import normal_like


def fit(
    problem: Problem, chains: int, warmup: int, draws: int, steps: int, learning_rate: float, friction: float
) -> Samples:
    potential, images, settings = Potential(problem), len(problem.labels), problem.run.training
    kept = 1 - friction
    largest = sqrt(learning_rate * settings.kl_weight / images)

    def transition(weights: Tensor, memory: list[Tensor], number: int, generator: torch.Generator) -> dict[str, float]:
        momentum, batches = normal_like(weights, generator), list[Tensor]()
        for step in range(steps):
            if not batches:
                order = torch.randperm(images, generator=generator, device=generator.device)
                batches = list(order.tensor_split(max(1, images // settings.batch_size)))
            step_size = largest * (1 + cos(pi * step / steps)) / 2
            momentum.mul_(kept).add_(normal_like(weights, generator), alpha=sqrt(1 - kept**2))
            momentum.sub_(potential.batch_gradient(weights, batches.pop()), alpha=step_size)
            weights.add_(momentum, alpha=step_size)
        if not weights.isfinite().all():
            raise LipbnnError(f"The run {problem.run.name} diverged. Lower inference.options.learning_rate.")
        return {}

    return run_chains(potential, transition, chains, warmup, draws)
