"""A deep ensemble: modes of the posterior, each from its own start and with its own order of batches."""

from lipbnn.inference.map import modes
from lipbnn.inference.problem import Problem
from lipbnn.model.posterior import Samples


def fit(problem: Problem, members: int) -> Samples:
    return modes(problem, members, problem.progress.resume())
