"""A CSV with a label column and one column per pixel, or a folder with one for training and one for testing."""

import logging
import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

import numpy as np

from lipbnn.data import extent
from lipbnn.data.formats import Part, Stored, visible
from lipbnn.data.formats.rows import Columns, data_rows, find_columns, is_number
from lipbnn.data.shapes import arrange, arranged_shape
from lipbnn.errors import LipbnnError
from lipbnn.settings.data import Reading

NAME = re.compile(r"\.(csv|tsv|txt)(\.gz)?$", re.IGNORECASE)
GAPS = {"na", "n/a", "null", "none", "?", "-", "inf"}
"""Among labels that are numbers, these mark a gap, as do a spreadsheet's errors and any word that occurs once."""
SUMMARIES = {"total", "sum", "mean", "average"}

_MARKED = re.compile(r"\S*[.,]\S*")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")

log = logging.getLogger(__name__)


def files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    tables = [file for file in visible(path) if NAME.search(file.name)]
    train, test = (
        [file for file in tables if re.search(f"(?<![a-z]){part}", file.name.lower())] for part in ("train", "test")
    )
    if len(train) != 1 or len(test) > 1 or train == test:
        raise LipbnnError(
            f"it is unclear which to read of: {', '.join(file.name for file in tables)}. "
            "Name one file, or keep one with 'train' in its name and one with 'test'."
        )
    return train + test


def shapes(path: Path, reading: Reading) -> list[tuple[int, ...]]:
    found, names = [], []
    for file in files(path):
        with _named(file, path):
            columns = find_columns(file, reading.label_column)
            # A CSV does not state its length. The rows are counted, but no further than the limit.
            limit = extent.MAX_VALUES // max(1, len(columns.pixels)) + 1
            images = sum(1 for _ in islice(data_rows(file, columns), limit))
            if not images:
                raise LipbnnError("there are no rows under the header. Give each image a row.")
            found.append(arranged_shape((images, len(columns.pixels)), reading))
            names.append([columns.name(column) for column in columns.pixels])
    if names[0] != names[-1] and sorted(names[0]) == sorted(names[-1]):
        raise LipbnnError("the two files have their pixel columns in different orders. Save both alike.")
    return found


def read(path: Path, reading: Reading) -> Stored:
    parts = []
    for file in files(path):
        with _named(file, path):
            images, labels = _read_file(file, find_columns(file, reading.label_column))
            parts.append(Part(arrange(images, reading), labels))
    return Stored(parts)


@contextmanager
def _named(file: Path, path: Path) -> Iterator[None]:
    try:
        yield
    except LipbnnError as error:
        raise LipbnnError(str(error) if file == path else f"in {file.name}, {error}") from error


def _read_file(file: Path, columns: Columns) -> Part:
    if columns.unused:
        log.warning(
            "%s: these columns are not named like pixels, and are not used: %s.", file, ", ".join(columns.unused)
        )
    images, labels = [], {}
    doubt, has_fractions = "", False
    for line, cells in data_rows(file, columns):
        if len(cells) < columns.width or any(map(str.strip, cells[columns.width :])):
            raise LipbnnError(
                f"line {line} has {len(cells)} cells, but the table has {columns.width} columns. "
                "Mend or remove the line; if numbers have decimal commas, separate the cells with semicolons."
            )
        labels[line] = cells[columns.label].strip()
        pixels = [cells[column] for column in columns.pixels]
        images.append(_numbers(pixels, line, columns))
        if not has_fractions and re.search("[.,]", text := " ".join(pixels)):
            marked = _MARKED.findall(text)
            has_fractions = not all(map(_THOUSANDS.fullmatch, marked))
            doubt = doubt or f"'{marked[0]}' in line {line}"
    if doubt and not has_fractions:
        raise LipbnnError(f"it is unclear whether {doubt} has decimals or thousands. Save numbers without grouping.")
    return Part(np.stack(images), _labels(labels))


def _numbers(cells: list[str], line: int, columns: Columns) -> np.ndarray:
    with suppress(ValueError):
        if np.isfinite(values := np.array(cells, np.float64)).all():
            return values.astype(np.float32)
    numbers = [float(cell.replace(",", ".")) if is_number(cell) else math.nan for cell in cells]
    for column, cell, number in zip(columns.pixels, cells, numbers, strict=True):
        if not math.isfinite(number):
            content = f"'{cell[:20]}'" if cell.strip() else "nothing"
            raise LipbnnError(
                f"line {line} has {content} in column {columns.name(column)}, where a pixel's value should be. "
                "Mend it, or remove the line or the column."
            )
    return np.array(numbers, np.float32)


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
