"""A folder of IDX files, named like MNIST's."""

import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from math import prod
from pathlib import Path

import numpy as np

from lipbnn.data.classes import check_label_shape
from lipbnn.data.formats import Part, Stored, Survey, mentions, visible
from lipbnn.data.packed import DAMAGE, open_unpacked
from lipbnn.data.shapes import arrange, arranged_shape, blocks
from lipbnn.errors import LipbnnError
from lipbnn.settings.data import Reading

NAME = re.compile(r"(images|labels).*(idx\d?|ubyte)(\.gz)?$", re.IGNORECASE)
TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def is_present(folder: Path) -> bool:
    return bool(_named(folder))


def survey(path: Path, reading: Reading) -> Survey:
    pairs, shapes = _pairs(path), []
    for images, labels in pairs:
        with _opened(images) as (_, _, shape), _opened(labels) as (_, _, label_shape):
            shapes.append(arranged_shape(shape, reading))
        check_label_shape(label_shape, shape[0], labels.name)
    return Survey([file for pair in pairs for file in pair], shapes)


def read(path: Path, reading: Reading) -> Stored:
    arrays = [(read_array(images), read_array(labels)) for images, labels in _pairs(path)]
    return Stored([Part(arrange(images, reading), labels) for images, labels in arrays], flat=arrays[0][0].ndim == 2)


def read_array(path: Path) -> np.ndarray:
    with _opened(path) as (file, dtype, shape):
        array = np.empty(prod(shape), dtype)
        if sum(file.readinto(block.view(np.uint8).data) for block in blocks(array)) < array.nbytes or file.read(1):
            raise ValueError("its length does not match its header")
        return array.reshape(shape)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[BufferedIOBase, np.dtype, tuple[int, ...]]]:
    """The file, positioned after its header, and the type and shape that the header gives."""
    try:
        with open_unpacked(path) as file:
            zero, kind, rank = struct.unpack(">HBB", file.read(4))
            if zero or kind not in TYPES:
                raise ValueError("it has no IDX header")
            yield file, np.dtype(TYPES[kind]), struct.unpack(f">{rank}I", file.read(4 * rank))
    except (*DAMAGE, ValueError, struct.error) as error:
        raise LipbnnError(f"{path.name} is not a whole IDX file ({error}). Copy or save it again.") from error


def _named(folder: Path) -> list[Path]:
    """The folder's IDX files. torchvision keeps them under `raw`, and each twice: packed and unpacked."""
    named = [path for path in visible(folder) if NAME.search(path.name) and path.is_file()]
    if not named and (folder / "raw").is_dir():
        return _named(folder / "raw")
    return [path for path in named if path.suffix != ".gz" or path.with_suffix("") not in named]


def _pairs(folder: Path) -> list[tuple[Path, Path]]:
    """The files of images and of labels, for each part."""
    named = _named(folder)
    test = [path for path in named if "t10k" in path.name.lower() or mentions(path, "test")]
    train = [path for path in named if path not in test]
    pairs = [(_only(train, "images", "training"), _only(train, "labels", "training"))]
    return [*pairs, (_only(test, "images", "test"), _only(test, "labels", "test"))] if test else pairs


def _only(paths: list[Path], content: str, part: str) -> Path:
    found = [path for path in paths if content in path.name.lower()]
    if len(found) != 1:
        raise LipbnnError(
            f"there should be one IDX file of {part} {content}, but there are {len(found)}"
            f"{''.join(f', {path.name}' for path in found)}. "
            "Keep one data set in the folder, with names like train-images-idx3-ubyte and test-labels-idx1-ubyte."
        )
    return found[0]
