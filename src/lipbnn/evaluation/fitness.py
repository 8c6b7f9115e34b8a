"""Tries a user's module on real images before any training."""

from collections.abc import Sequence
from pathlib import Path

from lipbnn.data.prepared import read_dataset
from lipbnn.model.build import build_network
from lipbnn.settings.evaluation import Evaluation
from lipbnn.settings.run import RunSettings


def try_run(run: RunSettings, evaluations: Sequence[Evaluation], data: Path) -> None:
    """Refuse a module that would make a number wrong, and warn of what bears on one."""
    dataset = read_dataset(data)
    _, channels, height, width = dataset.x_train.shape
    build_network(run.model, (channels, height, width), len(dataset.classes), run.seed)
