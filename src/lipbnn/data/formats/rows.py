"""The rows of a CSV file as spreadsheets and scripts write it, and which of its columns hold what."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import multimode

from lipbnn.data.packed import DAMAGE, open_unpacked
from lipbnn.errors import LipbnnError
from lipbnn.settings.base import respell

DELIMITERS = "\t;|, "
"""In this order, because a file with semicolons may have a decimal comma in every cell."""
LABELS = ("label", "labels", "class", "target", "category", "digit", "y")
ROW_NUMBERS = ("id", "index", "#", "unnamed: 0")
LOOK_AHEAD = 50

Row = tuple[int, list[str]]
"""A line number and the line's cells."""


@dataclass(frozen=True)
class Columns:
    delimiter: str
    first_line: int
    """No data lies above this line."""
    header: list[str] | None
    width: int
    label: int
    pixels: list[int]
    unused: tuple[str, ...] = ()
    """The names of columns that hold something else, such as a file name."""

    def name(self, column: int) -> str:
        return f"'{self.header[column].strip()}'" if self.header else str(column + 1)


def data_rows(path: Path, columns: Columns) -> Iterator[Row]:
    """Files that were joined end to end repeat their header."""
    for line, cells in _rows(path, columns.delimiter):
        if line >= columns.first_line and cells[: columns.width] != columns.header:
            yield line, cells


def find_columns(path: Path, label_column: str | None) -> Columns:
    delimiter, rows = _opening(path)
    # Titles and notes above the table fill few of its columns.
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in rows]
    rows = [row for row, count in zip(rows, filled, strict=True) if count > max(multimode(filled)) / 2]
    for line, cells in rows:
        names = [cell.strip() for cell in cells]
        if (label := _named_label(names, label_column)) is not None:
            return _with_header(delimiter, line, cells, label)
        # A title with commas in it can be as wide as a narrow table, so only numbers end the search.
        if sum(map(is_number, cells)) > len(cells) / 2:
            break

    line, cells = rows[0]
    position = int(label_column) if label_column and re.fullmatch(r"-?\d+", label_column) else 0
    if not 0 < abs(position) <= len(cells):
        sought = (
            f"the name or position '{label_column}'" if label_column else f"a name such as {', '.join(LABELS[::2])}"
        )
        raise LipbnnError(
            f"no column has {sought}; line {line} runs from '{cells[0][:20]}' to '{cells[-1][:20]}'. Under `data`, "
            "set `label_column` to the name of the labels' column, or to its position: 1 is the first, -1 the last."
        )
    label = position - 1 if position > 0 else len(cells) + position
    pixels = [column for column in range(len(cells)) if column != label]
    if any(is_number(cells[column]) for column in pixels) and not _counts_up(cells):
        return Columns(delimiter, line, None, len(cells), label, pixels)
    return _with_header(delimiter, line, cells, label)


def is_number(cell: str) -> bool:
    with suppress(ValueError):
        float(cell.replace(",", "."))
        return True
    return False


def _counts_up(cells: list[str]) -> bool:
    """Whether this is the header that pandas gives to columns without names."""
    numbers = [cell for cell in cells if cell]
    return numbers == [str(column) for column in range(len(numbers))]


def _named_label(names: list[str], label_column: str | None) -> int | None:
    if label_column and is_number(label_column):
        if not _counts_up(names) or label_column not in names:
            return None
        if label_column != "0":
            raise LipbnnError(f"label_column {label_column} could be a name or a position. Name that column 'label'.")
    numbers = [name for name in names if is_number(name)]
    if len(set(numbers)) < len(numbers):
        return None  # No header, but an image of a class such as 'y'.
    found = [column for column, name in enumerate(names) if respell(name, [label_column] if label_column else LABELS)]
    if len(found) > 1:
        raise LipbnnError(
            f"the columns '{names[found[0]]}' and '{names[found[1]]}' could both hold the labels. "
            "Under `data`, set `label_column` to one of them."
        )
    return found[0] if found else None


def _with_header(delimiter: str, line: int, header: list[str], label: int) -> Columns:
    """Columns without a name in front of the table are a margin, or the row numbers that pandas and R write."""
    names = [cell.strip().lower() for cell in header]
    start = next(column for column, name in enumerate(names) if name)
    pixels = [column for column in range(start, len(names)) if column != label and names[column] not in ROW_NUMBERS]
    numbered = [column for column in pixels if re.search(r"\d", names[column])]
    unused: tuple[str, ...] = ()
    if len(numbered) > len(pixels) / 2:
        unused = tuple(header[column] for column in sorted(set(pixels) - set(numbered)))
        pixels = numbered
    # Tools that sort columns by name put pixel10 before pixel2.
    parts = {column: re.split(r"(\d+)", names[column]) for column in pixels}
    if len({tuple(part[::2]) for part in parts.values()}) == 1 and len(parts[pixels[0]]) == 3:
        pixels.sort(key=lambda column: int(parts[column][1]))
    return Columns(delimiter, line + 1, header, len(header), label, pixels, unused)


def _opening(path: Path) -> tuple[str, list[Row]]:
    """The first delimiter that splits most of the first rows, and those rows."""
    for delimiter in DELIMITERS:
        # With the wrong delimiter a whole line is one cell, which may be longer than the csv module allows.
        with suppress(_Unsplit):
            rows = [(line, _trimmed(cells)) for line, cells in islice(_rows(path, delimiter), LOOK_AHEAD)]
            if sum(len(cells) > 2 for _, cells in rows) > len(rows) / 2:
                return delimiter, rows
    raise LipbnnError(
        "there is no table in it. Give each image a row, with its label and pixels separated by commas, "
        "semicolons or tabs."
    )


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max(column for column, cell in enumerate(cells) if cell.strip()) + 1]


class _Unsplit(LipbnnError):
    """The csv module gave up on a line."""


def _rows(path: Path, delimiter: str) -> Iterator[Row]:
    """All rows but the blank ones."""
    try:
        with io.TextIOWrapper(open_unpacked(path), encoding="utf-8-sig", newline="") as text:
            lines = (line.removeprefix("# ") for line in text)  # numpy.savetxt puts this before the header.
            reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
            for cells in reader:
                if any(map(str.strip, cells)):
                    yield reader.line_num, cells
    except UnicodeDecodeError as error:
        raise LipbnnError("the text is not UTF-8. Save it as 'CSV UTF-8'.") from error
    except csv.Error as error:
        raise _Unsplit(f"line {reader.line_num} cannot be split ({error}). Look for an unclosed quote.") from error
    except DAMAGE as error:
        raise LipbnnError(f"it cannot be read ({error}). Copy or save it again.") from error
