"""Work by this processor's route for large products, over the same by torch's own: python benchmarks/route.py

On one core. Where `model.products` chooses torch's own route, every ratio is 1.
"""

from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from unittest.mock import patch

import torch
from limit import Work, milliseconds

from lipbnn.attacks.catalogue import run_attack
from lipbnn.data.prepare import prepare
from lipbnn.data.prepared import read_dataset
from lipbnn.data.sources import identify
from lipbnn.inference.job import fit
from lipbnn.inference.potential import Potential
from lipbnn.inference.problem import Problem
from lipbnn.model import products
from lipbnn.model.device import as_images, prepare_device
from lipbnn.settings.attack import AttackSettings
from lipbnn.settings.data import Reading
from lipbnn.settings.run import RunSettings

IMAGES = 50


def measure() -> dict[str, float]:
    device, results = prepare_device("cpu", threads=1), {}
    with TemporaryDirectory() as scratch:
        source, file = identify("mnist-5k", Path(scratch), Reading()), Path(scratch, "data.safetensors")
        prepare(source, file, None, Path(scratch))
        data = read_dataset(file, RunSettings(source=source).data)
    (adaptive,) = AttackSettings(method=("adaptive",)).resolve()
    tested = as_images(data.x_test[:IMAGES], device), torch.from_numpy(data.y_test[:IMAGES])
    for model in ("mlp-1200", "mlp-small", "lenet"):
        run = RunSettings(source=source, model=model, training={"epochs": 3, "learning_rate": 3e-3})
        problem = Problem(run, as_images(data.x_train, device), torch.from_numpy(data.y_train), len(data.classes))
        posterior = fit(problem)
        attack = partial(run_attack, posterior, *tested, 0.05, adaptive)
        results[f"attack_{model}"] = _ratio(lambda attack=attack: attack(torch.Generator().manual_seed(0)), rounds=3)
        results[f"gradient_{model}"] = _ratio(partial(Potential(problem), posterior.mean), rounds=3)
    return results


def _ratio(work: Work, rounds: int) -> float:
    by_torch = patch.object(products, "library", lambda: "torch")(milliseconds)
    return median(milliseconds(work) / by_torch(work) for _ in range(rounds))


if __name__ == "__main__":
    for name, value in measure().items():
        print(f"{name:<24}{value:8.2f}")
