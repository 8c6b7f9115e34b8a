"""One folder of images per class, directly or under one folder for training and one for testing."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np

from lipbnn.data.formats import Part, Stored, Survey, listed, twins, visible, words
from lipbnn.data.formats.image_file import common_header, is_image, read_pixels
from lipbnn.errors import LipbnnError
from lipbnn.settings.data import Reading

TRAIN, TEST = ("train", "training"), ("test", "testing")
VALIDATION = ("val", "valid", "validation", "dev", "eval", "evaluation", "holdout")

Listing = list[tuple[Path, str]]
"""The images of one part, each with its class."""


def survey(path: Path, reading: Reading) -> Survey:
    if reading.features:
        raise LipbnnError("this is a folder of images, but `features: true` is for tables. Remove that setting.")
    folders = _parts(path)
    parts = [_listing(folder) for folder in folders]
    files = [file for part in parts for file, _ in part]
    common = common_header(files, reading)
    notes = _doubts(path, folders)
    if common.cut_to_bytes:
        notes.append("The images have 16 bits per colour, of which 8 are used. Set `value_range` to use all.")
    renamed = folders[0] != path and folders[0].relative_to(path).as_posix().lower() not in TRAIN
    shapes: list[tuple[int, ...]] = [(len(part), common.channels, *common.size) for part in parts]
    return Survey(files, shapes, notes, corrected=renamed or common.corrected)


def read(path: Path, reading: Reading) -> Stored:
    parts = [_listing(folder) for folder in _parts(path)]
    files = [file for part in parts for file, _ in part]
    common = common_header(files, reading)
    stored = []
    for part in parts:
        images = np.empty((len(part), common.channels, *common.size), np.float32 if common.deep else np.uint8)
        for index, (file, _) in enumerate(part):
            images[index] = read_pixels(file, common)
        stored.append(Part(images, np.array([label for _, label in part])))
    return Stored(stored, value_range=None if common.deep else (0, 255))


def _parts(root: Path) -> list[Path]:
    """The folders that hold class folders: the training part's, then the test part's if there is one."""
    present = _folders(root)
    named, test, validation = ([f for f in present if _is_named(f, names)] for names in (TRAIN, TEST, VALIDATION))
    if not named and (pair := twins(present))[0] and len(_folders(_inner(pair[0][0]))) > 1:
        named, test = pair
    # A folder `train` with images in it, beside `car` and `bus`, is a class. So is `steam_train` with one subfolder.
    train = [folder for folder in named if len(_folders(_inner(folder))) > (folder.name.lower() not in TRAIN)]
    if not train:
        if named and (test or {*named, *validation} == {*present} != {*named}):
            raise LipbnnError(
                f"the training folder '{named[0].name}' has no class folders. Put each class's images in a folder."
            )
        if len(present) == 1 and _folders(present[0]):
            raise LipbnnError(f"its only folder would be the only class. Name {present[0]} as the data set.")
        for part, other in product([*test, *validation], present):
            if part != other and {f.name for f in _folders(_inner(part))} & {f.name for f in _folders(_inner(other))}:
                raise LipbnnError(
                    f"'{other.name}' and '{part.name}' have the same subfolders, so they may be parts and not classes. "
                    f"If so, name the training part 'train'. If not, give '{part.name}' another name."
                )
        return [root]
    test = test or validation
    others = [] if test else [folder for folder in present if folder not in train]
    if unclear := [*train[1:], *test[1:], *(folder for folder in test if folder in train), *others]:
        raise LipbnnError(
            f"it is unclear what the folder '{unclear[0].name}' is for, beside '{train[0].name}'. "
            "Keep one folder named 'train' and at most one named 'test', each with one folder per class."
        )
    return [_inner(folder) for folder in (*train, *test)]


def _doubts(root: Path, parts: list[Path]) -> list[str]:
    """What the layout leaves open."""
    notes = []
    if len(parts) == 2 and "test" not in parts[1].name.lower():
        notes.append(f"There is no test folder, so '{parts[1].name}' is the test part.")
    classes = _folders(parts[0])
    inside = [_folders(folder) for folder in classes]
    if all(any(_is_named(folder, TRAIN) for folder in folders) for folders in inside):
        notes.append(
            "Each class folder has a training folder in it, but all its images are pooled. To keep your own split, "
            "put 'train' and 'test' above the classes."
        )
    elif parts == [root] and len(shared := sorted(set.intersection(*({f.name for f in fs} for fs in inside)))) > 1:
        notes.append(
            f"The classes are taken to be {listed([folder.name for folder in classes])}, although each has the "
            f"folders {listed(shared)}. If those are the classes, name the folders above them 'train' and 'test'."
        )
    return notes


def _is_named(folder: Path, names: tuple[str, ...]) -> bool:
    return any(word.removesuffix("set").removesuffix("data") in names for word in words(folder.name))


def _folders(folder: Path) -> list[Path]:
    return [entry for entry in visible(folder) if entry.is_dir()]


def _inner(part: Path) -> Path:
    """Unpacking `seg_train.zip` often gives `seg_train/seg_train/`."""
    twin = part / part.name
    return twin if _folders(part) == [twin] and all(map(Path.is_dir, visible(twin))) else part


def _listing(part: Path) -> Listing:
    listing = []
    for entry in visible(part):
        if entry.is_dir():
            images = list(_images(entry))
            if not images:
                raise LipbnnError(f"the class folder {entry} has no images. Fill or remove it.")
            listing += [(file, entry.name) for file in images]
        elif is_image(entry):
            raise LipbnnError(f"{entry} has no class. Move it into a class folder, or out of the data.")
    if not listing:
        raise LipbnnError(f"{part} has no class folders. Fill or remove it.")
    return listing


def _images(folder: Path) -> Iterator[Path]:
    if folder.is_symlink() and any(map(folder.samefile, folder.parents)):
        raise LipbnnError(f"{folder} is a link to a folder that holds it. Remove the link.")
    for entry in visible(folder):
        if entry.is_dir():
            yield from _images(entry)
        elif is_image(entry):
            yield entry
