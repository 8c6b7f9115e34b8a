"""The one form in which every job reads images, and the subsets that a run takes from it."""

import hashlib
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import save_file

from lipbnn.data.shapes import BLOCK_VALUES
from lipbnn.data.shuffle import permutation
from lipbnn.data.tensor_file import as_metadata, check_content, opened
from lipbnn.errors import LipbnnError
from lipbnn.files import atomic_path
from lipbnn.settings.data import DataSettings, Source

ARRAYS = ("x_train", "y_train", "x_test", "y_test")


@dataclass(frozen=True)
class Dataset:
    """Images, N×C×H×W, as uint8 or as float32 in [0, 1], and int64 labels that index `classes`."""

    x_train: np.ndarray
    y_train: np.ndarray
    x_test: np.ndarray
    y_test: np.ndarray
    classes: tuple[str, ...]
    split_seed: int | None = None
    """Seed with which the test part was set aside, if the data came without one."""
    features: bool = False
    """Each "image" is 1×1×W, and holds a row of measurements."""
    understood: str = "Black is 0 and white is 255"
    """How the stored values became [0, 1], and where the labels were, in words."""
    notes: tuple[str, ...] = ()
    """What a reader of the results should know, such as which files were left out."""


def write_dataset(path: Path, dataset: Dataset, source: Source, summary: str = "") -> None:
    arrays = {name: np.ascontiguousarray(getattr(dataset, name)) for name in ARRAYS}
    content = hashlib.sha256()
    for name, array in arrays.items():
        content.update(f"{name} {array.dtype} {array.shape}".encode())
        content.update(array.data)
    description = {
        "name": source.name,
        "shape": dataset.x_train.shape[1:],
        "classes": dataset.classes,
        "train": len(dataset.x_train),
        "test": len(dataset.x_test),
        "split_seed": dataset.split_seed,
        "features": dataset.features,
        "summary": summary,
        "notes": dataset.notes,
        "survey": source.survey,
    }
    with atomic_path(path) as scratch:
        # `save` would make two copies in memory. `save_file` makes none, but its file is closed to other users.
        scratch.touch()
        mode = scratch.stat().st_mode
        try:
            save_file(arrays, scratch, as_metadata(content.hexdigest(), description))
        except SafetensorError as error:
            raise OSError(str(error)) from error
        scratch.chmod(mode)


def describe_dataset(path: Path) -> dict[str, Any]:
    """What `write_dataset` says of the data, and its `sha256`, from the header alone."""
    with opened(path) as (_, description):
        if missing := [key for key in ("shape", "classes", "train", "test", "split_seed") if key not in description]:
            raise LipbnnError(f"{path} is no prepared data set: its description lacks {', '.join(missing)}.")
        return description


def read_dataset(path: Path, settings: DataSettings | None = None) -> Dataset:
    """All images, or those that a run with these settings sees. No others are held in memory meanwhile.

    Held-out validation images take the place of the test part.
    """
    description = describe_dataset(path)
    train, test = np.arange(description["train"]), np.arange(description["test"])
    if settings:
        train, test = _chosen(len(train), len(test), settings)
    held_out = bool(settings and settings.validation_size)
    rows = {"train": np.concatenate([train, test]), "test": test[:0]} if held_out else {"train": train, "test": test}
    content = hashlib.sha256()
    x_train, y_train, x_test, y_test = (_read_rows(path, name, rows[name[2:]], content) for name in ARRAYS)
    check_content(path, description, content.hexdigest())
    if held_out:
        (x_train, x_test), (y_train, y_test) = (np.split(array, [len(train)]) for array in (x_train, y_train))
    classes, features = tuple(description["classes"]), description.get("features", False)
    return Dataset(x_train, y_train, x_test, y_test, classes, description["split_seed"], features)


def _chosen(train_images: int, test_images: int, settings: DataSettings) -> tuple[np.ndarray, np.ndarray]:
    train = permutation(train_images, settings.subset_seed, "train")
    if held_out := settings.validation_size:
        if held_out >= len(train):
            raise LipbnnError(
                f"validation_size is {held_out}, which leaves none of the {len(train)} training images. Lower it."
            )
        train, test = train[:-held_out], train[-held_out:]
    else:
        test = permutation(test_images, settings.subset_seed, "test")
    if train_images:  # A set of outliers may have none.
        train = _first(train, settings.train_size, "train_size", held_out)
    return train, _first(test, settings.test_size, "test_size", held_out)


def _first(indices: np.ndarray, size: int | None, setting: str, held_out: int) -> np.ndarray:
    if size is not None and size > len(indices):
        cause = f" with validation_size {held_out}" if held_out else ""
        raise LipbnnError(
            f"{setting} is {size}, but there are only {len(indices)} such images{cause}. Lower it, or leave it out."
        )
    return indices[:size]


def _read_rows(path: Path, name: str, rows: np.ndarray, content: Any) -> np.ndarray:
    """Some rows of an array, in the given order. All of it goes into the checksum `content`."""
    with opened(path) as (file, _):
        count, *shape = file.get_slice(name).get_shape()
        chosen = np.empty((len(rows), *shape), (file.get_slice(name)[:1] if count else file.get_tensor(name)).dtype)
    content.update(f"{name} {chosen.dtype} {(count, *shape)}".encode())
    step = max(1, 4 * BLOCK_VALUES // prod(shape))
    for start in range(0, count, step):
        with opened(path) as (file, _):  # Anew each time, because all that an open file has read counts as memory.
            block = file.get_slice(name)[start : min(start + step, count)]
        content.update(block.data)
        places = np.flatnonzero((rows >= start) & (rows < start + step))
        chosen[places] = block[rows[places] - start]
    return chosen
