"""Published numbers: finding the one that answers to a measurement, and the rule for a miss."""

import logging
import math
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from lipbnn import shipped
from lipbnn.report import labels
from lipbnn.report.tables.describing import listed
from lipbnn.report.tables.measurements import Experiment, Measurement, grouped
from lipbnn.report.tables.table import Cell
from lipbnn.settings.base import respell
from lipbnn.study.reading.published import Number, read_numbers

POINTS = 3
FACTOR = 1.5
RULE = (
    f"† marks a miss: an accuracy more than {POINTS} points from the paper's, or any other metric off by more than a "
    f"factor of {FACTOR}, allowing for the paper's rounding."
)
WITH_PENALTY = ">0"
"""As a value of `sebr_lambda`: whichever positive λ an experiment has, if it has just one."""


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
        if column == "sebr_lambda" and text == WITH_PENALTY:
            return penalised == {one.at[column]}
        ours = one.at.get(column, one.tags.get(column, experiment.name if column == "experiment" else None))
        if isinstance(ours, str | bool):
            return respell(text, [str(ours)]) is not None
        try:
            return ours is not None and math.isclose(float(text.replace(",", ".")), ours)
        except ValueError:
            return False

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
