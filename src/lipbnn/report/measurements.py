"""What every table and figure is made from: the rows of `metrics.csv`, gathered over seeds.

A measurement is placed by its *keys*: its experiment, its axes, its metric and its tags, such as the attack. A table
deals keys out to rows and columns, and a figure to x, colour and panel. Keys that start with `~` are made on the way.
"""

import math
import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from lipbnn import columns
from lipbnn.report import labels
from lipbnn.results import selection
from lipbnn.results.reading import Results
from lipbnn.settings.metrics import Metric
from lipbnn.study.grid.filters import as_number, matches

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
Row = dict[str, Any]

THREAT = ("norm", "knows", "clip")
APART = ("attack", *THREAT, "variant", "epsilon")
"""Numbers that differ in one of these never share a cell or a line, and never compete."""
DETAILS = ("steps", "gradient", "samples", "average")
"""These may differ from method to method. They part numbers only where they differ within one."""
OF_TRAINING = ("prior", "prior_variance", "penalty", "sebr_lambda")
"""A model that was trained elsewhere has only their defaults, which say nothing about it."""


@dataclass(frozen=True, eq=False)
class Experiment:
    name: str
    results: Results
    measurements: list["Measurement"] = field(default_factory=list, repr=False)

    @property
    def stored(self) -> dict[str, Any]:
        """Its entry in `study.json`."""
        return self.results.study["experiments"][self.name]

    @property
    def settings(self) -> dict[str, Any]:
        return self.stored["settings"]

    @property
    def title(self) -> str:
        return self.settings["title"]

    @property
    def section(self) -> str:
        return self.settings["report"]["section"]

    @cached_property
    def axes(self) -> list[str]:
        """Those that vary, less those that only follow another, as λ may follow a labelled axis."""
        return self.results.free_axes(self.name)

    @cached_property
    def cells(self) -> list["Measurement"]:
        """One measurement for each point of its grid."""
        return [alike[0] for alike in grouped(self.measurements, lambda one: one.cell).values()]

    @property
    def asks_about_prior(self) -> bool:
        return bool((self.settings.get("lipschitz") or {}).get("prior"))

    @property
    def is_trained(self) -> bool:
        """One that only times its steps has no model whose scores would mean anything."""
        return not self.select("seconds_per_step") or bool(self.cells[0].run["training"]["epochs"])

    @property
    def outliers(self) -> str:
        """The name of the data set that its detector meets. Empty if it has none, or if that varies."""
        dataset = (self.settings.get("detection") or {}).get("outliers")
        labelled = any("detection" in group for axis in self.settings["labelled"].values() for group in axis.values())
        is_axis = labelled or any(axis.endswith(("detection", "outliers")) for axis in self.axes)
        return labels.value_label("dataset", Path(dataset).name) if dataset and not is_axis else ""

    @property
    def norm_columns(self) -> list[str]:
        """Those of `history.csv` that track a layer's norm or its bound."""
        return [name for name in self.results.history if re.fullmatch(r"(norm|bound)_\d+", name)]

    def select(self, *metrics: str) -> list["Measurement"]:
        return [found for metric in metrics for found in self.measurements if found.metric == metric]

    def history(self, *terms: str) -> list["Measurement"]:
        """Columns of `history.csv`, with the key `epoch`. An epoch that a seed lacks has no mean."""
        rows, found = self.results.history, []
        rows = rows[rows["experiment"] == self.name].drop_duplicates(["run", "epoch"])
        for term in (term for term in terms if term in rows and rows[term].notna().any()):
            by_run = rows.pivot(index="epoch", columns="run", values=term).astype(float)
            for cell in self.cells:
                epochs = by_run.reindex(columns=list(cell.runs.values())).dropna(how="all")
                blank = cell.but(**dict.fromkeys(columns.MEASUREMENT) | {"metric": term})
                found += [
                    replace(blank.but(epoch=epoch), values=dict(zip(cell.runs, values, strict=True)))
                    for epoch, *values in epochs.itertuples(name=None)
                ]
        return found


@dataclass(frozen=True, eq=False)
class Measurement:
    """One quantity at one point of an experiment's grid, for all seeds."""

    experiment: Experiment = field(repr=False)
    keys: Row
    values: Mapping[int, float]
    runs: Mapping[int, str] = field(repr=False)
    """Both by seed."""
    cell: tuple[Any, ...] = field(repr=False)
    """Its experiment and its point of the grid."""
    unconverged: bool = False
    """Whether the sampler of any seed did not converge."""

    def __getitem__(self, key: str) -> Any:
        """None if the key does not apply."""
        return self.keys.get(key)

    def at(self, keys: Iterable[str]) -> tuple[Any, ...]:
        return tuple(map(self.keys.get, keys))

    def but(self, **keys: Any) -> "Measurement":
        return replace(self, keys=self.keys | keys)

    def named(self, name: str, **keys: Any) -> "Measurement":
        """Under another heading than its metric's. Measurements of the same name share a column or a panel."""
        return self.but(**{"~name": name}, **keys)

    def combined(self, other: "Measurement", how: Callable[[float, float], float]) -> "Measurement":
        """Seed by seed."""
        values = {seed: how(value, other.values.get(seed, math.nan)) for seed, value in self.values.items()}
        return replace(self, values=values, unconverged=self.unconverged or other.unconverged)

    @property
    def metric(self) -> str:
        return self.keys["metric"]

    @property
    def definition(self) -> Metric:
        return labels.metric(self.metric, self.experiment.results.metric_table)

    @property
    def name(self) -> str:
        return self.keys["~name"] if "~name" in self.keys else worded(self.definition.heading, [self])

    @property
    def run(self) -> dict[str, Any]:
        """The settings of the first seed's run."""
        return self.experiment.results.study["runs"][next(iter(self.runs.values()))]

    @property
    def imported(self) -> bool:
        return self.run["inference"]["name"] == "trained"

    @property
    def noun(self) -> str:
        """What one input is."""
        digest = self.run["source"]["digest"]
        tabular = any(d["digest"] == digest and d.get("features") for d in self.experiment.results.provenance["data"])
        return "row" if tabular else "image"

    @property
    def contest(self) -> tuple[Any, ...]:
        """Equal for attacks that compete: on the same runs, with the same threat model and predictor."""
        return *self.cell, *self.at(["epsilon", *THREAT, "average", "samples"])

    @property
    def facts(self) -> set[Hashable]:
        """Each seed's number, in a form that is the same in every experiment that shares its run."""
        what = self.at([*columns.MEASUREMENT, "epoch"])
        return {(self.runs[seed], *what, value) for seed, value in self.values.items() if not math.isnan(value)}

    @property
    def gap(self) -> str:
        return selection.gap(self.values.items())

    @property
    def mean(self) -> float:
        return math.nan if self.gap else math.fsum(self.values.values()) / len(self.values)

    @property
    def spread(self) -> float:
        """The sample standard deviation or the largest distance from the mean. NaN for one seed."""
        mean = self.mean
        if len(self.values) < 2 or self.gap:
            return math.nan
        deviations = [abs(value - mean) for value in self.values.values()]
        if self.experiment.settings["report"]["spread"] == "max_deviation":
            return max(deviations)
        return math.hypot(*deviations) / math.sqrt(len(deviations) - 1)

    def label(self, key: str, alone: bool = False) -> str:
        """Its value of a key. With no heading above it, a number says what it is."""
        value = self[key]
        if key == "experiment":
            titles = [other["settings"]["title"] for other in self.experiment.results.study["experiments"].values()]
            return self.experiment.title if titles.count(self.experiment.title) == 1 else value
        if key == "attack" and value is None:
            return "None"
        if value is None or (key in OF_TRAINING and key not in self.experiment.axes and self.imported):
            return "" if alone else labels.MISSING
        if key == "variant" and self.definition.along == "factor":
            return f"×{float(value):g}"
        if key == "variant" and self.definition.along:
            return labels.level_label(self.definition.along, float(value))
        is_label = key in self.experiment.settings["labelled"] and as_number(value) is None
        return labels.coordinate_label(key, value) if alone and not is_label else labels.value_label(key, value)

    def labelled(self, keys: Iterable[str]) -> str:
        """`MNIST, α² = 0.1`."""
        return labels.joined(*(self.label(key, alone=True) for key in keys if self[key] is not None))


Measurements = Sequence[Measurement]


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def by_keys(found: Iterable[Measurement], keys: Sequence[str]) -> list[list[Measurement]]:
    return list(grouped(found, lambda one: one.at(keys)).values())


def varies(found: Iterable[Measurement], key: str) -> bool:
    return len({one[key] for one in found} - {None}) > 1


def titles(experiments: Sequence[Experiment]) -> dict[Experiment, str]:
    """Or their names, where two of these have the same title."""
    given = [experiment.title for experiment in experiments]
    return {one: one.title if given.count(one.title) == 1 else one.name for one in experiments}


def records(frame: pd.DataFrame) -> list[Row]:
    """With None for what is missing, because NaN is not equal to itself and so cannot be grouped by."""
    rows = frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)
    names = list(frame.columns)
    return [dict(zip(names, row, strict=True)) for row in rows]


def read_experiments(results: Results) -> list[Experiment]:
    experiments = {name: Experiment(name, results) for name in results.study["experiments"]}
    place = ["experiment", *(axis for axis in results.coordinates if axis != "seed")]
    for seeds in grouped(records(selection.select(results.metrics)), lambda row: row["~quantity"]).values():
        first = seeds[0]
        one = Measurement(
            experiments[first["experiment"]],
            keys={key: first[key] for key in (*place, *columns.MEASUREMENT)},
            values={row["seed"]: math.nan if row["value"] is None else row["value"] for row in seeds},
            runs={row["seed"]: row["run"] for row in seeds},
            cell=tuple(first[key] for key in place),
            unconverged=any(row["~unconverged"] for row in seeds),
        )
        one.experiment.measurements.append(one)
    return list(experiments.values())


def select(experiments: Iterable[Experiment], *metrics: str) -> list[Measurement]:
    return [one for experiment in experiments for one in experiment.select(*metrics)]


def where(found: Measurements, filters: Mapping[str, Sequence[Any]]) -> list[Measurement]:
    """Those with the wanted values. A radius or a norm says nothing about clean accuracy, which therefore stays."""
    for key, wanted in filters.items():
        kept = matches(wanted, {one[key] for one in found} - {None})
        kept += [None] * (None in wanted or key in columns.MEASUREMENT)
        found = [one for one in found if one[key] in kept]
    return list(found)


def strongest(found: Measurements) -> list[Measurement]:
    """Of the attacks, only each run's strongest, or the only one that ran."""
    contests = grouped(found, lambda one: (one.metric, one.contest)).values()
    return [one for rivals in contests for one in [o for o in rivals if o["attack"] == "strongest"] or rivals]


def middle(found: Measurements) -> list[Measurement]:
    """Of each attack and threat model, only the middle radius. Zero counts only if it is alone."""
    kept = set()
    for own in by_keys(found, ["attack", *THREAT]):
        radii = sorted({one["epsilon"] for one in own if one["epsilon"]}) or [own[0]["epsilon"]]
        kept |= {one for one in own if one["epsilon"] == radii[(len(radii) - 1) // 2]}
    return [one for one in found if one in kept]


def worded(text: str, found: Measurements) -> str:
    """Our own words, which speak of images, for the data that these were measured on."""
    nouns = {one.noun for one in found} if "mage" in text else set()
    noun = "input" if len(nouns) > 1 else next(iter(nouns), "image")
    text = re.sub(r"\b([Aa])n image", r"\1 image", text) if noun == "row" else text
    return text.replace("image", noun).replace("Image", noun.title())


def missing_axes(found: Measurements, used: Sequence[str]) -> list[str]:
    """The axes that must be shown besides the keys `used`, so that only seeds are ever averaged.

    Those under the key `~pinned` are in a measurement's name already.
    """

    def free(axis: str) -> Measurements:
        return [one for one in found if axis not in dict(one["~pinned"] or ())]

    experiments, added = grouped(found, lambda one: one.experiment), list[str]()
    used = [key for key in used if key not in APART]  # Rows that only a radius tells apart still need their labels.
    # What tells whole experiments apart comes first.
    outer = [axis for axis in ("dataset", "model") if not any(varies(own, axis) for own in experiments.values())]
    for axis in dict.fromkeys([*outer, *(axis for one in experiments for axis in one.axes), "dataset", "model"]):
        if any(varies(alike, axis) for alike in by_keys(free(axis), [*used, *added])):
            added.append(axis)
    for alike in by_keys(found, [*used, *added, "~pinned"]):
        cells = grouped(alike, lambda one: (one.name, one.at([*APART, *DETAILS]))).values()
        clash = any(len({frozenset(one.facts) for one in cell}) > 1 for cell in cells)
        if varies(alike, "experiment") and (clash or len({frozenset(one.runs.values()) for one in alike}) > 1):
            return [*added, "experiment"]
    return added


def missing_tags(found: Measurements, used: Sequence[str]) -> Callable[[Measurement], list[str]]:
    """The tags that must be named besides the keys `used`, for each measurement. The caption says the others."""
    named = [tag for tag in APART if tag not in used and (tag in ("variant", "epsilon") or varies(found, tag))]
    cells = grouped(found, lambda one: (one.name, one.at([*used, *APART]))).values()
    details = {(cell[0].name, cell[0]["attack"], tag) for cell in cells for tag in DETAILS if varies(cell, tag)}

    def of(one: Measurement) -> list[str]:
        tags = [*named, *(tag for tag in DETAILS if (one.name, one["attack"], tag) in details)]
        return sorted((tag for tag in tags if one[tag] is not None), key=lambda tag: tag == "epsilon")

    return of
