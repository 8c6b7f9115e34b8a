"""The tables that a study defines: its axes as rows, its metrics at each radius as columns, the best in bold."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from lipbnn import columns
from lipbnn.report import labels, threats
from lipbnn.report.tables.describing import conditions_of, heading, listed, plain_label, select
from lipbnn.report.tables.measurements import Experiment, Measurement, grouped
from lipbnn.report.tables.table import Cell, Column, Entry, Stub, Table, arrange
from lipbnn.results.reading import Results
from lipbnn.study.grid.filters import matches

Definition = dict[str, Any]
"""A table or one of its columns, as `study.json` has it."""
_APART = ("attack", *threats.TAGS, "variant", "epsilon")
"""Numbers that differ in one of these never share a column's cell, and never compete for bold."""
_DETAILS = ("samples", "average", "steps", "gradient")
"""These may differ from method to method, and give columns of their own only where they differ within one."""
_SHORT = {"nll": "NLL", "ece": "ECE", "adversarial_ece": "ECE under attack"}


class _Pick(NamedTuple):
    column: int
    across: tuple[str, ...]
    """The axes that head its column."""
    one: Measurement

    def at(self, keys: Iterable[str]) -> tuple[Any, ...]:
        return tuple(map(self.one.get, keys))

    @property
    def place(self) -> Hashable:
        return self.column, self.at(self.across), self.at(_APART)


def own_tables(results: Results, experiments: list[Experiment]) -> Iterator[tuple[str, Table]]:
    for name, table in results.study.get("tables", {}).items():
        shown = [
            experiment for wanted in table["experiment"] for experiment in experiments if experiment.name == wanted
        ]
        title = table["title"] or (shown[0].title if len(shown) == 1 else results.study["title"])
        yield name, _table(table, title, shown, results)


def _table(table: Definition, title: str, shown: list[Experiment], results: Results) -> Table:
    picks = list(_picks(table, shown))
    rows = _row_keys(table["rows"], picks, shown)
    best = _best(picks, rows) if table["bold"] and not results.trial else []
    entries: list[Entry] = []
    for pick, column in _columns(table, picks, rows):
        stub: Stub = {
            Column(labels.capitalised(heading(key)), kind="word", axis=key): plain_label(pick.one, key) for key in rows
        }
        cell = replace(pick.one.cell(), mark="best" if pick in best else "")
        entries.append((stub, column, cell if table["spread"] else replace(cell, spread="")))

    filled = {pick.column for pick in picks}
    empty = [column for index, column in enumerate(table["columns"]) if index not in filled]
    absent = [column["heading"] or results.metric_table[column["metric"]].heading for column in empty]
    entries += [(entries[0][0] if entries else {}, Column(text), Cell()) for text in absent]
    found = [pick.one for pick in picks]
    short = dict.fromkeys(f"{_SHORT[o.metric]}: {o.definition.label.lower()}." for o in found if o.metric in _SHORT)
    lower = [_SHORT.get(p.one.metric, p.one.definition.label) for p in best if p.one.definition.better == "lower"]
    sentences = [
        *short,
        _rivals(found),
        "Bold marks the best mean under the same conditions, and is no test of significance." * bool(best),
        f"Lower is better for {listed(lower, 'and')}." if lower else "",
        f"Nothing was measured for {listed(absent, 'and')}: see the table's `where`." if absent else "",
        conditions_of(found, table["spread"]) if found else "",
    ]
    made = arrange("own", title, " ".join(filter(None, sentences)), entries)
    return replace(made, experiments=tuple(experiment.name for experiment in shown))


def _picks(table: Definition, shown: list[Experiment]) -> Iterator[_Pick]:
    labelling = [*table["rows"], *table["across"]]
    for index, column in enumerate(table["columns"]):
        found = select(shown, column["metric"])
        for key, wanted in column["where"].items():
            kept = matches(wanted, {one.get(key) for one in found} - {None})
            # A radius or a norm says nothing about clean accuracy, which therefore stays.
            kept += [None] * (None in wanted or key in columns.MEASUREMENT)
            found = [one for one in found if one.get(key) in kept]
        if "attack" not in (*labelling, *column["where"]):
            found = [one for one in found if one.tags["attack"] == "strongest"] or found
        # An axis that this column pins otherwise than its neighbours do is a part of its heading.
        pinned = [
            key
            for key, wanted in column["where"].items()
            if key not in (*labelling, *_APART) and any(other["where"].get(key) != wanted for other in table["columns"])
        ]
        across = (*table["across"], *pinned)
        # Experiments share runs, so the very same numbers may be listed twice.
        same = grouped(found, lambda one: (frozenset(one.facts), *map(one.get, (*labelling, *one.at))))
        yield from (_Pick(index, across, first) for first, *_ in same.values())


def _row_keys(given: list[str], picks: list[_Pick], shown: list[Experiment]) -> list[str]:
    """Those that were asked for, then whichever else are needed so that nothing is averaged or overwritten."""
    rows = list(given)

    def together() -> Iterable[list[_Pick]]:
        return grouped(picks, lambda pick: (pick.at(rows), pick.across, pick.at(pick.across))).values()

    for axis in dict.fromkeys([*(axis for experiment in shown for axis in experiment.axes), "dataset", "model"]):
        if any(len({pick.one.get(axis) for pick in row} - {None}) > 1 for row in together()):
            rows.append(axis)
    for row in together():
        cells = grouped(row, lambda pick: pick.place).values()
        clash = any(len({pick.one.experiment for pick in cell}) > 1 for cell in cells)
        if clash or len({pick.one.recipe for pick in row}) > 1:
            return [*rows, "experiment"]
    return rows


def _columns(table: Definition, picks: list[_Pick], rows: list[str]) -> Iterator[tuple[_Pick, Column]]:
    labelling = [*rows, *table["across"]]
    cells = grouped(picks, lambda pick: (pick.at(rows), pick.place)).values()
    details = {
        (cell[0].column, tag) for cell in cells for tag in _DETAILS if len({pick.one.get(tag) for pick in cell}) > 1
    }
    values = {tag: dict.fromkeys(pick.one.get(tag) for pick in picks) for tag in _APART}
    named = [tag for tag in _APART[:-1] if len(values[tag].keys() - {None}) > 1 or tag == "variant"]
    blocks = list(dict.fromkeys(pick.at(table["across"]) for pick in picks))

    def order(pick: _Pick) -> tuple[Any, ...]:
        apart = [list(values[tag]).index(pick.one.get(tag)) for tag in _APART[:-1] if tag not in labelling]
        radius = 0 if "epsilon" in labelling else pick.one.get("epsilon") or 0
        return blocks.index(pick.at(table["across"])), pick.column, *apart, radius

    for pick in sorted(picks, key=order):
        one, given = pick.one, table["columns"][pick.column]["heading"]
        pinned = [key for key in pick.across if key not in labelling]
        several = len({other.at(pinned) for other in picks if other.column == pick.column}) > 1
        keys = [
            *(pinned if several or not given else []),
            *named,
            *(t for t in _DETAILS if (pick.column, t) in details),
        ]
        parts = [labels.coordinate_label(k, one.get(k)) for k in keys if k not in labelling and one.get(k) is not None]
        name = ", ".join([given or _SHORT.get(one.metric) or one.definition.heading, *parts])
        block = ", ".join(plain_label(one, key, alone=True) for key in table["across"])
        has_radius = one.get("epsilon") is not None and "epsilon" not in labelling
        radius = labels.coordinate_label("epsilon", one.get("epsilon")) if has_radius else ""
        if block:
            title, group = ", ".join(filter(None, [name, radius])), block
        else:
            title, group = (radius, name) if radius else (name, "")
        yield pick, Column(title, group, axis=str(pick.column))


def _best(picks: list[_Pick], rows: list[str]) -> list[_Pick]:
    """Means that print alike are equally good. A mean of runs that did not converge does not compete."""
    compares_models = not {*rows, *(key for pick in picks for key in pick.across)} - {"model", "dataset", *_APART}
    setting = ["dataset", *["model"] * (not compares_models), *_APART]
    sound = (p for p in picks if p.one.definition.better and not (p.one.gap or p.one.unconverged))
    best = []
    for rivals in grouped(sound, lambda pick: (pick.one.metric, pick.at(setting))).values():
        choose = max if rivals[0].one.definition.better == "higher" else min
        top = choose(rivals, key=lambda pick: pick.one.mean).one.cell().text
        best += [pick for pick in rivals if len(rivals) > 1 and pick.one.cell().text == top]
    return best


def _rivals(found: list[Measurement]) -> str:
    """Which attacks stand behind the numbers, where the headings do not say."""
    attacks = {one.tags["attack"] for one in found} - {None}
    if "strongest" not in attacks:
        return f"The attack is {labels.value_label('attack', attacks.pop())}." if len(attacks) == 1 else ""
    contests = {one.contest for one in found if one.tags["attack"] == "strongest"}
    experiments = dict.fromkeys(one.experiment for one in found)
    ran = [one for one in select(experiments, "adversarial_accuracy") if one.tags["attack"] != "strongest"]
    rivals = grouped((one for one in ran if one.contest in contests), lambda one: one.contest).values()
    fields = {listed((labels.value_label("attack", one.tags["attack"]) for one in field), "and") for field in rivals}
    if len(fields) > 1:
        return f"The attack is each run's strongest, but not all met the same ones: {'; '.join(sorted(fields))}."
    return f"The attack is each run's strongest of: {fields.pop()}."
