"""Finding the runs that no kept study uses, and deleting what lipbnn wrote for them and nothing else."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from lipbnn import layout
from lipbnn.errors import LipbnnError
from lipbnn.files import read_json
from lipbnn.settings.evaluation import KINDS
from lipbnn.study.plan import Plan
from lipbnn.workflow import triggers
from lipbnn.workflow.adoption import former_folders

_RUN = re.compile(r".+_var[^_]+_lam[^_]+_seed\d+_[0-9a-f]{8}")
_EVALUATION = f"({'|'.join(KINDS)})-[0-9a-f]{{8}}"
_STORED = "|".join(map(re.escape, (layout.POSTERIOR, layout.SETTINGS, layout.HISTORY, layout.CHECKPOINT)))
_STORED += r"|\.rule-[0-9a-f]{8}"


@dataclass(frozen=True)
class Unused:
    name: str
    files: list[Path]
    """lipbnn's own. The posterior comes first: without it a run counts as missing, wherever deletion stops."""
    folders: list[Path]
    """From the inside out."""

    @property
    def size(self) -> int:
        return sum(file.stat().st_size for file in self.files if file.exists())

    def delete(self) -> list[Path]:
        """Returns the folders that stay because they hold something else."""
        for file in self.files:
            file.unlink(missing_ok=True)
        for folder in self.folders:
            with suppress(OSError):
                folder.rmdir()
        return [folder for folder in self.folders if folder.name == self.name and folder.exists()]


def unused_runs(plans: Iterable[Plan], results: Path, read: Collection[Path] = ()) -> list[Unused]:
    """A run is also in use if its plug-ins have moved, or if a study has one of its files among those `read`."""
    runs = {name: run for plan in plans for name, run in plan.runs.items()}
    moved = (run for run in runs.values() if triggers.training_plugins(run))
    used = {*runs, *(folder.name for run in moved for folder in former_folders(run, results))}
    holders = {folder for file in read for folder in file.resolve().parents}
    found = (
        _unused(folder, results / "logs" / "runs" / folder.name)
        for folder in sorted(layout.run_folder(results, "").glob("*/"))
        if _RUN.fullmatch(folder.name) and folder.name not in used and folder.resolve() not in holders
    )
    return [run for run in found if run.files]


def users_of(runs: Iterable[Unused], results: Path) -> Counter[str]:
    """How many of these runs stand behind each finished study's numbers."""
    names, counts = {run.name for run in runs}, Counter[str]()
    for file in sorted(results.glob("*/study.json")):
        with suppress(LipbnnError, KeyError):
            counts[file.parent.name] = len(names & set(read_json(file)["runs"]))
    return +counts


def _unused(folder: Path, logs: Path) -> Unused:
    """A link is the user's doing, and is neither followed nor deleted."""
    patterns = {folder: _STORED, folder / "evaluations": rf"{_EVALUATION}\.json", logs: rf"(train|{_EVALUATION})\.log"}
    places = [] if folder.is_symlink() else [place for place in patterns if place.is_dir() and not place.is_symlink()]
    files = [
        file
        for place in places
        for file in place.iterdir()
        if re.fullmatch(rf"({patterns[place]})|\.({patterns[place]})\.partial", file.name)
        and file.is_file()
        and not file.is_symlink()
    ]
    return Unused(folder.name, sorted(files, key=lambda file: file.name != layout.POSTERIOR), places[::-1])
