"""A user's data: which reader takes it, how large it is, what identifies it, and the data set that it makes."""

import hashlib
import os
import re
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
from lipbnn.migrations import data_digest
from lipbnn.settings.base import digest
from lipbnn.settings.data import DIGEST_LENGTH, Reading


@dataclass(frozen=True)
class Findings:
    extent: Extent
    digest: str
    """Of the files that are read, their places under the path, and the way they are read. Moving them keeps it."""
    notes: tuple[str, ...]
    found: Survey
    labels: list[np.ndarray]
    """For each of the parts that were found, as indices into `classes`."""
    classes: tuple[str, ...]
    set_aside: np.ndarray | None
    """A mask of the images to test on, if the files have no test part."""

    @property
    def survey(self) -> str:
        return digest([*self.notes, *filter(None, [self.found.label_column])])


def survey(path: Path, reading: Reading, test_only: bool = False) -> Findings:
    """What `load` will give, without holding the images. Data past the limit, and unclear labels, are refused here."""
    with _blaming(path):
        found = _choose(path).survey(path, reading, test_only)
        is_split = len(found.parts) == 1 and not test_only
        if is_split and found.signs_of_split and not reading.random_split:
            raise LipbnnError(
                f"{found.signs_of_split[0]} seems to belong to a split of your own, which would not be kept. Save its "
                "parts as the folders train/ and test/ above the classes, as train.csv and test.csv, or as x_train and "
                "x_test. To split at random all the same, set `random_split: true` under `data`."
            )
        extent = _extent(found, reading, test_only)
        labels, classes = (
            ([np.zeros(extent.test, np.int64)], ())
            if test_only
            else encode([part.labels() for part in found.parts], found.classes, reading)
        )
        set_aside = stratified_split(labels[0], reading.test_fraction, reading.split_seed) if is_split else None
        notes = list(found.notes)
        if path.is_dir() and (unused := _left_out(path, found.files)):
            names = [entry.relative_to(path).as_posix() + "/" * entry.is_dir() for entry in unused]
            notes.append(f"These files and folders are left out: {listed(names)}.")
        identity = [*_identity(path, found, reading), *["test only"] * test_only]
        name = data_digest(identity, DIGEST_LENGTH, found.corrected)
        return Findings(extent, name, tuple(notes), found, labels, classes, set_aside)


def load(path: Path, reading: Reading, findings: Findings | None = None) -> Dataset:
    findings = findings or survey(path, reading)
    found, y, test, notes = findings.found, findings.labels, findings.set_aside, findings.notes
    with _blaming(path):
        x = [part.images() for part in found.parts]
        if found.may_overlap and len(x) == 2:
            _check_apart(*x)
        if reading.features:
            how = "Each feature is scaled to [0, 1] by its training range"
        else:
            may_be_features = found.flat and reading.features is None
            black, white = pixel_range(x, reading.value_range or found.value_range, may_be_features)
            x = scale_pixels(x, black, white)
            how = f"Black is {black:g} and white is {white:g}"
        if test is not None:
            x, y = _divide(x[0], test), [y[0][~test], y[0][test]]
        elif len(x) == 1:
            x, y = [x[0][:0], x[0]], [y[0][:0], y[0]]
        if reading.features:
            x, lost = scale_features(x, found.columns)
            notes += tuple(lost)
    how += f". The labels are in column {found.label_column}" if found.label_column else ""
    seed = None if test is None else reading.split_seed
    return Dataset(x[0], y[0], x[1], y[1], findings.classes, seed, bool(reading.features), how, notes)


def _extent(found: Survey, reading: Reading, test_only: bool) -> Extent:
    (train, channels, height, width), *others = (part.shape for part in found.parts)
    shape = (channels, height, width)
    if others and others[0][1:] != shape:
        raise LipbnnError(
            f"the training images are {spell(shape)}, but the test images {spell(others[0][1:])}. "
            "Give all images one size."
        )
    test = others[0][0] if others else train if test_only else split_size(train, reading.test_fraction)
    extent = Extent(train if others else train - test, test, shape)
    check_size(extent)
    if extent.train < 2 and not test_only:
        raise LipbnnError("fewer than two images are left for training. Add images, or lower test_fraction.")
    return extent


def _check_apart(train: np.ndarray, test: np.ndarray) -> None:
    trained = {hash(image.tobytes()) for image in train}
    if all(hash(image.tobytes()) in trained for image in test):
        raise LipbnnError("every test image is among the others, and would be trained on. Save the rest as x_train.")


def _identity(path: Path, found: Survey, reading: Reading) -> list[object]:
    checksums = []
    for file in found.files:
        with file.open("rb") as content:
            checksums.append((file.relative_to(path).as_posix(), hashlib.file_digest(content, "sha256").hexdigest()))
    # These only answer a question, and change no image.
    answers = {"features": False, "class_level": 1, "many_classes": True, "random_split": True}
    settings = reading.model_dump(exclude_defaults=True)
    return [checksums, {key: value for key, value in settings.items() if answers.get(key) != value}]


def _left_out(root: Path, files: list[Path]) -> list[Path]:
    """All else under `root`. A folder from which nothing is read stands for all that it holds."""
    holders = {folder for parent in {file.parent for file in files} for folder in (parent, *parent.parents)}
    present = {entry for folder in holders if folder.is_relative_to(root) for entry in entries(folder)}
    return sorted(present - holders - {*files})


def _divide(images: np.ndarray, test: np.ndarray) -> list[np.ndarray]:
    """The training images close ranks in place, which saves a copy of nearly all the data."""
    set_aside, kept, done = images[test], np.flatnonzero(~test), 0
    for block in blocks(images[: len(kept)]):
        block[:] = images[kept[done : done + len(block)]]
        done += len(block)
    return [images[:done], set_aside]


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """Whatever goes wrong gets the path in front."""
    try:
        yield
    except LipbnnError as error:
        raise LipbnnError(f"{path}: {error}") from error
    except OSError as error:
        raise LipbnnError(f"Cannot read {error.filename or path}: {error.strerror or error}.") from error


def _has_images(folder: Path) -> bool:
    """What cannot be entered, such as `lost+found`, must not stand in the way of the tables beside it."""
    return any(is_image(Path(place, name)) for place, _, names in os.walk(folder, followlinks=True) for name in names)


def _choose(path: Path) -> Format:
    if path.is_dir():
        if idx.is_present(path):
            return idx
        tables = [entry.name.lower() for entry in visible(path) if table.NAME.search(entry.name)]
        has_folders, has_parts = any(map(Path.is_dir, visible(path))), re.search("train|test", " ".join(tables))
        if (has_folders or not has_parts) and _has_images(path):
            return folders
        if tables:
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
