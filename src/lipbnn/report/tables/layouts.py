"""An experiment's main table, in the layout of either paper."""

import math
from collections.abc import Iterator
from operator import sub
from typing import NamedTuple

from lipbnn.report import labels
from lipbnn.report.measurements import APART, DETAILS, Measurement
from lipbnn.report.selection import Selection, grouped
from lipbnn.report.tables.presets import BY_ATTACK, asked_for
from lipbnn.report.tables.table import Cell, Table, mean_cell, tabulate
from lipbnn.settings.metrics import listed_in

MOST_COLUMNS, MOST_ACCURACIES = 6, 9
"""An axis with more values labels the rows. Accuracies are narrower than other numbers."""


class Layout(NamedTuple):
    """The arguments of `tabulate` that set out an experiment as a paper does."""

    found: Selection
    rows: tuple[str, ...]
    across: tuple[str, ...]
    notes: str


def metrics_layout(found: Selection) -> Layout:
    """Blaas & Roberts': a row per metric, and a column per value of one axis, or of two if they are few."""
    axes = sorted((axis for axis in found.axes if axis != "dataset"), key=lambda axis: axis != "prior_variance")
    fitting = [n for n in (1, 2) if math.prod(len(found.by(axis)) for axis in axes[:n]) <= MOST_COLUMNS]
    adaptive = {attack["method"] for attack in found.experiment.settings["attacks"]} > {"adaptive"}
    notes = "The adaptive attack leaves an image once it is broken, so the loss is that of the strongest other attack."
    notes *= adaptive and "adversarial_loss" in found.values("metric")
    if not fitting:
        return Layout(found, ("...",), (), notes)
    return Layout(found, ("...", "metric"), tuple(reversed(axes[: fitting[-1]])), notes)


def attacks_layout(found: Selection) -> Layout:
    """Zhang et al.'s: a row per attack and ε, and a column per value of one axis."""
    axes = [axis for axis in found.axes if axis not in ("model", "dataset")]
    axis = "sebr_lambda" if "sebr_lambda" in axes else axes[-1] if axes else ""
    strengths = found.whole.values("sebr_lambda")
    notes = "Accuracy (%) on clean images and under each attack of radius ε."
    found = found.map(lambda one: one.named("" if axis else "Accuracy (%)"))
    if axis == "sebr_lambda" and len(strengths) == 2 and 0 in strengths:
        penalties = {one.run["penalty"]["name"] for one in found.whole.cells if one[axis]}
        penalty = "SEBR" if penalties <= {"sebr", "sebr_literal"} else "penalty"
        sides = found.map(lambda one: _on_side(one, axis, f"{'With' if one[axis] else 'Without'} {penalty}"))
        return Layout(sides.sorted(lambda one: one[axis]), BY_ATTACK, ("~side",), notes)
    if len(found.by(axis)) > MOST_ACCURACIES:
        return Layout(found, ("...", "epsilon", axis), ("attack",), notes)
    return Layout(found, BY_ATTACK, (axis,), notes)


def accuracies(found: Selection) -> Selection:
    """What Zhang et al.'s layout shows of the experiments that ask for it."""
    found = found.of("clean_accuracy", "adversarial_accuracy").each_attack()
    return found.keep(lambda one: one.experiment.layout == "attacks")


def metrics_tables(section: Selection) -> Iterator[Table]:
    listed = section.of(*listed_in("metrics")).keep(lambda one: one.experiment.layout != "attacks")
    for own in asked_for(listed).strongest().by("experiment"):
        found, rows, across, notes = metrics_layout(own)
        yield tabulate(found, rows, across, title=_title(found), notes=[notes])


def attacks_tables(section: Selection) -> Iterator[Table]:
    """Experiments with the same columns share a table. Two columns get their difference as a third."""

    def headings(layout: Layout) -> tuple[str, ...]:
        return tuple(dict.fromkeys(one.labelled(layout.across) for one in layout.found))

    for titles, layouts in grouped(map(attacks_layout, accuracies(section).by("experiment")), headings).items():
        found, (_, rows, across, notes) = Selection(one for layout in layouts for one in layout.found), layouts[0]
        if len(titles) == 2 and rows == BY_ATTACK:
            found, across = _with_changes(found, across[0]), ("~side",)
            notes += " Δ is the second column less the first."
        yield tabulate(found, rows, across, title=_title(found), notes=[notes], cell=_change)


def _on_side(one: Measurement, axis: str, heading: str) -> Measurement:
    return one.but(**{"~side": heading, "~pinned": ((axis, one[axis]),)})


def _with_changes(found: Selection, key: str) -> Selection:
    found = found.map(lambda one: one if one["~side"] else _on_side(one, key, one.label(key, alone=True)))

    def row(one: Measurement) -> tuple[object, ...]:
        axes = [axis for axis in one.experiment.axes if axis not in dict(one["~pinned"])]
        return one.at(["experiment", *axes, *APART, *DETAILS])

    changes = (pair[1].combined(pair[0], sub) for pair in found.split(row) if len(pair) == 2)
    return Selection([*found, *(one.but(**{"~side": "Δ"}) for one in changes)])


def _change(one: Measurement) -> Cell:
    return Cell(labels.number(one.definition, one.mean, signed=True)) if one["~side"] == "Δ" else mean_cell(one)


def _title(found: Selection) -> str:
    """An experiment without a title is known by what it varies."""
    first = found.experiment
    if found.varies("experiment"):
        return first.section
    by_axes = labels.titled(first.name, labels.sentences("results", labels.by_axes(first.axes)))
    return by_axes if first.title == first.name else first.title
