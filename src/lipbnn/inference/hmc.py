"""Hamiltonian Monte Carlo on full batches, with a Metropolis step and a step size and mass that the warm-up adapts."""

from math import exp, log, pi, sqrt
from statistics import fmean

import torch
from torch import Tensor

from lipbnn.inference.chains import run_chains
from lipbnn.inference.mass import Mass
from lipbnn.inference.potential import Potential
from lipbnn.inference.problem import Problem
from lipbnn.model.device import allow_tf32
from lipbnn.model.posterior import Samples

TRIAL_STEPS = 10
MASS_WARMUP = 0.7
"""The share of the warm-up in which the mass is learned. In the rest, the step size settles on it."""
SHRINKAGE, DELAY, FORGETTING = 0.2, 10, 0.75
"""γ, t₀ and κ of dual averaging. With the usual γ = 0.05, a short warm-up is spent on swings of the step size."""


def fit(problem: Problem, chains: int, warmup: int, draws: int, steps: int, target_acceptance: float) -> Samples:
    allow_tf32(False)
    potential = Potential(problem)

    def transition(weights: Tensor, memory: list[Tensor], number: int, generator: torch.Generator) -> dict[str, float]:
        tuning, mass = memory[0], Mass(potential, memory[1:])
        if number < MASS_WARMUP * warmup:
            mass.learn(weights, 2 / (number + 2), generator)
        if not number:
            tuning[0] = tuning[2] = log(first_step_size(mass, weights, generator))
        first, shortfall, average = tuning.tolist()
        adapted = first - sqrt(number) / SHRINKAGE * shortfall
        step_size = exp(adapted if number < warmup else average)
        stretch, chance = torch.rand(2, generator=generator, device=generator.device).tolist()
        # A fixed step could resonate, or trap a chain for good where the posterior is steeper than in the warm-up.
        proposal, acceptance = propose(mass, weights, step_size * (0.5 + stretch), steps, generator)
        if chance < acceptance:
            weights.copy_(proposal)
        if number < warmup:
            tuning[1] += (target_acceptance - acceptance - shortfall) / (number + 1 + DELAY)
            tuning[2] += (first - sqrt(number + 1) / SHRINKAGE * tuning[1] - average) / (number + 1) ** FORGETTING
        return {"acceptance": acceptance, "leapfrog_step": step_size}

    memory = [torch.zeros(3, dtype=torch.float64), *Mass.of_prior(potential).blocks]
    posterior = run_chains(potential, transition, chains, warmup, draws, memory)
    problem.diagnostics["acceptance"] = fmean(row["acceptance"] for row in problem.progress.history[-draws:])
    return posterior


def propose(
    mass: Mass, start: Tensor, step_size: float, steps: int, generator: torch.Generator
) -> tuple[Tensor, float]:
    """The end of a leapfrog trajectory from a fresh momentum, and the probability with which to accept it."""
    potential, weights, momentum = mass.potential, start.clone(), mass.momentum(start, generator)
    energy, gradient = potential(weights)
    before = energy + mass.kinetic_energy(momentum)
    for _ in range(steps):
        weights.add_(mass.velocity(momentum.sub_(gradient, alpha=step_size / 2)), alpha=step_size)
        energy, gradient = potential(weights)
        momentum.sub_(gradient, alpha=step_size / 2)
    after = energy + mass.kinetic_energy(momentum)
    return weights, (before - after).clamp(max=0).exp().nan_to_num(0).item()


def first_step_size(mass: Mass, weights: Tensor, generator: torch.Generator) -> float:
    """The first of ever smaller ones under which a short trajectory is more likely accepted than not."""
    step_size = pi / 2 / TRIAL_STEPS  # A quarter turn of a direction whose curvature is its mass.
    while step_size > 1e-8 and propose(mass, weights, step_size, TRIAL_STEPS, generator)[1] < 0.5:
        step_size /= 2
    return step_size
