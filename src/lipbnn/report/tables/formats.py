"""A table as CSV, Markdown, HTML and terminal text. In each, whatever a user wrote stays text."""

import html
import re
from collections.abc import Callable

import pandas as pd

from lipbnn.report.labels import MINUS, MISSING, TRIAL, joined
from lipbnn.report.tables.table import Cell, Column, Table


def one_line(text: str) -> str:
    """Without line breaks or control characters, which would end a row or drive a terminal."""
    return re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", text).strip()


def escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]|~$#])", r"\\\1", html.escape(one_line(text), quote=False))


def repeats(table: Table) -> list[int]:
    """For each row, how many of its first labels are those of the row above. The last label is always printed."""
    last = max(table.stub - 1, 0)
    pairs = zip(table.rows, table.rows[1:], strict=False)
    return [0, *(next((i for i in range(last) if row[i] != above[i]), last) for above, row in pairs)]


def blocks(table: Table) -> list[int]:
    """The rows above which the outermost changing label changes, unless it does so in every row."""
    repeated = repeats(table)[1:]
    return [row for row, count in enumerate(repeated, 1) if count == min(repeated) < max(repeated)]


def printed(table: Table, cell: Callable[[Cell, Column], str], heading: Callable[[str, Column], str]) -> pd.DataFrame:
    """The table in the markup of some format, for pandas to lay out."""
    rows = [
        [cell(Cell("") if index < repeated else one, table.columns[index]) for index, one in enumerate(row)]
        for repeated, row in zip(repeats(table), table.rows, strict=False)
    ]
    titles = [heading(column.title, column) for column in table.columns]
    groups = [column.group and heading(column.group, Column("")) for column in table.columns]
    return pd.DataFrame(rows, columns=pd.MultiIndex.from_arrays([groups, titles]) if any(groups) else titles)


def to_markdown(table: Table, level: int = 3) -> str:
    def shown(cell: Cell, _: Column) -> str:
        return f"**{escape_markdown(str(cell))}**" if cell.mark else escape_markdown(str(cell))

    lines = [
        [escape_markdown(str(column)) for column in table.columns],
        ["---:" if column.kind == "number" else "---" for column in table.columns],
        *printed(table, shown, lambda text, _: text).to_numpy().tolist(),
    ]
    body = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    title = f"{'#' * level} {escape_markdown(table.title)}" * bool(level)
    return joined(title, body, escape_markdown(table.caption), by="\n\n") + "\n"


def to_frame(table: Table) -> pd.DataFrame:
    """For CSV. Every row has all its labels, and spreads and notes have their own columns, so numbers are numbers."""

    def number(text: str) -> str:
        return "" if text == MISSING else text.replace(MINUS, "-").replace("∞", "inf").removeprefix("+")

    columns = []
    for column, cells in zip(table.columns, zip(*table.rows, strict=True), strict=True):
        columns.append([str(column), *(number(c.text) if column.kind == "number" else c.text for c in cells)])
        if any(cell.spread for cell in cells):
            columns.append([f"{column} (spread)", *(cell.spread for cell in cells)])
        if any(cell.note for cell in cells):
            columns.append([f"{column} (note)", *(cell.note for cell in cells)])
    if table.trial:  # A comment line would break other readers of the file.
        columns.append(["Trial", *["not a result"] * len(table.rows)])
    header, *rows = zip(*columns, strict=True)
    return pd.DataFrame(rows, columns=list(header), dtype=object)


def to_html(table: Table) -> str:
    """A bare `<table>`, which the report gives its caption and style. A narrow cell breaks before its spread."""

    def element(text: str, column: Column, mark: str = "") -> str:
        content = html.escape(one_line(text)).replace("± ", "±\u00a0")
        return f'<div class="{joined(column.kind, mark, by=" ")}">{f"<b>{content}</b>" if mark else content}</div>'

    frame = printed(table, lambda cell, column: element(str(cell), column, cell.mark), element)
    for row in blocks(table):
        frame.iloc[row, -1] = str(frame.iloc[row, -1]).replace('class="', 'class="block ', 1)
    markup = frame.to_html(index=False, escape=False, border=0)
    return markup.replace("<thead>", f"<caption>{TRIAL}</caption>" * table.trial + "<thead>", 1) + "\n"


def to_text(table: Table) -> str:
    widths = {
        column: max(len(one_line(str(text))) for text in (column.title, *cells)) * (column.kind != "number")
        for column, cells in zip(table.columns, zip(*table.rows, strict=True), strict=True)
    }

    def padded(text: object, column: Column) -> str:
        """pandas aligns to the right, which suits only numbers."""
        return one_line(str(text)).ljust(widths.get(column, 0))

    frame = printed(table, padded, padded)
    lines = frame.to_string(index=False).splitlines()
    return "\n".join([one_line(table.title), *[TRIAL] * table.trial, "", *(line.rstrip() for line in lines)])
