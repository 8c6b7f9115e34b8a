"""The claims with their verdicts, and whether this run agrees with the shipped reference."""

from collections.abc import Iterator
from dataclasses import replace
from operator import itemgetter

from lipbnn import columns
from lipbnn.report import labels, threats
from lipbnn.report.tables.describing import counted, listed, scale
from lipbnn.report.tables.formats import one_line
from lipbnn.report.tables.measurements import Experiment, Row, grouped, records
from lipbnn.report.tables.table import Cell, Column, Entry, Table, pivot
from lipbnn.results import comparison
from lipbnn.results.reading import Results
from lipbnn.settings.metrics import Metric

MAX_DISAGREEMENTS = 40
_CLAIM = (Column("Claim", kind="prose"), Column("Protocol", kind="word"), Column("Test", kind="prose"))
_OUTCOME = (Column("Effect"), Column("95% interval", kind="word"), Column("Verdict", kind="word"))
_VERDICTS = (
    "The effect is paired over seeds. A claim holds if the whole 95% interval meets its rule, fails if none of it "
    "does, and is otherwise inconclusive. Differences of accuracies are in percentage points."
)
_KNOWS = "Draws known or unknown says whether the attacker has the very weight draws that score the result."


def claims_tables(results: Results, experiments: list[Experiment]) -> Iterator[Table]:
    claims, cells = records(results.claims), records(results.claim_cells)
    if not claims:
        return
    protocols = labels.protocols(claims)
    for row in [*claims, *cells]:
        row["~protocol"] = protocols[row["claim"], row["protocol"]]
        row["~metric"] = labels.metric(row["metric"], results.metric_table)
    if results.trial:
        yield _unjudged(claims)
        return
    names = {name for cell in cells for name in (cell["experiment"] or "").split(", ")}
    tested = [experiment for experiment in experiments if experiment.name in names] or experiments
    scales = grouped(tested, _scale)
    sizes = " ".join(
        text.replace("Scale", f"Scale of {listed((e.name for e in alike), 'and')}") if len(scales) > 1 else text
        for text, alike in scales.items()
    )

    titles = {experiment.name: experiment.title for experiment in experiments}
    tests = grouped(cells, itemgetter("claim", "protocol"))

    def place(cell: Row) -> str:
        """With its experiment only where that tells it from the other cells of its claim and protocol."""
        several = len({other["experiment"] for other in tests[cell["claim"], cell["protocol"]]}) > 1
        experiment = titles.get(cell["experiment"], cell["experiment"]) if several else ""
        parts = (labels.cell_label(cell.get(key) or "") for key in ("cell", "conditions"))
        return ", ".join(filter(None, [experiment, *parts])) or labels.MISSING

    def decider(claim: Row) -> Cell:
        verdicts = [cell["verdict"] for cell in tests[claim["claim"], claim["protocol"]]]
        if len(verdicts) == 1:
            return Cell(place(claim))
        return Cell(place(claim), note=f"({verdicts.count('holds')} of {len(verdicts)} hold)")

    def table(kind: str, title: str, caption: str, place_title: str, rows: list[tuple[Cell, ...]]) -> Table:
        return _table(kind, title, caption, (Column(place_title, kind="prose"), *_OUTCOME), rows)

    rows = [(Cell(_words(row)), Cell(row["~protocol"]), _test(row), decider(row), *_outcome(row)) for row in claims]
    problems = [f"{_name(claim)}: {claim['problem']}" for claim in claims if claim["problem"]]
    several = any(claim["cells"] > 1 for claim in claims)
    caption = [
        "A claim may be tested in several cells, such as data sets. The least favourable one decides." * several,
        _VERDICTS,
        *problems,
        _KNOWS * any("knows = " in (cell.get("conditions") or "") + (cell["cell"] or "") for cell in cells),
        sizes,
    ]
    where = "Deciding cell" if several else "Conditions"
    yield table("claims", "Claims and verdicts", " ".join(filter(None, caption)), where, rows)

    rows = [
        (
            *(Cell(cell[name]) for name in ("claim", "~protocol")),
            _test(cell),
            Cell(place(cell), note=cell["problem"] or ""),
            *_outcome(cell, "(decides)" * cell["decides"]),
        )
        for cell in cells
    ]
    yield table("claim_cells", "Every cell of the claims", f"{_VERDICTS} {sizes}", "Cell", rows)


def _table(kind: str, title: str, caption: str, last: tuple[Column, ...], rows: list[tuple[Cell, ...]]) -> Table:
    """Without the column of protocols if no claim has one."""
    table = Table(kind, title, caption, (*_CLAIM, *last), tuple(rows), 2)
    if any(row[1].text for row in rows):
        return table
    return replace(table, columns=(_CLAIM[0], *table.columns[2:]), rows=tuple((r[0], *r[2:]) for r in rows), stub=1)


def _name(claim: Row) -> str:
    return f"{claim['claim']} ({claim['~protocol']})" if claim["~protocol"] else str(claim["claim"])


def verdict_text(results: Results) -> str:
    """For the end of a run in a terminal."""
    claims = [] if results.trial else records(results.claims)
    protocols, lines = labels.protocols(claims), []
    for row in claims:
        row["~metric"] = labels.metric(row["metric"], results.metric_table)
        effect, interval, verdict = (cell.text for cell in _outcome(row))
        protocol = protocols[row["claim"], row["protocol"]]
        found = row["problem"] if row["effect"] is None else f"{effect} {interval}".removesuffix(f" {labels.MISSING}")
        lines.append(f"{verdict:<12}  {one_line(row['words'] + f' ({protocol})' * bool(protocol))}  {one_line(found)}")
    return "\n".join(lines)


def _unjudged(claims: list[Row]) -> Table:
    """A trial still shows whether each claim finds the rows that it compares."""
    found = (Cell(row["problem"] or counted([row["cells"]], "cell")) for row in claims)
    rows: list[tuple[Cell, ...]] = [
        (Cell(_words(r)), Cell(r["~protocol"]), _test(r), cell) for r, cell in zip(claims, found, strict=True)
    ]
    return _table("claims", "Claims", "A trial judges no claim.", (Column("Compares", kind="prose"),), rows)


def _scale(experiment: Experiment) -> str:
    return scale(experiment.select("clean_accuracy"), spread=False, coordinates=False)


def _words(claim: Row) -> str:
    return f"{claim['words']} ({claim['source']})" if claim["source"] else str(claim["words"])


def _number(row: Row) -> Metric:
    """Three digits, where a table of means would round a bound onto the wrong side of its threshold."""
    return Metric("", "" if row["measure"] == "ratio" else row["~metric"].unit)


def _test(row: Row) -> Cell:
    side, threshold = (">", row["above"]) if row["above"] is not None else ("<", row["below"])
    rule = f"{row['measure']} {side} {threshold * _number(row).scale:g}".replace("-", labels.MINUS)
    sides = [labels.cell_label(row.get(side) or "") for side in ("treated", "controlled")]
    what = row["~metric"].heading + f", {sides[0]} against {sides[1]}" * all(sides)
    return Cell(f"{row['note'].rstrip('.') if row['note'] else what}: {rule}")


def _outcome(row: Row, note: str = "") -> tuple[Cell, ...]:
    effect, low, high = (
        labels.number(_number(row), row[name], signed=row["measure"] == "difference")
        for name in ("effect", "low", "high")
    )
    interval = labels.MISSING if row["low"] is None else f"[{low}, {high}]"
    return Cell(effect), Cell(interval), Cell(row["verdict"], note=note, mark=row["verdict"])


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
