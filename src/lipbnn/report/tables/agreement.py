"""Whether this run agrees with the shipped reference."""

from collections.abc import Iterator

from lipbnn import columns
from lipbnn.report import labels
from lipbnn.report.measurements import THREAT, Row
from lipbnn.report.selection import Selection, grouped, records
from lipbnn.report.tables.table import Cell, Column, Table, listing
from lipbnn.results import comparison

MAX_DISAGREEMENTS = 40
_EXPERIMENT = Column("Experiment", kind="word")


def reference_tables(study: Selection) -> Iterator[Table]:
    results, known = study.experiment.results, {own.experiment.name: own for own in study.cells.by("experiment")}
    if not (rows := [] if results.trial else records(results.reference)):
        return
    caption = f"Only runs with the same settings and data as the reference's are compared. {comparison.RULE}"
    summary = [_summary(compared, known[name]) for name, compared in grouped(rows, lambda r: r["experiment"]).items()]
    yield listing("reference", "This run against the shipped reference", caption, summary)
    if differing := [row for row in rows if not row["agrees"]]:
        shown = [_disagreement(row, known[row["experiment"]]) for row in differing[:MAX_DISAGREEMENTS]]
        caption = f"{len(shown)} of the {len(differing):,} that differ; reference.csv has all."
        yield listing("reference", "Where this run differs from the reference", caption, shown, 3)


def _summary(compared: list[Row], cells: Selection) -> dict[Column, Cell | str]:
    misses, table = sum(not row["agrees"] for row in compared), cells.experiment.results.metric_table
    differences = [row["difference"] for row in compared if labels.metric(row["metric"], table).unit == "%"]
    largest = max((abs(difference) for difference in differences if difference is not None), default=None)
    return {
        _EXPERIMENT: cells.experiment.name,
        Column("Seeds"): str(max(row["seeds"] for row in compared)),
        Column("Means compared"): str(len(compared)),
        Column("Differ"): Cell(str(misses), mark="miss" if misses else ""),
        Column("Largest difference in accuracy (points)"): labels.number(table["clean_accuracy"], largest),
    }


def _disagreement(row: Row, cells: Selection) -> dict[Column, Cell | str]:
    at = {axis: row[columns.axis_column(axis, comparison.OUTCOME)] for axis in cells.axes}
    doubtful = any(one.unconverged and at.items() <= one.keys.items() for one in cells)
    metric = labels.metric(row["metric"], cells.experiment.results.metric_table)
    tags = (labels.coordinate_label(k, row[k]) for k in ("attack", *THREAT, "epsilon", "variant") if row[k] is not None)
    place = labels.joined(*map(labels.coordinate_label, at, at.values()))
    return {
        _EXPERIMENT: row["experiment"],
        Column("Cell", kind="prose"): Cell(place or labels.MISSING, note="(not converged)" * doubtful),
        Column("Metric", kind="prose"): labels.joined(metric.heading, *tags),
        **{
            Column(name.title()): labels.number(metric._replace(decimals=None), row[name], signed=name == "difference")
            for name in ("ours", "reference", "difference", "tolerance")
        },
    }
