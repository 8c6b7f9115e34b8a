"""One reader for each form of users' data, all with the entry points of `Format`."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from lipbnn.settings.data import Reading

MOST_NAMED = 20
TRAIN, TEST = ("train", "training"), ("test", "testing")
VALIDATION = ("val", "valid", "validation", "dev", "eval", "evaluation", "holdout")
HELD_OUT = (*TEST, *VALIDATION, "heldout")
SPLIT = re.compile(
    r"(.*[\W_])?(splits?|partition|subset)|set|part|usage|i[sn][\W_]?val"
    r"|(i[sn])?[\W_]?(train(ing)?|test|valid(ation)?|h[eo]ld[\W_]?out)([\W_]?(set|test|flag|mask))?",
    re.IGNORECASE,
)
"""The name of a column or an array that says which part each example is in."""
_LITTER = re.compile(
    r"__macosx|@eadir|(eh)?thumbs\.db.*|desktop\.ini|icon\r|.*zone\.identifier"
    r"|\._.*|\.ds_store|\.git.*|\.ipynb_checkpoints",
    re.IGNORECASE,
)


class Part(NamedTuple):
    """N×C×H×W images and their labels. Both are read on demand, with the values that the files have."""

    shape: tuple[int, ...]
    images: Callable[[], np.ndarray]
    labels: Callable[[], np.ndarray]


class Survey(NamedTuple):
    """What can be said without holding the images."""

    files: list[Path]
    """The files that are read. The caller names all others as left out."""
    parts: list[Part]
    """The training part, then the test part if there is one."""
    notes: Sequence[str] = ()
    """What is left out within the files, and how anything unusual was understood."""
    signs_of_split: Sequence[str] = ()
    """What seems to mark a split of the user's, and is not read as one."""
    may_overlap: bool = False
    """The training part is not named so, and might be all the data."""
    classes: np.ndarray | None = None
    """The names of the classes, if the files list them."""
    value_range: tuple[float, float] | None = None
    """The values of black and white, if the format settles them."""
    flat: bool = False
    """Each image is a row of values, which might as well be features."""
    columns: Sequence[str] = ()
    """The names of those values, if they have any."""
    label_column: str = ""
    corrected: bool = False
    """A part of the data's identity: see `migrations.data_digest`."""


class Format(Protocol):
    def survey(self, path: Path, reading: Reading, test_only: bool) -> Survey:
        """With `test_only`, one part whose labels are never asked for: the test images, or else all.

        Errors need not name `path`: the caller puts it in front.
        """


def entries(folder: Path) -> list[Path]:
    """A folder's entries in a fixed order, without those that operating systems and tools leave behind."""
    return sorted(path for path in folder.iterdir() if not _LITTER.fullmatch(path.name))


def visible(folder: Path) -> list[Path]:
    return [path for path in entries(folder) if path.name[0] != "."]


def words(name: str) -> list[str]:
    """Of `leavesTest.csv`: leaves, test and csv."""
    return re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name).lower())


def is_named(name: str, part: Sequence[str]) -> bool:
    return any(word.removesuffix("set").removesuffix("data") in part for word in words(name))


def mentions(file: Path, part: str) -> bool:
    return any(word.startswith(part) for word in words(file.name))


def twins(paths: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """The training parts and the test parts among names that differ only so, as `mytrain` and `mytest` do."""
    by_name = {path.name.lower(): path for path in paths}
    pairs = [(path, by_name.get(name.replace("train", "test"))) for name, path in by_name.items() if "train" in name]
    return [train for train, test in pairs if test], [test for _, test in pairs if test]


def listed(names: Sequence[object]) -> str:
    more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return ", ".join(map(str, names[:MOST_NAMED])) + more
