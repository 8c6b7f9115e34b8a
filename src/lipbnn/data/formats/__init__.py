"""One reader for each form of users' data, all with the entry points of `Format`."""

from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from lipbnn.settings.data import Reading


class Part(NamedTuple):
    """Images, N×C×H×W, and their labels, both with the values that the files have."""

    images: np.ndarray
    labels: np.ndarray


class Stored(NamedTuple):
    parts: list[Part]
    """The training part, then the test part if there is one."""
    classes: np.ndarray | None = None
    """The names of the classes, if the files list them."""
    value_range: tuple[float, float] | None = None
    """The values of black and white, if the format settles them."""


class Format(Protocol):
    """A reader's errors need not name `path`: the caller puts it in front."""

    def files(self, path: Path) -> list[Path]:
        """The files that `read` reads."""

    def shapes(self, path: Path, reading: Reading) -> list[tuple[int, ...]]:
        """N, C, H and W of each part's images, without loading them."""

    def read(self, path: Path, reading: Reading) -> Stored: ...


def visible(folder: Path) -> list[Path]:
    """A folder's entries in a fixed order, without those that operating systems leave behind."""
    litter = {"__macosx", "thumbs.db", "desktop.ini", "icon\r"}
    return sorted(path for path in folder.iterdir() if path.name[0] != "." and path.name.lower() not in litter)
