"""The claims with their verdicts, and whether this run agrees with the shipped reference."""

import math
from collections.abc import Iterator
from dataclasses import replace

from lipbnn.report import labels
from lipbnn.report.tables.describing import counted, listed, scale
from lipbnn.report.tables.measurements import Experiment, Row, grouped, records
from lipbnn.report.tables.table import Cell, Column, Entry, Table, pivot
from lipbnn.results import columns, comparison
from lipbnn.results.reading import Results

MAX_DISAGREEMENTS = 40
_VERDICTS = (
    "The effect is paired over seeds. A claim holds if the whole 95% interval meets its rule, fails if none of it "
    "does, and is otherwise inconclusive. Differences of accuracies are in percentage points."
)


def claims_tables(results: Results, experiments: list[Experiment]) -> Iterator[Table]:
    claims, cells = records(results.claims), records(results.claim_cells)
    if not claims:
        return
    names = {name for cell in cells for name in (cell["experiment"] or "").split(", ")}
    tested = [experiment for experiment in experiments if experiment.name in names] or experiments
    scales = grouped(tested, _scale)
    sizes = " ".join(
        text.replace("Scale", f"Scale of {listed((e.name for e in alike), 'and')}") if len(scales) > 1 else text
        for text, alike in scales.items()
    )

    rows = [(Cell(_words(claim)), Cell(claim["protocol"]), *_outcome(claim)) for claim in claims]
    problems = [f"{claim['claim']} ({claim['protocol']}): {claim['problem']}" for claim in claims if claim["problem"]]
    caption = f"Where a claim is tested in several cells, the least favourable one decides and is shown. {_VERDICTS}"
    stub = (Column("Claim", kind="prose"), Column("Protocol", kind="word"))
    yield Table("claims", "Claims and verdicts", " ".join([caption, *problems, sizes]), stub + _OUTCOME, tuple(rows), 2)

    rows = [
        (
            *(Cell(cell[name]) for name in ("claim", "protocol")),
            Cell(_place(cell)),
            *_outcome(cell, "(decides)" * cell["decides"]),
        )
        for cell in cells
    ]
    head = (Column("Claim", kind="word"), Column("Protocol", kind="word"), Column("Cell", kind="prose"))
    yield Table("claim_cells", "Every cell of the claims", f"{_VERDICTS} {sizes}", head + _OUTCOME, tuple(rows), 3)


_OUTCOME = (
    Column("Test", kind="prose"),
    Column("Effect"),
    Column("95% interval", kind="word"),
    Column("Verdict", kind="word"),
)


def _scale(experiment: Experiment) -> str:
    sizes = scale(experiment.select("clean_accuracy"), spread=False, coordinates=False)
    clipping = sorted(labels.clip_label(attack["clip"]) for attack in experiment.settings["attacks"])
    return f"{sizes.removesuffix('.')}; {listed(clipping, 'and')} attacks." if clipping else sizes


def _words(claim: Row) -> str:
    return f"{claim['words']} ({claim['source']})" if claim["source"] else str(claim["words"])


def _place(cell: Row) -> str:
    return "; ".join(filter(None, [cell["experiment"], cell["cell"], cell["problem"]]))


def _outcome(row: Row, note: str = "") -> tuple[Cell, ...]:
    metric = labels.metric(row["metric"])
    # Three digits, where a table of means would round a bound onto the wrong side of its threshold.
    number = labels.Metric("", "" if row["measure"] == "ratio" else metric.unit)
    effect, low, high = (
        number.format(math.nan if row[name] is None else row[name], signed=row["measure"] == "difference")
        for name in ("effect", "low", "high")
    )
    side, threshold = (">", row["above"]) if row["above"] is not None else ("<", row["below"])
    rule = f"{row['measure']} {side} {threshold * number.scale:g}".replace("-", labels.MINUS)
    test = f"{row['note'].rstrip('.') if row['note'] else metric.label}: {rule}"
    interval = labels.MISSING if row["low"] is None else f"[{low}, {high}]"
    return Cell(test), Cell(effect), Cell(interval), Cell(row["verdict"], note=note, mark=row["verdict"])


def reference_tables(results: Results, experiments: list[Experiment]) -> Iterator[Table]:
    rows = records(results.reference)
    known = {experiment.name: experiment for experiment in experiments}
    entries: list[Entry] = []
    for name, compared in grouped(rows, lambda row: row["experiment"]).items():
        misses = sum(not row["agrees"] for row in compared)
        accuracies = [row["difference"] for row in compared if labels.metric(row["metric"]).unit == "%"]
        largest = max((abs(difference) for difference in accuracies if difference is not None), default=math.nan)
        cells = {
            "Seeds": Cell(str(max(row["seeds"] for row in compared))),
            "Means compared": Cell(str(len(compared))),
            "Agree": Cell(str(len(compared) - misses)),
            "Differ": Cell(str(misses), mark="miss" if misses else ""),
            "Largest difference in accuracy (points)": Cell(labels.metric("clean_accuracy").format(largest)),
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
    place = [labels.coordinate_label(a, row[columns.axis_column(a, comparison.OUTCOME)]) for a in experiment.axes]
    metric = labels.metric(row["metric"])
    what = [
        metric.label,
        row["attack"] and labels.attack_label(row["attack"], row["clip"]),
        None if row["epsilon"] is None else labels.coordinate_label("epsilon", row["epsilon"]),
        row["variant"],
    ]
    numbers = (
        replace(metric, decimals=None).format(math.nan if row[name] is None else row[name], signed=name == "difference")
        for name in ("ours", "reference", "difference", "tolerance")
    )
    return tuple(map(Cell, [row["experiment"], ", ".join(place), ", ".join(filter(None, what)), *numbers]))
