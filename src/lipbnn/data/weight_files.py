"""Finding and hashing the files of a model that was trained elsewhere."""

import glob
import hashlib
import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from lipbnn.errors import LipbnnError


def pattern(written: str, folder: Path) -> str:
    """What a study file in `folder` has written, as seen from the working directory."""
    return os.path.relpath(folder.resolve() / os.path.expanduser(written))  # noqa: PTH111 (pathlib's may raise)


def matches(patterns: Sequence[str], seed: int) -> list[Path]:
    """Each file once. Only `*` is a wildcard, so that brackets and question marks in a folder's name stay text."""
    found: list[Path] = []
    for written in patterns:
        path = written.replace("{seed}", str(seed))
        names = sorted(glob.glob("*".join(map(glob.escape, path.split("*")))))  # noqa: PTH207 (it may be absolute)
        if not (files := [Path(name) for name in names if Path(name).is_file()]):
            advice = f"For the files in it, write {path}/*." if names else "Give its path from the study file's folder."
            raise LipbnnError(f"there is no file {path}. {advice}")
        found += files
    return list({file.resolve(): file for file in found}.values())


def content_hash(files: Sequence[Path]) -> str:
    """For one file, what `sha256sum` prints."""
    try:
        hashes = [_file_hash(file.resolve(), file.stat().st_ctime_ns, file.stat().st_size) for file in files]
    except OSError as error:
        raise LipbnnError(f"cannot read {error.filename}: {error.strerror}.") from None
    return hashes[0] if len(hashes) == 1 else hashlib.sha256("".join(hashes).encode()).hexdigest()


@cache
def _file_hash(file: Path, *version: int) -> str:
    """Every cell of a grid asks."""
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()
