"""Published numbers: which one answers to a measurement, the rule for a miss, and the tables of times and norms."""

import logging
import math
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from lipbnn import shipped
from lipbnn.columns import THREAT
from lipbnn.report import labels
from lipbnn.report.tables.describing import condition_labels, counted, listed, select, tabulate, titled
from lipbnn.report.tables.measurements import Experiment, Measurement, grouped
from lipbnn.report.tables.table import Cell, Column, Entry, Stub, Table
from lipbnn.settings.base import respell
from lipbnn.settings.metrics import Metric
from lipbnn.study.grid.filters import as_number
from lipbnn.study.reading.published import Number, read_numbers

POINTS = 3
FACTOR = 1.5
RULE = (
    f"† marks a miss: an accuracy more than {POINTS} points from the paper's, or any other metric off by more than a "
    f"factor of {FACTOR}, allowing for the paper's rounding."
)
WITH_PENALTY = ">0"
"""As a value of `sebr_lambda`: whichever positive λ an experiment has, if it has just one."""
OR = "|"
"""In a value of `model`: between our guesses at a network that the paper does not describe."""
_RATIO = Metric("Ratio", decimals=2)


class Published(Number):
    """A paper's number, as a table shows it and holds ours against it."""

    def cell(self) -> Cell:
        shift = 2 if labels.metric(self.metric).unit == "%" else 0
        value, spread = ("" if n is None else f"{n.scaleb(shift):f}" for n in (self.value, self.spread))
        return Cell(value.replace("-", labels.MINUS), spread)

    def missed_by(self, ours: float) -> bool:
        value = float(self.value)
        if labels.metric(self.metric).unit == "%":
            return not round(100 * abs(ours - value), 9) <= POINTS
        return beyond_factor(ours, value, 10.0 ** int(self.value.as_tuple().exponent) / 2)


def beyond_factor(ours: float, theirs: float, rounding: float = 0) -> bool:
    ends = [end * factor for end in (theirs - rounding, theirs + rounding) for factor in (FACTOR, 1 / FACTOR)]
    return not min(ends) <= ours <= max(ends)


def marked(one: Measurement, cell: Cell, missed: bool) -> Cell:
    """The cell that shows how `one` compares with the paper. A trial is held against nothing."""
    if one.experiment.trial:
        return cell
    return replace(cell, note=f"{cell.note} {'†' * missed}".strip(), mark="miss" if missed else "", compared=True)


def sources(published: Iterable[Published]) -> str:
    names = [row.source for row in published]
    return f"The paper's numbers are from {listed(names, 'and')}." if names else ""


def read_published(name: str) -> list[Published]:
    """The rows of `studies/published/NAME.csv`, or of the CSV file at the path `name`."""
    path = Path(name) if Path(name).suffix else shipped.ROOT / "studies" / "published" / f"{name}.csv"
    return [Published(*number) for number in read_numbers(path)]


def counterparts(experiment: Experiment) -> dict[Measurement, Published]:
    """The published number for each of the experiment's measurements that has one."""
    if not experiment.report["published"]:
        return {}
    published = grouped(read_published(experiment.report["published"]), lambda row: row.metric)
    penalised = {at["sebr_lambda"] for at, _ in experiment.runs} - {0}

    def agrees(column: str, text: str, one: Measurement) -> bool:
        column = column if column in one.at else respell(column, one.at) or column
        column = f"grid.{column}" if column in THREAT and f"grid.{column}" in one.at else column
        if column == "sebr_lambda" and text == WITH_PENALTY:
            return penalised == {one.at[column]}
        ours = one.get(column)
        if isinstance(ours, str | bool):
            names = [text, *text.split(OR)] if column == "model" else [text]
            return any(respell(name, [str(ours)]) is not None for name in names)
        theirs = as_number(text.replace(",", "."))
        return ours is not None and theirs is not None and math.isclose(theirs, ours)

    found = {
        one: row
        for one in experiment.measurements
        for row in published.get(one.metric, [])
        if all(agrees(column, text, one) for column, text in row.where.items())
    }
    if not found:
        logging.getLogger(__name__).warning(
            "Nothing in the experiment %s matches a published number in %s, so there is no comparison with it.",
            experiment.name,
            experiment.report["published"],
        )
    return found


def timing_tables(experiments: list[Experiment], section: str) -> list[Table]:
    found = select(experiments, "seconds_per_step", "seconds_per_epoch")
    if not found:
        return []
    published = _published(experiments, found)
    condition = condition_labels(found)
    epochs = {(one.condition, one.tags["variant"]): one for one in found if one.metric == "seconds_per_epoch"}

    def row(one: Measurement) -> Stub:
        return condition(one) | {"Penalty": labels.value_label("penalty", one.tags["variant"])}

    ours = "Ours" if published else ""
    entries: list[Entry] = [(row(one), Column(labels.metric(one.metric).heading, ours), one.cell()) for one in found]
    theirs: list[Entry] = []
    for (place, _), one in epochs.items():
        if one in published:
            theirs.append((row(one), Column(labels.metric(one.metric).heading, "Paper"), published[one].cell()))
        if plain := epochs.get((place, "none")):
            entries.append((row(one), Column("Time relative to no penalty", ours), _ratio(one, plain).cell(_RATIO)))
        if direct := epochs.get((place, "direct")):
            speed_up = _ratio(direct, one)
            cell = speed_up.cell(_RATIO)
            if one in published and direct in published:
                expected = float(published[direct].value / published[one].value)
                cell = cell if one is direct else marked(one, cell, beyond_factor(speed_up.mean, expected))
                theirs.append((row(one), Column("Speed-up over direct", "Paper"), Cell(f"{expected:.2f}")))
            entries.append((row(one), Column("Speed-up over direct", ours), cell))
    return tabulate(
        "timing",
        titled(section, "training time"),
        found,
        entries + theirs,
        f"Median of {counted((one.tags['steps'] for one in found), 'timed step')}; the time per epoch is that times "
        "the steps in an epoch. All are timed without the fused step, which speeds up some of them in training.",
        sources(published.values()),
        "Seconds depend on the machine, so only the speed-up compares with the paper." * bool(published),
        rule=f"† marks one that is off by more than a factor of {FACTOR}.",
    )


def _ratio(numerator: Measurement, denominator: Measurement) -> Measurement:
    values = {seed: value / denominator.values[seed] for seed, value in numerator.values.items()}
    return replace(numerator, values=values)


def norms_tables(experiments: list[Experiment], section: str) -> list[Table]:
    found = [one for e in experiments for one in e.measurements if one.metric.startswith(("norm_", "bound_"))]
    published = _published(experiments, found)
    condition = condition_labels(found)
    entries: list[Entry] = []
    for one in found:
        quantity, layer = one.metric.split("_")
        row = condition(one) | {"Layer": layer, "Quantity": labels.metric(quantity).label}
        moment, cell = one.tags["variant"].title(), one.cell(labels.metric(quantity))
        if published:
            theirs = published.get(one)
            entries.append((row, Column("Paper", moment), theirs.cell() if theirs else Cell()))
            entries.append(
                (row, Column("Ours", moment), marked(one, cell, theirs.missed_by(one.mean)) if theirs else cell)
            )
        else:
            entries.append((row, Column(moment), cell))
    return tabulate(
        "norms",
        titled(section, "spectral norm of each layer"),
        found,
        entries,
        "E‖W‖₂ by Monte Carlo and the bound of Zhang et al., Theorem 2, with c = 1: before training, at their "
        "largest, and after the last epoch.",
        sources(published.values()),
        rule=RULE,
    )


def _published(experiments: list[Experiment], found: list[Measurement]) -> dict[Measurement, Published]:
    known = {one: row for experiment in experiments for one, row in counterparts(experiment).items()} if found else {}
    return {one: known[one] for one in found if one in known}
