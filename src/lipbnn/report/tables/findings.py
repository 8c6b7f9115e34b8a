"""The claims: their verdicts at a glance, how each was tested, and every cell."""

from collections.abc import Iterator
from dataclasses import replace
from math import isinf
from operator import itemgetter
from typing import Any

from lipbnn.report import captions, labels
from lipbnn.report.labels import counted, joined, sentences, unticked
from lipbnn.report.measurements import Row
from lipbnn.report.selection import Selection, grouped, records
from lipbnn.report.tables.formats import one_line
from lipbnn.report.tables.table import Cell, Column, Table, listing
from lipbnn.results.reading import Results
from lipbnn.settings.claims import spell_rule
from lipbnn.settings.metrics import Metric

_CLAIM, _TEST = Column("Claim", kind="prose"), Column("Test", kind="prose")
_PROTOCOL, _VERDICT = Column("Protocol", kind="word"), Column("Verdict", kind="word")
_EFFECT = Column("Effect")
_WORDS = {
    "not reproduced": "Not reproduced is a failure under settings that we had to guess.",
    "mixed": "Mixed holds under some settings and fails under others.",
}
DEPENDS, IN_SOME = "depends on the test", " in some tests"
"""Of a claim whose protocols disagree, and of one that some of them decide alike while the others leave it open."""
_MARKS: dict[str, Any] = {"not reproduced": "fails", "mixed": "inconclusive", DEPENDS: "inconclusive"}


def claims_tables(study: Selection) -> Iterator[Table]:
    results = study.experiment.results
    claims, cells = _read(results)
    if not claims:
        return
    if results.trial:  # It still shows whether each claim finds the rows that it compares.
        found = [{Column("Compares", kind="prose"): _problem(r) or counted([r["cells"]], "cell")} for r in claims]
        rows = [_named(row) | {_TEST: _test(row)} | own for row, own in zip(claims, found, strict=True)]
        yield listing("claims", "Claims", "A trial judges no claim.", rows)
        return

    yield _at_a_glance(by_claim(results))

    def stub(rows: list[Row]) -> int:
        return 1 + any(row["~protocol"] for row in rows)

    caption = sentences(
        "A claim holds if its whole 95% interval meets its rule, fails if all of it lies past the bar on the other "
        "side, and is otherwise inconclusive.",
        "Of several cells, such as data sets, the least favourable is shown; to fail, it needs a wider interval."
        * any(row["cells"] > 1 for row in claims),
        *(_WORDS[word] for word in _WORDS if any(row["verdict"] == word for row in claims)),
        "* The interval covers the seeds, but not the choice of test inputs." * any(r["~star"] for r in claims),
        "The table of tests says why a claim could not be tested." * any(row["problem"] for row in claims),
    )
    rows = [_named(row) | {_VERDICT: _verdict(row)} | _effect(row) for row in claims]
    yield listing("claims", "Verdicts, with their effects and intervals", caption, rows, stub(claims))

    titles = {experiment.name: experiment.title for experiment in study.experiments}
    tests = grouped(cells, itemgetter("claim", "protocol"))

    def place(cell: Row) -> str:
        """With its experiment only where that tells it from the other cells of its claim and protocol."""
        several = len({other["experiment"] for other in tests[cell["claim"], cell["protocol"]]}) > 1
        several &= "experiment = " not in (cell["cell"] or "")
        experiment = (titles.get(cell["experiment"]) or cell["experiment"] or "") * several
        return joined(experiment, *(labels.cell_label(cell.get(key) or "") for key in ("cell", "conditions")))

    names = {name for cell in cells for name in (cell["experiment"] or "").split(", ")}
    tested = study.of("clean_accuracy").keep(lambda one: one["experiment"] in names)
    rules = sentences(*_rules(claims, cells), captions.scale(tested) if tested else "")
    rows = [
        _named(row)
        | {Column("Source", kind="prose"): row["source"] or "", _TEST: _test(row)}
        | {Column("Deciding cell", kind="prose"): place(row), Column("All cells", kind="prose"): tally(row)}
        | {Column("Why it is open", kind="prose"): _problem(row) or _needed(row)}
        for row in claims
    ]
    yield replace(listing("protocol", "How each claim is tested", rules, rows, stub(claims)), minor=True)
    rows = [
        {_CLAIM: cell["claim"], _PROTOCOL: cell["~protocol"], _TEST: _test(cell)}
        | {Column("Cell", kind="prose"): Cell(place(cell), note=_problem(cell))}
        | {_VERDICT: _verdict(cell, "(decides)" * cell["decides"])}
        | _effect(cell)
        for cell in cells
    ]
    yield replace(listing("claim_cells", "Every cell of the claims", "", rows, 1 + stub(cells)), minor=True)


def by_claim(results: Results) -> list[list[Row]]:
    """The rows of each claim, one for each protocol."""
    return list(grouped(_read(results)[0], itemgetter("claim")).values())


def by_verdict(tests: list[Row]) -> dict[str, str]:
    """The names of a claim's protocols."""
    groups = grouped(tests, itemgetter("verdict"))
    return {verdict: joined(*(row["protocol"] for row in rows)) for verdict, rows in groups.items()}


def overall(tests: list[Row]) -> str:
    """One verdict for all of a claim's protocols."""
    verdicts = set(by_verdict(tests))
    decided = verdicts - {"inconclusive"}
    if len(verdicts) == 1:
        return verdicts.pop()
    return DEPENDS if len(decided) > 1 or "mixed" in decided else decided.pop() + IN_SOME


def _at_a_glance(claims: list[list[Row]]) -> Table:
    def row(tests: list[Row]) -> dict[Column, Cell | str]:
        cells = {_CLAIM: tests[0]["words"], _VERDICT: _verdict({"verdict": overall(tests)})}
        if not tests[0]["~protocol"]:
            return cells | {_EFFECT: _effect(tests[0])[_EFFECT]}
        protocols = by_verdict(tests)
        said = (f"{verdict}: " * (len(protocols) > 1) + names for verdict, names in protocols.items())
        return cells | {Column("Tests", kind="prose"): "; ".join(said)}

    verdicts = {row["verdict"] for tests in claims for row in tests}
    caption = sentences(
        "A claim holds or fails only if its 95% interval says so.",
        *(meaning for word, meaning in _WORDS.items() if word in verdicts),
        "Of several effects, the least favourable is shown."
        * any(tests[0]["cells"] > 1 and not tests[0]["~protocol"] for tests in claims),
    )
    return listing("verdicts", "Claims and verdicts", caption, list(map(row, claims)))


def _read(results: Results) -> tuple[list[Row], list[Row]]:
    claims, cells = records(results.claims), records(results.claim_cells)
    several = len({row["protocol"] for row in claims}) > 1
    for row in [*claims, *cells]:
        row["~protocol"] = row["protocol"] * several
        row["~metric"] = labels.metric(row["metric"], results.metric_table)
        row["~star"] = row["low"] is not None and not row.get("images")
    return claims, cells


def _rules(claims: list[Row], cells: list[Row]) -> Iterator[str]:
    yield "Intervals are paired. They cover the seeds and, where their outcomes are kept, the choice of test inputs."
    if len(cells) > len(claims):
        yield "The least favourable cell decides. A cell agrees if its effect lies on the claimed side, and the"
        yield "pooled effect is the cells' mean. To fail, a cell needs a wider interval, as all cells share the 5%."
    if any(cell.get("upper") for cell in cells):
        yield "For a quantity that is only bracketed, the interval spans both bounds."
    if any("knows = " in (cell.get("conditions") or "") + (cell["cell"] or "") for cell in cells):
        yield "Draws known or unknown says whether the attacker has the very weight draws that score the result."
    if any(claim.get("seeds_needed") for claim in claims):
        yield (
            "The seeds that an open verdict needs are a rough guess from the effect and spread so far. Fix their "
            "number beforehand, and take new ones: adding seeds until a claim holds voids its interval."
        )


def tally(claim: Row) -> str:
    """How a claim's cells fall, if it has several."""
    if claim["cells"] == 1 or claim.get("holding") is None:
        return ""
    counts = f"{claim['agreeing']:.0f} of {claim['cells']} agree, {claim['holding']:.0f} hold"
    if claim["across"]:
        return f"by {claim['across']}, {counts}, {claim['failing']:.0f} do not"
    if claim["pooled"] is None:
        return counts
    pooled = " ".join(numbers(claim, "pooled", "pooled_low", "pooled_high")).removesuffix(f" {labels.MISSING}")
    return f"{counts}; pooled {pooled}"


def verdict_text(results: Results) -> str:
    """For the end of a run in a terminal."""
    lines = []
    for row in [] if results.trial else _read(results)[0]:
        found = row["problem"] if row["effect"] is None else " ".join(numbers(row, "effect", "low", "high"))
        words = row["words"] + f" ({row['~protocol']})" * bool(row["~protocol"])
        lines.append(f"{row['verdict']:<12}  {one_line(words)}  {one_line(found).removesuffix(f' {labels.MISSING}')}")
    return "\n".join(lines)


def _named(claim: Row) -> dict[Column, Cell | str]:
    return {_CLAIM: claim["words"], _PROTOCOL: claim["~protocol"]}


def _problem(row: Row) -> str:
    return unticked(row["problem"] or "")


def _needed(row: Row) -> str:
    if not (needed := row.get("seeds_needed")):
        return ""
    return "more seeds will hardly settle it" if isinf(needed) else f"it needs about {needed:.0f} seeds"


def _number(row: Row) -> Metric:
    """Three digits, where a table of means would round a bound onto the wrong side of its threshold."""
    return Metric("", "" if row["measure"] == "ratio" else row["~metric"].unit)


def _rule(row: Row, measure: str) -> str:
    return spell_rule(measure, row["above"], row["below"], _number(row).scale).replace("-", labels.MINUS)


def _test(row: Row) -> str:
    sides = [labels.cell_label(row.get(side) or "") for side in ("treated", "controlled")]
    what = row["~metric"].heading + f", {sides[0]} against {sides[1]}" * all(sides)
    return f"{labels.lead(row['note'].rstrip('.') if row['note'] else what)} {_rule(row, row['measure'])}"


def numbers(row: Row, *names: str) -> tuple[str, str]:
    """An effect and its interval, from these three columns."""
    effect, low, high = (labels.number(_number(row), row[n], signed=row["measure"] == "difference") for n in names)
    return effect, labels.MISSING if row[names[1]] is None else f"[{low}, {high}]"


def _verdict(row: Row, note: str = "") -> Cell:
    word = row["verdict"].removesuffix(IN_SOME)
    return Cell(row["verdict"], note=note, mark=_MARKS.get(word) or word)


def _effect(row: Row) -> dict[Column, Cell | str]:
    effect, interval = numbers(row, "effect", "low", "high")
    unit = "times" if row["measure"] == "ratio" else _number(row).unit
    unit = "points" if (unit, row["measure"]) == ("%", "difference") else unit
    return {
        _EFFECT: Cell(effect, note=unit * (row["effect"] is not None)),
        Column("95% interval", kind="word"): Cell(interval, note="*" * row["~star"]),
        Column("Rule", kind="word"): _rule(row, "effect").removeprefix("effect "),
    }
