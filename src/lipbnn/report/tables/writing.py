"""The tables rule: which tables a study has, in which order, and under which file names."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from lipbnn.files import write_json, write_text
from lipbnn.report.labels import TRIAL
from lipbnn.report.tables import details, findings, layouts, origins, papers
from lipbnn.report.tables.formats import to_frame, to_html, to_markdown, to_text
from lipbnn.report.tables.latex import to_latex
from lipbnn.report.tables.measurements import Experiment, grouped, read_experiments
from lipbnn.report.tables.table import Table
from lipbnn.results.csv_files import write_csv
from lipbnn.results.reading import Results, read_results
from lipbnn.settings.run import slug

_OF_A_SECTION = (
    details.methods_tables,
    details.masking_tables,
    details.lipschitz_tables,
    details.certificate_tables,
    details.calibration_tables,
    details.uncertainty_tables,
)
_BESIDE_A_PAPER = ("published", "timing", "norms")
"""The same numbers are news when other published ones stand beside them."""


def write_tables(folder: Path) -> None:
    tables = make_tables(read_results(folder))
    target = folder / "tables"
    for name, table in tables.items():
        write_text(target / f"{name}.md", to_markdown(table))
        write_csv(target / f"{name}.csv", to_frame(table))
        write_text(target / f"{name}.tex", to_latex(table))
        write_text(target / f"{name}.html", to_html(table))
    fields = ("kind", "section", "experiments", "title", "caption")
    items = [{"name": name, **{field: getattr(table, field) for field in fields}} for name, table in tables.items()]
    main = next(table for table in tables.values() if table.section)
    write_json(target / "index.json", {"items": items, "main": to_text(main)})


def make_tables(results: Results) -> dict[str, Table]:
    """In reading order, by names that are safe in a path and distinct even where case is ignored."""
    experiments = read_experiments(results)
    sections = grouped(experiments, lambda experiment: experiment.report["section"])
    tables = [
        *findings.claims_tables(results, experiments),
        *_without_repeats(list(_section_tables(members, section)) for section, members in sections.items()),
        *findings.reference_tables(results, experiments),
        *(table for section, members in sections.items() for table in origins.settings_tables(members, section)),
    ]
    if results.trial:
        tables = [replace(t, title=f"{t.title} (trial)", caption=f"{TRIAL} {t.caption}", trial=True) for t in tables]
    stems = [slug("-".join(table.experiments[:1])).lower() * bool(table.experiments) for table in tables]
    stems = [f"{stem}-{table.kind}".lstrip("-").replace("_", "-") for stem, table in zip(stems, tables, strict=True)]
    total, seen = Counter(stems), Counter[str]()
    named = {}
    for stem, table in zip(stems, tables, strict=True):
        seen[stem] += 1
        named[f"{stem}-{seen[stem]}" if total[stem] > 1 else stem] = table
    return named


def _without_repeats(sections: Iterable[list[Table]]) -> Iterator[Table]:
    """Experiments share runs. A section loses a kind of table if earlier ones of that kind have all its numbers."""
    shown: dict[str, set[Hashable]] = {}
    for tables in sections:
        news = {t.kind for t in tables if t.kind in _BESIDE_A_PAPER or not t.facts <= shown.get(t.kind, set())}
        for table in [table for table in tables if table.kind in news] or tables[:1]:
            shown.setdefault(table.kind, set()).update(table.facts)
            yield table


def _section_tables(experiments: list[Experiment], section: str) -> Iterator[Table]:
    # An experiment that only times its steps has no trained model whose scores would mean anything.
    trained = [
        experiment
        for experiment in experiments
        if not experiment.select("seconds_per_step") or any(run["training"]["epochs"] for _, run in experiment.runs)
    ]
    for layout, members in grouped(trained, lambda experiment: experiment.report["layout"]).items():
        if layout == "attacks":
            yield from layouts.attacks_tables(members, section)
        else:
            yield from (table for experiment in members for table in layouts.metrics_tables(experiment))
    for experiment in trained:
        yield from layouts.published_tables(experiment)
    yield from papers.timing_tables(experiments, section)
    yield from papers.norms_tables(experiments, section)
    for make in _OF_A_SECTION:
        yield from make(trained, section)
