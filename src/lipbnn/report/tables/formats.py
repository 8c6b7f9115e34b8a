"""A table as Markdown, CSV, HTML and terminal text. In each, whatever a user wrote stays text."""

import html
import re

import pandas as pd

from lipbnn.report.labels import MINUS, MISSING, TRIAL
from lipbnn.report.tables.table import Cell, Table


def one_line(text: str) -> str:
    """Without line breaks or control characters, which would end a row or drive a terminal."""
    return re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", text).strip()


def escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]|~$#])", r"\\\1", html.escape(one_line(text), quote=False))


def to_markdown(table: Table) -> str:
    def line(cells: list[str]) -> str:
        return f"| {' | '.join(cells)} |"

    def shown(cell: Cell) -> str:
        return f"**{escape_markdown(str(cell))}**" if cell.mark else escape_markdown(str(cell))

    lines = [
        line([escape_markdown(str(column)) for column in table.columns]),
        line(["---:" if column.kind == "number" else "---" for column in table.columns]),
        *(line([shown(cell) for cell in row]) for _, row in table.printed_rows()),
    ]
    return "\n\n".join([f"### {escape_markdown(table.title)}", "\n".join(lines), escape_markdown(table.caption)]) + "\n"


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
    """A bare `<table>`, which the report gives its caption and style."""

    def element(tag: str, text: str, *classes: str, attributes: str = "") -> str:
        names = " ".join(filter(None, classes))
        attributes += f' class="{names}"' if names else ""
        return f"<{tag}{attributes}>{html.escape(one_line(text))}</{tag}>"

    kinds = ["" if column.kind == "number" else "text" for column in table.columns]
    lines = ["<table>", *[element("caption", TRIAL)] * table.trial, "<thead>"]
    if any(column.group for column in table.columns):
        groups = [element("th", group, attributes=f' colspan="{span}"') for group, span in table.groups]
        lines.append(f"<tr>{''.join(groups)}</tr>")
    titles = [element("th", c.title, k, attributes=' scope="col"') for c, k in zip(table.columns, kinds, strict=True)]
    lines += [f"<tr>{''.join(titles)}</tr>", "</thead>", "<tbody>"]
    for opens_block, row in table.printed_rows():
        labels = [element("th", str(cell), "text", attributes=' scope="row"') for cell in row[: table.stub]]
        cells = [element("td", str(row[i]), kinds[i], row[i].mark) for i in range(table.stub, len(row))]
        lines.append(('<tr class="block">' if opens_block else "<tr>") + "".join(labels + cells) + "</tr>")
    return "\n".join([*lines, "</tbody>", "</table>", ""])


def to_text(table: Table) -> str:
    body = [[one_line(str(cell)) for cell in row] for _, row in table.printed_rows()]
    rows = [[one_line(column.title) for column in table.columns], *body]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    groups, end = [], 0
    for group, span in table.groups:
        end += span
        room = sum(widths[end - span : end]) + 2 * (span - 1)
        widths[end - span] += max(len(one_line(group)) - room, 0)
        groups.append(one_line(group).center(room))
    rows.insert(1, ["-" * width for width in widths])
    pads = [str.rjust if column.kind == "number" else str.ljust for column in table.columns]
    lines = ["  ".join(pad(text, w) for pad, text, w in zip(pads, row, widths, strict=True)).rstrip() for row in rows]
    above = filter(None, ["  ".join(groups).rstrip()])
    return "\n".join([one_line(table.title), *[TRIAL] * table.trial, "", *above, *lines])
