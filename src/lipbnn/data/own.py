"""A user's data: which reader takes it, how large it is, what identifies it, and the data set that it makes."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lipbnn.data.classes import encode
from lipbnn.data.extent import Extent, check_size, spell
from lipbnn.data.formats import Format, Survey, entries, folders, idx, listed, npz, table, visible
from lipbnn.data.formats.image_file import is_image
from lipbnn.data.prepared import Dataset
from lipbnn.data.scaling import pixel_range, scale_features, scale_pixels
from lipbnn.data.shapes import blocks
from lipbnn.data.shuffle import split_size, stratified_split
from lipbnn.errors import LipbnnError
from lipbnn.settings.base import digest
from lipbnn.settings.data import DIGEST_LENGTH, Reading


@dataclass(frozen=True)
class Findings:
    extent: Extent
    digest: str
    """Of the files that are read, their places under the path, and the way they are read. Moving them keeps it."""
    notes: tuple[str, ...]
    misread: str
    """The digest under which the first release made other images of these files, if it did."""

    @property
    def survey(self) -> str:
        return digest(self.notes)


def survey(path: Path, reading: Reading) -> Findings:
    """What `load` will give, without holding the images. Data past the limit is refused here."""
    with _reader(path) as reader:
        found = reader.survey(path, reading)
        extent = _extent(found, reading)
        notes = list(found.notes)
        if path.is_dir() and (unused := list(_left_out(path, found.files))):
            names = [entry.relative_to(path).as_posix() + "/" * entry.is_dir() for entry in unused]
            notes.append(f"These files and folders are left out: {listed(names)}.")
        identity = _identity(path, found, reading)
        first, corrected = digest(identity, DIGEST_LENGTH), digest([*identity, "corrected"], DIGEST_LENGTH)
        return Findings(extent, corrected if found.corrected else first, tuple(notes), first * found.corrected)


def load(path: Path, reading: Reading, findings: Findings | None = None) -> Dataset:
    notes = list((findings or survey(path, reading)).notes)
    with _reader(path) as reader:
        stored = reader.read(path, reading)
        x = [part.images for part in stored.parts]
        if reading.features:
            values = "Each feature is scaled to [0, 1] by its training range"
        else:
            may_be_features = stored.flat and reading.features is None
            black, white = pixel_range(x, reading.value_range or stored.value_range, may_be_features)
            x = scale_pixels(x, black, white)
            values = f"Black is {black:g} and white is {white:g}"
        y, classes = encode([part.labels for part in stored.parts], stored.classes)
        if is_split := len(x) == 1:
            test = stratified_split(y[0], reading.test_fraction, reading.split_seed)
            x, y = _divide(x[0], test), [y[0][~test], y[0][test]]
        if reading.features:
            x, lost = scale_features(x, stored.columns)
            notes += lost
    seed = reading.split_seed if is_split else None
    return Dataset(x[0], y[0], x[1], y[1], classes, seed, bool(reading.features), values, tuple(notes))


def _extent(found: Survey, reading: Reading) -> Extent:
    (train, channels, height, width), *others = found.shapes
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


def _identity(path: Path, found: Survey, reading: Reading) -> list[object]:
    checksums = []
    for file in found.files:
        with file.open("rb") as content:
            checksums.append((file.relative_to(path).as_posix(), hashlib.file_digest(content, "sha256").hexdigest()))
    # `features: false` only answers a question, and changes no image.
    settings = reading.model_dump(exclude_defaults=True, exclude=None if reading.features else {"features"})
    return [checksums, settings]


def _left_out(root: Path, files: list[Path]) -> Iterator[Path]:
    """All else under `root`. A folder from which nothing is read stands for all that it holds."""
    used = set(files)
    holders = {folder for parent in {file.parent for file in files} for folder in (parent, *parent.parents)}
    pending = entries(root)[::-1]
    while pending:
        if (entry := pending.pop()) in holders:
            pending += entries(entry)[::-1]
        elif entry not in used:
            yield entry


def _divide(images: np.ndarray, test: np.ndarray) -> list[np.ndarray]:
    """The training images close ranks in place, which saves a copy of nearly all the data."""
    set_aside, kept, done = images[test], np.flatnonzero(~test), 0
    for block in blocks(images[: len(kept)]):
        block[:] = images[kept[done : done + len(block)]]
        done += len(block)
    return [images[:done], set_aside]


@contextmanager
def _reader(path: Path) -> Iterator[Format]:
    """The reader for `path`. Whatever goes wrong while it is used gets the path in front."""
    try:
        yield _choose(path)
    except LipbnnError as error:
        raise LipbnnError(f"{path}: {error}") from error
    except OSError as error:
        raise LipbnnError(f"Cannot read {error.filename or path}: {error.strerror or error}.") from error


def _has_images(folder: Path) -> bool:
    return any(is_image(Path(place, name)) for place, _, names in os.walk(folder, followlinks=True) for name in names)


def _choose(path: Path) -> Format:
    if path.is_dir():
        if idx.is_present(path):
            return idx
        has_table = any(table.NAME.search(entry.name) for entry in visible(path))
        if any(entry.is_dir() for entry in visible(path)) and (not has_table or _has_images(path)):
            return folders
        if has_table:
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
