"""A study's folder belongs to one study file, and holds no file of the user's under a name that a job needs."""

import os
from pathlib import Path

from lipbnn import migrations
from lipbnn.errors import LipbnnError
from lipbnn.origin import read_fingerprint
from lipbnn.results import seals
from lipbnn.study.reading.reader import STUDIES
from lipbnn.workflow.jobs import Jobs


def check_folder(jobs: Jobs) -> str:
    """Returns the study file that the folder belongs to, from there. It is empty for a shipped study."""
    folder, ours = jobs.folder, jobs.config.study_file.resolve()
    for stage, names in seals.STAGES.items():
        seals.check_free(folder, stage, names)
    named = seals.record(folder, seals.COMMAND).get("study")
    if named is None:
        named = migrations.unrecorded_study_file(folder)
    theirs = ours if named is None else (folder / named if named else STUDIES / f"{folder.name}.yaml").resolve()
    if theirs == ours or not (theirs.is_file() and (folder / "study.json").exists()):
        return "" if ours.parent == STUDIES else os.path.relpath(ours, folder.resolve())
    sealed, planned = seals.record(folder, "collect").get("fingerprint", ""), jobs.stages["collect"]
    if read_fingerprint(sealed).get("study") != read_fingerprint(planned)["study"]:
        raise LipbnnError(
            f"{folder} holds the results of {theirs}, which those of {ours} would replace. Rename one of the two "
            "files, give another results_dir, or move that folder away."
        )
    return str(named)


def take_folder(folder: Path, study: str, is_outdated: bool) -> None:
    for stage in seals.STAGES:  # Snakemake deletes the files by which those without a record are known.
        seals.amend(folder, stage, files=seals.written(folder, stage))
    seals.amend(folder, seals.COMMAND, study=study, outdated=is_outdated)
