"""Hamiltonian Monte Carlo on full batches, with a Metropolis step and a step size that is adapted in the warm-up."""

from math import ceil, exp, log, pi, sqrt
from statistics import fmean

import torch
from torch import Tensor

from lipbnn.inference.chains import run_chains
from lipbnn.inference.potential import Potential
from lipbnn.inference.problem import Problem
from lipbnn.model.device import allow_tf32
from lipbnn.model.posterior import Samples
from lipbnn.model.seeding import normal_like

TRIAL_STEPS = 10
SHRINKAGE, DELAY, FORGETTING = 0.2, 10, 0.75
"""γ, t₀ and κ of dual averaging. With the usual γ = 0.05, a short warm-up is spent on swings of the step size."""


def fit(problem: Problem, chains: int, warmup: int, draws: int, steps: int, target_acceptance: float) -> Samples:
    allow_tf32(False)
    potential = Potential(problem)
    # In this time, a weight that feels only a Gaussian prior forgets where it was.
    quarter_period = pi / 2 * sqrt(problem.run.prior_variance)

    def transition(weights: Tensor, memory: Tensor, number: int, generator: torch.Generator) -> dict[str, float]:
        if not number:
            memory[0] = memory[2] = log(first_step_size(potential, weights, quarter_period, generator))
        first, shortfall, average = memory.tolist()
        adapted = first - sqrt(number) / SHRINKAGE * shortfall
        step_size = exp(adapted if number < warmup else average)
        stretch, chance = torch.rand(2, generator=generator, device=generator.device).tolist()
        count = ceil(min(steps, quarter_period / step_size) * (0.5 + stretch))  # A fixed length could resonate.
        proposal, acceptance = propose(potential, weights, step_size, count, generator)
        if chance < acceptance:
            weights.copy_(proposal)
        if number < warmup:
            memory[1] += (target_acceptance - acceptance - shortfall) / (number + 1 + DELAY)
            memory[2] += (first - sqrt(number + 1) / SHRINKAGE * memory[1] - average) / (number + 1) ** FORGETTING
        return {"acceptance": acceptance, "leapfrog_step": step_size, "leapfrog_steps": count}

    posterior = run_chains(potential, transition, chains, warmup, draws)
    problem.diagnostics["acceptance"] = fmean(row["acceptance"] for row in problem.progress.history[-draws:])
    return posterior


def propose(
    potential: Potential, start: Tensor, step_size: float, steps: int, generator: torch.Generator
) -> tuple[Tensor, float]:
    """The end of a leapfrog trajectory from a fresh momentum, and the probability with which to accept it."""
    weights, momentum = start.clone(), normal_like(start, generator)
    energy, gradient = potential(weights)
    before = energy + momentum.double().square().sum() / 2
    for _ in range(steps):
        weights.add_(momentum.sub_(gradient, alpha=step_size / 2), alpha=step_size)
        energy, gradient = potential(weights)
        momentum.sub_(gradient, alpha=step_size / 2)
    after = energy + momentum.double().square().sum() / 2
    return weights, (before - after).clamp(max=0).exp().nan_to_num(0).item()


def first_step_size(potential: Potential, weights: Tensor, largest: float, generator: torch.Generator) -> float:
    """The first of ever smaller ones under which a short trajectory is more likely accepted than not."""
    step_size = largest / TRIAL_STEPS
    while step_size > 1e-8 * largest and propose(potential, weights, step_size, TRIAL_STEPS, generator)[1] < 0.5:
        step_size /= 2
    return step_size
