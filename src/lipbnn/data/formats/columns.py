"""Which columns of a CSV hold what, and in which order."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, permutations, product
from pathlib import Path
from statistics import multimode

from lipbnn.data.classes import MANY
from lipbnn.data.csv_rows import DELIMITERS, LOOK_AHEAD, Row, Unsplit, read_rows
from lipbnn.data.formats import HELD_OUT, SPLIT, TRAIN, is_named, listed
from lipbnn.data.shapes import FEATURES_OR_PIXELS
from lipbnn.errors import LipbnnError
from lipbnn.settings.base import respell
from lipbnn.settings.data import Reading

LABELS = ("label", "labels", "class", "target", "category", "digit", "y")
ROW_NUMBERS = ("id", "index", "#", "unnamed: 0")
SMALL = 64
"""A table with fewer columns than an image of 8×8 is one of pixels only if their names say so."""


class NoLabels(LipbnnError):
    """No column is the one for the labels."""


@dataclass(frozen=True)
class Columns:
    delimiter: str
    first_line: int
    """No data lies above this line."""
    header: list[str] | None
    width: int
    label: int
    """-1 if there is none."""
    values: list[int]
    """The columns of the pixels or features, in the order in which they are read."""
    grid: tuple[int, ...] = ()
    """How far each number counts, if each name has several, as `3x7` has."""
    splits: tuple[int, ...] = ()
    """The columns that seem to say which part each row is in."""
    corrected: bool = False
    notes: tuple[str, ...] = ()

    def name(self, column: int) -> str:
        name = self.header[column].strip() if self.header else ""
        return f"'{name}'" if name else str(column + 1)


def data_rows(path: Path, columns: Columns) -> Iterator[Row]:
    """Files that were joined end to end repeat their header."""
    for line, cells in read_rows(path, columns.delimiter):
        if line >= columns.first_line and cells[: columns.width] != columns.header:
            yield line, cells


def find_columns(path: Path, reading: Reading, labelled: bool = True) -> Columns:
    delimiter, opening = _opening(path)
    columns = _find_label(delimiter, opening, reading.label_column, labelled)
    rows = [cells for _, cells in islice(data_rows(path, columns), LOOK_AHEAD)]
    seen = {
        column: [cells[column].strip() for cells in rows if column < len(cells) and cells[column].strip()]
        for column in columns.values
    }
    if columns.header:
        if labelled and not reading.label_column:
            _check_no_rival(columns, columns.header, seen)
        splits = tuple(column for column in seen if _is_split(columns.header[column].strip(), {*seen[column]}))
        columns = _by_name(replace(columns, splits=splits), columns.header, reading)
    notes = list(columns.notes)
    if above := [line for line, _ in opening if line < columns.first_line][: -1 if columns.header else None]:
        notes.append(f"These lines stand above the table, and are left out: {listed(above)}.")
    written = {column for column in seen if seen[column]} | _filled(columns.header or [])
    if unused := sorted(written - {columns.label, *columns.values}):
        names = [f"column {name}" if name.isdigit() else name for name in map(columns.name, unused)]
        notes.append(f"These columns are left out: {listed(names)}.")
    return replace(columns, notes=tuple(notes))


def _check_no_rival(columns: Columns, header: list[str], seen: dict[int, list[str]]) -> None:
    """A `class` or a `y` may be one measurement among others. It is the label only if no other column could be."""
    name = header[columns.label].strip()
    if respell(name, ("label", "labels")) or (respell(name, ["target"]) and columns.label == columns.width - 1):
        return
    families, rivals = Counter(map(_family, header)), []
    others = {
        column: cells for column, cells in seen.items() if header[column].strip().lower() not in ("", *ROW_NUMBERS)
    }
    is_at_an_end = len({column < columns.label for column in others}) == 1
    for column, cells in others.items():
        in_series = re.search(r"\d", header[column]) and families[_family(header[column])] > 1
        numbers = {as_number(cell) for cell in cells if is_number(cell)}
        is_quantity = any(number % 1 for number in numbers) or (is_at_an_end and len(numbers) > MANY)
        is_measured = is_quantity or (in_series and not is_named(header[column], ("label", "class", "target")))
        if len({*cells}) < len(cells) and not is_measured:
            rivals.append(columns.name(column))
    if rivals:
        raise LipbnnError(
            f"it is unclear whether the labels are in '{name}' or in another column: {listed(rivals)}. "
            "Under `data`, set `label_column` to the name of the labels' column."
        )


def _is_split(name: str, cells: set[str]) -> bool:
    says_part = all(not is_number(cell) and is_named(cell, (*TRAIN, *HELD_OUT)) for cell in cells)
    return 0 < len(cells) <= 3 and (says_part or bool(SPLIT.fullmatch(name)))


def _family(name: str) -> str:
    """What `pixel1` and `pixel2` share."""
    return re.sub(r"\d+", "0", name.strip().lower())


def _find_label(delimiter: str, rows: list[Row], label_column: str | None, labelled: bool) -> Columns:
    """The header, if there is one, and the labels' column. All other columns count as values."""

    def table(line: int, cells: list[str], label: int, is_header: bool) -> Columns:
        others = [column for column in range(len(cells)) if column != label]
        return Columns(delimiter, line + is_header, cells if is_header else None, len(cells), label, others)

    def recurs(cells: list[str], label: int) -> bool:
        return any(other != cells and other[label : label + 1] == [cells[label]] for _, other in rows)

    # Titles and notes above the table fill few of its columns.
    filled = [len(_filled(cells)) for _, cells in rows]
    rows = [row for row, count in zip(rows, filled, strict=True) if count > max(multimode(filled)) / 2]
    for line, cells in rows:
        if (label := _named_label([cell.strip() for cell in cells], label_column)) is not None:
            if not label_column and sum(map(is_number, cells)) == len(cells) - 1 and recurs(cells, label):
                break  # No header, but an example of a class such as 'y'.
            return table(line, cells, label, is_header=True)
        # A title with commas in it can be as wide as a narrow table, so only numbers end the search.
        if sum(map(is_number, cells)) > len(cells) / 2:
            break

    line, cells = rows[0]
    position = int(label_column) if label_column and re.fullmatch(r"-?\d{1,9}", label_column) else 0
    is_position = 0 < abs(position) <= len(cells)
    if labelled and not is_position:
        sought = (
            f"the name or position '{label_column}'" if label_column else f"a name such as {', '.join(LABELS[::2])}"
        )
        raise NoLabels(
            f"no column has {sought}; line {line} runs from '{cells[0][:20]}' to '{cells[-1][:20]}'. Under `data`, "
            "set `label_column` to the name of the labels' column, or to its position: 1 is the first, -1 the last."
        )
    label = (position - (position > 0)) % len(cells) if is_position else -1
    numbers = [as_number(cell) for at, cell in enumerate(cells) if at != label and is_number(cell)]
    is_header = _counts_up(cells) or not numbers
    rising = len(numbers) > 2 and numbers == sorted({*numbers})
    if rising and not (is_header or is_number(cells[label]) or recurs(cells, label)):
        raise LipbnnError(
            f"line {line} may be an example, or a header with numbers for names. "
            f"If it is a header, set `label_column` under `data` to '{cells[label]}'. If not, add one."
        )
    return table(line, cells, label, is_header)


def _filled(cells: list[str]) -> set[int]:
    return {column for column, cell in enumerate(cells) if cell.strip()}


def as_number(cell: str) -> float:
    return float(cell.replace(",", "."))


def is_number(cell: str) -> bool:
    with suppress(ValueError):
        as_number(cell)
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
        return None  # A header repeats no number.
    found = [column for column, name in enumerate(names) if respell(name, [label_column] if label_column else LABELS)]
    if len(found) > 1:
        raise LipbnnError(
            f"the columns '{names[found[0]]}' and '{names[found[1]]}' could both hold the labels. "
            "Under `data`, set `label_column` to one of them."
        )
    return found[0] if found else None


def _by_name(columns: Columns, header: list[str], reading: Reading) -> Columns:
    """Columns without a name in front of the table are a margin, or the row numbers that pandas and R write."""
    names = [cell.strip().lower() for cell in header]
    start = min(_filled(names))
    values = [column for column in columns.values if column >= start and names[column] not in ROW_NUMBERS]
    if not values:
        raise LipbnnError("there is no column besides the labels. Give each pixel or feature a column.")
    if reading.features:
        return replace(columns, values=values)
    numbered = [column for column in values if re.search(r"\d", names[column])]
    pixels = numbered if len(numbered) > len(values) / 2 else values
    named_so = re.search(r"^(p|px|.*pix.*)?[\W_]*\d+$|\d\D+\d", names[pixels[0]])
    plain = pixels is numbered and (len(pixels) >= SMALL or named_so or reading.image_shape)
    if reading.features is None and not plain:
        shown = ", ".join(map(columns.name, values[:3]))
        raise LipbnnError(f"columns such as {shown} are not named like pixels. {FEATURES_OR_PIXELS}")
    return _in_order(replace(columns, values=pixels), names)


def _in_order(columns: Columns, names: list[str]) -> Columns:
    """Tools that sort columns by name put pixel10 before pixel2. Names that differ only in numbers are put right."""
    families = defaultdict(list)
    for column in columns.values:
        families[_family(names[column])].append(column)
    numbers = {column: [int(n[:20]) for n in re.findall(r"\d+", names[column])] for column in columns.values}
    moved: dict[int, int] = {}
    for family in families.values():
        keys = [numbers[column] for column in family]
        # `x1_y0` may rightly come before `x0_y1`: any of the numbers may be the one that runs fastest.
        orders = ([[key[i] for i in order] for key in keys] for order in permutations(range(min(3, len(keys[0])))))
        if not any(order == sorted(order) for order in orders):
            moved |= dict(zip(family, sorted(family, key=numbers.__getitem__), strict=True))
    values = [moved.get(column, column) for column in columns.values]
    counts = [len(set(place)) for place in zip(*numbers.values(), strict=True)] if len(families) == 1 else []
    grid = tuple(count for count in counts if count > 1)
    corrected = bool(moved) and len(counts) != 1
    note = f"The pixels are put in the order of their columns' numbers: {', '.join(map(columns.name, values[:3]))}, …"
    return replace(columns, values=values, grid=grid, corrected=corrected, notes=(note,) if corrected else ())


def _opening(path: Path) -> tuple[str, list[Row]]:
    """The first delimiter that splits most of the first rows in three, or failing that in two, and those rows."""
    fault = None
    for fewest, delimiter in product((3, 2), DELIMITERS):
        try:
            rows = [
                (line, cells[: max(_filled(cells)) + 1])
                for line, cells in islice(read_rows(path, delimiter), LOOK_AHEAD)
            ]
            if sum(len(cells) >= fewest for _, cells in rows) > len(rows) / 2:
                return delimiter, rows
        except Unsplit as error:
            fault = error
    raise fault or LipbnnError(
        "there is no table in it. Give each example a row, with its label and values separated by commas, "
        "semicolons or tabs."
    )
