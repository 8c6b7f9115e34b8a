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
from lipbnn.data.formats import Part, Survey, mentions, visible
from lipbnn.data.packed import DAMAGE, open_unpacked
from lipbnn.data.shapes import arrange, arranged_shape, blocks
from lipbnn.errors import LipbnnError
from lipbnn.settings.data import Reading

NAME = re.compile(r"(images|labels).*(idx\d?|ubyte)(\.gz)?$", re.IGNORECASE)
TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def is_present(folder: Path) -> bool:
    return bool(_named(folder))


def survey(path: Path, reading: Reading, test_only: bool) -> Survey:
    named = _named(path)
    test = [file for file in named if "t10k" in file.name.lower() or mentions(file, "test")]
    groups = {"training": [file for file in named if file not in test]} | ({"test": test} if test else {})
    files: list[Path] = []

    def part(name: str, group: list[Path]) -> Part:
        files.append(images := _only(group, "images", name))
        if not test_only:
            files.append(labels := _only(group, "labels", name))
            check_label_shape(_shape(labels), _shape(images)[0], labels.name)
        shape = arranged_shape(_shape(images), reading)
        return Part(shape, lambda: arrange(read_array(images), reading), lambda: read_array(labels))

    parts = [part("test", test or named)] if test_only else [part(*group) for group in groups.items()]
    return Survey(files, parts, flat=len(_shape(files[0])) == 2)


def _shape(path: Path) -> tuple[int, ...]:
    with _opened(path) as (_, _, shape):
        return shape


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
            if zero or kind not in TYPES or not rank:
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


def _only(paths: list[Path], content: str, part: str) -> Path:
    found = [path for path in paths if content in path.name.lower()]
    if len(found) != 1:
        raise LipbnnError(
            f"there should be one IDX file of {part} {content}, but there are {len(found)}"
            f"{''.join(f', {path.name}' for path in found)}. "
            "Keep one data set in the folder, with names like train-images-idx3-ubyte and test-labels-idx1-ubyte."
        )
    return found[0]
