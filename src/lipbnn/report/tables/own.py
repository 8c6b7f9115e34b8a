"""The tables that a study defines."""

from dataclasses import replace
from typing import Any

from lipbnn.report import labels
from lipbnn.report.measurements import APART, worded
from lipbnn.report.selection import Selection
from lipbnn.report.tables.table import Cell, Column, Table, tabulate

Definition = dict[str, Any]
"""A table as `study.json` has it."""
_SHORT = {"nll": "NLL", "ece": "ECE", "adversarial_ece": "ECE under attack"}


def own_table(table: Definition, study: Selection) -> Table:
    shown = Selection(one for name in table["experiment"] for one in study if one["experiment"] == name)
    results = study.experiment.results
    picks = [_column(table, index, shown) for index in range(len(table["columns"]))]
    found = Selection(one for column in picks for one in column)
    absent = [
        column["heading"] or results.metric_table[column["metric"]].heading
        for column, picked in zip(table["columns"], picks, strict=True)
        if not picked
    ]
    notes = [
        *dict.fromkeys(f"{one.name}: {one.definition.label.lower()}." for one in found if one.name in _SHORT.values()),
        f"Nothing was measured for {labels.listed(absent)}." if absent else "",
    ]
    bold = table["bold"] and not results.trial
    made = tabulate(found, table["rows"], table["across"], notes=notes, bold=bold, spread=table["spread"])
    if absent:
        rows = tuple((*row, *[Cell()] * len(absent)) for row in made.rows or [()])
        made = replace(made, columns=(*made.columns, *map(Column, absent)), rows=rows)
    title = table["title"] or (results.study["title"] if shown.varies("experiment") else shown.experiment.title)
    if not table["title"] and title in (*table["experiment"], results.study["name"]):
        metrics = [column["metric"] for column in table["columns"]]
        first, *others = (_SHORT.get(name) or worded(results.metric_table[name].label, found) for name in metrics)
        names = labels.listed([first, *map(labels.within_sentence, others)])
        title = labels.sentences(names, labels.by_axes([*table["rows"], *table["across"]]))
    return replace(made, title=title, kind="own", experiments=tuple(one.name for one in shown.experiments))


def _column(table: Definition, index: int, shown: Selection) -> Selection:
    column, labelling = table["columns"][index], [*table["rows"], *table["across"]]
    found = shown.of(column["metric"]).where(column["where"])
    if "attack" not in (*labelling, *column["where"]):
        found = found.strongest()
    if "epsilon" not in labelling:
        found = found.sorted(lambda one: one["epsilon"] or 0)
    # An axis that this column pins otherwise than its neighbours do is a part of its heading, and not of the rows.
    pinned = [
        key
        for key, wanted in column["where"].items()
        if key not in (*labelling, *APART) and any(other["where"].get(key) != wanted for other in table["columns"])
    ]
    said = pinned if not column["heading"] or any(map(found.varies, pinned)) else []
    return found.map(
        lambda one: one.named(
            labels.joined(column["heading"] or _SHORT.get(one.metric) or one.name, one.labelled(said)),
            **{"~column": index, "~pinned": tuple((key, one[key]) for key in pinned)},
        )
    )
