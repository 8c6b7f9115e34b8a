"""The rows of `metrics.csv`, gathered over seeds: what every table is made from."""

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, TypeVar

import pandas as pd

from lipbnn import columns
from lipbnn.report import labels
from lipbnn.report.labels import ATTACK_DETAILS
from lipbnn.report.tables.table import Cell
from lipbnn.results.reading import Results

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
Row = dict[str, Any]

_IDENTITY = ("metric", "variant", "attack", "epsilon", "clip", *ATTACK_DETAILS)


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

    @property
    def condition(self) -> tuple[Any, ...]:
        return (self.experiment.name, *self.at.values())

    @property
    def contest(self) -> tuple[Any, ...]:
        """Equal for attacks that compete: on the same runs, with the same threat model and predictor."""
        return (*self.condition, *(self.tags[tag] for tag in ("epsilon", "clip", "average", "samples")))

    @property
    def facts(self) -> set[Hashable]:
        """Each seed's number, in a form that is the same in every experiment that shares its run."""
        run = str(self.run | {"seed": None})
        return {(run, self.metric, *self.tags.values(), *seeded) for seeded in self.values.items()}

    @property
    def mean(self) -> float:
        return sum(self.values.values()) / len(self.values)

    @property
    def spread(self) -> float:
        """The sample standard deviation or the largest distance from the mean. NaN for one seed."""
        mean = self.mean
        if len(self.values) < 2 or not math.isfinite(mean):
            return math.nan
        deviations = [abs(value - mean) for value in self.values.values()]
        if self.experiment.report["spread"] == "max_deviation":
            return max(deviations)
        return math.hypot(*deviations) / math.sqrt(len(deviations) - 1)

    def cell(self) -> Cell:
        metric, seeds = labels.metric(self.metric), len(self.experiment.seeds)
        spread = "" if math.isnan(self.spread) else metric.format(self.spread, like=max(abs(self.mean), self.spread))
        note = f"({len(self.values)} of {seeds} seeds)" if len(self.values) < seeds else ""
        return Cell(metric.format(self.mean), spread, note)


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
    coordinates = [axis for axis in results.coordinates if axis != "seed"]
    rows = grouped(records(results.metrics) + _norm_rows(results), lambda row: row["experiment"])
    experiments = []
    for name, stored in results.study["experiments"].items():
        places = {(row["run"], *(row[axis] for axis in coordinates)): row for row in rows[name]}.values()
        runs = [({axis: row[axis] for axis in coordinates}, results.study["runs"][row["run"]]) for row in places]
        axes = results.free_axes(name)
        experiment = Experiment(name, stored["settings"], stored["seeds"], stored["data"], axes, runs, results.trial)
        experiment.measurements.extend(_gather(experiment, rows[name], coordinates, results.study["runs"]))
        experiments.append(experiment)
    return experiments


def _gather(experiment: Experiment, rows: list[Row], coordinates: list[str], runs: Row) -> Iterable[Measurement]:
    for row in rows:
        if row["attack"] == "strongest":
            row.update(gradient=None, steps=None, variant=None)  # These are the winner's, which differs by seed.
        row["place"] = tuple(row[axis] for axis in coordinates)

    telling: dict[str, set[str]] = {}
    attacked = (row for row in rows if row["metric"] == "adversarial_accuracy")
    for (attack, *_), uses in grouped(attacked, lambda row: (row["attack"], row["place"], row["clip"])).items():
        differing = {tag for tag in ATTACK_DETAILS if len({use[tag] for use in uses}) > 1}
        telling.setdefault(attack, set()).update(differing)

    for seeds in grouped(rows, itemgetter("place", *_IDENTITY)).values():
        first = seeds[0]
        shown = [tag for tag in ATTACK_DETAILS if tag in telling.get(first["attack"], ()) and first[tag] is not None]
        yield Measurement(
            experiment,
            first["metric"],
            {axis: first[axis] for axis in coordinates},
            {tag: first[tag] for tag in ("attack", "epsilon", *columns.TAGS)},
            ", ".join(ATTACK_DETAILS[tag].format(first[tag]) for tag in shown).replace("_", " "),
            runs[first["run"]],
            {row["seed"]: math.nan if row["value"] is None else row["value"] for row in seeds},
        )


def _norm_rows(results: Results) -> list[Row]:
    """Each layer's norm and bound at the start of training, at its peak and at the end, as rows of `metrics.csv`."""
    history = results.history
    axes = {f"{axis}_axis" if f"{axis}_axis" in history else axis: axis for axis in results.coordinates}
    norms = [name for name in history if name.startswith(("norm_", "bound_")) and name not in axes]
    tracked = records(history.dropna(subset=norms, how="all").sort_values("epoch", kind="stable")) if norms else []
    rows = []
    for epochs in grouped(tracked, lambda row: tuple(row[name] for name in ["experiment", *axes])).values():
        place = {axis: epochs[0][name] for name, axis in {**axes, "experiment": "experiment", "run": "run"}.items()}
        for norm in norms:
            if values := [epoch[norm] for epoch in epochs if epoch[norm] is not None]:
                for moment, value in {"start": values[0], "peak": max(values), "end": values[-1]}.items():
                    rows.append(
                        dict.fromkeys(columns.METRICS) | place | {"metric": norm, "variant": moment, "value": value}
                    )
    return rows
