"""The tables rule: which tables a study has, in which order, and under which file names."""

from collections.abc import Collection, Hashable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from lipbnn.files import write_json, write_text
from lipbnn.report import exhibits
from lipbnn.report.labels import TRIAL
from lipbnn.report.measurements import Experiment, grouped, read_experiments, select
from lipbnn.report.tables import agreement, findings, origins, papers, presets
from lipbnn.report.tables.formats import to_frame, to_html, to_markdown, to_text
from lipbnn.report.tables.latex import to_latex, to_tabular
from lipbnn.report.tables.own import own_table
from lipbnn.report.tables.table import Table
from lipbnn.results.collect import collect
from lipbnn.results.csv_files import write_csv
from lipbnn.results.reading import read_within
from lipbnn.study.plan import Plan

MAIN = ("metrics", "attacks")
"""The kinds of an experiment's main table."""
_APPARATUS = ("verdicts", "protocol", "claim_cells", "labels", "reference", "settings")
"""These only set out other files of the study's folder, so they are in the report and have no files of their own."""
_BESIDE_A_PAPER = ("published", "timing", "norms")
"""The same numbers are news when other published ones stand beside them."""


def write_tables(folder: Path) -> None:
    results = read_within(folder)
    tables = {name: t for name, t in make_tables(read_experiments(results)).items() if t.kind not in _APPARATUS}
    target = folder / "tables"
    for name, table in tables.items():
        write_csv(target / f"{name}.csv", to_frame(table))
        write_text(target / f"{name}.tex", to_latex(table, name))
        if table.kind in MAIN or not table.minor:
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
    main = [table for table in tables if table.kind in (*MAIN, "timing") and not set(table.experiments) <= covered]
    return "\n\n".join(map(to_text, [*own, *main]))


def partial_table(plan: Plan, results: Path, finished: Collection[str]) -> str:
    cells = {name: tuple(c for c in e.cells if c.run.name in finished) for name, e in plan.experiments.items()}
    done = {name: replace(plan.experiments[name], cells=own) for name, own in cells.items() if own}
    mark = f"Partial: {len(plan.runs.keys() & set(finished)):,} of {len(plan.runs):,} runs are done."
    if not done:
        return mark
    with TemporaryDirectory() as scratch:
        for name in ("data", "runs"):
            (Path(scratch) / name).symlink_to((results / name).resolve())
        collect(replace(plan, name="partial", title=plan.title, experiments=done, claims=()), Path(scratch), {})
        experiments = read_experiments(read_within(Path(scratch) / "partial"))
        tables = [replace(table, title=f"{table.title} (partial)") for table in make_tables(experiments).values()]
    seeds = {len(one.values) for experiment in experiments for one in experiment.cells}
    averaged = " to ".join(map(str, sorted({min(seeds), max(seeds)})))
    return f"{_main_text(tables)}\n\n{mark} Seeds behind each mean: {averaged}."


def make_tables(experiments: list[Experiment]) -> dict[str, Table]:
    """In reading order, by the names of their files."""
    study = experiments[0].results.study
    sections = grouped(experiments, lambda experiment: experiment.section)
    defined = {n: t for n, t in study["tables"].items() if set(t["experiment"]) & set(study["experiments"])}
    named = {name: own_table(table, experiments) for name, table in defined.items()}
    taken = {name.lower() for name in named}  # A paper inputs the study's own tables by name, so those keep theirs.
    for table in [
        *findings.claims_tables(experiments),
        *origins.label_tables(experiments),
        *_without_repeats(list(_section_tables(members, section)) for section, members in sections.items()),
        *agreement.reference_tables(experiments),
        *(origins.settings_table(members, section) for section, members in sections.items()),
    ]:
        named[exhibits.new_name("".join(table.experiments[:1]), table.kind, taken)] = table

    # A main table gives way to one that has its accuracies already: the study's own, or one beside a paper.
    accuracies = {fact for one in select(experiments, "clean_accuracy", "adversarial_accuracy") for fact in one.facts}
    ahead = [table for table in named.values() if table.kind in ("own", "published")]
    for name, table in named.items():
        repeats = any(o.facts & table.facts & accuracies for o in ahead if set(o.experiments) & set(table.experiments))
        table = replace(table, minor=table.minor or (table.kind in MAIN and repeats))
        if experiments[0].results.trial:
            table = replace(table, title=f"{table.title} (trial)", caption=f"{TRIAL} {table.caption}", trial=True)
        named[name] = table
    return named


def _without_repeats(sections: Iterable[list[Table]]) -> Iterator[Table]:
    """Experiments share runs. A section loses a table if earlier ones of that kind have all its numbers."""
    shown: dict[str, set[Hashable]] = {}
    for tables in sections:
        news = [t for t in tables if t.kind in _BESIDE_A_PAPER or not t.facts <= shown.get(t.kind, set())]
        for table in news or tables[:1]:
            shown.setdefault(table.kind, set()).update(table.facts)
            yield table


def _section_tables(experiments: list[Experiment], section: str) -> Iterator[Table]:
    trained = [experiment for experiment in experiments if experiment.is_trained]
    by_attack = [experiment for experiment in trained if experiment.settings["report"]["layout"] == "attacks"]
    general = {"own_metrics": presets.own_metrics(experiments), **presets.PRESETS}
    kinds: dict[str, Iterable[Table]] = {
        "metrics": (presets.metrics_table(experiment) for experiment in trained if experiment not in by_attack),
        "attacks": presets.attacks_tables(by_attack),
        "published": (table for experiment in trained for table in papers.published_tables(experiment)),
        "correlations": presets.correlations_tables(trained, section),
        "timing": papers.timing_tables(experiments, section),
        "norms": papers.norms_tables(experiments, section),
        **{kind: preset.tables(trained, section) for kind, preset in general.items()},
    }
    return (replace(table, kind=kind, section=section) for kind, tables in kinds.items() for table in tables)
