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
from lipbnn.data.formats import HELD_OUT, Part, Survey, is_named, listed, mentions, twins, visible
from lipbnn.data.formats.columns import Columns, NoLabels, as_number, data_rows, find_columns, is_number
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


def survey(path: Path, reading: Reading, test_only: bool) -> Survey:
    def part(file: Path, columns: Columns) -> Part:
        with _named(file, path):
            written = _label_cells(file, columns)
            shape = arranged_shape((len(written), len(columns.values)), reading)
            if len(columns.grid) == 2 and not reading.image_shape and {*columns.grid} != {shape[-1]}:
                raise LipbnnError(
                    f"the columns' names count {spell(columns.grid)} pixels, which is no square. "
                    "Under `data`, set `image_shape` to [height, width]."
                )
        # A feature may vary little around a large value, which single precision would flatten.
        dtype, named = np.float64 if reading.features else np.float32, _named(file, path)
        images = named(lambda: arrange(_values(file, columns, shape[0], dtype), reading))
        return Part(shape, images, named(lambda: _labels(written)))

    present = [file for file in visible(path) if NAME.search(file.name)] if path.is_dir() else [path]
    tables = _test_table(present, reading) if test_only else _tables(path, present, reading)
    first = next(iter(tables.values()))
    held_out = [file.name for file in present if file not in tables and is_named(file.name, HELD_OUT)]
    return Survey(
        [*tables],
        [part(file, columns) for file, columns in tables.items()],
        [note if file == path else f"{file.name}: {note}" for file in tables for note in tables[file].notes],
        signs_of_split=held_out + [f"the column {first.name(column)}" for column in first.splits],
        flat=True,
        columns=[*map(first.name, first.values)],
        label_column="" if test_only else first.name(first.label),
        corrected=any(columns.corrected for columns in tables.values()),
    )


def _files(tables: list[Path]) -> list[Path]:
    train, test = ([file for file in tables if mentions(file, part)] for part in ("train", "test"))
    if not train:
        train, test = twins(tables)
    if len(train) != 1 or len(test) > 1 or train == test:
        raise LipbnnError(
            f"it is unclear which to read of: {listed([file.name for file in tables])}. "
            "Name one file, or keep one with the word 'train' in its name and one with 'test'."
        )
    return train + test


def _test_table(tables: list[Path], reading: Reading) -> dict[Path, Columns]:
    file, *others = [file for file in tables if mentions(file, "test")] or tables
    if others:
        raise LipbnnError(f"it is unclear which to read of {file.name} and {others[0].name}. Name one file.")
    return {file: find_columns(file, reading, labelled=False)}


def _tables(path: Path, present: list[Path], reading: Reading) -> dict[Path, Columns]:
    """The training file, then any test file, each with its columns."""
    train, *tests = _files(present) if path.is_dir() else present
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


def _label_cells(file: Path, columns: Columns) -> dict[int, str]:
    """By line. A CSV does not state its length, so this counts its rows too, but no further than the limit."""
    labels = {}
    for line, cells in islice(data_rows(file, columns), limits.PIXEL_VALUES // len(columns.values) + 1):
        if len(cells) < columns.width or any(map(str.strip, cells[columns.width :])):
            raise LipbnnError(
                f"line {line} has {len(cells)} cells, but the table has {columns.width} columns. "
                "Mend or remove the line; if numbers have decimal commas, separate the cells with semicolons."
            )
        labels[line] = label = cells[columns.label].strip()
        if label.count(columns.delimiter) >= columns.width - 1 and len(label.splitlines()) > 1:
            raise LipbnnError(f"the label in line {line} runs on into the next row. Close its quote.")
    if not labels:
        raise LipbnnError("there are no rows under the header. Give each example a row.")
    return labels


@contextmanager
def _named(file: Path, path: Path) -> Iterator[None]:
    try:
        yield
    except LipbnnError as error:
        raise LipbnnError(str(error) if file == path else f"in {file.name}, {error}") from error


def _values(file: Path, columns: Columns, rows: int, dtype: type) -> np.ndarray:
    values: np.ndarray = np.empty((rows, len(columns.values)), dtype)
    doubts: dict[str, str] = {}  # For each of point and comma, a number in which it might group thousands.
    decimal: set[str] = set()
    for row, (line, cells) in zip(values, data_rows(file, columns), strict=False):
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
    return values


def _numbers(cells: list[str], line: int, columns: Columns) -> np.ndarray:
    with suppress(ValueError):
        if np.isfinite(values := np.array(cells, np.float64)).all():
            return values
    numbers = [as_number(cell) if is_number(cell) else math.nan for cell in cells]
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
    return np.array([label if words else as_number(label) for label in by_line.values()])
