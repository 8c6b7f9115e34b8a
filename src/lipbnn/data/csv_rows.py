"""The rows of a CSV file as spreadsheets and scripts write it. Data and published numbers are both read here."""

import csv
import io
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from lipbnn.data.packed import DAMAGE, open_unpacked
from lipbnn.errors import LipbnnError

DELIMITERS = "\t;|, "
"""In the order in which they are tried, because a file with semicolons may have a decimal comma in every cell."""
LOOK_AHEAD = 50
"""The header is among this many rows."""
_END = "\uffff"
"""No character of any text. Put after the last line, it shows an open quote, which would swallow rows in silence."""

Row = tuple[int, list[str]]
"""A line number and the line's cells."""


class Unsplit(LipbnnError):
    """A line cannot be split. With the wrong delimiter it is one cell, which may be longer than `csv` allows."""


def read_rows(path: Path, delimiter: str) -> Iterator[Row]:
    """All rows but the blank ones. Errors do not name the file."""
    line = 1
    try:
        with io.TextIOWrapper(open_unpacked(path), encoding="utf-8-sig", newline="") as file:
            lines = (text.removeprefix("# ") for text in file)  # numpy.savetxt puts this before the header.
            reader = csv.reader(chain(lines, [_END]), delimiter=delimiter, skipinitialspace=True)
            for cells in reader:
                if cells == [_END]:
                    return
                if cells and cells[-1].endswith(_END):
                    raise csv.Error("it runs to the end of the file")
                if any(map(str.strip, cells)):
                    yield line, cells
                line = reader.line_num + 1
    except UnicodeDecodeError as error:
        raise LipbnnError("the text is not UTF-8. Save it as 'CSV UTF-8'.") from error
    except csv.Error as error:
        raise Unsplit(f"line {line} cannot be split ({error}). Look for a quote that is never closed.") from error
    except DAMAGE as error:
        raise LipbnnError(f"it cannot be read ({error}). Copy or save it again.") from error
