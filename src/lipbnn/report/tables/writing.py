"""The tables rule: which tables a study has, in which order, and under which file names."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from lipbnn.files import write_json, write_text
from lipbnn.report import exhibits
from lipbnn.report.exhibits import MAIN_TABLES
from lipbnn.report.labels import TRIAL
from lipbnn.report.selection import Selection, read_selection
from lipbnn.report.tables import agreement, findings, layouts, origins, papers, presets
from lipbnn.report.tables.formats import to_frame, to_html, to_markdown, to_text
from lipbnn.report.tables.latex import to_latex, to_tabular
from lipbnn.report.tables.own import own_table
from lipbnn.report.tables.table import Table
from lipbnn.results.collect import collect
from lipbnn.results.csv_files import write_csv
from lipbnn.results.reading import read_within
from lipbnn.study.plan import Plan

_KINDS: dict[str, Callable[[Selection], Iterable[Table]]] = {
    "metrics": layouts.metrics_tables,
    "attacks": layouts.attacks_tables,
    "published": papers.published_tables,
    "correlations": presets.correlations_tables,
    "timing": papers.timing_tables,
    "norms": papers.norms_tables,
    **presets.PRESETS,
}
_ALSO_UNTRAINED = ("timing", "norms")
_APPARATUS = ("verdicts", "protocol", "claim_cells", "labels", "reference", "settings")
"""These only set out other files of the study's folder, so they are in the report and have no files of their own."""
_BESIDE_A_PAPER = ("published", "timing", "norms")
"""The same numbers are news when other published ones stand beside them."""


def write_tables(folder: Path) -> None:
    """Write every table of results that the study's folder has data for to `tables/`, with an index."""
    results = read_within(folder)
    tables = {name: t for name, t in make_tables(read_selection(results)).items() if t.kind not in _APPARATUS}
    target = folder / "tables"
    for name, table in tables.items():
        write_csv(target / f"{name}.csv", to_frame(table))
        write_text(target / f"{name}.tex", to_latex(table, name))
        if table.kind in MAIN_TABLES or not table.minor:
            write_text(target / f"{name}.tabular.tex", to_tabular(table))
            write_text(target / f"{name}.md", to_markdown(table))
            write_text(target / f"{name}.html", to_html(table))
    index = {"main": _main_text(tables.values()), "verdicts": findings.verdict_text(results)}
    write_json(target / "index.json", {"items": list(map(item, tables, tables.values())), **index})


def item(name: str, table: Table) -> exhibits.Item:
    return {
        "name": name,
        **{key: getattr(table, key) for key in ("kind", "section", "experiments", "title", "caption")},
    }


def _main_text(tables: Iterable[Table]) -> str:
    tables = list(tables)
    own = [table for table in tables if table.kind == "own"][:1]
    covered = {name for table in own for name in table.experiments}
    main = [t for t in tables if t.kind in (*MAIN_TABLES, "timing") and not set(t.experiments) <= covered]
    return "\n\n".join(map(to_text, [*own, *main]))


def partial_table(plan: Plan, results: Path, finished: Collection[str]) -> str:
    """`main_table` of a study that is half done, from the runs of these names. It writes nothing to `results`."""
    cells = {name: tuple(c for c in e.cells if c.run.name in finished) for name, e in plan.experiments.items()}
    done = {name: replace(plan.experiments[name], cells=own) for name, own in cells.items() if own}
    mark = f"Partial: {len(plan.runs.keys() & set(finished)):,} of {len(plan.runs):,} runs are done."
    if not done:
        return mark
    with TemporaryDirectory() as scratch:
        for name in ("data", "runs"):
            (Path(scratch) / name).symlink_to((results / name).resolve())
        collect(replace(plan, name="partial", title=plan.title, experiments=done, claims=()), Path(scratch), {})
        found = read_selection(read_within(Path(scratch) / "partial"))
        tables = [replace(table, title=f"{table.title} (partial)") for table in make_tables(found).values()]
    seeds = {len(one.values) for one in found.cells}
    averaged = " to ".join(map(str, sorted({min(seeds), max(seeds)})))
    return f"{_main_text(tables)}\n\n{mark} Seeds behind each mean: {averaged}."


def make_tables(found: Selection) -> dict[str, Table]:
    """In reading order, by the names of their files."""
    results, sections = found.experiment.results, found.split(lambda one: one.experiment.section)
    defined = {n: t for n, t in results.study["tables"].items() if set(t["experiment"]) & found.values("experiment")}
    named = {name: own_table(table, found) for name, table in defined.items()}
    taken = {name.lower() for name in named}  # A paper inputs the study's own tables by name, so those keep theirs.
    for table in [
        *findings.claims_tables(found),
        *origins.label_tables(found),
        *_section_tables(sections),
        *agreement.reference_tables(found),
        *map(origins.settings_table, sections),
    ]:
        named[exhibits.new_name("".join(table.experiments[:1]), table.kind, taken)] = table

    # A main table gives way to one that has its accuracies already: the study's own, or one beside a paper.
    accuracies = found.of("clean_accuracy", "adversarial_accuracy").facts
    ahead = [table for table in named.values() if table.kind in ("own", "published")]
    for name, table in named.items():
        repeats = any(o.facts & table.facts & accuracies for o in ahead if set(o.experiments) & set(table.experiments))
        table = replace(table, minor=table.minor or (table.kind in MAIN_TABLES and repeats))
        if results.trial:
            table = replace(table, title=f"{table.title} (trial)", caption=f"{TRIAL} {table.caption}", trial=True)
        named[name] = table
    return named


def _section_tables(sections: Iterable[Selection]) -> Iterator[Table]:
    """Experiments share runs. A section loses a table if earlier ones of that kind have all its numbers."""
    shown: dict[str, set[Hashable]] = {kind: set() for kind in _KINDS}
    for section in sections:
        trained = section.keep(lambda one: one.experiment.is_trained)
        tables = [
            replace(table, kind=kind, section=section.experiment.section)
            for kind, make in _KINDS.items()
            if (found := section if kind in _ALSO_UNTRAINED else trained)
            for table in make(found)
        ]
        for table in [t for t in tables if t.kind in _BESIDE_A_PAPER or not t.facts <= shown[t.kind]] or tables[:1]:
            shown[table.kind] |= table.facts
            yield table
