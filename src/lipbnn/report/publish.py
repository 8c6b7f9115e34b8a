"""Making a reference: a finished study's results in a form that is small enough to commit and reads well on a forge."""

import io
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

from lipbnn.errors import LipbnnError
from lipbnn.files import write_bytes, write_json, write_text
from lipbnn.migrations import unsealed_fault
from lipbnn.report import exhibits
from lipbnn.report.exhibits import Item
from lipbnn.report.figures.panels import styled
from lipbnn.report.figures.write import drawings, finished, png
from lipbnn.report.page.reference import readme, settings_page
from lipbnn.report.selection import read_selection
from lipbnn.report.tables.formats import to_frame
from lipbnn.report.tables.writing import item, make_tables
from lipbnn.results import joining, seals
from lipbnn.results.csv_files import write_csv
from lipbnn.results.reading import Results, read_within
from lipbnn.study.plan import Plan

FORMATS = {"tables": "csv", "figures": "png"}
KEPT_TABLES = ("published", "own", "correlations")
"""The kinds that are also files. The others only set out rows of `metrics.csv` or `claims.csv`."""
CARRIED = ("norms", "histograms", "training", "examples")
"""A reference leaves out the bulky files behind these kinds, so they stay as they were drawn."""
MINOR = r"adversarial_(brier|ece|\w+_uncertainty)"
"""Half of the rows of `metrics.csv`. Tables show them only for an experiment that keeps scores per image."""


def publish(folder: Path, target: Path, whole: Plan | None = None, add: bool = False) -> list[str]:
    """Replace the reference `target` by the study in `folder`. A failure leaves the old reference as it was.

    If the results are only a part of the study `whole`, the reference says what they lack, and so does the result.
    With `add`, it keeps the results that it has of other experiments and seeds.
    """
    if not seals.record(folder, "collect") and (problem := unsealed_fault(folder)):
        raise LipbnnError(f"The study in {folder} is not finished: {problem}. Run it to its end, then try again.")
    seals.check_whole(folder)
    results, target = read_within(folder), target.resolve()
    if results.trial:
        raise LipbnnError(f"{folder} holds a trial, whose numbers mean nothing. Run the study without --trial first.")
    if target.is_relative_to(folder.resolve()) or folder.resolve().is_relative_to(target):
        raise LipbnnError(f"The reference {target} would overlap the study in {folder}. Choose another place for it.")
    if not (add and whole and (target / "study.json").exists()):
        return _write(target, results, whole, [results])
    joining.check_addable(results, whole)
    with TemporaryDirectory() as scratch:
        parts = [read_within(target), results]
        return _write(target, joining.join(parts, whole, Path(scratch)), whole, parts)


def rebuild(target: Path, plan: Plan) -> list[str]:
    """Make the reference `target` anew from its own numbers, with the words, claims and tables of `plan`."""
    if not (target / "study.json").exists():
        raise LipbnnError(f"There is no reference in {target} to redraw. Run the study, and publish its results.")
    joining.check_current(stored := read_within(target), plan)
    with TemporaryDirectory() as scratch:
        return _write(target.resolve(), joining.join([stored], plan, Path(scratch)), plan, [stored])


def _write(target: Path, results: Results, whole: Plan | None, parts: Sequence[Results]) -> list[str]:
    """The numbers first, and then the page from those alone, so that `rebuild` gives the same one."""
    missing = dict(joining.lacks(results, whole)) if whole else {}
    lacks = [f"{name}: {runs}" for name, runs in missing.items()]
    study = {key: value for key, value in results.study.items() if key not in ("part_of", "lacks")}
    with seals.writing(target, "reference") as fresh:
        write_json(
            fresh / "study.json", study | ({"part_of": whole.name, "lacks": lacks} if whole and lacks else {}), None
        )
        for name in ("claims.csv", "claim_cells.csv", "provenance.json"):
            write_bytes(fresh / name, (results.folder / name).read_bytes())
        write_csv(fresh / "reference.csv", results.reference[:0])
        joining.write_rows(fresh, _main_rows(results, whole, missing))
        _draw(read_within(fresh), parts, _other_references(results, target))
    return lacks


def _main_rows(results: Results, whole: Plan | None, unfinished: dict[str, str]) -> pd.DataFrame:
    """With the outcomes behind the claims' intervals, and behind those that a missing run may bear on."""
    experiments = results.study["experiments"]
    detailed = [name for name, own in experiments.items() if any(a["per_image"] for a in own["settings"]["attacks"])]
    rows = joining.stored_rows(results)
    named, needed = joining.claimed(results, whole.claims if whole else (), unfinished)
    rows["~outcomes"] = rows["~outcomes"].where(needed)
    in_tables = {column["metric"] for table in results.study["tables"].values() for column in table["columns"]}
    is_minor = rows["metric"].str.fullmatch(MINOR) & ~rows["metric"].isin(in_tables)
    return rows[~is_minor | rows["experiment"].isin(detailed) | named]


def _draw(results: Results, parts: Sequence[Results], others: dict[str, Results]) -> None:
    folder, study, found = results.folder, results.study, read_selection(results)
    elsewhere = {name for other in others.values() for name in other.study["experiments"]}

    def is_here(names: Sequence[str]) -> bool:
        return not names or bool(set(names) - elsewhere)

    tables = {name: t for name, t in make_tables(found).items() if t.kind == "own" or is_here(t.experiments)}
    kept = [item(name, table) for name, table in tables.items() if table.kind in KEPT_TABLES]
    for entry in kept:
        write_csv(folder / _file("tables", entry), to_frame(tables[entry["name"]]))
    for entry, content in _carried("tables", parts, results):
        if is_here(entry["experiments"]) and entry["name"] not in tables:
            kept.append(entry)
            write_bytes(folder / _file("tables", entry), content)

    carried = {entry["name"]: (entry, content) for entry, content in _carried("figures", parts, results)}
    drawn = {entry["name"]: (entry, drawing) for entry, drawing in drawings(found)}
    order, main = list(study["experiments"]), exhibits.main_name(study)
    entries = [e for e, _ in [*drawn.values(), *carried.values()] if is_here(e["experiments"]) or e["name"] == main]
    figures = exhibits.shown_figures(sorted(entries, key=lambda entry: order.index(entry["experiments"][0])), study)
    # What cannot be drawn again stays, even if the page has to fold it away.
    spare = [e for e in entries if e["name"] in carried and e["kind"] in exhibits.LEADING and e not in figures]
    with styled(study["figures"]):
        figures = [finished(*drawn[entry["name"]]) if entry["name"] in drawn else entry for entry in figures]
        for entry in [*figures, *spare]:
            name = entry["name"]
            content = _small_png(drawn[name][1].figure) if name in drawn else carried[name][1]
            write_bytes(folder / _file("figures", entry), content)

    write_json(folder / "tables" / "index.json", {"items": kept})
    write_json(folder / "figures" / "index.json", {"items": [*figures, *spare]})
    write_text(folder / "README.md", readme(results, list(tables.values()), figures, spare, others))
    write_text(folder / "settings.md", settings_page(list(tables.values())))


def _small_png(figure: Figure) -> bytes:
    """A plot looks the same in 256 colours, and takes a third of the space in a repository."""
    image = Image.open(io.BytesIO(png(figure))).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE)
    image.save(file := io.BytesIO(), format="png", optimize=True)
    return file.getvalue()


def _carried(kind: str, parts: Sequence[Results], results: Results) -> list[tuple[Item, bytes]]:
    """The exhibits that cannot be drawn again, each from the part that has the most runs of its experiment."""
    section = {name: one["settings"]["report"]["section"] for name, one in results.study["experiments"].items()}
    found: dict[str, tuple[int, Item, bytes]] = {}
    for part in parts:
        for entry in exhibits.items(part.folder / kind):
            if entry["kind"] in CARRIED:
                experiment = entry["experiments"][0]
                runs = part.study["experiments"][experiment]["runs"]
                name = exhibits.new_name(experiment, entry["kind"], set())
                if runs >= found.get(name, (0,))[0]:
                    moved = entry | {"name": name, "section": section[experiment]}
                    found[name] = runs, moved, (part.folder / _file(kind, entry)).read_bytes()
    return [(entry, content) for _, (_, entry, content) in sorted(found.items())]


def _file(kind: str, entry: Item) -> str:
    return f"{kind}/{entry['name']}.{FORMATS[kind]}"


def _other_references(results: Results, target: Path) -> dict[str, Results]:
    """Those whose numbers are all among these, by the same experiments and runs. The page links to them."""

    def facts(of: Results) -> set[tuple[Any, ...]]:
        rows = of.metrics[~of.metrics["metric"].str.fullmatch(MINOR)].dropna(subset="value")
        return set(rows[["experiment", "run", "metric", "value"]].itertuples(index=False, name=None))

    others, ours = {}, facts(results)
    for file in sorted(target.parent.glob("[!.]*/study.json")):
        with suppress(LipbnnError):  # A damaged reference is no reason to lose this one.
            names = set((other := read_within(file.parent)).study["experiments"])
            is_part = file.parent != target and names < set(results.study["experiments"])
            if is_part and facts(other) == {fact for fact in ours if fact[0] in names}:
                others[file.parent.name] = other
    return others
