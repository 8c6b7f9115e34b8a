"""Published numbers: reading them, finding the one that answers to a measurement, and the rule for a miss."""

import csv
import io
import logging
import math
from dataclasses import dataclass, replace
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Any

from lipbnn import shipped
from lipbnn.errors import LipbnnError
from lipbnn.report import labels
from lipbnn.report.tables.measurements import Experiment, Measurement, grouped
from lipbnn.report.tables.table import Cell
from lipbnn.settings.base import respell, suggest

POINTS = 3
FACTOR = 1.5
RULE = (
    f"† marks a miss: an accuracy more than {POINTS} points from the paper's, or any other metric off by more than a "
    f"factor of {FACTOR}, allowing for the paper's rounding."
)
WITH_PENALTY = ">0"
"""As a value of `sebr_lambda`: whichever positive λ an experiment has, if it has just one."""


@dataclass(frozen=True)
class Published:
    source: str
    metric: str
    where: dict[str, str]
    """Columns of `metrics.csv` with the values that they must have."""
    value: Decimal
    """A decimal, because its digits say how it was rounded."""
    spread: Decimal | None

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


def marked(cell: Cell, missed: bool) -> Cell:
    return replace(cell, note=f"{cell.note} †".strip(), mark="miss") if missed else cell


def read_published(name: str) -> list[Published]:
    """The rows of `studies/published/NAME.csv`, or of the CSV file at the path `name`."""
    path = Path(name) if Path(name).suffix else shipped.ROOT / "studies" / "published" / f"{name}.csv"
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise LipbnnError(f"Cannot read the published numbers in {path} as UTF-8 text: {error}.") from error
    delimiter = ";" if ";" in text.partition("\n")[0] else ","
    reader = csv.DictReader(io.StringIO(text), delimiter=delimiter, restval="")
    if not {"metric", "value"} <= {column.strip() for column in reader.fieldnames or ()}:
        raise LipbnnError(f"{path} needs the columns `metric` and `value` in its first line.")
    return [_row(row, path, reader.line_num) for row in reader if any(row.values())]


def _row(row: dict[Any, Any], path: Path, line: int) -> Published:
    if None in row:
        raise LipbnnError(f"{path}, line {line}: more cells than headings. Put text with a comma in quotes.")
    where = {column.strip(): text.strip() for column, text in row.items() if text.strip()}
    metric, source = where.pop("metric", ""), where.pop("source", path.name)
    if metric not in labels.METRICS and not metric.startswith(("norm_", "bound_")):
        raise LipbnnError(f"{path}, line {line}: there is no metric '{metric}'. {suggest(metric, labels.METRICS)}")
    value, spread = _number(where.pop("value", ""), path, line), where.pop("spread", "")
    if labels.metric(metric).unit == "%" and not 0 <= value <= 1:
        raise LipbnnError(f"{path}, line {line}: {metric} is {value}. Give accuracies as fractions, from 0 to 1.")
    return Published(source, metric, where, value, _number(spread, path, line) if spread else None)


def _number(text: str, path: Path, line: int) -> Decimal:
    try:
        if (number := Decimal(text.replace(",", ".") if text.count(",") == 1 else text)).is_finite():
            return number
    except InvalidOperation:
        pass
    raise LipbnnError(f"{path}, line {line}: '{text}' is not a number.")


def counterparts(experiment: Experiment) -> dict[Measurement, Published]:
    """The published number for each of the experiment's measurements that has one."""
    if not experiment.report["published"]:
        return {}
    published = grouped(read_published(experiment.report["published"]), lambda row: row.metric)
    penalised = {at["sebr_lambda"] for at, _ in experiment.runs} - {0}

    def agrees(column: str, text: str, one: Measurement) -> bool:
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
