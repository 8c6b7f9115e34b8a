"""A NumPy archive with `x_train`, `y_train`, and optionally `x_test`, `y_test` and `classes`."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.lib import format as npy

from lipbnn.data.classes import check_label_shape
from lipbnn.data.formats import Part, Stored, Survey, listed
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


def survey(path: Path, reading: Reading) -> Survey:
    with _opened(path) as (archive, names):
        stored = {role: _shape(archive, name) for role, name in names.items()}
        unused = [name for name in _members(archive) if name not in names.values()]
    shapes = []
    for images, labels in PARTS:
        if images in stored:
            shapes.append(arranged_shape(stored[images], reading))
            check_label_shape(stored[labels], stored[images][0], names[labels])
    return Survey([path], shapes, [f"These arrays are left out: {listed(unused)}."] if unused else [])


def read(path: Path, reading: Reading) -> Stored:
    with _opened(path) as (archive, names):
        arrays = {role: _array(archive, name) for role, name in names.items()}
    parts = [Part(arrange(arrays[images], reading), arrays[labels]) for images, labels in PARTS if images in arrays]
    return Stored(parts, arrays.get("classes"), flat=arrays["x_train"].ndim == 2)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[ZipFile, dict[str, str]]]:
    """The archive, and the name of the array that plays each role."""
    try:
        with ZipFile(path) as archive:
            yield archive, _roles(_members(archive))
    except (BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError) as error:
        raise LipbnnError(f"this is not a whole .npz file ({error}). Save it again with numpy.savez.") from error


def _members(archive: ZipFile) -> list[str]:
    return [name.removesuffix(".npy") for name in archive.namelist()]


def _roles(present: list[str]) -> dict[str, str]:
    names = {}
    for role, spellings in SPELLINGS.items():
        if name := next(filter(None, (respell(spelling, present) for spelling in spellings)), None):
            names[role] = name
    # A test part under a name that is not known must not be dropped in silence.
    has_test = any("test" in name.lower() for name in present)
    if absent := [role for part in PARTS[: 1 + has_test] for role in part if role not in names]:
        raise LipbnnError(
            f"there is no array {' or '.join(absent)}; the file has: {', '.join(present) or 'nothing'}. "
            "Save it with numpy.savez(path, x_train=…, y_train=…, x_test=…, y_test=…), with or without the last two."
        )
    return names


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


def _array(archive: ZipFile, name: str) -> np.ndarray:
    with archive.open(f"{name}.npy") as file:
        return npy.read_array(file, allow_pickle=False)
