"""The one form in which every job reads images, and the subsets that a run takes from it."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from lipbnn.data.shuffle import permutation
from lipbnn.errors import LipbnnError
from lipbnn.files import FORMAT_VERSION, check_format, unreadable, write_bytes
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
    notes: tuple[str, ...] = ()
    """What a reader of the results should know, such as which files were left out."""


def write_dataset(path: Path, dataset: Dataset, source: Source) -> None:
    arrays = {name: np.ascontiguousarray(getattr(dataset, name)) for name in ARRAYS}
    description = {
        "format": FORMAT_VERSION,
        "name": source.name,
        "sha256": _content_hash(arrays),
        "shape": dataset.x_train.shape[1:],
        "classes": dataset.classes,
        "train": len(dataset.x_train),
        "test": len(dataset.x_test),
        "split_seed": dataset.split_seed,
        "notes": dataset.notes,
    }
    # One key, because safetensors writes several in random order.
    write_bytes(path, save(arrays, metadata={"lipbnn": json.dumps(description)}))


def read_dataset(path: Path) -> Dataset:
    description = describe_dataset(path)
    with _opened(path) as file:
        arrays = {name: file.get_tensor(name) for name in ARRAYS}
        if _content_hash(arrays) != description["sha256"]:
            raise ValueError("its content does not match its checksum")
        return Dataset(**arrays, classes=tuple(description["classes"]), split_seed=description["split_seed"])


def describe_dataset(path: Path) -> dict[str, Any]:
    """`name`, `sha256`, `shape`, `classes`, the `train` and `test` counts and `split_seed`, from the header alone."""
    with _opened(path) as file:
        description: dict[str, Any] = json.loads((file.metadata() or {})["lipbnn"])
    check_format(path, description.pop("format", None))
    return description


def select(dataset: Dataset, settings: DataSettings) -> Dataset:
    """The images that a run sees. Held-out validation images take the place of the test part."""
    train = permutation(len(dataset.y_train), settings.subset_seed, "train")
    if held_out := settings.validation_size:
        if held_out >= len(train):
            raise LipbnnError(
                f"validation_size is {held_out}, which leaves none of the {len(train)} training images. Lower it."
            )
        train, test = train[:-held_out], train[-held_out:]
        x_test, y_test = dataset.x_train, dataset.y_train
    else:
        test = permutation(len(dataset.y_test), settings.subset_seed, "test")
        x_test, y_test = dataset.x_test, dataset.y_test
    train = _first(train, settings.train_size, "train_size", held_out)
    test = _first(test, settings.test_size, "test_size", held_out)
    return Dataset(
        dataset.x_train[train], dataset.y_train[train], x_test[test], y_test[test], dataset.classes, dataset.split_seed
    )


def _first(indices: np.ndarray, size: int | None, setting: str, held_out: int) -> np.ndarray:
    if size is not None and size > len(indices):
        cause = f" with validation_size {held_out}" if held_out else ""
        raise LipbnnError(
            f"{setting} is {size}, but there are only {len(indices)} such images{cause}. Lower it, or leave it out."
        )
    return indices[:size]


def _content_hash(arrays: dict[str, np.ndarray]) -> str:
    content = hashlib.sha256()
    for name, array in arrays.items():
        content.update(f"{name} {array.dtype} {array.shape}".encode())
        content.update(array.data)
    return content.hexdigest()


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, framework="numpy") as file:
            yield file
    except (OSError, SafetensorError, KeyError, ValueError) as error:
        raise unreadable(path, error) from error
