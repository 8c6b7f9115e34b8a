"""A NumPy archive with `x_train`, `y_train`, and optionally `x_test`, `y_test` and `classes`."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.lib import format as npy

from lipbnn.data.classes import check_label_shape
from lipbnn.data.formats import HELD_OUT, SPLIT, TRAIN, Part, Survey, is_named, listed
from lipbnn.data.shapes import arrange, arranged_shape
from lipbnn.errors import LipbnnError
from lipbnn.settings.base import respell
from lipbnn.settings.data import Reading

SPELLINGS = {
    "x_train": ("x_train", "train_x", "train_images", "x", "images"),
    "y_train": ("y_train", "train_y", "train_labels", "y", "labels"),
    "x_test": ("x_test", "test_x", "test_images"),
    "y_test": ("y_test", "test_y", "test_labels"),
    "classes": ("classes", "class_names"),
}
PARTS = (("x_train", "y_train"), ("x_test", "y_test"))


def survey(path: Path, reading: Reading, test_only: bool) -> Survey:
    with _opened(path) as archive:
        present = [name.removesuffix(".npy") for name in archive.namelist()]
        names = _test_images(present) if test_only else _roles(present)
        shapes = {role: _shape(archive, name) for role, name in names.items()}

    def read(role: str) -> np.ndarray:
        with _opened(path) as archive, archive.open(f"{names[role]}.npy") as file:
            return npy.read_array(file, allow_pickle=False)

    def part(images: str, labels: str) -> Part:
        shape = arranged_shape(shapes[images], reading)
        if not test_only:
            check_label_shape(shapes[labels], shape[0], names[labels])
        return Part(shape, lambda: arrange(read(images), reading), partial(read, labels))

    unused = [name for name in present if name not in names.values()]
    marked = [name for name in unused if SPLIT.fullmatch(name) or is_named(name, (*TRAIN, *HELD_OUT))]
    return Survey(
        [path],
        [part(images, labels) for images, labels in PARTS if images in names],
        [f"These arrays are left out: {listed(unused)}."] if unused else [],
        signs_of_split=[f"the array {name}" for name in marked],
        may_overlap="train" not in names.get("x_train", "").lower(),
        classes=read("classes") if "classes" in names else None,
        flat=len(next(iter(shapes.values()))) == 2,
    )


@contextmanager
def _opened(path: Path) -> Iterator[ZipFile]:
    try:
        with ZipFile(path) as archive:
            yield archive
    except (BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError) as error:
        raise LipbnnError(f"this is not a whole .npz file ({error}). Save it again with numpy.savez.") from error


def _playing(role: str, present: list[str]) -> str | None:
    """A name that says its part, as `y_train` does, goes before one that does not."""
    found = [name for name in present if respell(name, SPELLINGS[role])]
    found = [name for name in found if "train" in name.lower()] or found
    if len(found) > 1:
        raise LipbnnError(f"the arrays {' and '.join(found)} could each be {role}. Save only one of them as {role}.")
    return found[0] if found else None


def _roles(present: list[str]) -> dict[str, str]:
    """The name of the array that plays each role."""
    names = {role: name for role in SPELLINGS if (name := _playing(role, present))}
    # A test part under a name that is not known must not be dropped in silence.
    has_test = any("test" in name.lower() for name in present)
    if absent := [role for part in PARTS[: 1 + has_test] for role in part if role not in names]:
        raise LipbnnError(
            f"there is no array {' or '.join(absent)}; the file has: {', '.join(present) or 'nothing'}. "
            "Save it with numpy.savez(path, x_train=…, y_train=…, x_test=…, y_test=…), with or without the last two."
        )
    return names


def _test_images(present: list[str]) -> dict[str, str]:
    has_test = any("test" in name.lower() for name in present)
    name = present[0] if len(present) == 1 else _playing("x_test" if has_test else "x_train", present)
    if not name:
        raise LipbnnError(f"there is no array x_test; the file has: {', '.join(present) or 'nothing'}. Name one so.")
    return {"x_test": name}


def _shape(archive: ZipFile, name: str) -> tuple[int, ...]:
    with archive.open(f"{name}.npy") as file:
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
    if dtype.hasobject:
        raise LipbnnError(
            f"{name} holds Python objects, which are stored as a pickle and never loaded. "
            "Give all images one size, and convert names with `.astype(str)`."
        )
    return shape
