"""Laying a study's files out in a new folder, so that they find each other there and nothing outside it."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import nbformat
import yaml

from lipbnn import layout
from lipbnn.study.plan import Plan
from lipbnn.study.reading.reader import YAML_SUFFIXES

DATA = "bundled-data"


@dataclass(frozen=True)
class Arrangement:
    root: Path
    """The folder whose layout is kept: the working directory, if the study's files lie under it."""
    files: list[Path]
    data: dict[Path, Path]
    """Each of the user's data sets, and its new place."""

    def place(self, file: Path) -> Path:
        holder = next((source for source in self.data if file.is_relative_to(source)), None)
        return self.data[holder] / file.relative_to(holder) if holder else file.relative_to(self.root)

    def is_data(self, file: Path) -> bool:
        return any(map(file.is_relative_to, self.data))

    def rewritten(self, file: Path) -> bytes | None:
        """A study file, if it must name some data by another path. All else in it stays as it was typed."""
        if file.suffix not in YAML_SUFFIXES:
            return None
        text = original = file.read_text(encoding="utf-8-sig", errors="surrogateescape")
        here, by_content = self.place(file).parent, {source.resolve(): new for source, new in self.data.items()}
        try:
            words = [token for token in yaml.scan(text) if isinstance(token, yaml.ScalarToken) and "/" in token.value]
        except yaml.YAMLError:
            return None
        for word in reversed(words):
            new = by_content.get(Path(os.path.realpath(file.parent / os.path.expanduser(word.value))))  # noqa: PTH111
            if new and Path(os.path.normpath(here / word.value)) != new:
                path = json.dumps(f"./{os.path.relpath(new, here)}", ensure_ascii=False)
                text = text[: word.start_mark.index] + path + text[word.end_mark.index :]
        return None if text == original else text.encode(errors="surrogateescape")


def arrange(plan: Plan, files: Iterable[Path]) -> Arrangement:
    """Data that lies apart from the other files moves in beside them, and its path is not given away."""
    files = sorted({_absolute(file) for file in files})
    # Not `plan.sources`, which has only one of two files with the same content.
    used = [cell.run.source for cell in plan.cells]
    used += [source for cell in plan.cells for job in cell.evaluations for source in job.other_data]
    sources = {_absolute(source.path): source for source in used if source.path}
    others = [file.parent for file in files if not any(map(file.is_relative_to, sources))]
    is_under_us = all(folder.is_relative_to(Path.cwd()) for folder in others)
    root = Path.cwd() if is_under_us else Path(os.path.commonpath(others))
    data = {
        path: path.relative_to(root) if path.is_relative_to(root) else Path(DATA, layout.data_name(source), path.name)
        for path, source in sources.items()
    }
    return Arrangement(root, files, data)


def without_outputs(file: Path) -> bytes:
    """A notebook that has been run may show rows or images."""
    notebook = nbformat.read(file, as_version=4)
    notebook.metadata.pop("widgets", None)
    for cell in notebook.cells:
        cell.pop("attachments", None)
        cell.update({"outputs": []} if "outputs" in cell else {})
    return f"{nbformat.writes(notebook)}\n".encode()


def _absolute(path: str | Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (links stay as they are)
