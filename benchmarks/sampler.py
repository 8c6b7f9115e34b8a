"""A leapfrog step of HMC against its matrix products and pyro's, on one core: python benchmarks/sampler.py

On mlp-small and 5,000 images of 28×28 pixels. Both samplers have our mass matrix, whose product is not counted.
"""

from itertools import pairwise
from statistics import median

import torch
from limit import Work, fastest_products, milliseconds
from pyro.ops.integrator import velocity_verlet
from torch import Tensor
from torch.nn.functional import cross_entropy, linear

from lipbnn.inference.hmc import propose
from lipbnn.inference.mass import INVERSE, Mass
from lipbnn.inference.potential import Potential
from lipbnn.inference.problem import Problem
from lipbnn.model.device import prepare_device
from lipbnn.settings.run import RunSettings

IMAGES, STEPS, STEP_SIZE, ROUNDS = 5000, 9, 1e-4, 15
WIDTHS = (784, 32, 64, 32, 10)


def measure() -> dict[str, float]:
    prepare_device("cpu", threads=1)
    draws = torch.Generator().manual_seed(0)
    images, labels = torch.rand(IMAGES, 1, 28, 28, generator=draws), torch.randint(10, (IMAGES,), generator=draws)
    problem = Problem(RunSettings(source={"name": "random", "digest": "0"}), images, labels, 10)
    mass, start = Mass.of_prior(Potential(problem)), problem.start()
    variants = {  # Each takes STEPS + 1 gradients.
        "products": _products(),
        "hmc": lambda: propose(mass, start, STEP_SIZE, STEPS, draws),
        "pyro": _pyro(problem.network.unflatten(start), images.flatten(1), labels, mass),
    }
    # In turns, so that other load slows all alike.
    turns = [{name: milliseconds(work) for name, work in variants.items()} for _ in range(ROUNDS)]
    return {
        "hmc_over_products": median(turn["hmc"] / turn["products"] for turn in turns),
        "pyro_over_hmc": median(turn["pyro"] / turn["hmc"] for turn in turns),
        **{f"{name}_ms": median(turn[name] for turn in turns) / (STEPS + 1) for name in variants},
    }


def _products() -> Work:
    """Each layer forwards, the gradient of its weights, and that of its inputs, unless these are the images."""
    factors = []
    for layer, (inputs, outputs) in enumerate(pairwise(WIDTHS)):
        weight, hidden, error = torch.rand(outputs, inputs), torch.rand(IMAGES, inputs), torch.rand(IMAGES, outputs)
        factors += [(hidden, weight.T), (error.T, hidden), *([(error, weight)] if layer else [])]
    return fastest_products(factors, STEPS + 1)


def _pyro(parts: list[Tensor], inputs: Tensor, labels: Tensor, mass: Mass) -> Work:
    """The integrator of pyro's HMC and NUTS at its fastest: on a potential written by hand, with no model to trace."""

    def energy(values: dict[int, Tensor]) -> Tensor:
        hidden = inputs
        for index in range(0, len(parts), 2):
            hidden = linear(hidden.relu() if index else hidden, values[index], values[index + 1])
        return cross_entropy(hidden, labels, reduction="sum") + sum(w.square().sum() for w in values.values()) / 2

    def velocity(momenta: dict[int, Tensor]) -> dict[int, Tensor]:
        inverses = (block[INVERSE] for block in mass.blocks)
        pairs = zip(momenta.items(), inverses, strict=True)
        return {index: (part.view(-1, len(inverse)) @ inverse).view_as(part) for (index, part), inverse in pairs}

    def trajectory() -> object:
        position = {index: part.clone() for index, part in enumerate(parts)}
        momentum = {index: torch.randn_like(part) for index, part in position.items()}
        return velocity_verlet(position, momentum, energy, velocity, STEP_SIZE, STEPS)

    return trajectory


if __name__ == "__main__":
    for name, value in measure().items():
        print(f"{name:<28}{value:8.3f}")
