"""The record of the files that lipbnn wrote in a study's folder or a reference, with their checksums.

Only a recorded file is ever replaced, deleted or handed on, and none can be cut, lost or swapped unnoticed. Each
writer, such as a stage of the workflow, has its own record.
"""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from lipbnn import columns, migrations
from lipbnn.errors import LipbnnError
from lipbnn.files import read_json, write_bytes, write_json

STAGES = {
    "collect": columns.FILES,
    "tables": ("tables/index.json",),
    "figures": ("figures/index.json",),
    "report": ("report.html",),
}
"""In order, each with the files that it always writes."""
READS = {"collect": (), "tables": ("collect",), "figures": ("collect",), "report": ("collect", "tables", "figures")}
COMMAND = "command"
"""The record of the last command on a study: its `study` file, and whether the results are `outdated` by it."""


def record_file(folder: Path, writer: str) -> Path:
    return folder / ".seals" / f"{writer}.json"


def record(folder: Path, writer: str) -> dict[str, Any]:
    """Empty if there is none that can be read."""
    try:
        return read_json(record_file(folder, writer))
    except LipbnnError:
        return {}


def amend(folder: Path, writer: str, **changes: Any) -> None:
    if (stored := record(folder, writer)) != stored | changes:
        write_json(record_file(folder, writer), stored | changes)


def written(folder: Path, writer: str) -> dict[str, str | None]:
    """The writer's files by their paths in `folder`, each with its checksum if that is known."""
    if "files" in (stored := record(folder, writer)):
        return dict(stored["files"])
    return dict.fromkeys(migrations.unrecorded_files(folder, writer))


def check_free(folder: Path, writer: str, names: Iterable[str]) -> None:
    """Refuse if writing these files would replace one of the user's. A link always is."""
    ours = written(folder, writer)
    for name in names:
        if (path := folder / name).is_symlink() or (path.exists() and name not in ours):
            raise LipbnnError(f"lipbnn did not write {path}, and needs that name. Move or rename it, then try again.")


def reserve(folder: Path, writer: str, names: Iterable[str]) -> None:
    """Record files before they are written, so that they are known to be ours wherever the writer stops."""
    check_free(folder, writer, wanted := dict.fromkeys(names))
    amend(folder, writer, files=written(folder, writer) | wanted, after=None)


def seal(folder: Path, writer: str, fingerprint: str = "", names: Iterable[str] | None = None) -> None:
    """Record the files that have just been written, and which earlier ones they were made from."""
    files = {name: checksum(folder / name) for name in (STAGES[writer] if names is None else names)}
    content = {"fingerprint": fingerprint, "after": _after(folder, writer), "files": files}
    write_json(record_file(folder, writer), content)


@contextmanager
def writing(folder: Path, writer: str, fingerprint: str = "") -> Iterator[Path]:
    """Yield an empty folder. If the block succeeds, its files, less any links, replace the writer's in `folder`.

    A file that the writer no longer makes is deleted, unless it has been changed since.
    """
    with TemporaryDirectory(prefix="lipbnn-") as scratch:
        (fresh := Path(scratch, folder.resolve().name)).mkdir()
        yield fresh
        files = (path for path in sorted(fresh.rglob("*")) if path.is_file() and not path.is_symlink())
        names = [path.relative_to(fresh).as_posix() for path in files]
        reserve(folder, writer, names)
        for name, known in written(folder, writer).items():
            if name not in names and _is_ours(folder, name) and known in (None, checksum(folder / name)):
                (folder / name).unlink()
        for name in names:
            write_bytes(folder / name, (fresh / name).read_bytes())
    seal(folder, writer, fingerprint, names)


def fault(folder: Path, stage: str) -> str | None:
    """Why the files of `stage` cannot be trusted, or None if they can."""
    if (sealed := record(folder, stage)).get("after") is None:
        return f"{STAGES[stage][0]} has not been finished"
    for name, expected in sealed["files"].items():
        if (found := checksum(folder / name)) != expected:
            return f"{name} is missing" if found is None else f"{name} was cut off or changed after it was written"
    if sealed["after"] != _after(folder, stage):
        return f"{STAGES[stage][0]} comes from earlier results"
    return None


def is_outdated(folder: Path) -> bool:
    """Whether a command has asked for other results than these, and has not come as far as collecting them."""
    return bool(record(folder, COMMAND).get("outdated"))


def check_whole(folder: Path, before: str | None = None) -> None:
    """Refuse a study that is not as its jobs left it. With `before`, only what that stage reads counts.

    A folder that no job has sealed has nothing to be checked against.
    """
    if any(record_file(folder, stage).exists() for stage in STAGES):
        for stage in READS[before] if before else STAGES:
            if problem := fault(folder, stage):
                raise LipbnnError(f"The study in {folder} is not whole: {problem}. Run it again to mend that.")
    if not before and is_outdated(folder):
        raise LipbnnError(f"The results in {folder} are outdated. Run the study to its end.")


def checksum(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _after(folder: Path, writer: str) -> list[str | None]:
    return [checksum(record_file(folder, earlier)) for earlier in READS.get(writer, ())]


def _is_ours(folder: Path, name: str) -> bool:
    """A record may have come with someone else's folder, and name any path."""
    path = folder / name
    return ".." not in Path(name).parts and not Path(name).is_absolute() and path.is_file() and not path.is_symlink()
