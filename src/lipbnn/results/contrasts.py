"""Which rows of `metrics.csv` a claim's comparison sets against each other."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import pandas as pd

from lipbnn import columns
from lipbnn.results.selection import identity
from lipbnn.settings.base import suggest
from lipbnn.settings.claims import Comparison, Filter
from lipbnn.study.grid.filters import as_number, column_named, matches, spell


class Untestable(Exception):
    """The results do not allow a comparison as it is declared. The message goes into the `problem` column."""


@dataclass(frozen=True)
class Contrast:
    """One cell of a comparison."""

    at: dict[str, Any]
    treatment: pd.DataFrame
    control: pd.DataFrame | None
    """None if the value itself is tested."""
    problem: str = ""

    @property
    def cell(self) -> str:
        return _describe(self.at)


def contrasts(test: Comparison, metrics: pd.DataFrame) -> list[Contrast]:
    each = list(dict.fromkeys(_column(name, metrics) for name in test.split_by))
    treatment = _side(test, test.treatment, metrics)
    if test.along:
        along = _column(test.along, metrics)
        return [step for cell, rows in _split(treatment, each) for step in _steps(cell, rows, along)]
    if not test.control:
        return [Contrast(cell, rows, None) for cell, rows in _split(treatment, each)]

    control = _side(test, test.control, metrics)
    treated, controlled = _splitting(each, test.treatment, treatment), _splitting(each, test.control, control)
    shared = [column for column in treated if column in controlled]
    splits = [_split(rows, shared) for rows in (treatment, control)]
    sides, found = [{_describe(at): part for at, part in split} for split in splits], []
    for cell, at in {_describe(at): at for split in splits for at, _ in split}.items():
        if cell not in sides[0] or cell not in sides[1]:
            lacking = "control" if cell in sides[0] else "treatment"
            problem = f"The {lacking} has no rows for {cell}. Leave that cell out with `where`."
            found.append(Contrast(at, treatment[:0], None, problem))
            continue
        for first, treated_rows in _split(sides[0][cell], treated):
            for second, control_rows in _split(sides[1][cell], controlled):
                # A filter that takes in the baseline does not ask to compare the baseline with itself.
                if not treated_rows.index.equals(control_rows.index):
                    found.append(Contrast(first | second, treated_rows, control_rows))
    if not found:
        raise Untestable("The treatment and the control are the same rows.")
    return found


def describe(test: Comparison, contrast: Contrast) -> dict[str, str]:
    """In the form of its `cell`: what sets each side apart, and the attack and the filters that both have."""
    sides = [rows for rows in (contrast.treatment, contrast.control) if rows is not None]

    def fixed(names: Iterable[str], *parts: pd.DataFrame) -> dict[str, Any]:
        values = {name: pd.concat([rows[name] for rows in parts]).dropna().unique() for name in names}
        return {name: found[0] for name, found in values.items() if len(found) == 1}

    def named(*filters: Iterable[str]) -> list[str]:
        return [_column(name, contrast.treatment) for names in filters for name in names]

    apart = named(test.treatment, test.control) if test.control else []
    said = {*apart, *named(test.split_by), "experiment", "metric"}
    threat = ("attack", "epsilon", "norm", "knows", "clip")
    shared = [*(name for name in named(test.where, test.treatment) if name not in threat), *threat]
    return {
        "treated": _describe(fixed(apart, sides[0])),
        "controlled": _describe(fixed(apart, sides[-1])),
        "~group": spell(contrast.at.get(named([test.across])[0])) if test.across else "",
        "conditions": _describe(fixed((name for name in shared if name not in said), *sides)),
    }


def one_per_seed(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows by seed, if they measure one thing once for each. Rows are never averaged within a seed."""
    # Experiments share runs, so the very same number may be listed twice.
    rows = rows.drop_duplicates(list(columns.METRICS))
    repeated = rows["seed"].duplicated().any()
    settings = identity(rows)
    varying = [column for column in settings if settings[column].nunique(dropna=False) > 1]
    if repeated and not varying:
        raise Untestable("Each seed has several rows that no column tells apart. Give each attack its own experiment.")
    if repeated or set(varying) - {"experiment"}:
        listed = "; ".join(f"{name} ({', '.join(map(spell, settings[name].unique()[:4]))})" for name in varying)
        raise Untestable(f"The rows are not one measurement per seed. Pin with `where`, or list in `each`: {listed}.")
    return rows.assign(**{"~row": rows.index}).set_index("seed").sort_index()


def _side(test: Comparison, own: Filter, metrics: pd.DataFrame) -> pd.DataFrame:
    given: Filter = {"experiment": test.experiment} if test.experiment else {}
    filters: list[Filter] = [given, {"metric": (test.metric,)}, test.where, own]
    rows = metrics
    for column, wanted in {_column(name, metrics): kept for part in filters for name, kept in part.items()}.items():
        present = list(rows[column].dropna().unique())
        kept = rows[column].isin(matches(wanted, present))
        if None in wanted:
            kept |= rows[column].isna()
        if not kept.any():
            raise Untestable(
                f"No row has {column} = {' or '.join(map(spell, wanted))}. "
                f"Pin {column} to one of: {', '.join(map(spell, rows[column].unique()))}."
            )
        rows = rows[kept]
    return rows


def _column(name: str, metrics: pd.DataFrame) -> str:
    if (found := column_named(name, list(metrics))) is None:
        raise Untestable(f"metrics.csv has no column '{name}'. {suggest(name, metrics.columns)}")
    return found


def _splitting(each: list[str], own: Filter, rows: pd.DataFrame) -> list[str]:
    """A side is not split by a column that it pins or lacks, so one baseline can serve many treatments."""
    pinned = {_column(name, rows) for name, values in own.items() if len(values) == 1}
    return [column for column in each if column not in pinned and rows[column].notna().any()]


def _split(rows: pd.DataFrame, by: list[str]) -> list[tuple[dict[str, Any], pd.DataFrame]]:
    groups = rows.groupby(by, dropna=False, sort=False) if by else [((), rows)]
    return [(dict(zip(by, values, strict=True)), part) for values, part in groups]


def _steps(cell: dict[str, Any], rows: pd.DataFrame, along: str) -> Iterator[Contrast]:
    levels = [(as_number(level[along]), part) for level, part in _split(rows, [along])]
    numbered = [(number, part) for number, part in levels if number is not None and not math.isnan(number)]
    if len(numbered) < max(2, len(levels)):
        values = ", ".join(map(spell, rows[along].unique()))
        yield Contrast(cell, rows, None, f"`along` needs two or more numbers, but {along} has: {values}.")
        return
    for (smaller, control), (larger, treatment) in pairwise(sorted(numbered, key=lambda level: level[0])):
        yield Contrast({**cell, along: f"{spell(smaller, along)} → {spell(larger, along)}"}, treatment, control)


def _describe(cell: dict[str, Any]) -> str:
    return ", ".join(f"{column} = {spell(value, column)}" for column, value in cell.items())
