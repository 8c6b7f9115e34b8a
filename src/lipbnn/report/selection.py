"""The one way to choose, group and tell apart the measurements of a table or a figure."""

import math
import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import pandas as pd

from lipbnn import columns
from lipbnn.report.measurements import APART, DETAILS, THREAT, VERSUS, Experiment, Measurement, Row
from lipbnn.results.reading import Results
from lipbnn.results.selection import select
from lipbnn.study.grid.filters import matches

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
NORMS = r"(norm|bound)_\d+"
"""The columns of `history.csv` that track a layer's norm or its bound."""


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


class Selection(tuple[Measurement, ...]):
    """Some measurements of one study, in the order in which they are shown."""

    @cached_property
    def experiments(self) -> list[Experiment]:
        return list(dict.fromkeys(one.experiment for one in self))

    @property
    def experiment(self) -> Experiment:
        """The first."""
        return self[0].experiment

    @property
    def axes(self) -> list[str]:
        return list(dict.fromkeys(axis for experiment in self.experiments for axis in experiment.axes))

    @cached_property
    def whole(self) -> "Selection":
        """All that its experiments measured."""
        return Selection(one for experiment in self.experiments for one in experiment.measurements)

    @cached_property
    def cells(self) -> "Selection":
        """One measurement for each point of the grids."""
        return Selection(alike[0] for alike in self.split(lambda one: one.cell))

    @property
    def facts(self) -> frozenset[Hashable]:
        return frozenset(fact for one in self for fact in one.facts)

    @property
    def agree(self) -> bool:
        """Whether all have the same numbers of the same runs."""
        return len({frozenset(one.facts) for one in self}) == 1

    def values(self, key: str) -> set[Any]:
        return {one[key] for one in self} - {None}

    def varies(self, key: str) -> bool:
        return len(self.values(key)) > 1

    def keep(self, test: Callable[[Measurement], object]) -> "Selection":
        return Selection(filter(test, self))

    def map(self, change: Callable[[Measurement], Measurement]) -> "Selection":
        return Selection(map(change, self))

    def sorted(self, key: Callable[[Measurement], Any]) -> "Selection":
        return Selection(sorted(self, key=key))

    def split(self, key: Callable[[Measurement], Hashable]) -> list["Selection"]:
        return list(map(Selection, grouped(self, key).values()))

    def by(self, *keys: str) -> list["Selection"]:
        return self.split(lambda one: one.at(keys))

    def of(self, *metrics: str) -> "Selection":
        """Experiment by experiment, and within each in this order."""
        groups = self.keep(lambda one: one.metric in metrics).by("experiment")
        return Selection(one for own in groups for one in own.sorted(lambda one: metrics.index(one.metric)))

    def where(self, filters: Mapping[str, Sequence[Any]]) -> "Selection":
        """Those with the wanted values. A radius or a norm says nothing about clean accuracy, which therefore stays."""
        found = self
        for key, wanted in filters.items():
            kept = matches(wanted, found.values(key)) + [None] * (None in wanted or key in columns.MEASUREMENT)
            found = Selection(one for one in found if one[key] in kept)
        return found

    def contests(self) -> list["Selection"]:
        """The attacks that compete, with their strongest."""
        return self.split(lambda one: (one.metric, one.contest))

    def each_attack(self) -> "Selection":
        return self.keep(lambda one: one["attack"] != "strongest")

    def strongest(self) -> "Selection":
        """Of the attacks, only each run's strongest, or the only one that ran."""
        chosen = (own.keep(lambda one: one["attack"] == "strongest") or own for own in self.contests())
        return Selection(one for own in chosen for one in own)

    def middle(self) -> "Selection":
        """Of each attack and threat model, only the middle radius. Zero counts only if it is alone."""
        kept = set()
        for own in self.by("attack", *THREAT):
            radii = sorted(own.values("epsilon") - {0}) or [own[0]["epsilon"]]
            kept |= {one for one in own if one["epsilon"] == radii[(len(radii) - 1) // 2]}
        return self.keep(kept.__contains__)

    def attacked(self) -> "Selection":
        """The one accuracy under attack that stands for each threat model."""
        return self.of("adversarial_accuracy").strongest().middle()

    def against(self, others: "Selection", *keys: str) -> "Selection":
        """Each with the one of `others` that has its cell and its values of `keys`, under the key `VERSUS`."""
        partners = {(one.cell, one.at(keys)): one for one in others}
        paired = self.map(lambda one: one.but(**{VERSUS: partners.get((one.cell, one.at(keys)))}))
        return paired.keep(lambda one: one[VERSUS])

    def history(self, terms: str) -> "Selection":
        """The columns of `history.csv` that match `terms`, with the key `epoch`. One that a seed lacks has no mean."""
        rows, found = self.experiment.results.history, []
        rows = rows[rows["experiment"] == self.experiment.name].drop_duplicates(["run", "epoch"])
        for term in (term for term in rows if re.fullmatch(terms, str(term)) and rows[term].notna().any()):
            by_run = rows.pivot(index="epoch", columns="run", values=term).astype(float)
            for cell in self.cells:
                epochs = by_run.reindex(columns=list(cell.runs.values())).dropna(how="all")
                blank = cell.but(**dict.fromkeys(columns.MEASUREMENT) | {"metric": term})
                found += [
                    replace(blank.but(epoch=epoch), values=dict(zip(cell.runs, values, strict=True)))
                    for epoch, *values in epochs.itertuples(name=None)
                ]
        return Selection(found)

    def missing_axes(self, used: Sequence[str]) -> list[str]:
        """The axes that must be shown besides the keys `used`, so that only seeds are ever averaged.

        Those under the key `~pinned` are in a measurement's name already.
        """
        added: list[str] = []
        used = [key for key in used if key not in APART]  # Rows that only a radius tells apart still need their labels.
        # What tells whole experiments apart comes first.
        outer = [axis for axis in ("dataset", "model") if not any(own.varies(axis) for own in self.by("experiment"))]
        for axis in dict.fromkeys([*outer, *self.axes, "dataset", "model"]):
            free = Selection(one for one in self if axis not in dict(one["~pinned"] or ()))
            if any(alike.varies(axis) for alike in free.by(*used, *added)):
                added.append(axis)
        for alike in self.by(*used, *added, "~pinned"):
            clash = not all(cell.agree for cell in alike.split(lambda one: (one.name, one.at([*APART, *DETAILS]))))
            if alike.varies("experiment") and (clash or len({frozenset(one.runs.values()) for one in alike}) > 1):
                return [*added, "experiment"]
        return added

    def missing_tags(self, used: Sequence[str]) -> Callable[[Measurement], list[str]]:
        """The tags that must be named besides the keys `used`, for each measurement. The caption says the others."""
        named = [tag for tag in APART if tag not in used and (tag in ("variant", "epsilon") or self.varies(tag))]
        cells = self.split(lambda one: (one.name, one.at([*used, *APART])))
        details = {(cell[0].name, cell[0]["attack"], tag) for cell in cells for tag in DETAILS if cell.varies(tag)}

        def of(one: Measurement) -> list[str]:
            tags = [*named, *(tag for tag in DETAILS if (one.name, one["attack"], tag) in details)]
            return sorted((tag for tag in tags if one[tag] is not None), key=lambda tag: tag == "epsilon")

        return of


def read_selection(results: Results) -> Selection:
    """All that a study measured, in the order of its experiments."""
    experiments = {name: Experiment(name, results) for name in results.study["experiments"]}
    place = ["experiment", *(axis for axis in results.coordinates if axis != "seed")]
    for seeds in grouped(records(select(results.metrics)), lambda row: row["~quantity"]).values():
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
    return Selection(one for experiment in experiments.values() for one in experiment.measurements)
