"""The claims with their verdicts."""

from collections.abc import Iterator
from dataclasses import replace
from math import isinf
from operator import itemgetter
from typing import Any

from lipbnn.report import labels
from lipbnn.report.tables.describing import counted, listed, scale
from lipbnn.report.tables.formats import one_line
from lipbnn.report.tables.measurements import Experiment, Row, grouped, records
from lipbnn.report.tables.table import Cell, Column, Table
from lipbnn.results.reading import Results
from lipbnn.settings.claims import spell_rule
from lipbnn.settings.metrics import Metric

_CLAIM = (Column("Claim", kind="prose"), Column("Protocol", kind="word"), Column("Test", kind="prose"))
_OUTCOME = (Column("Effect"), Column("95% interval", kind="word"), Column("Verdict", kind="word"))
_VERDICTS = (
    "A claim holds if the whole 95% interval meets its rule, fails if none of it does, and is otherwise inconclusive. "
    "Differences of accuracies are in percentage points."
)
_WORDS = {
    "not reproduced": "Not reproduced is a failure under settings that we had to guess.",
    "mixed": "Mixed holds under some settings and fails under others.",
}
_MARKS: dict[str, Any] = {"not reproduced": "fails", "mixed": "inconclusive"}
_MORE_SEEDS = (
    "The seeds that an open verdict needs are a rough guess from the effect and spread so far. Fix their number "
    "beforehand, and take new ones: adding seeds until a claim holds voids its interval."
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
        row["~seeds_alone"] = row.get("images") == 0 and any(cell["images"] for cell in cells)
    if results.trial:
        yield _unjudged(claims)
        return
    names = {name for cell in cells for name in (cell["experiment"] or "").split(", ")}
    tested = [experiment for experiment in experiments if experiment.name in names] or experiments
    scales = grouped(tested, _scale)
    rules = " ".join(_rules(results, claims, cells))
    sizes = " ".join(
        text.replace("Scale", f"Scale of {listed((e.name for e in alike), 'and')}") if len(scales) > 1 else text
        for text, alike in scales.items()
    )

    titles = {experiment.name: experiment.title for experiment in experiments}
    tests = grouped(cells, itemgetter("claim", "protocol"))

    def place(cell: Row) -> str:
        """With its experiment only where that tells it from the other cells of its claim and protocol."""
        several = len({other["experiment"] for other in tests[cell["claim"], cell["protocol"]]}) > 1
        several &= "experiment = " not in (cell["cell"] or "")
        experiment = titles.get(cell["experiment"], cell["experiment"]) if several else ""
        parts = (labels.cell_label(cell.get(key) or "") for key in ("cell", "conditions"))
        return ", ".join(filter(None, [experiment, *parts])) or labels.MISSING

    def decider(claim: Row) -> Cell:
        return Cell(place(claim), note=f"({tally(claim)})" if tally(claim) else "")

    def table(kind: str, title: str, caption: str, place_title: str, rows: list[tuple[Cell, ...]]) -> Table:
        return _table(kind, title, caption, (Column(place_title, kind="prose"), *_OUTCOME), rows)

    rows = [(Cell(_words(row)), Cell(row["~protocol"]), _test(row), decider(row), *_outcome(row)) for row in claims]
    problems = [f"{_name(claim)}: {claim['problem']}" for claim in claims if claim["problem"]]
    several = any(claim["cells"] > 1 for claim in claims)
    caption = [
        "A claim may be tested in several cells, such as data sets. The least favourable one decides." * several,
        "A cell agrees if its effect lies on the claimed side. The pooled effect is the cells' mean." * several,
        rules,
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
    yield table("claim_cells", "Every cell of the claims", f"{rules} {sizes}", "Cell", rows)


def _rules(results: Results, claims: list[Row], cells: list[Row]) -> Iterator[str]:
    if images := [cell["images"] for cell in cells if cell.get("images")]:
        yield f"Intervals are paired, and cover the seeds and the choice of {counted(images, 'image')}."
        if len(images) < len(cells):
            yield "Those marked * cover the seeds alone: they are no mean over images, or lack the outcomes."
    else:
        yield "Intervals are paired over seeds, and leave out the choice of test images."
    yield _VERDICTS
    if results.study.get("statistics") == "joint" and len(cells) > len(claims):
        yield "To fail, a cell needs a wider interval, in which the 5% are shared among the cells of its claim."
    if any(cell.get("upper") for cell in cells):
        yield "For a quantity that is only bracketed, the interval spans both bounds."
    yield from (text for word, text in _WORDS.items() if any(row["verdict"] == word for row in [*claims, *cells]))
    if any(cell.get("seeds_needed") for cell in cells):
        yield _MORE_SEEDS


def tally(claim: Row) -> str:
    """How a claim's cells fall, if it has several."""
    if claim["cells"] == 1 or claim.get("holding") is None:
        return ""
    counts = f"{claim['agreeing']:.0f} of {claim['cells']} agree, {claim['holding']:.0f} hold"
    if claim["across"]:
        return f"by {claim['across']}, {counts}, {claim['failing']:.0f} do not"
    if claim["pooled"] is None:
        return counts
    return f"{counts}; pooled {' '.join(numbers(claim, 'pooled', 'pooled_low', 'pooled_high'))}".removesuffix(
        f" {labels.MISSING}"
    )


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
    rule = spell_rule(row["measure"], row["above"], row["below"], _number(row).scale).replace("-", labels.MINUS)
    sides = [labels.cell_label(row.get(side) or "") for side in ("treated", "controlled")]
    what = row["~metric"].heading + f", {sides[0]} against {sides[1]}" * all(sides)
    return Cell(f"{labels.lead(row['note'].rstrip('.') if row['note'] else what)} {rule}")


def numbers(row: Row, *names: str) -> tuple[str, str]:
    """An effect and its interval, from these three columns."""
    effect, low, high = (labels.number(_number(row), row[n], signed=row["measure"] == "difference") for n in names)
    return effect, labels.MISSING if row[names[1]] is None else f"[{low}, {high}]"


def _outcome(row: Row, note: str = "") -> tuple[Cell, ...]:
    effect, interval = numbers(row, "effect", "low", "high")
    if needed := row.get("seeds_needed"):
        note += " (more seeds will hardly settle it)" if isinf(needed) else f" (needs about {needed:.0f} seeds)"
    verdict = Cell(row["verdict"], note=note.strip(), mark=_MARKS.get(row["verdict"]) or row["verdict"])
    return Cell(effect), Cell(interval, note="*" * row.get("~seeds_alone", False)), verdict
