"""A study in small: the same cells and kinds of jobs, on a few images, samples and steps."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from lipbnn.data.sources import extent
from lipbnn.data.standin import stand_in
from lipbnn.settings.claims import Claim
from lipbnn.settings.run import RunSettings
from lipbnn.study.plan import Cell, Experiment, Plan, with_seeds

TRAIN_SIZE, TEST_SIZE = 32, 16
FEW_RUNS = 8
"""A trial has a second seed, and so a spread, if it stays within this many runs."""

_LIMITS = {
    "epochs": 2,
    "batch_size": 16,
    "gradient_samples": 2,
    "norm_samples": 2,
    "bracket_samples": 2,
    "restarts": 1,
    "adversarial_steps": 2,
    "queries": 2,
    "images": 4,
    "nodes": 40,
    "draws": 16,
    "slope_samples": 4,
}
_COLUMNS = {"samples": "samples", "prior_samples": "samples", "steps": "steps"}
"""These settings tell rows of `metrics.csv` apart, so values that differ must still differ."""
_THE_USERS = ("options", "grid", "origins")


def as_trial(plan: Plan, is_on_disk: Callable[[str], bool]) -> Plan:
    """A built-in data set that is not on disk is replaced by random images."""
    absent = {source.name for source in plan.sources.values() if source.path is None and not is_on_disk(source.name)}
    with_two = sum(len(_first_seeds(experiment.cells, 2)) for experiment in plan.experiments.values())
    seeds = 2 if with_two <= FEW_RUNS else 1
    shrink = _shrinker([cell for experiment in plan.experiments.values() for cell in _first_seeds(experiment.cells, 1)])

    def small(experiment: Experiment) -> Experiment:
        cells = tuple(_small_cell(cell, shrink, absent) for cell in _first_seeds(experiment.cells, seeds))
        kept = list(dict.fromkeys(cell.run.seed for cell in cells))
        settings = shrink(experiment.settings)
        settings["data"] |= cells[0].run.data.model_dump(include={"train_size", "validation_size"})
        settings["data"] |= {"test_size": cells[0].evaluations[0].test_size}
        return replace(experiment, cells=cells, settings=with_seeds(settings, kept))

    experiments = {name: small(experiment) for name, experiment in plan.experiments.items()}
    claims = tuple(Claim(**shrink(claim.model_dump(mode="json", exclude_unset=True))) for claim in plan.claims)
    return replace(plan, experiments=experiments, claims=claims, trial=True)


def _first_seeds(cells: tuple[Cell, ...], seeds: int) -> list[Cell]:
    seen: Counter[str] = Counter()
    kept = []
    for cell in cells:
        point = repr(cell.coordinates | {"seed": None})
        seen[point] += 1
        if seen[point] <= seeds:
            kept.append(cell)
    return kept


def _small_cell(cell: Cell, shrink: Callable[[Any], Any], absent: set[str]) -> Cell:
    real, size = cell.run, extent(cell.run.source)
    trained_on = real.data.train_size or size.train - real.data.validation_size
    run = shrink(real.model_dump(mode="json", exclude={"source"}))
    run["data"] |= {
        "train_size": min(trained_on, TRAIN_SIZE),
        "validation_size": min(real.data.validation_size, TEST_SIZE),
    }
    # KL / n would grow as n shrinks, and a learning rate that suits the study could then diverge.
    run["training"]["kl_weight"] *= run["data"]["train_size"] / trained_on
    for option, most in real.inference.method.trial.items():
        run["inference"]["options"][option] = min(real.inference.arguments[option], most)
    source = stand_in(real.source.name) if real.source.path is None and real.source.name in absent else real.source
    tested_on = {"test_size": min(cell.evaluations[0].test_size or real.data.validation_size or size.test, TEST_SIZE)}
    evaluations = tuple(type(job)(**shrink(job.model_dump(mode="json")) | tested_on) for job in cell.evaluations)
    return Cell(RunSettings(source=source, **run), evaluations, cell.coordinates)


def _shrinker(cells: list[Cell]) -> Callable[[Any], Any]:
    """Lowers the counts in any settings, by their names."""
    found: set[tuple[str | None, float]] = set()
    parts = [part.model_dump(mode="json") for cell in cells for part in (cell.run, *cell.evaluations)]
    _map_numbers(parts, lambda key, number: found.add((_COLUMNS.get(key), number)))
    counts = {key: sorted(n for of, n in found if of == column and n > 1) for key, column in _COLUMNS.items()}
    ranks = {(key, n): rank for key in counts for rank, n in enumerate(counts[key], start=2)}

    def lowered(key: str, number: float) -> float:
        return min(ranks.get((key, number), number), _LIMITS.get(key, number))

    return partial(_map_numbers, change=lowered)


def _map_numbers(content: Any, change: Callable[[str, float], Any], key: str = "") -> Any:
    if isinstance(content, dict) and key not in _THE_USERS:
        return {name: _map_numbers(value, change, name) for name, value in content.items()}
    if isinstance(content, list):
        return [_map_numbers(item, change, key) for item in content]
    return change(key, content) if type(content) in (int, float) else content  # A claim's filter has floats.
