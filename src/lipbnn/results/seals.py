"""Checksums of a study's files, by the stage that wrote them, so that none can be cut, lost or swapped unnoticed."""

import hashlib
from pathlib import Path

from lipbnn import columns
from lipbnn.errors import LipbnnError
from lipbnn.files import read_json, write_json

STAGES = {"collect": columns.FILES, "tables": ("tables",), "figures": ("figures",), "report": ("report.html",)}
"""In order, each with the files and folders that it writes."""
_READS = {"collect": (), "tables": ("collect",), "figures": ("collect",), "report": ("collect", "tables", "figures")}


def seal(folder: Path, stage: str, fingerprint: str) -> None:
    """Record the files that `stage` has just written, and which earlier ones they were made from."""
    paths = (path for name in STAGES[stage] for path in [folder / name, *sorted((folder / name).glob("[!.]*"))])
    files = {path.relative_to(folder).as_posix(): checksum(path) for path in paths if path.is_file()}
    write_json(_seal(folder, stage), {"fingerprint": fingerprint, "after": _after(folder, stage), "files": files})


def fault(folder: Path, stage: str, fingerprint: str | None = None) -> str | None:
    """Why the files of `stage` cannot be trusted, or None if they can."""
    try:
        sealed = read_json(_seal(folder, stage))
    except LipbnnError:
        return f"{STAGES[stage][0]} has not been finished"
    for name, expected in sealed["files"].items():
        if (found := checksum(folder / name)) != expected:
            return f"{name} is missing" if found is None else f"{name} was cut off or changed after it was written"
    if sealed["after"] != _after(folder, stage):
        return f"{STAGES[stage][0]} comes from earlier results"
    if fingerprint not in (None, sealed["fingerprint"]):
        return f"{STAGES[stage][0]} comes from another version of the study or of the code"
    return None


def check_whole(folder: Path, before: str | None = None) -> None:
    """Refuse a study that is not as its jobs left it. With `before`, only what that stage reads counts.

    A folder that no job has sealed, as those of the first release, has nothing to be checked against.
    """
    if any(_seal(folder, stage).exists() for stage in STAGES):
        for stage in _READS[before] if before else STAGES:
            if problem := fault(folder, stage):
                raise LipbnnError(f"The study in {folder} is not whole: {problem}. Run it again to mend that.")


def _seal(folder: Path, stage: str) -> Path:
    return folder / ".seals" / f"{stage}.json"


def _after(folder: Path, stage: str) -> list[str | None]:
    return [checksum(_seal(folder, earlier)) for earlier in _READS[stage]]


def checksum(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
