"""A checked study, spelled out as the runs and evaluations that it needs."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from lipbnn.settings.claims import Claim
from lipbnn.settings.data import Source
from lipbnn.settings.evaluation import Evaluation
from lipbnn.settings.run import RunSettings


@dataclass(frozen=True)
class Cell:
    """One point of an experiment's grid."""

    run: RunSettings
    evaluations: tuple[Evaluation, ...]
    coordinates: dict[str, str | float | int | bool]
    """Columns of `metrics.csv`: dataset, model, prior_variance, sebr_lambda, seed, inference, then other axes."""


@dataclass(frozen=True)
class Experiment:
    name: str
    cells: tuple[Cell, ...]
    axes: tuple[str, ...]
    """The coordinates, other than the seed, that take more than one value, in the grid's order."""
    settings: dict[str, Any]
    """The experiment as JSON, with inheritance resolved and defaults filled in."""


def with_seeds(settings: dict[str, Any], seeds: list[int]) -> dict[str, Any]:
    """An experiment's `settings`, for a part of its seeds."""
    return settings | {"seed": seeds, "grid": settings["grid"] | {"seed": seeds}}


@dataclass(frozen=True)
class Plan:
    name: str
    title: str
    description: str
    experiments: dict[str, Experiment]
    claims: tuple[Claim, ...]
    chapters: tuple[Path, ...]
    """The user's notebooks."""
    trial: bool = False
    presentation: dict[str, Any] = field(default_factory=dict)
    """Its `tables`, the look of its `figures` and the docstrings of its `plugins`, as JSON."""
    cost: str = ""

    @cached_property
    def cells(self) -> list[Cell]:
        return [cell for experiment in self.experiments.values() for cell in experiment.cells]

    @cached_property
    def runs(self) -> dict[str, RunSettings]:
        return {cell.run.name: cell.run for cell in self.cells}

    @cached_property
    def sources(self) -> dict[str, Source]:
        others = [source for job in self.evaluations.values() for source in job.other_data]
        return {source.digest: source for source in (*others, *(run.source for run in self.runs.values()))}

    @cached_property
    def evaluations(self) -> dict[tuple[str, str], Evaluation]:
        """By the names of the run and of the evaluation."""
        return {(cell.run.name, job.name): job for cell in self.cells for job in cell.evaluations}
