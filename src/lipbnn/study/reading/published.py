"""Reading a CSV of published numbers. Planning reads it too, so that a fault in it costs no training."""

import csv
import io
import re
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Any, NamedTuple

from lipbnn.errors import LipbnnError
from lipbnn.settings.base import suggest
from lipbnn.settings.metrics import ACCURACIES, METRICS
from lipbnn.study.reading.places import Place


class Number(NamedTuple):
    source: str
    metric: str
    where: dict[str, str]
    """Columns of `metrics.csv` with the values that they must have."""
    value: Decimal
    """A decimal, because its digits say how it was rounded."""
    spread: Decimal | None


def read_numbers(path: Path) -> list[Number]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise LipbnnError(f"Cannot read the published numbers in {path} as UTF-8 text: {error}.") from error
    delimiter = ";" if ";" in text.partition("\n")[0] else ","
    reader = csv.DictReader(io.StringIO(text), delimiter=delimiter, restval="")
    try:
        if not {"metric", "value"} <= {column.strip() for column in reader.fieldnames or ()}:
            raise LipbnnError(f"{path} needs the columns `metric` and `value` in its first line.")
        return [_number(row, path, reader.line_num) for row in reader if any(row.values())]
    except csv.Error as error:
        raise Place(path, reader.line_num).error(f"{error}. Look for a quote that is never closed.") from None


def _number(row: dict[Any, Any], path: Path, line: int) -> Number:
    place = Place(path, line)
    if None in row:
        raise place.error("more cells than headings. Put text with a comma in quotes.")
    where = {column.strip(): text.strip() for column, text in row.items() if text.strip()}
    metric, source = where.pop("metric", ""), where.pop("source", path.name)
    # A layer's norm and its bound are columns of history.csv.
    if metric not in METRICS and not re.fullmatch(r"(norm|bound)_\d+", metric):
        raise place.error(f"there is no metric '{metric}'. {suggest(metric, METRICS)}")
    value, spread = _decimal(where.pop("value", ""), place), where.pop("spread", "")
    if metric in ACCURACIES and not 0 <= value <= 1:
        raise place.error(f"{metric} is {value}. Give accuracies as fractions, from 0 to 1.")
    return Number(source, metric, where, value, _decimal(spread, place) if spread else None)


def _decimal(text: str, place: Place) -> Decimal:
    try:
        if (number := Decimal(text.replace(",", ".") if text.count(",") == 1 else text)).is_finite():
            return number
    except InvalidOperation:
        pass
    raise place.error(f"'{text}' is not a number.")
