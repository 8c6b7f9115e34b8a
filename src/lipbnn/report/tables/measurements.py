"""The rows of `metrics.csv`, gathered over seeds: what every table is made from."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import pandas as pd

from lipbnn import columns
from lipbnn.report import labels, threats
from lipbnn.report.tables.table import Cell
from lipbnn.results.reading import Results
from lipbnn.results.selection import gap, select
from lipbnn.settings.metrics import Metric

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
Row = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Experiment:
    name: str
    settings: dict[str, Any]
    seeds: list[int]
    data: list[dict[str, Any]]
    axes: list[str]
    """Those that vary, less those that only follow another, as λ may follow a labelled axis."""
    runs: list[tuple[Row, dict[str, Any]]]
    """The coordinates and the settings of each run."""
    trial: bool
    metric_table: Mapping[str, Metric]
    measurements: list["Measurement"] = field(default_factory=list)

    @property
    def title(self) -> str:
        return str(self.settings["title"])

    @property
    def report(self) -> dict[str, Any]:
        return dict(self.settings["report"])

    def select(self, *metrics: str) -> list["Measurement"]:
        return [found for metric in metrics for found in self.measurements if found.metric == metric]


@dataclass(frozen=True, eq=False)
class Measurement:
    """One quantity at one point of an experiment's grid, for all seeds."""

    experiment: Experiment
    metric: str
    at: Row
    """The coordinates other than the seed."""
    tags: Row
    """The attack, its ε and the other conditions. None where one does not apply."""
    detail: str
    """What tells this from the experiment's other uses of the same attack, if there are any."""
    run: dict[str, Any]
    """The settings of the first seed's run."""
    values: dict[int, float]
    unconverged: bool
    """Whether the sampler of any seed did not converge."""

    def get(self, column: str) -> Any:
        """Its value in a column of `metrics.csv`."""
        return self.experiment.name if column == "experiment" else self.at.get(column, self.tags.get(column))

    @property
    def definition(self) -> Metric:
        return labels.metric(self.metric, self.experiment.metric_table)

    @property
    def recipe(self) -> str:
        """Equal for the runs that differ only in their seed."""
        return str(self.run | {"seed": None})

    @property
    def condition(self) -> tuple[Any, ...]:
        return (self.experiment.name, *self.at.values())

    @property
    def contest(self) -> tuple[Any, ...]:
        """Equal for attacks that compete: on the same runs, with the same threat model and predictor."""
        return (*self.condition, *(self.tags[tag] for tag in ("epsilon", *threats.TAGS, "average", "samples")))

    @property
    def facts(self) -> set[Hashable]:
        """Each seed's number, in a form that is the same in every experiment that shares its run."""
        run = self.recipe
        return {(run, self.metric, *self.tags.values(), *seeded) for seeded in self.values.items()}

    @property
    def gap(self) -> str:
        return gap(self.values.items())

    @property
    def mean(self) -> float:
        return math.nan if self.gap else sum(self.values.values()) / len(self.values)

    @property
    def spread(self) -> float:
        """The sample standard deviation or the largest distance from the mean. NaN for one seed."""
        mean = self.mean
        if len(self.values) < 2 or self.gap:
            return math.nan
        deviations = [abs(value - mean) for value in self.values.values()]
        if self.experiment.report["spread"] == "max_deviation":
            return max(deviations)
        return math.hypot(*deviations) / math.sqrt(len(deviations) - 1)

    def cell(self, metric: Metric | None = None) -> Cell:
        metric = metric or self.definition
        spread = "" if math.isnan(self.spread) else labels.number(metric, self.spread, max(abs(self.mean), self.spread))
        return Cell(labels.number(metric, self.mean), spread, self.gap and f"({self.gap})").doubted(self.unconverged)


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def records(frame: pd.DataFrame) -> list[Row]:
    """With None for what is missing, because NaN is not equal to itself and so cannot be grouped by."""
    rows = frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)
    names = list(frame.columns)
    return [dict(zip(names, row, strict=True)) for row in rows]


def read_experiments(results: Results) -> list[Experiment]:
    coordinates, stored_runs = [axis for axis in results.coordinates if axis != "seed"], results.study["runs"]
    selected = select(pd.concat([results.metrics, *_norms(results)], ignore_index=True))
    rows = grouped(records(selected), lambda row: row["experiment"])
    experiments = []
    for name, stored in results.study["experiments"].items():
        places = {(row["run"], *(row[axis] for axis in coordinates)): row for row in rows[name]}.values()
        runs = [({axis: row[axis] for axis in coordinates}, stored_runs[row["run"]]) for row in places]
        axes = results.free_axes(name)
        experiment = Experiment(
            name, stored["settings"], stored["seeds"], stored["data"], axes, runs, results.trial, results.metric_table
        )
        for seeds in grouped(rows[name], lambda row: row["~quantity"]).values():
            first = seeds[0]
            at, tags = (
                {key: first[key] for key in keys} for keys in (coordinates, ("attack", "epsilon", *columns.TAGS))
            )
            values = {row["seed"]: math.nan if row["value"] is None else row["value"] for row in seeds}
            run, doubtful = stored_runs[first["run"]], any(row["~unconverged"] for row in seeds)
            one = Measurement(experiment, first["metric"], at, tags, first["~detail"], run, values, doubtful)
            experiment.measurements.append(one)
        experiments.append(experiment)
    return experiments


def _norms(results: Results) -> Iterator[pd.DataFrame]:
    """Each layer's norm and bound at the start of training, at its peak and at the end, as rows of `metrics.csv`."""
    history = results.history
    axes = {f"{axis}_axis" if f"{axis}_axis" in history else axis: axis for axis in results.coordinates}
    runs = history.sort_values("epoch", kind="stable").groupby(["experiment", "run", *axes], dropna=False, sort=False)
    for norm in (name for name in history if name.startswith(("norm_", "bound_")) and name not in axes):
        for moment, pick in {"start": "first", "peak": "max", "end": "last"}.items():
            values = runs[norm].agg(pick).dropna().reset_index(name="value")
            yield values.rename(columns=axes).assign(metric=norm, variant=moment)
