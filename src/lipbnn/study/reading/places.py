"""Where each key and word of a study was written.

Keys and words carry their place through inheritance and the grid. So a message names the file that holds the mistake,
and a path starts from the folder of the file that wrote it.
"""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lipbnn.errors import LipbnnError


@dataclass(frozen=True)
class Place:
    file: Path | None = None
    """None stands for the command line."""
    line: int = 0
    key: str = ""

    def __str__(self) -> str:
        return ", ".join(str(part) for part in (self.file, self.line and f"line {self.line}", self.key) if part)

    @property
    def folder(self) -> Path:
        return self.file.parent if self.file else Path()

    def path(self, written: str) -> Path:
        """A path that was written here, as seen from the working directory."""
        path = self.folder / os.path.expanduser(written)  # noqa: PTH111 (pathlib's raises for an unknown user)
        return Path(os.path.relpath(path.parent.resolve() / path.name))

    def error(self, problem: str) -> LipbnnError:
        return LipbnnError(f"{self}: {problem}" if str(self) else problem)

    def word(self, text: str) -> "Word":
        word = Word(text)
        word.place = self
        return word


class Word(str):
    """A key or a text value."""

    place: Place


def place_of(value: Any, otherwise: Place) -> Place:
    return value.place if isinstance(value, Word) else otherwise


def locate(content: Any, keys: Iterable[str | int], otherwise: Place) -> Place:
    """The place of the deepest of `keys` that was written in `content`."""
    place = otherwise
    for key in keys:
        if isinstance(content, dict) and key in content:
            place = place_of(next(written for written in content if written == key), place)
            content = content[key]
        elif isinstance(content, list) and isinstance(key, int) and key < len(content):
            content = content[key]
            first = place_of(next(iter(content), None) if isinstance(content, dict) else content, place)
            place = replace(place, line=first.line) if first.file == place.file else place
        elif not isinstance(key, int):  # An index may stand for a lone value.
            break
    return place


Where = Callable[..., Place]
"""The place at which a setting, given as its keys, was written."""


def where_in(content: Any, otherwise: Place) -> Where:
    return lambda *keys: locate(content, keys, otherwise)


def is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (pathlib's raises for an overlong name)
