"""CSV files in which text stays text: a spreadsheet runs none of it, and pandas takes none of it for a number."""

import re
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from lipbnn import columns, migrations
from lipbnn.files import atomic_path, unreadable

# Apostrophes in front of a formula are escaped too, so that escaping can be undone.
_FORMULA = re.compile(r"'*(\t|\s*[=+@-])")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def write_csv(path: Path, frame: pd.DataFrame) -> None:
    """Write `frame` without its index. Text that a spreadsheet would run gets an apostrophe in front."""
    with atomic_path(path) as scratch:
        _map_text(frame, _escape).to_csv(scratch, index=False, lineterminator="\n", encoding="utf-8")


def read_csv(
    path: Path, text: Iterable[str] = (), required: Iterable[str] = (), rows: int | None = None
) -> pd.DataFrame:
    """Read what `write_csv` wrote. Only an empty cell is missing; the `text` columns stay text.

    If `run` is `required`, the columns get the names that they have within lipbnn.
    """
    required = list(required)
    try:
        frame = pd.read_csv(
            path,
            dtype={_escape(column): str for column in text},
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
            nrows=rows,
        )
        if "run" in required and "run" in frame:
            frame = _as_within(frame)
        if absent := [column for column in required if column not in frame]:
            raise ValueError(f"it has no column '{absent[0]}'")
    except (OSError, ValueError, EOFError, zlib.error) as error:
        raise unreadable(path, error) from error
    return _map_text(frame, _unescape)


def _as_within(rows: pd.DataFrame) -> pd.DataFrame:
    """Undoes `columns.as_written`, and adds the tags that the first release lacked. Axes stand before `run`."""
    written = columns.as_written(f"grid.{axis}" for axis in list(rows)[: list(rows).index("run")])
    rows = rows.rename(columns={outside: inside for inside, outside in written.items()})
    if {"attack", "epsilon"} <= set(rows):
        migrations.add_threat_columns(rows)
    return rows


def _is_formula(text: str) -> bool:
    return bool(_FORMULA.match(text)) and not _NUMBER.fullmatch(text)


def _escape(text: str) -> str:
    # Before Python 3.13 a lone carriage return is not quoted, and would start a new row.
    text = re.sub(r"\r\n?", "\n", text)
    return f"'{text}" if _is_formula(text) else text


def _unescape(text: str) -> str:
    return text[1:] if text.startswith("'") and _is_formula(text[1:]) else text


def _map_text(frame: pd.DataFrame, change: Callable[[str], str]) -> pd.DataFrame:
    def changed(value: Any) -> Any:
        return change(value) if isinstance(value, str) else value

    frame = frame.rename(columns=changed)
    for position, (_, column) in enumerate(list(frame.items())):
        if column.dtype.kind == "O" and any(changed(text) != text for text in column.dropna().unique()):
            frame.isetitem(position, column.map(changed))
    return frame
