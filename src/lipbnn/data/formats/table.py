"""A CSV with a label column and one column per pixel or feature, or a folder with one to train and one to test on."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

import numpy as np

from lipbnn.data.extent import spell
from lipbnn.data.formats import Part, Stored, Survey, listed, mentions, twins, visible
from lipbnn.data.formats.columns import Columns, NoLabels, data_rows, find_columns, is_number
from lipbnn.data.shapes import arrange, arranged_shape
from lipbnn.errors import LipbnnError
from lipbnn.settings import limits
from lipbnn.settings.data import Reading

NAME = re.compile(r"\.(csv|tsv|txt)(\.gz)?$", re.IGNORECASE)
GAPS = {"na", "n/a", "null", "none", "?", "-", "inf"}
"""Among labels that are numbers, these mark a gap, as do a spreadsheet's errors and any word that occurs once."""
SUMMARIES = {"total", "sum", "mean", "average"}

_MARKED = {".": re.compile(r"\S*\.\S*"), ",": re.compile(r"\S*,\S*")}
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")


def survey(path: Path, reading: Reading) -> Survey:
    tables, shapes, notes = _tables(path, reading), [], []
    for file, columns in tables.items():
        with _named(file, path):
            shapes.append(shape := arranged_shape((_count_rows(file, columns), len(columns.values)), reading))
            if len(columns.grid) == 2 and not reading.image_shape and {*columns.grid} != {shape[-1]}:
                raise LipbnnError(
                    f"the columns' names count {spell(columns.grid)} pixels, which is no square. "
                    "Under `data`, set `image_shape` to [height, width]."
                )
        notes += [note if file == path else f"{file.name}: {note}" for note in columns.notes]
    return Survey([*tables], shapes, notes, corrected=any(columns.corrected for columns in tables.values()))


def read(path: Path, reading: Reading) -> Stored:
    parts = []
    for file, columns in _tables(path, reading).items():
        with _named(file, path):
            # A feature may vary little around a large value, which single precision would flatten.
            values, labels = _read_file(file, columns, np.float64 if reading.features else np.float32)
            parts.append(Part(arrange(values, reading), labels))
    return Stored(parts, flat=True, columns=[*map(columns.name, columns.values)])


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    tables = [file for file in visible(path) if NAME.search(file.name)]
    train, test = ([file for file in tables if mentions(file, part)] for part in ("train", "test"))
    if not train:
        train, test = twins(tables)
    if len(train) != 1 or len(test) > 1 or train == test:
        raise LipbnnError(
            f"it is unclear which to read of: {listed([file.name for file in tables])}. "
            "Name one file, or keep one with the word 'train' in its name and one with 'test'."
        )
    return train + test


def _tables(path: Path, reading: Reading) -> dict[Path, Columns]:
    """The training file, then any test file, each with its columns."""
    train, *tests = _files(path)
    with _named(train, path):
        tables = {train: (first := find_columns(train, reading))}
    for test in tests:
        with _named(test, path):
            with suppress(NoLabels):
                tables[test] = find_columns(test, reading)
            if test not in tables or len(tables[test].values) == len(first.values) - 1:
                lacks = "is a column short, so perhaps it has no labels" if test in tables else "has no labels"
                raise LipbnnError(
                    f"the test file {lacks}. They are in column {first.name(first.label)} of {train.name}. "
                    f"Add them, or name {train.name} alone as the data set, and a part of it is set aside for testing."
                )
        ours, theirs = ([table.name(c).lower() for c in table.values] for table in (first, tables[test]))
        if ours != theirs and sorted(ours) == sorted(theirs):
            raise LipbnnError("the two files have their columns in different orders. Save both alike.")
        if ours != theirs and reading.features and first.header and tables[test].header:
            raise LipbnnError(f"only one file has {listed(sorted({*ours} ^ {*theirs}))}. Give both the same columns.")
    return tables


def _count_rows(file: Path, columns: Columns) -> int:
    """A CSV does not state its length. The rows are counted, but no further than the limit."""
    rows = sum(1 for _ in islice(data_rows(file, columns), limits.PIXEL_VALUES // len(columns.values) + 1))
    if not rows:
        raise LipbnnError("there are no rows under the header. Give each example a row.")
    return rows


@contextmanager
def _named(file: Path, path: Path) -> Iterator[None]:
    try:
        yield
    except LipbnnError as error:
        raise LipbnnError(str(error) if file == path else f"in {file.name}, {error}") from error


def _read_file(file: Path, columns: Columns, dtype: type) -> Part:
    values: np.ndarray = np.empty((_count_rows(file, columns), len(columns.values)), dtype)
    labels = {}
    doubts: dict[str, str] = {}  # For each of point and comma, a number in which it might group thousands.
    decimal: set[str] = set()
    for row, (line, cells) in zip(values, data_rows(file, columns), strict=False):
        if len(cells) < columns.width or any(map(str.strip, cells[columns.width :])):
            raise LipbnnError(
                f"line {line} has {len(cells)} cells, but the table has {columns.width} columns. "
                "Mend or remove the line; if numbers have decimal commas, separate the cells with semicolons."
            )
        labels[line] = cells[columns.label].strip()
        texts = [cells[column] for column in columns.values]
        row[:] = _numbers(texts, line, columns)
        text = " ".join(texts)
        for mark in (mark for mark in _MARKED if mark not in decimal and mark in text):
            marked = _MARKED[mark].findall(text)
            doubts.setdefault(mark, f"'{marked[0]}' in line {line}")
            if not all(map(_THOUSANDS.fullmatch, marked)):
                decimal.add(mark)
    if columns.delimiter == "," and "," not in doubts:
        decimal.add(".")
    for mark in sorted(doubts.keys() - decimal):
        raise LipbnnError(
            f"it is unclear whether {doubts[mark]} has decimals or thousands. Save numbers without grouping."
        )
    return Part(values, _labels(labels))


def _numbers(cells: list[str], line: int, columns: Columns) -> np.ndarray:
    with suppress(ValueError):
        if np.isfinite(values := np.array(cells, np.float64)).all():
            return values
    numbers = [float(cell.replace(",", ".")) if is_number(cell) else math.nan for cell in cells]
    for column, cell, number in zip(columns.values, cells, numbers, strict=True):
        if not math.isfinite(number):
            content = f"'{cell[:20]}'" if cell.strip() else "nothing"
            raise LipbnnError(
                f"line {line} has {content} in column {columns.name(column)}, where a number should be. "
                "Mend it, or remove the line or the column."
            )
    return np.array(numbers)


def _labels(by_line: dict[int, str]) -> np.ndarray:
    """As numbers if all are, so that 3, 03 and 3,0 are one class."""
    counts = Counter(label.lower() for label in by_line.values())
    words = {label for label in counts if not is_number(label)}
    no_class = {"", "nan", *(word for word in SUMMARIES if counts[word] == 1)}
    if len(words) < len(counts) / 2:
        no_class |= GAPS | {word for word in words if counts[word] == 1 or word.startswith("#")}
    for line, label in by_line.items():
        if label.lower() in no_class:
            found = f"'{label}' in place of a label" if label else "no label"
            raise LipbnnError(f"line {line} has {found}. Give it its class, or remove it.")
    return np.array([label if words else float(label.replace(",", ".")) for label in by_line.values()])
