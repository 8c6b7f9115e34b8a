"""The pages of a reference: what answers the study's questions, to be read in a few minutes."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from typing import Any
from urllib.parse import quote

from lipbnn.report.chapter import Item, descriptions, sections, short_title
from lipbnn.report.labels import lead
from lipbnn.report.tables.formats import escape_markdown
from lipbnn.results.reading import Results

TABLES = {"claims", "own", "labels", "published", "attacks", "metrics", "area", "epistemic", "timing", "masking"}
TABLES |= {"bracket", "certificate", "sampler", "detection", "own_metrics"}
FIGURES = (
    "frontier",
    "overview",
    "draws",
    "prior-samples",
    "certificate",
    "histograms",
    "epsilon",
    "bracket",
    "rivals",
    "norms",
)
"""The kinds that are shown. A section gets its first `MOST_FIGURES` in this order, of different kinds if it can."""
MOST_FIGURES = 2
MOST_TABLES = 6
"""An experiment with more main tables is shown by the study's own tables instead, if one of those has it."""


def shown_tables(items: list[Item]) -> list[Item]:
    """A table beside the paper's has our numbers too, so it stands for the main table of its experiments."""
    compared = {name for item in items if item["kind"] == "published" for name in item["experiments"]}
    own = {name for item in items if item["kind"] == "own" for name in item["experiments"]}
    main = Counter(name for item in items if item["kind"] == "metrics" for name in item["experiments"])
    compared |= {name for name in own if main[name] > MOST_TABLES}
    repeated = [
        item for item in items if item["kind"] in ("attacks", "metrics") and set(item["experiments"]) <= compared
    ]
    return [item for item in items if item["kind"] in TABLES and item not in repeated]


def shown_figures(items: list[Item]) -> list[Item]:
    kept: dict[str, list[Item]] = {}
    for may_repeat, item in product(
        (False, True), [item for kind in FIGURES for item in items if item["kind"] == kind]
    ):
        section = kept.setdefault(item["section"], [])
        kinds = {other["kind"] for other in section}
        is_shown = item in section or (item["kind"] == "rivals" and "epsilon" in kinds)  # The same numbers.
        if len(section) < MOST_FIGURES and not is_shown and (may_repeat or item["kind"] not in kinds):
            section.append(item)
    return [item for section in kept.values() for item in section]


def readme(results: Results, tables: list[Item], figures: list[Item], parts: Mapping[str, Results]) -> str:
    """`parts` are other references, by name, which have some of the experiments."""
    return _page(_paragraphs(results, tables, figures, parts))


def settings_page(results: Results, tables: list[Item]) -> str:
    return _page(["# Settings", *(_table(results, item, item["title"], "##") for item in tables)])


def _page(paragraphs: Iterable[str]) -> str:
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def _paragraphs(
    results: Results, tables: list[Item], figures: list[Item], parts: Mapping[str, Results]
) -> Iterator[str]:
    yield f"# {escape_markdown(results.study['title'] or results.study['name'])}"
    if lacks := results.study.get("lacks"):
        yield f"**This reference is partial.** Of the study {escape_markdown(results.study['part_of'])}, it lacks:"
        yield "\n".join(f"- {escape_markdown(part)}" for part in lacks)
    yield escape_markdown(results.study["description"])
    notes = (f"{n['text']} ({n['about']})" if n["about"] else n["text"] for n in results.provenance.get("notes", []))
    yield "\n".join(f"- **Note.** {escape_markdown(note)}" for note in notes)
    for name, part in parts.items():
        link = f"[{escape_markdown(name)}](../{quote(name)}/README.md)"
        yield f"The reference {link} has the experiments {escape_markdown(', '.join(part.study['experiments']))}."
    yield from (_table(results, item, item["title"], "##") for item in tables if not item["section"])
    experiments = sections(results.study)
    for section in dict.fromkeys(item["section"] for item in [*tables, *figures] if item["section"]):
        yield f"## {escape_markdown(section)}"
        for title, description in descriptions(section, experiments.get(section, {})):
            yield (title and f"**{escape_markdown(lead(title))}** ") + escape_markdown(description)
        yield from (_table(results, item, short_title(item)) for item in tables if item["section"] == section)
        yield from (_figure(item) for item in figures if item["section"] == section)
    yield "## Origin"
    yield from _origin(results)


def _table(results: Results, item: Item, title: str, level: str = "###") -> str:
    text = (results.folder / "tables" / f"{item['name']}.md").read_text(encoding="utf-8").strip()
    return f"{level} {escape_markdown(title)}\n\n" + text.split("\n\n", 1)[1]


def _figure(item: Item) -> str:
    title = escape_markdown(item["title"])
    return f"### {title}\n\n![{title}](figures/{quote(item['name'])}.png)\n\n{escape_markdown(item['caption'])}"


def _where(part: Mapping[str, Any]) -> str:
    text = f"at commit {part['commit'] or 'unknown'}" + ", with uncommitted changes" * bool(part["dirty"])
    return text + (
        ", on {cpu} ({cores} cores, {memory_gb} GB)".format(**part["hardware"]) if "hardware" in part else ""
    )


def _origin(results: Results) -> Iterator[str]:
    """Runs outlive commits and may come from other machines, so the jobs' own environments are listed too."""
    provenance = results.provenance
    sentences = [f"Collected {_where(provenance)}."]
    if earlier := provenance.get("earlier"):
        sentences = [f"{', '.join(part['experiments'])}: collected {_where(part)}." for part in earlier]
        last = provenance["joined"].get("experiments", [])
        grown = ", ".join(name for name in last if any(name in part["experiments"] for part in earlier))
        rest = f"Further seeds of {grown}, and the rest" if grown else "The rest"
        sentences += [f"{rest}: collected {_where(provenance)}.", f"Joined {_where(provenance['joined'])}."]
        sentences += ["A job that these parts share or repeat counts in each."]
    yield escape_markdown(" ".join([*sentences, "The jobs ran as follows."]))
    keys = ("commit", "device", "cpu", "threads", "python", "torch", "runs", "evaluations")
    rows = [["Commit", "Device", "Processor", "Threads", "Python", "torch", "Runs", "Evaluations", "Minutes"]]
    rows.append(["---"] * len(rows[0]))
    for jobs in provenance["environments"]:
        shown = jobs | {"commit": (jobs.get("commit") or "unknown")[:12]}
        rows.append([*(escape_markdown(str(shown.get(key, "unknown"))) for key in keys), f"{jobs['seconds'] / 60:.1f}"])
    yield "\n".join(f"| {' | '.join(row)} |" for row in rows)
    yield (
        "[metrics.csv](metrics.csv) has the numbers, [claim_cells.csv](claim_cells.csv) each cell of the claims, and "
        "[provenance.json](provenance.json) the versions and data hashes. [Settings](settings.md) says where each "
        "setting comes from. The study's own report has more tables and figures."
    )
