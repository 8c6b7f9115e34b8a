"""Whether a bundle is as it was written, and whether its study came out again as it did for its author."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from lipbnn.errors import LipbnnError
from lipbnn.files import read_json
from lipbnn.results.comparison import compare_with_reference
from lipbnn.results.reading import Results, read_within
from lipbnn.results.seals import check_whole, checksum
from lipbnn.workflow.bundle.writing import MANIFEST, ORIGINAL, STUDY


@dataclass(frozen=True)
class Outcome:
    means: pd.DataFrame
    """With the columns of `reference.csv`."""
    verdicts: int
    """How many the original has."""
    differences: list[str]
    """Other than means that disagree."""
    surroundings: list[str]
    """What was not as for the original, and may explain a difference."""

    @property
    def agrees(self) -> bool:
        return bool(self.means["agrees"].all()) and not self.differences


def open_bundle(folder: Path) -> dict[str, Any]:
    """The manifest, once every file has been held against it."""
    if not (folder / MANIFEST).is_file():
        raise LipbnnError(f"{folder} has no {MANIFEST}. Name a folder that `lipbnn bundle` wrote.")
    manifest = read_json(folder / MANIFEST)
    for name, expected in manifest["files"].items():
        if (found := checksum(folder / STUDY / name)) != expected:
            problem = "is missing" if found is None else "has been changed"
            raise LipbnnError(
                f"{folder / STUDY / name} {problem}, so this is not the study that was bundled. Put the authors' file "
                "there. To run a changed study, use `lipbnn run`."
            )
    try:
        check_whole(folder / ORIGINAL)
    except LipbnnError as error:
        raise LipbnnError(f"{str(error).rpartition('. ')[0]}. Get the bundle again.") from error
    return manifest


def compare(again: Path, original: Path) -> Outcome:
    ours, theirs = read_within(again), read_within(original)
    # A run's name has the paths of its plug-ins, which may differ here. The order of the runs does not.
    names = dict(zip(ours.study["runs"], theirs.study["runs"], strict=False))
    renamed = ours.metrics.assign(run=ours.metrics["run"].map(names))
    means, expected = (compare_with_reference(rows, original / "metrics.csv") for rows in (renamed, theirs.metrics))
    differences = [*_other_data(ours, theirs), *_other_verdicts(ours, theirs)]
    if (lacking := len(expected) - len(means)) > 0:
        differences.append(f"{lacking:,} of the original's means were not made again.")
    return Outcome(means, len(theirs.claims), differences, list(_other_surroundings(ours, theirs)))


def _other_data(ours: Results, theirs: Results) -> Iterator[str]:
    had = {data["sha256"] for data in ours.provenance["data"]}
    for data in theirs.provenance["data"]:
        if data["sha256"] not in had:
            yield f"The images of {data['name']} are not the original's."


def _other_verdicts(ours: Results, theirs: Results) -> Iterator[str]:
    key = ["claim", "protocol"]
    now, before = (of.claims[[*key, "verdict"]].fillna("").set_index(key)["verdict"] for of in (ours, theirs))
    for (claim, protocol), verdict in before.items():
        if (found := now.get((claim, protocol), "missing")) != verdict:
            yield f"The verdict on {claim}{f' ({protocol})' * bool(protocol)} was '{verdict}', and is now '{found}'."


def _other_surroundings(ours: Results, theirs: Results) -> Iterator[str]:
    for key in ("torch", "device", "cpu", "threads"):
        now, before = (
            ", ".join(sorted({str(e.get(key)) for e in of.provenance["environments"]})) for of in (ours, theirs)
        )
        if now != before:
            yield f"{key}: {now} here, and {before} for the original"
