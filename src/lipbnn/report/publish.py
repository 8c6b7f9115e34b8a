"""Making a reference: a finished study's results in a form that is small enough to commit and reads well on a forge."""

import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from lipbnn import columns
from lipbnn.errors import LipbnnError
from lipbnn.files import read_json, write_json, write_text
from lipbnn.report import reference_page as page
from lipbnn.report.chapter import Item
from lipbnn.report.figures import write_figures
from lipbnn.report.tables.writing import write_tables
from lipbnn.results.csv_files import write_csv
from lipbnn.results.joining import claimed, join, runs_of, stored_rows, verdicts_on, write_rows
from lipbnn.results.reading import Results, read_within
from lipbnn.results.seals import check_whole
from lipbnn.settings.claims import Claim
from lipbnn.study.plan import Plan

FORMATS = {"tables": "csv", "figures": "png"}
KEPT_TABLES = ("published", "own", "norms")
"""The kinds that stay as files. The others only set out rows of `metrics.csv` or `claims.csv`."""
MINOR = r"adversarial_(brier|ece|\w+_uncertainty)"
"""Half of the rows of `metrics.csv`. Tables show them only for an experiment that keeps scores per image."""
COPYING_SECONDS = 2
"""A copy of a finished study has its time stamps in any order, but close together."""


def publish(folder: Path, target: Path, whole: Plan | None = None, add: bool = False) -> list[str]:
    """Replace the reference `target` by the study in `folder`. A failure leaves the old reference as it was.

    If the results are only a part of the study `whole`, the reference says what they lack, and so does the result.
    With `add`, it keeps the results that it has of other experiments and seeds.
    """
    _check_finished(folder)
    check_whole(folder)
    results = read_within(folder)
    if results.trial:
        raise LipbnnError(f"{folder} holds a trial, whose numbers mean nothing. Run the study without --trial first.")
    target = target.resolve()
    _check_replaceable(target, folder.resolve())
    with TemporaryDirectory() as scratch:
        if add and whole and (target / "study.json").exists():
            results = _added(read_within(target), results, whole, Path(scratch))
        missing = dict(_lacks(results, whole)) if whole else {}
        lacks = [f"{name}: {runs}" for name, runs in missing.items()]
        if whole and lacks:
            results = replace(results, study=results.study | {"part_of": whole.name, "lacks": lacks})
        _replace(target, results, _open_claims(whole.claims, missing) if whole and lacks else ())
    return lacks


def _replace(target: Path, results: Results, open_claims: Sequence[Claim]) -> None:
    fresh, old = (target.with_name(f".{target.name}.{state}") for state in ("partial", "old"))
    try:
        shutil.rmtree(fresh, ignore_errors=True)
        _assemble(results, fresh, _parts(results, target), open_claims)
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


def _added(old: Results, new: Results, whole: Plan, folder: Path) -> Results:
    """A study's folder for both. What rests on files that a reference leaves out is copied, and the rest made anew."""
    joined = join(old, new, whole, folder)
    write_tables(folder)
    experiments, order = new.study["experiments"], list(joined.study["experiments"])
    replaced = {name for name, own in experiments.items() if own["runs"] == joined.study["experiments"][name]["runs"]}
    redrawn = []
    if again := experiments.keys() & old.study["experiments"].keys():
        write_figures(folder)
        # A frontier names only the first of its experiments.
        redrawn = [f for f in _items(folder, "figures") if again & set(f["experiments"]) or f["kind"] == "frontier"]
    write_json(folder / "figures" / "index.json", read_json(new.folder / "figures" / "index.json") | {"items": redrawn})
    for part, (source, outdated) in product(FORMATS, [(old, replaced), (new, set())]):
        index = read_json(folder / part / "index.json")
        names = {item["name"] for item in index["items"]}
        items = [item for item in _items(source.folder, part) if item["name"] not in names]
        items = [item for item in items if not outdated & set(item["experiments"])]
        items = [item for item in items if part == "figures" or item["kind"] == "norms"]
        for name in _files(part, items):
            shutil.copyfile(source.folder / name, folder / name)
        items = index["items"] + items
        if part == "figures":  # A page shows a section's first ones, which must not depend on the order of the parts.
            items.sort(key=lambda item: min(map(order.index, item["experiments"]), default=len(order)))
        write_json(folder / part / "index.json", index | {"items": items})
    return joined


def _lacks(results: Results, whole: Plan) -> Iterator[tuple[str, str]]:
    """Runs are told by their names, so one that was trained with other settings does not count."""
    for name, experiment in whole.experiments.items():
        done = runs_of(results.metrics, name)
        had, absent = ([cell for cell in experiment.cells if (cell.run.name in done) == it] for it in (True, False))
        if absent and not had:
            yield name, "every run"
        elif absent:
            places = [place for cell in absent for place in cell.coordinates.items()]
            known = {place for cell in had for place in cell.coordinates.items()}
            unseen = ", ".join(dict.fromkeys(f"{axis} {value}" for axis, value in places if (axis, value) not in known))
            yield name, f"{len(absent)} of {len(experiment.cells)} runs" + f" ({unseen})" * bool(unseen)


def _open_claims(claims: Sequence[Claim], unfinished: Collection[str]) -> list[Claim]:
    """With the tests of those verdicts alone that a run which is still to come bears on."""
    waiting = verdicts_on(unfinished, claims)
    return [c.model_copy(update={"tests": tuple(t for t in c.tests if (c.id, t.protocol) in waiting)}) for c in claims]


def _check_finished(folder: Path) -> None:
    def refuse(problem: str) -> LipbnnError:
        return LipbnnError(f"The study in {folder} is not finished: {problem}. Run it to its end, then try again.")

    derived = ["tables/index.json", "figures/index.json", "report.html"]
    for name in sorted({*columns.FILES, *derived} - {"outcomes.npz"}):  # The first release wrote none.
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
    return list(read_json(folder / part / "index.json")["items"])


def _files(part: str, items: list[Item]) -> list[str]:
    return [f"{part}/{item['name']}.{FORMATS[part]}" for item in items]


def _parts(results: Results, target: Path) -> dict[str, Results]:
    """The other references whose numbers are all among these, by the same experiments and runs."""

    def facts(of: Results) -> set[tuple[Any, ...]]:
        rows = of.metrics[~of.metrics["metric"].str.fullmatch(MINOR)].dropna(subset="value")
        return set(rows[["experiment", "run", "metric", "value"]].itertuples(index=False, name=None))

    parts, ours = {}, facts(results)
    for file in sorted(target.parent.glob("[!.]*/study.json")):
        with suppress(LipbnnError):  # A damaged reference is no reason to lose this one.
            names = set((other := read_within(file.parent)).study["experiments"])
            is_part = file.parent != target and names < set(results.study["experiments"])
            if is_part and facts(other) == {fact for fact in ours if fact[0] in names}:
                parts[file.parent.name] = other
    return parts


def _assemble(results: Results, target: Path, parts: dict[str, Results], open_claims: Sequence[Claim]) -> None:
    """Without the history, the scores per image and the example images: they are bulky, and figures show them."""
    folder, elsewhere = results.folder, {name for part in parts.values() for name in part.study["experiments"]}
    tables, figures = (
        [item for item in _items(folder, part) if not item["experiments"] or set(item["experiments"]) - elsewhere]
        for part in FORMATS
    )
    shown = {"tables": page.shown_tables(tables), "figures": page.shown_figures(figures)}
    for part, items in (shown | {"tables": [item for item in tables if item["kind"] in KEPT_TABLES]}).items():
        write_json(target / part / "index.json", read_json(folder / part / "index.json") | {"items": items})
        for name in _files(part, items):
            shutil.copyfile(folder / name, target / name)
    for name in ("claims.csv", "claim_cells.csv", "provenance.json"):
        shutil.copyfile(folder / name, target / name)
    write_rows(target, _main_rows(results, open_claims))
    write_csv(target / "reference.csv", results.reference[:0])
    write_json(target / "study.json", results.study, indent=None)
    write_text(target / "README.md", page.readme(results, **shown, parts=parts))
    write_text(target / "settings.md", page.settings_page(results, [t for t in tables if t["kind"] == "settings"]))


def _main_rows(results: Results, open_claims: Sequence[Claim]) -> pd.DataFrame:
    """A later part may bear on `open_claims`, so their rows stay, with their outcomes."""
    detailed = [
        name
        for name, experiment in results.study["experiments"].items()
        if any(attack["per_image"] for attack in experiment["settings"]["attacks"])
    ]
    rows = stored_rows(results)
    needed = claimed(rows, open_claims)
    rows["~outcomes"] = rows["~outcomes"].where(needed)
    return rows[~rows["metric"].str.fullmatch(MINOR) | rows["experiment"].isin(detailed) | needed]
