"""Making a reference: a finished study's results in a form that is small enough to commit and reads well on a forge."""

import shutil
from pathlib import Path

import pandas as pd

from lipbnn import columns
from lipbnn.errors import LipbnnError
from lipbnn.files import read_json, write_json, write_text
from lipbnn.report.chapter import Item
from lipbnn.report.readme import readme
from lipbnn.results.csv_files import read_csv, write_csv
from lipbnn.results.reading import Results, read_results
from lipbnn.results.seals import check_whole

FORMATS = {"tables": ("csv", "tex"), "figures": ("png",)}
"""The README has every table as Markdown."""
MINOR = r"adversarial_(brier|ece|\w+_uncertainty)"
"""Half of the rows of `metrics.csv`. Tables show them only for an experiment that keeps scores per image."""
COPYING_SECONDS = 2
"""A copy of a finished study has its time stamps in any order, but close together."""


def publish(folder: Path, target: Path) -> None:
    """Replace the reference `target` by the study in `folder`. A failure leaves the old reference as it was."""
    _check_finished(folder)
    check_whole(folder)
    results = read_results(folder)
    if results.trial:
        raise LipbnnError(f"{folder} holds a trial, whose numbers mean nothing. Run the study without --trial first.")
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
