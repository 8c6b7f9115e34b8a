"""The pages of a reference: what answers the study's questions, to be read in a few minutes."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from html import escape
from typing import Any
from urllib.parse import quote

from lipbnn.report.captions import notes
from lipbnn.report.chapter import descriptions, sections, short_title
from lipbnn.report.colophon import jobs_table
from lipbnn.report.exhibits import Item, split_caption
from lipbnn.report.labels import joined, lead
from lipbnn.report.summary import summary
from lipbnn.report.tables.formats import escape_markdown, one_line, to_markdown
from lipbnn.report.tables.table import Table
from lipbnn.report.tables.writing import MAIN
from lipbnn.results.reading import Results


def readme(
    results: Results, tables: list[Table], figures: list[Item], folded: list[Item], parts: Mapping[str, Results]
) -> str:
    """The first figure is the main one. `parts` are other references, by name, which have some of the experiments."""
    return _page([*_opening(results, tables, figures, parts), *_sections(results, tables, figures[1:], folded)])


def settings_page(tables: list[Table]) -> str:
    return _page(["# Settings", *(to_markdown(table, 2) for table in tables if table.kind in ("labels", "settings"))])


def _page(paragraphs: Iterable[str]) -> str:
    return joined(*map(str.strip, paragraphs), by="\n\n") + "\n"


def _opening(results: Results, tables: list[Table], figures: list[Item], parts: Mapping[str, Results]) -> Iterator[str]:
    yield f"# {escape_markdown(results.study['title'] or results.study['name'])}"
    for finding in summary(results, figures):
        yield joined(finding.lead and f"**{escape_markdown(finding.lead)}**", escape_markdown(finding.rest), by=" ")
    if lacks := results.study.get("lacks"):
        notice = f"This reference is partial. Of the study {one_line(results.study['part_of'])}, it lacks some runs."
        yield _fold(notice, "".join(f"- {escape_markdown(part)}\n" for part in lacks))
    for item in figures[:1]:
        caption, conditions = split_caption(item)
        yield _figure(item | {"caption": caption})
        yield conditions and _fold("Conditions", escape_markdown(conditions) + "\n")
    for kind in ("verdicts", "claims", "protocol", "own"):
        yield from (_table(table, 2) for table in tables if table.kind == kind)
    yield "## The study" * bool(results.study["description"])
    yield from map(escape_markdown, results.study["description"].split("\n\n"))
    said = (n["text"] + f" ({n['about']})" * bool(n["about"]) for n in notes(results.provenance))
    yield "\n".join(f"- **Note.** {_with_code(note)}" for note in said)
    for name, part in parts.items():
        link = f"[{escape_markdown(name)}](../{quote(name)}/README.md)"
        yield f"The reference {link} has the experiments {escape_markdown(', '.join(part.study['experiments']))}."


def _sections(results: Results, tables: list[Table], figures: list[Item], folded: list[Item]) -> Iterator[str]:
    for section, experiments in sections(results.study).items():
        shown = [
            *(_figure(item) for item in figures if item["section"] == section),
            *(_table(t, 3) for t in tables if t.section == section and not t.minor),
            *(_table(t, 3) for t in tables if t.section == section and t.minor and t.kind in MAIN),
            *(_fold(item["title"], _figure(item) + "\n") for item in folded if item["section"] == section),
        ]
        if shown:
            yield f"## {escape_markdown(section)}"
            for title, description in descriptions(section, experiments):
                yield (title and f"**{escape_markdown(lead(title))}** ") + escape_markdown(description)
            yield from shown
    yield "## Origin"
    yield from _origin(results.provenance)


def _with_code(message: str) -> str:
    parts = re.split(r"(`[^`\n]+`)", message)
    return " ".join(filter(None, (part if i % 2 else escape_markdown(part) for i, part in enumerate(parts))))


def _table(table: Table, level: int) -> str:
    if table.minor or table.kind == "claims":
        return _fold(short_title(table), to_markdown(table, 0))
    bare = to_markdown(replace(table, title=short_title(table), caption=""), level)
    return f"{bare}\n<sub>{escape_markdown(table.caption)}</sub>"


def _figure(item: Item) -> str:
    title = escape_markdown(item["title"])
    return (
        f"![{title}](figures/{quote(item['name'])}.png)\n\n<sub>**{title}.** {escape_markdown(item['caption'])}</sub>"
    )


def _fold(summary: str, content: str) -> str:
    return f"<details><summary>{escape(summary, quote=False)}</summary>\n\n{content}\n</details>"


def _where(part: Mapping[str, Any]) -> str:
    text = f"at commit {(part['commit'] or 'unknown')[:10]}" + ", with uncommitted changes" * bool(part["dirty"])
    return text + (
        ", on {cpu} ({cores} cores, {memory_gb} GB)".format(**part["hardware"]) if "hardware" in part else ""
    )


def _origin(provenance: dict[str, Any]) -> Iterator[str]:
    sentences = [f"Collected {_where(provenance)}."]
    if earlier := provenance.get("earlier"):
        sentences = [f"{', '.join(part['experiments'])}: collected {_where(part)}." for part in earlier]
        last = provenance["joined"].get("experiments", [])
        grown = ", ".join(name for name in last if any(name in part["experiments"] for part in earlier))
        rest = f"Further runs of {grown}, and the rest" if grown else "The rest"
        sentences += [f"{rest}: collected {_where(provenance)}.", f"Joined {_where(provenance['joined'])}."]
        sentences += ["The table counts every job of these parts, also those that they share or that are not shown."]
    yield _fold(
        "Commits and machines", f"{escape_markdown(' '.join(sentences))}\n\n{to_markdown(jobs_table(provenance), 0)}"
    )
    yield (
        "[metrics.csv](metrics.csv) has the numbers, [claim_cells.csv](claim_cells.csv) each cell of the claims, and "
        "[provenance.json](provenance.json) the versions and data hashes. [Settings](settings.md) says where each "
        "setting comes from. The study's own report has more tables and figures."
    )
