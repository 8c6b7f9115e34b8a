"""The one way to make a table: deal the keys of measurements out to rows and columns."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from lipbnn.report import captions, labels
from lipbnn.report.labels import MISSING, UNCONVERGED, joined
from lipbnn.report.measurements import APART, Measurement, worded
from lipbnn.report.selection import Selection

Mark = Literal["", "best", "miss", "flagged", "holds", "fails", "inconclusive"]
_UNITS = {"%": "{}%", "times": "×{}"}
"""Notes that are printed as a part of their number. A CSV keeps them in a column of their own."""


@dataclass(frozen=True)
class Cell:
    text: str = MISSING
    spread: str = ""
    note: str = ""
    mark: Mark = ""

    def __str__(self) -> str:
        if self.note in _UNITS:
            return _UNITS[self.note].format(self.text)
        return joined(self.text, self.spread and f"± {self.spread}", self.note, by=" ")


@dataclass(frozen=True)
class Column:
    title: str
    group: str = ""
    """A heading that it shares with its neighbours."""
    kind: Literal["number", "word", "prose"] = "number"

    def __str__(self) -> str:
        return joined(self.group, self.title, by=": ")


@dataclass(frozen=True, repr=False)
class Table:
    """Plain text, before it has a file format."""

    title: str
    caption: str
    columns: tuple[Column, ...]
    rows: tuple[tuple[Cell, ...], ...]
    stub: int
    """How many of the first columns say what a row is."""
    kind: str = ""
    section: str = ""
    experiments: tuple[str, ...] = ()
    facts: frozenset[Hashable] = frozenset()
    """The measured numbers behind it, by which a table that repeats others is known."""
    minor: bool = False
    """A report folds it away, and a reference leaves it out."""
    trial: bool = False

    @property
    def short_title(self) -> str:
        """Without the section's title, under which it stands."""
        return labels.untitled(self.section, self.title)


def listing(kind: str, title: str, caption: str, rows: Sequence[Mapping[Column, Cell | str]], stub: int = 1) -> Table:
    """A table of words, without the columns that are empty in every row."""
    head = tuple(column for column in rows[0] if any(str(row[column]) for row in rows))
    body = tuple(tuple(c if isinstance(c := row[column], Cell) else Cell(c) for column in head) for row in rows)
    return Table(title, caption, head, body, stub, kind)


def mean_cell(one: Measurement) -> Cell:
    of, mean, spread = one.definition, one.mean, one.spread
    text = "" if math.isnan(spread) else labels.number(of, spread, max(abs(mean), spread))
    return Cell(labels.number(of, mean), text, one.gap and f"({one.gap})")


def tabulate(
    found: Selection,
    rows: Sequence[str] = (),
    across: Sequence[str] = (),
    *,
    title: str = "",
    notes: Iterable[str] = (),
    bold: bool = False,
    spread: bool = True,
    cell: Callable[[Measurement], Cell] = mean_cell,
) -> Table:
    """A row for each value of the keys `rows`, and for each value of `across` a column for each metric.

    The key `metric` in `rows` or `across` puts the metrics there. Any axis that is left over joins the rows, at `...`
    or else last. Any tag that is left over joins the label of the attack, or else that of the metric.
    """
    used = [key for key in (*rows, *across) if key not in ("metric", "...")]
    added = found.missing_axes(used)
    rows = [
        key for given in (rows if "..." in rows else [*rows, "..."]) for key in (added if given == "..." else [given])
    ]
    rows = [key for key in rows if key == "metric" or found.values(key)]
    across = [*across, *["metric"] * ("metric" not in (*rows, *across))]
    used += added
    tags = found.missing_tags(used)

    def label(one: Measurement, key: str, alone: bool) -> str:
        details = one.labelled(tag for tag in tags(one) if tag != "epsilon")
        if key == "metric":
            return joined(one.name, details * ("attack" not in used), radius(one))
        return joined(one.label(key, alone), details * (key == "attack"))

    def radius(one: Measurement) -> str:
        return one.labelled(["epsilon"]) * ("epsilon" not in used)

    def column(one: Measurement) -> Column:
        """The first heading groups the others."""
        first, *others = [text for key in across if (text := label(one, key, alone=True))] or ["Value"]
        if not others and radius(one) and across[-1:] == ["metric"]:
            first, others = first.removesuffix(radius(one)).removesuffix(", "), [radius(one)]
        return Column(joined(*others), first) if others else Column(first)

    best = _best(found, used) if bold else set()
    body: dict[tuple[str, ...], dict[Hashable, Cell]] = {}
    head: dict[Hashable, Column] = {}
    for one in found:
        made = cell(one)
        note = joined(made.note, UNCONVERGED * one.unconverged, by=" ")
        made = Cell(made.text, made.spread * spread, note, "best" if one in best else made.mark)
        place = (column(one), one["~column"])
        head[place] = place[0]
        body.setdefault(tuple(label(one, key, alone=False) for key in rows), {}).setdefault(place, made)

    places = _nested(list(head), lambda place: (head[place].group or place, place))
    lower = [one.name for one in found if one in best and one.definition.better == "lower"]
    caption = [
        worded(labels.sentences(*notes), found),
        "Bold marks the best mean under the same conditions, and is no test of significance." * bool(best),
        f"Lower is better for {labels.listed(lower)}." if lower else "",
        f"{UNCONVERGED} The sampler did not converge for at least one seed, so this supports no verdict."
        * any(one.unconverged for one in found),
        captions.spread(found) * spread,
        captions.conditions(found, used) if found else "",
    ]
    stub = [Column(labels.SYMBOLS.get(key) or worded(labels.axis_label(key), found), kind="word") for key in rows]
    return Table(
        title,
        labels.sentences(*caption),
        (*stub, *(head[place] for place in places)),
        tuple((*map(Cell, row), *(body[row].get(place, Cell()) for place in places)) for row in _nested(list(body))),
        len(rows),
        experiments=tuple(experiment.name for experiment in found.experiments),
        facts=found.facts,
    )


def _nested(items: list[Hashable], path: Callable[..., tuple[Hashable, ...]] = tuple) -> list:
    """In the order of their first appearance, but with those together whose paths start alike."""
    first: dict[Hashable, int] = {}
    return sorted(items, key=lambda it: [first.setdefault(path(it)[: i + 1], len(first)) for i in range(len(path(it)))])


def _best(found: Selection, used: list[str]) -> set[Measurement]:
    """Means that print alike are equally good. A mean of runs that did not converge does not compete."""
    compared = {*used, *(key for one in found for key, _ in one["~pinned"] or ())}
    compares_models = not compared - {"model", "dataset", *APART}
    setting = ["metric", "dataset", *["model"] * (not compares_models), *APART]
    best: set[Measurement] = set()
    for rivals in found.keep(lambda one: one.definition.better and one.is_sound).by(*setting):
        choose = max if rivals[0].definition.better == "higher" else min
        top = mean_cell(choose(rivals, key=lambda one: one.mean)).text
        if not rivals.agree:
            best |= {one for one in rivals if mean_cell(one).text == top}
    return best
