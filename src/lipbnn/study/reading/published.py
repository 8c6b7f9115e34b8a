"""Reading a CSV of published numbers. Planning reads it too, so that a fault in it costs no training."""

import re
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from lipbnn.columns import COORDINATES, NO_AXES
from lipbnn.data.csv_rows import DELIMITERS, LOOK_AHEAD, Row, Unsplit, read_rows
from lipbnn.errors import LipbnnError
from lipbnn.settings.base import respell, suggest
from lipbnn.settings.metrics import ACCURACIES, METRICS
from lipbnn.study.reading.places import Place

REMARKS = ("remark", "remarks", "note", "notes", "comment", "comments")
"""Columns that are for people, and choose no results."""
WITH_PENALTY = ">0"
"""As a value of `sebr_lambda`: whichever positive λ an experiment has, if it has just one."""
_COLUMNS = ("source", "spread", *COORDINATES, *NO_AXES, *REMARKS)


class Number(NamedTuple):
    source: str
    metric: str
    where: dict[str, str]
    """Columns of `metrics.csv` with the values that they must have."""
    value: Decimal
    """A decimal, because its digits say how it was rounded."""
    spread: Decimal | None

    def spellings(self, column: str) -> list[str]:
        """Its value of a column, as a filter. `a|b` are our guesses at a network that the paper does not describe."""
        text = self.where[column]
        return [text, text.replace(",", "."), *(text.split("|") if column == "model" else ())]


def read_numbers(path: Path) -> list[Number]:
    try:
        header, rows = _table(path)
    except LipbnnError as error:
        raise Place(path).error(str(error)) from None
    if not header:
        raise LipbnnError(f"{path} needs the columns `metric` and `value`, named in a line above the numbers.")
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise Place(path).error(f"two columns are named '{twice[0]}'. Remove one.")
    return [_number(header, cells, Place(path, line), path.name) for line, cells in rows if _names(cells) != header]


def _table(path: Path) -> tuple[list[str], list[Row]]:
    """The header, under whichever delimiter shows one, and the rows below it."""
    for delimiter in DELIMITERS:
        found = None
        with suppress(Unsplit):
            opening = islice(read_rows(path, delimiter), LOOK_AHEAD)
            found = next((row for row in opening if {"metric", "value"} <= {*_names(row[1])}), None)
        if found:
            return _names(found[1]), [row for row in read_rows(path, delimiter) if row[0] > found[0]]
    return [], []


def _names(cells: list[str]) -> list[str]:
    return [respell(cell.strip(), _COLUMNS) or cell.strip() for cell in cells]


def _number(header: list[str], cells: list[str], place: Place, file: str) -> Number:
    if any(map(str.strip, cells[len(header) :])):
        raise place.error("more cells than headings. Put text with a comma in quotes.")
    # A column without a name is a margin, or holds the row numbers that pandas and R write.
    named = zip(header, map(str.strip, cells), strict=False)
    where = {name: text for name, text in named if text and name not in ("", *REMARKS)}
    metric, source = where.pop("metric", ""), where.pop("source", file)
    for name in ("prior_variance", "sebr_lambda", "seed", "epsilon", "steps", "samples", "images"):
        if name in where and where[name] != WITH_PENALTY:  # Or the row would match no result, and vanish.
            _decimal(where[name], place)
    metric = respell(metric, METRICS) or metric
    # A layer's norm and its bound are columns of history.csv.
    if metric not in METRICS and not re.fullmatch(r"(norm|bound)_\d+", metric):
        raise place.error(f"there is no metric '{metric}'. {suggest(metric, METRICS)}")
    value, spread = _decimal(where.pop("value", ""), place), where.pop("spread", "")
    if metric in ACCURACIES and not 0 <= value <= 1:
        raise place.error(f"{metric} is {value}. Give accuracies as fractions, from 0 to 1.")
    return Number(source, metric, where, value, _decimal(spread, place) if spread else None)


def _decimal(text: str, place: Place) -> Decimal:
    with suppress(InvalidOperation):  # Papers set a minus as U+2212.
        if (number := Decimal(text.replace(",", ".").replace("\u2212", "-"))).is_finite():
            return number
    raise place.error(f"'{text}' is not a number.")
