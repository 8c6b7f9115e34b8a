"""A reference's README: its origin, claims, tables and figures, as Markdown."""

from collections.abc import Iterator
from urllib.parse import quote

from lipbnn.report.chapter import Item, short_title
from lipbnn.report.tables.formats import escape_markdown
from lipbnn.results.reading import Results

SHOWN = ("metrics", "attacks", "published", "timing", "masking", "bracket", "certificate")
"""The kinds of table that the README shows open. The others are folded."""


def readme(results: Results, tables: list[Item], figures: list[Item]) -> str:
    return "\n\n".join(filter(None, _paragraphs(results, tables, figures))) + "\n"


def _paragraphs(results: Results, tables: list[Item], figures: list[Item]) -> Iterator[str]:
    def table(item: Item) -> str:
        text = (results.folder / "tables" / f"{item['name']}.md").read_text(encoding="utf-8").strip()
        title, body = escape_markdown(short_title(item)), text.split("\n\n", 1)[1]
        if item["kind"] in (*SHOWN, "claims"):
            return f"### {title}\n\n{body}"
        return f"<details><summary>\n\n{title}\n\n</summary>\n\n{body}\n\n</details>"

    yield f"# {escape_markdown(results.study['title'] or results.study['name'])}"
    yield escape_markdown(results.study["description"])
    notes = (f"{n['text']} ({n['about']})" if n["about"] else n["text"] for n in results.provenance.get("notes", []))
    yield "\n".join(f"- **Note.** {escape_markdown(note)}" for note in notes)
    yield from _origin(results)
    if claims := [item for item in tables if item["kind"] in ("claims", "claim_cells")]:
        yield "## Claims"
        yield from map(table, claims)
    for section in dict.fromkeys(item["section"] for item in [*tables, *figures] if item["section"]):
        yield f"## {escape_markdown(section)}"
        yield from (table(item) for item in tables if item["section"] == section and item["kind"] in SHOWN)
        yield from (_figure(item) for item in figures if item["section"] == section)
        yield from (table(item) for item in tables if item["section"] == section and item["kind"] not in SHOWN)
    if general := [item for item in figures if not item["section"]]:
        yield "## Across the study"
        yield from map(_figure, general)
    yield "## Settings"
    yield from (table(item) for item in tables if item["kind"] == "settings")


def _figure(item: Item) -> str:
    title = escape_markdown(item["title"])
    return f"### {title}\n\n![{title}](figures/{quote(item['name'])}.png)\n\n{escape_markdown(item['caption'])}"


def _origin(results: Results) -> Iterator[str]:
    """Runs outlive commits and may come from other machines, so the jobs' own environments are listed too."""
    provenance = results.provenance
    hardware, changed = provenance["hardware"], ", with uncommitted changes" if provenance["dirty"] else ""
    yield escape_markdown(
        f"Collected at commit {provenance['commit'] or 'unknown'}{changed}, on {hardware['cpu']} "
        f"({hardware['cores']} cores, {hardware['memory_gb']} GB). The jobs ran as follows."
    )
    keys = ("commit", "device", "cpu", "threads", "python", "torch", "runs", "evaluations")
    rows = [["Commit", "Device", "Processor", "Threads", "Python", "torch", "Runs", "Evaluations", "Minutes"]]
    rows.append(["---"] * len(rows[0]))
    for jobs in provenance["environments"]:
        shown = jobs | {"commit": (jobs.get("commit") or "unknown")[:12]}
        rows.append([*(escape_markdown(str(shown.get(key, "unknown"))) for key in keys), f"{jobs['seconds'] / 60:.1f}"])
    yield "\n".join(f"| {' | '.join(row)} |" for row in rows)
    yield (
        "The numbers are in [metrics.csv](metrics.csv), and versions and data hashes are in "
        "[provenance.json](provenance.json). [tables/](tables) has each table as CSV and LaTeX, and "
        "[figures/](figures) each figure as PNG."
    )
