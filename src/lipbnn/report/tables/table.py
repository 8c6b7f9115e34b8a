"""A table as plain text, before it has a file format."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal

from lipbnn.report.labels import MISSING, UNCONVERGED

MAX_WIDTH = 125
"""Characters in a row, beyond which a table no longer reads well on a page."""
PROSE_WIDTH = 36


@dataclass(frozen=True)
class Cell:
    text: str = MISSING
    spread: str = ""
    note: str = ""
    mark: Literal["", "best", "miss", "flagged", "holds", "fails", "inconclusive"] = ""
    compared: bool = False
    """Whether it was held against a published number."""

    def __str__(self) -> str:
        return " ".join(filter(None, [self.text, self.spread and f"± {self.spread}", self.note]))

    def doubted(self, unconverged: bool) -> "Cell":
        return replace(self, note=f"{self.note} {UNCONVERGED}".strip()) if unconverged else self


@dataclass(frozen=True)
class Column:
    title: str
    group: str = ""
    """A heading that it shares with its neighbours."""
    kind: Literal["number", "word", "prose"] = "number"
    axis: str = ""
    """Users name their axes freely. This keeps one apart from any other column of the same title."""

    def __str__(self) -> str:
        return ": ".join(filter(None, [self.group, self.title]))


Stub = dict[str | Column, str]
"""The labels of a row, by their headings."""
Entry = tuple[Stub, Column, Cell]


@dataclass(frozen=True)
class Table:
    kind: str
    title: str
    caption: str
    columns: tuple[Column, ...]
    rows: tuple[tuple[Cell, ...], ...]
    stub: int
    """How many of the first columns say what a row is."""
    section: str = ""
    experiments: tuple[str, ...] = ()
    facts: frozenset[Hashable] = frozenset()
    """The measured numbers behind it, by which a table that repeats others is known."""
    trial: bool = False

    @property
    def groups(self) -> list[tuple[str, int]]:
        """The upper row of headings, each with the number of columns under it."""
        return [(group, len(list(under))) for group, under in groupby(column.group for column in self.columns)]

    @property
    def widths(self) -> list[int]:
        """Of each column in characters, once its heading is broken between words and its prose is wrapped."""
        widths = []
        for index, column in enumerate(self.columns):
            width = max(map(len, [*column.title.split(), *(str(row[index]) for row in self.rows)]))
            widths.append(min(width, PROSE_WIDTH) if column.kind == "prose" else width)
        return widths

    def printed_rows(self) -> Iterator[tuple[bool, tuple[Cell, ...]]]:
        """Whether each row opens a block, and its cells, without the labels that repeat those above."""
        repeats, last = [0], max(self.stub - 1, 0)
        for above, row in zip(self.rows, self.rows[1:], strict=False):
            repeats.append(next((i for i in range(last) if row[i] != above[i]), last))
        # Rules divide the table at its outermost labels that change, unless those change in every row.
        outermost = min(repeats[1:], default=0)
        has_blocks = max(repeats) > outermost
        for index, (repeated, row) in enumerate(zip(repeats, self.rows, strict=True)):
            yield bool(index and has_blocks and repeated == outermost), (Cell(""),) * repeated + row[repeated:]


def pivot(kind: str, title: str, caption: str, entries: Iterable[Entry]) -> list[Table]:
    """No table without entries, and several if one would be too wide."""
    entries = list(entries)
    return _split(arrange(kind, title, caption, entries)) if entries else []


def arrange(kind: str, title: str, caption: str, entries: list[Entry]) -> Table:
    """Entries in the order in which they first appear, keeping rows with like labels together."""
    headings = list(dict.fromkeys(heading for labels, _, _ in entries for heading in labels))
    columns = list(dict.fromkeys(column for _, column, _ in entries))
    body: dict[tuple[str, ...], dict[Column, Cell]] = {}
    for labels, column, cell in entries:
        body.setdefault(tuple(labels.get(heading, "") for heading in headings), {})[column] = cell
    stub = [Column(heading, kind="word") if isinstance(heading, str) else heading for heading in headings]
    first: dict[tuple[str, ...], int] = {}
    order = sorted(body, key=lambda row: [first.setdefault(row[: i + 1], len(first)) for i in range(len(row))])
    rows = [(*map(Cell, row), *(body[row].get(column, Cell()) for column in columns)) for row in order]
    return Table(kind, title, caption, (*stub, *columns), tuple(rows), len(stub))


def _split(table: Table) -> list[Table]:
    """Deal the columns out to parts of even size that each repeat the labels. Words are never split from each other."""
    widths = [width + 2 for width in table.widths]
    room = max(MAX_WIDTH - sum(widths[: table.stub]), MAX_WIDTH // 2)
    body = range(table.stub, len(widths))
    if any(table.columns[index].kind != "number" for index in body):
        return [table]
    for count in range(1, len(body) + 1):
        size = -(-len(body) // count)
        parts = [body[start : start + size] for start in range(0, len(body), size)]
        if all(sum(widths[index] for index in part) <= room for part in parts):
            break
    if len(parts) == 1:
        return [table]
    return [
        replace(
            table,
            title=f"{table.title} (part {number} of {len(parts)})",
            columns=table.columns[: table.stub] + table.columns[part.start : part.stop],
            rows=tuple(row[: table.stub] + row[part.start : part.stop] for row in table.rows),
        )
        for number, part in enumerate(parts, 1)
    ]
