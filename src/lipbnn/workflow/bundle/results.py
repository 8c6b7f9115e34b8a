"""The original results: the files that lipbnn wrote for the study, and no others."""

import shutil
from collections.abc import Collection
from pathlib import Path

import numpy as np

from lipbnn.files import read_json, write_bytes, write_json
from lipbnn.results import seals
from lipbnn.workflow.stages import present


def copy_results(folder: Path, target: Path, stages: Collection[str] = seals.STAGES) -> None:
    for stage in stages:
        for name in [*seals.written(folder, stage), str(seals.record_file(Path(), stage))]:
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(folder / name, target / name)


def copy_without_data(folder: Path, target: Path) -> None:
    """All that shows single rows or images goes, and tables, figures and the report are made anew from the rest.

    The user's chapters go too, since they may read the data.
    """
    copy_results(folder, target, ["collect"])
    write_json(target / "examples.json", {"examples": []})
    with (folder / "per_image.csv").open("rb") as rows:
        write_bytes(target / "per_image.csv", rows.readline())
    np.savez(target / "outcomes.npz")
    write_json(target / "study.json", read_json(target / "study.json") | {"chapters": []})
    seals.seal(target, "collect")
    for stage in list(seals.STAGES)[1:]:
        seals.amend(target, stage, files={})
        present(target, stage)
