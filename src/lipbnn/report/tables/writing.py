"""The tables rule: which tables a study has, in which order, and under which file names."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from lipbnn.files import write_json, write_text
from lipbnn.report.labels import TRIAL
from lipbnn.report.tables import agreement, details, findings, layouts, origins, papers
from lipbnn.report.tables.formats import to_frame, to_html, to_markdown, to_text
from lipbnn.report.tables.latex import to_latex, to_tabular
from lipbnn.report.tables.measurements import Experiment, grouped, read_experiments
from lipbnn.report.tables.own import own_tables
from lipbnn.report.tables.table import Table
from lipbnn.results.csv_files import write_csv
from lipbnn.results.reading import Results, read_within
from lipbnn.settings.run import slug

_OF_A_SECTION = (
    details.sampler_tables,
    details.methods_tables,
    details.area_tables,
    details.masking_tables,
    details.lipschitz_tables,
    details.certificate_tables,
    details.calibration_tables,
    details.uncertainty_tables,
    details.epistemic_tables,
    details.detection_tables,
    details.plugin_tables,
)
_BESIDE_A_PAPER = ("published", "timing", "norms")
"""The same numbers are news when other published ones stand beside them."""


def write_tables(folder: Path) -> None:
    results = read_within(folder)
    tables = make_tables(results)
    target = folder / "tables"
    for name, table in tables.items():
        write_text(target / f"{name}.md", to_markdown(table))
        write_csv(target / f"{name}.csv", to_frame(table))
        write_text(target / f"{name}.tex", to_latex(table, name))
        write_text(target / f"{name}.tabular.tex", to_tabular(table))
        write_text(target / f"{name}.html", to_html(table))
    fields = ("kind", "section", "experiments", "title", "caption")
    items = [{"name": name, **{field: getattr(table, field) for field in fields}} for name, table in tables.items()]
    main = next(table for table in tables.values() if table.section or table.kind == "own")
    write_json(
        target / "index.json", {"items": items, "main": to_text(main), "verdicts": findings.verdict_text(results)}
    )


def make_tables(results: Results) -> dict[str, Table]:
    """In reading order, by names that are safe in a path and distinct even where case is ignored."""
    experiments = read_experiments(results)
    sections = grouped(experiments, lambda experiment: experiment.report["section"])
    own = dict(own_tables(results, experiments))
    tables = [
        *findings.claims_tables(results, experiments),
        *origins.label_tables(experiments),
        *_without_repeats(list(_section_tables(members, section)) for section, members in sections.items()),
        *agreement.reference_tables(results, experiments),
        *(table for section, members in sections.items() for table in origins.settings_tables(members, section)),
    ]
    stems = [slug("-".join(table.experiments[:1])).lower() * bool(table.experiments) for table in tables]
    stems = [f"{stem}-{table.kind}".lstrip("-").replace("_", "-") for stem, table in zip(stems, tables, strict=True)]
    total, seen = Counter(stems), Counter[str]()
    named, taken = dict(own), {name.lower() for name in own}
    for stem, table in zip(stems, tables, strict=True):
        seen[stem] += 1
        name = f"{stem}-{seen[stem]}" if total[stem] > 1 else stem
        while name in taken:  # A paper inputs the study's own tables by name, so those keep theirs.
            name += "-2"
        taken.add(name)
        named[name] = table
    if results.trial:
        return {
            n: replace(t, title=f"{t.title} (trial)", caption=f"{TRIAL} {t.caption}", trial=True)
            for n, t in named.items()
        }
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
