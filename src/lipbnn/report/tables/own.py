"""The tables that a study defines."""

from dataclasses import replace
from itertools import repeat
from typing import Any

from lipbnn.report import labels
from lipbnn.report.measurements import APART, Experiment, Measurement, select, strongest, varies, where, worded
from lipbnn.report.tables.table import Cell, Column, Table, tabulate, with_column

Definition = dict[str, Any]
"""A table as `study.json` has it."""
_SHORT = {"nll": "NLL", "ece": "ECE", "adversarial_ece": "ECE under attack"}


def own_table(table: Definition, experiments: list[Experiment]) -> Table:
    shown = [experiment for wanted in table["experiment"] for experiment in experiments if experiment.name == wanted]
    results = experiments[0].results
    picks = [_column(table, index, shown) for index in range(len(table["columns"]))]
    found = [one for column in picks for one in column]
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
    for heading in absent:
        made = with_column(replace(made, rows=made.rows or ((),)), Column(heading), repeat(Cell()))
    given = shown[0].title if len(shown) == 1 else results.study["title"]
    is_name = given in (*table["experiment"], results.study["name"])
    title = table["title"] or (_title(table, results.metric_table, found) if is_name else given)
    return replace(made, title=title, kind="own", experiments=tuple(experiment.name for experiment in shown))


def _column(table: Definition, index: int, shown: list[Experiment]) -> list[Measurement]:
    column, labelling = table["columns"][index], [*table["rows"], *table["across"]]
    found = where(select(shown, column["metric"]), column["where"])
    if "attack" not in (*labelling, *column["where"]):
        found = strongest(found)
    if "epsilon" not in labelling:
        found.sort(key=lambda one: one["epsilon"] or 0)
    # An axis that this column pins otherwise than its neighbours do is a part of its heading, and not of the rows.
    pinned = [
        key
        for key, wanted in column["where"].items()
        if key not in (*labelling, *APART) and any(other["where"].get(key) != wanted for other in table["columns"])
    ]
    said = pinned if not column["heading"] or any(varies(found, key) for key in pinned) else []
    return [
        one.named(
            labels.joined(column["heading"] or _SHORT.get(one.metric) or one.name, one.labelled(said)),
            **{"~column": index, "~pinned": tuple((key, one[key]) for key in pinned)},
        )
        for one in found
    ]


def _title(table: Definition, metrics: dict[str, Any], found: list[Measurement]) -> str:
    """`Clean accuracy, adversarial accuracy and NLL by method`."""
    names = [
        _SHORT.get(column["metric"]) or worded(metrics[column["metric"]].label, found) for column in table["columns"]
    ]
    names = [names[0], *(name[0].lower() + name[1:] if name[1:2].islower() else name for name in names[1:])]
    keys = [labels.axis_label(key) for key in (*table["rows"], *table["across"])]
    return labels.listed(names) + (f" by {labels.listed(key[0].lower() + key[1:] for key in keys)}" if keys else "")
