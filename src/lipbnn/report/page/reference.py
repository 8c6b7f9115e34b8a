"""The pages of a reference: what answers the study's questions, to be read in a few minutes."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from html import escape
from typing import Any
from urllib.parse import quote

from lipbnn.report.exhibits import MAIN_TABLES, Item, sections
from lipbnn.report.labels import joined, lead, sentences
from lipbnn.report.summary import notes, summary
from lipbnn.report.tables.formats import escape_markdown, one_line, to_markdown
from lipbnn.report.tables.origins import jobs_table
from lipbnn.report.tables.table import Table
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
        yield sentences(finding.lead and f"**{escape_markdown(finding.lead)}**", escape_markdown(finding.rest))
    if lacks := results.study.get("lacks"):
        notice = f"This reference is partial. Of the study {one_line(results.study['part_of'])}, it lacks some runs."
        yield _fold(notice, "".join(f"- {escape_markdown(part)}\n" for part in lacks))
    for item in figures[:1]:
        conditions = item.get("conditions", "")
        yield _figure(item | {"caption": item["caption"].removesuffix(conditions)})
        yield conditions and _fold("Conditions", escape_markdown(conditions) + "\n")
    for kind in ("verdicts", "claims", "protocol", "own"):
        yield from (_table(table, 2) for table in tables if table.kind == kind)
    yield "## The study" * bool(results.study["description"])
    yield from map(escape_markdown, results.study["description"].split("\n\n"))
    said = (n["text"] + f" ({n['about']})" * bool(n["about"]) for n in notes(results))
    yield "\n".join(f"- **Note.** {_with_code(note)}" for note in said)
    for name, part in parts.items():
        link = f"[{escape_markdown(name)}](../{quote(name)}/README.md)"
        yield f"The reference {link} has the experiments {escape_markdown(', '.join(part.study['experiments']))}."


def _sections(results: Results, tables: list[Table], figures: list[Item], folded: list[Item]) -> Iterator[str]:
    for section, experiments in sections(results.study).items():
        shown = [
            *(_figure(item) for item in figures if item["section"] == section),
            *(_table(t, 3) for t in tables if t.section == section and not t.minor),
            *(_table(t, 3) for t in tables if t.section == section and t.minor and t.kind in MAIN_TABLES),
            *(_fold(item["title"], _figure(item) + "\n") for item in folded if item["section"] == section),
        ]
        if shown:
            yield f"## {escape_markdown(section)}"
            for one in (one for one in experiments if one["description"]):
                title = f"**{escape_markdown(lead(one['title']))}**" * (one["title"] != section)
                yield sentences(title, escape_markdown(one["description"]))
            yield from shown
    yield "## Origin"
    yield from _origin(results.provenance)


def _with_code(message: str) -> str:
    parts = re.split(r"(`[^`\n]+`)", message)
    return sentences(*(part if index % 2 else escape_markdown(part) for index, part in enumerate(parts)))


def _table(table: Table, level: int) -> str:
    if table.minor or table.kind == "claims":
        return _fold(table.short_title, to_markdown(table, 0))
    bare = to_markdown(replace(table, title=table.short_title, caption=""), level)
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
    said = [f"Collected {_where(provenance)}."]
    if earlier := provenance.get("earlier"):
        said = [f"{', '.join(part['experiments'])}: collected {_where(part)}." for part in earlier]
        last = provenance["joined"].get("experiments", [])
        grown = ", ".join(name for name in last if any(name in part["experiments"] for part in earlier))
        rest = f"Further runs of {grown}, and the rest" if grown else "The rest"
        said += [f"{rest}: collected {_where(provenance)}.", f"Joined {_where(provenance['joined'])}."]
        said += ["The table counts every job of these parts, also those that they share or that are not shown."]
    yield _fold(
        "Commits and machines", f"{escape_markdown(' '.join(said))}\n\n{to_markdown(jobs_table(provenance), 0)}"
    )
    yield (
        "[metrics.csv](metrics.csv) has the numbers, [claim_cells.csv](claim_cells.csv) each cell of the claims, and "
        "[provenance.json](provenance.json) the versions and data hashes. [Settings](settings.md) says where each "
        "setting comes from. The study's own report has more tables and figures."
    )
