"""Making a reference: a finished study's results in a form that is small enough to commit and reads well on a forge."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

import pandas as pd

from lipbnn import columns
from lipbnn.errors import LipbnnError
from lipbnn.files import read_json, write_json, write_text
from lipbnn.report.chapter import Item, short_title
from lipbnn.report.tables.formats import escape_markdown
from lipbnn.results.csv_files import read_csv, write_csv
from lipbnn.results.reading import Results, read_within
from lipbnn.results.seals import check_whole
from lipbnn.study.plan import Plan

FORMATS = {"tables": ("csv", "tex"), "figures": ("png",)}
"""The README has every table as Markdown."""
MINOR = r"adversarial_(brier|ece|\w+_uncertainty)"
"""Half of the rows of `metrics.csv`. Tables show them only for an experiment that keeps scores per image."""
COPYING_SECONDS = 2
"""A copy of a finished study has its time stamps in any order, but close together."""
SHOWN = (
    "metrics",
    "attacks",
    "published",
    "timing",
    "area",
    "epistemic",
    "masking",
    "bracket",
    "certificate",
    "sampler",
    "detection",
)
"""The kinds of table that the README shows open. The others are folded."""


def publish(folder: Path, target: Path, whole: Plan | None = None) -> list[str]:
    """Replace the reference `target` by the study in `folder`. A failure leaves the old reference as it was.

    If the results are only a part of the study `whole`, the reference says what they lack, and so does the result.
    """
    _check_finished(folder)
    check_whole(folder)
    results = read_within(folder)
    if results.trial:
        raise LipbnnError(f"{folder} holds a trial, whose numbers mean nothing. Run the study without --trial first.")
    lacks = list(_lacks(results, whole)) if whole else []
    if whole and lacks:
        results = replace(results, study=results.study | {"part_of": whole.name, "lacks": lacks})
    target = target.resolve()
    _check_replaceable(target, folder.resolve())
    fresh, old = (target.with_name(f".{target.name}.{state}") for state in ("partial", "old"))
    try:
        shutil.rmtree(fresh, ignore_errors=True)
        _assemble(results, fresh)
        # No portable call swaps two folders, so the old one steps aside until the new one is in place.
        if target.exists():
            shutil.rmtree(old, ignore_errors=True)
            target.rename(old)
        fresh.rename(target)
    except OSError as error:
        raise LipbnnError(f"Cannot write the reference {target}: {error}.") from error
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        for leftover in (fresh, old):
            shutil.rmtree(leftover, ignore_errors=True)
    return lacks


def _lacks(results: Results, whole: Plan) -> Iterator[str]:
    """Runs are told by their names, so one that was trained with other settings does not count."""
    for name, experiment in whole.experiments.items():
        done = set(results.metrics.loc[results.metrics["experiment"] == name, "run"])
        had, absent = ([cell for cell in experiment.cells if (cell.run.name in done) == it] for it in (True, False))
        if absent and not had:
            yield f"{name}: every run"
        elif absent:
            places = [place for cell in absent for place in cell.coordinates.items()]
            known = {place for cell in had for place in cell.coordinates.items()}
            unseen = ", ".join(dict.fromkeys(f"{axis} {value}" for axis, value in places if (axis, value) not in known))
            yield f"{name}: {len(absent)} of {len(experiment.cells)} runs" + f" ({unseen})" * bool(unseen)


def _check_finished(folder: Path) -> None:
    def refuse(problem: str) -> LipbnnError:
        return LipbnnError(f"The study in {folder} is not finished: {problem}. Run it to its end, then try again.")

    derived = ["tables/index.json", "figures/index.json", "report.html"]
    for name in [*columns.FILES, *derived]:
        if not (folder / name).is_file():
            raise refuse(f"{name} is missing")
    for name in derived:
        if (folder / name).stat().st_mtime < (folder / "metrics.csv").stat().st_mtime - COPYING_SECONDS:
            raise refuse(f"{name} is older than metrics.csv")
    for part in FORMATS:
        for name in _files(part, _items(folder, part)):
            if not (folder / name).is_file():
                raise refuse(f"{name} is missing")


def _check_replaceable(target: Path, folder: Path) -> None:
    if target.is_relative_to(folder) or folder.is_relative_to(target):
        raise LipbnnError(f"The reference {target} would overlap the study in {folder}. Choose another place for it.")
    is_reference = all((target / name).is_file() for name in ("study.json", "README.md"))
    if target.exists() and not is_reference and (target.is_file() or any(target.iterdir())):
        raise LipbnnError(f"{target} exists and is no reference, so it is not replaced. Move it away.")


def _items(folder: Path, part: str) -> list[Item]:
    """Without the comparison with the reference that is being replaced."""
    return [item for item in read_json(folder / part / "index.json")["items"] if item["kind"] != "reference"]


def _files(part: str, items: list[Item]) -> list[str]:
    return [f"{part}/{item['name']}.{suffix}" for item in items for suffix in FORMATS[part]]


def _assemble(results: Results, target: Path) -> None:
    """Without the history, the scores per image and the example images: they are bulky, and figures show them."""
    folder = results.folder
    items = {part: _items(folder, part) for part in FORMATS}
    for part in FORMATS:
        write_json(target / part / "index.json", read_json(folder / part / "index.json") | {"items": items[part]})
        for name in _files(part, items[part]):
            shutil.copyfile(folder / name, target / name)
    for name in ("claims.csv", "claim_cells.csv", "provenance.json"):
        shutil.copyfile(folder / name, target / name)
    write_csv(target / "metrics.csv", _main_metrics(results))
    write_csv(target / "reference.csv", results.reference[:0])
    write_json(target / "study.json", results.study, indent=None)
    write_text(target / "README.md", readme(results, **items))


def _main_metrics(results: Results) -> pd.DataFrame:
    detailed = [
        name
        for name, experiment in results.study["experiments"].items()
        if any(attack["per_image"] for attack in experiment["settings"]["attacks"])
    ]
    rows = read_csv(results.folder / "metrics.csv", text=list(results.metrics))  # As text, so that no digit changes.
    return rows[~rows["metric"].str.fullmatch(MINOR) | rows["experiment"].isin(detailed)]


def readme(results: Results, tables: list[Item], figures: list[Item]) -> str:
    return "\n\n".join(filter(None, _paragraphs(results, tables, figures))) + "\n"


def _paragraphs(results: Results, tables: list[Item], figures: list[Item]) -> Iterator[str]:
    def table(item: Item) -> str:
        text = (results.folder / "tables" / f"{item['name']}.md").read_text(encoding="utf-8").strip()
        title, body = escape_markdown(short_title(item)), text.split("\n\n", 1)[1]
        if item["kind"] in (*SHOWN, "claims", "own"):
            return f"### {title}\n\n{body}"
        return f"<details><summary>\n\n{title}\n\n</summary>\n\n{body}\n\n</details>"

    yield f"# {escape_markdown(results.study['title'] or results.study['name'])}"
    if lacks := results.study.get("lacks"):
        yield f"**This reference is partial.** Of the study {escape_markdown(results.study['part_of'])}, it lacks:"
        yield "\n".join(f"- {escape_markdown(part)}" for part in lacks)
    yield escape_markdown(results.study["description"])
    notes = (f"{n['text']} ({n['about']})" if n["about"] else n["text"] for n in results.provenance.get("notes", []))
    yield "\n".join(f"- **Note.** {escape_markdown(note)}" for note in notes)
    yield from _origin(results)
    if claims := [item for item in tables if item["kind"] in ("claims", "claim_cells")]:
        yield "## Claims"
        yield from map(table, claims)
    if own := [item for item in tables if item["kind"] in ("own", "labels")]:
        yield "## Tables"
        yield from map(table, own)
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
