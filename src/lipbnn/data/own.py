"""A user's data: which reader takes it, how large it is, what identifies it, and the data set that it makes."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lipbnn.data import pixels
from lipbnn.data.classes import encode
from lipbnn.data.extent import Extent, check_size, spell
from lipbnn.data.formats import Format, folders, idx, npz, table, visible
from lipbnn.data.prepared import Dataset
from lipbnn.data.shuffle import split_size, stratified_split
from lipbnn.errors import LipbnnError
from lipbnn.settings.data import Reading


def survey(path: Path, reading: Reading) -> Extent:
    """The sizes that `load` will give, without holding the images. Data past the limit is refused here."""
    with _reader(path) as reader:
        (train, channels, height, width), *others = reader.shapes(path, reading)
        shape = (channels, height, width)
        if others and others[0][1:] != shape:
            raise LipbnnError(
                f"the training images are {spell(shape)}, but the test images {spell(others[0][1:])}. "
                "Give all images one size."
            )
        test = others[0][0] if others else split_size(train, reading.test_fraction)
        extent = Extent(train if others else train - test, test, shape)
        check_size(extent)
        if extent.train < 2:
            raise LipbnnError("fewer than two images are left for training. Add images, or lower test_fraction.")
        return extent


def checksums(path: Path) -> list[tuple[str, str]]:
    """The place under `path` and the SHA-256 of each file that is read. Moving the data changes neither."""
    found = []
    with _reader(path) as reader:
        for file in reader.files(path):
            with file.open("rb") as content:
                found.append((file.relative_to(path).as_posix(), hashlib.file_digest(content, "sha256").hexdigest()))
    return found


def load(path: Path, reading: Reading) -> Dataset:
    survey(path, reading)
    with _reader(path) as reader:
        stored = reader.read(path, reading)
        x = pixels.scale([part.images for part in stored.parts], reading.value_range or stored.value_range)
        y, classes = encode([part.labels for part in stored.parts], stored.classes)
        if len(stored.parts) == 2:
            return Dataset(x[0], y[0], x[1], y[1], classes)
        test = stratified_split(y[0], reading.test_fraction, reading.split_seed)
        return Dataset(x[0][~test], y[0][~test], x[0][test], y[0][test], classes, reading.split_seed)


@contextmanager
def _reader(path: Path) -> Iterator[Format]:
    """The reader for `path`. Whatever goes wrong while it is used gets the path in front."""
    try:
        yield _choose(path)
    except LipbnnError as error:
        raise LipbnnError(f"{path}: {error}") from error
    except OSError as error:
        raise LipbnnError(f"Cannot read {error.filename or path}: {error.strerror or error}.") from error


def _choose(path: Path) -> Format:
    if path.is_dir():
        if idx.is_present(path):
            return idx
        entries = visible(path)
        if any(entry.is_dir() for entry in entries):
            return folders
        if any(table.NAME.search(entry.name) for entry in entries):
            return table
    elif path.suffix.lower() == ".npz":
        return npz
    elif table.NAME.search(path.name):
        return table
    elif idx.NAME.search(path.name):
        raise LipbnnError("this is one of several IDX files. Name the folder that holds them.")
    raise LipbnnError(
        "this is none of the forms that can be read: an .npz file, a CSV file, or a folder with one folder of images "
        "per class, with IDX files, or with a training and a test CSV. Save the data as one of these."
    )
