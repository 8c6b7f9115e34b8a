"""Whether this run agrees with the shipped reference."""

from collections.abc import Iterator

from lipbnn import columns
from lipbnn.report import labels, threats
from lipbnn.report.tables.describing import counted
from lipbnn.report.tables.measurements import Experiment, Row, grouped, records
from lipbnn.report.tables.table import Cell, Column, Entry, Table, pivot
from lipbnn.results import comparison
from lipbnn.results.reading import Results

MAX_DISAGREEMENTS = 40


def reference_tables(results: Results, experiments: list[Experiment]) -> Iterator[Table]:
    rows = [] if results.trial else records(results.reference)
    known = {experiment.name: experiment for experiment in experiments}
    units = {row["metric"]: labels.metric(row["metric"], results.metric_table).unit for row in rows}
    entries: list[Entry] = []
    for name, compared in grouped(rows, lambda row: row["experiment"]).items():
        misses = sum(not row["agrees"] for row in compared)
        accuracies = [row["difference"] for row in compared if units[row["metric"]] == "%"]
        largest = max((abs(difference) for difference in accuracies if difference is not None), default=None)
        cells = {
            "Seeds": Cell(str(max(row["seeds"] for row in compared))),
            "Means compared": Cell(str(len(compared))),
            "Agree": Cell(str(len(compared) - misses)),
            "Differ": Cell(str(misses), mark="miss" if misses else ""),
            "Largest difference in accuracy (points)": Cell(labels.number(labels.metric("clean_accuracy"), largest)),
        }
        entries += [({"Experiment": name}, Column(title), cell) for title, cell in cells.items()]
    caption = f"Only runs with the same settings and data as the reference's are compared. {comparison.RULE}"
    yield from pivot("reference", "This run against the shipped reference", caption, entries)

    differing = [row for row in rows if not row["agrees"]]
    shown = tuple(_disagreement(row, known[row["experiment"]]) for row in differing[:MAX_DISAGREEMENTS])
    if shown:
        titles = map(Column, ("Ours", "Reference", "Difference", "Tolerance"))
        head = (Column("Experiment", kind="word"), Column("Cell", kind="prose"), Column("Metric", kind="prose"))
        caption = f"{len(shown)} of {counted([len(differing)], 'mean')} that differ; reference.csv has all. {caption}"
        yield Table("reference", "Where this run differs from the reference", caption, (*head, *titles), shown, 3)


def _disagreement(row: Row, experiment: Experiment) -> tuple[Cell, ...]:
    at = {axis: row[columns.axis_column(axis, comparison.OUTCOME)] for axis in experiment.axes}
    place = map(labels.coordinate_label, at, at.values())
    doubtful = any(one.unconverged and at.items() <= one.at.items() for one in experiment.select("converged"))
    metric = labels.metric(row["metric"], experiment.metric_table)
    what = [
        metric.heading,
        row["attack"] and labels.attack_label(row["attack"], threats.label(row)),
        None if row["epsilon"] is None else labels.coordinate_label("epsilon", row["epsilon"]),
        row["variant"],
    ]
    numbers = (
        labels.number(metric._replace(decimals=None), row[name], signed=name == "difference")
        for name in ("ours", "reference", "difference", "tolerance")
    )
    cell = Cell(", ".join(place), note="(not converged)" * doubtful)
    return Cell(row["experiment"]), cell, *map(Cell, [", ".join(filter(None, what)), *numbers])
