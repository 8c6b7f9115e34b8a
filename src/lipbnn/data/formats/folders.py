"""One folder of images per class, directly or under one folder for training and one for testing."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from lipbnn.data.formats import HELD_OUT, TEST, TRAIN, VALIDATION, Part, Survey, is_named, listed, twins, visible
from lipbnn.data.formats.image_file import common_header, is_image, read_pixels
from lipbnn.errors import LipbnnError
from lipbnn.settings.data import Reading

NO_CLASS = re.compile(r"(images?|imgs?|unlabell?ed|unsorted|test|val|validation)[\W_\d]*", re.IGNORECASE)
"""Names that say what a folder is for, rather than what its images show."""

Listing = dict[Path, str]
"""The images of one part, each with its class."""


def survey(path: Path, reading: Reading, test_only: bool) -> Survey:
    if reading.features:
        raise LipbnnError("this is a folder of images, but `features: true` is for tables. Remove that setting.")
    if test_only:
        return _survey_images([_test_images(path)], reading)
    train, *tests = _parts(path, reading.class_level)
    listings = [_listing(folder, reading.class_level or 1) for folder in (train, *tests)]
    signs = _signs_of_split(train, listings[0])
    # A split within the classes is asked about first, or the answer would be a level that pools it.
    if not (reading.class_level or (signs and not tests and not reading.random_split)):
        _check_classes(train, has_test=bool(tests))
    found = _survey_images(listings, reading)
    stand_ins = [folder.name for folder in tests if "test" not in folder.name.lower()]
    notes = [*(f"There is no test folder, so '{name}' is the test part." for name in stand_ins), *found.notes]
    renamed = train != path and train.relative_to(path).as_posix().lower() not in TRAIN
    return found._replace(notes=notes, signs_of_split=signs, corrected=renamed or found.corrected)


def _survey_images(listings: list[Listing], reading: Reading) -> Survey:
    files = [file for listing in listings for file in listing]
    common = common_header(files, reading)

    def part(listing: Listing) -> Part:
        shape = (len(listing), common.channels, *common.size)

        def read() -> np.ndarray:
            images = np.empty(shape, np.float32 if common.deep else np.uint8)
            for index, file in enumerate(listing):
                images[index] = read_pixels(file, common)
            return images

        return Part(shape, read, lambda: np.array([*listing.values()]))

    cut = "The images have 16 bits per colour, of which 8 are used. Set `value_range` to use all."
    notes, value_range = [cut] if common.cut_to_bytes else [], None if common.deep else (0, 255)
    return Survey(files, [*map(part, listings)], notes, value_range=value_range, corrected=common.corrected)


def _parts(root: Path, class_level: int | None) -> list[Path]:
    """The folders that hold class folders: the training part's, then the test part's if there is one."""
    present = _folders(root)
    named, test, validation = ([f for f in present if is_named(f.name, names)] for names in (TRAIN, TEST, VALIDATION))
    if not named and (pair := twins(present))[0] and len(_folders(_inner(pair[0][0]))) > 1:
        named, test = pair
    # A folder `train` with images in it, beside `car` and `bus`, is a class. So is `steam_train` with one subfolder.
    train = [folder for folder in named if len(_folders(_inner(folder))) > (folder.name.lower() not in TRAIN)]
    if not train:
        if named and not class_level and (test or {*named, *validation} == {*present} != {*named}):
            raise LipbnnError(
                f"the training folder '{named[0].name}' has no class folders. Put each class's images in a folder. "
                "If it is a class itself, set `class_level: 1` under `data`."
            )
        if len(present) == 1 and _folders(present[0]):
            raise LipbnnError(f"its only folder would be the only class. Name {present[0]} as the data set.")
        return [root]
    test = test or validation
    others = [] if test else [folder for folder in present if folder not in train]
    if unclear := [*train[1:], *test[1:], *(folder for folder in test if folder in train), *others]:
        raise LipbnnError(
            f"it is unclear what the folder '{unclear[0].name}' is for, beside '{train[0].name}'. "
            "Keep one folder named 'train' and at most one named 'test', each with one folder per class."
        )
    return [_inner(folder) for folder in (*train, *test)]


def _signs_of_split(part: Path, listing: Listing) -> list[str]:
    """Parts within the classes, as in `cat/test/1.png`, or in `cat/test_1.png` beside `cat/train_1.png`."""
    places = [file.relative_to(part) for file in listing]
    named = [place.parent for place in places if any(is_named(name, HELD_OUT) for name in place.parts[1:-1])]
    if any(is_named(name, TRAIN) for place in places for name in place.parts[1:]):
        named += [place for place in places if is_named(place.stem, HELD_OUT)]
    return [f"'{place.as_posix()}'" for place in named[:1]]


def _check_classes(part: Path, has_test: bool) -> None:
    """The folders in `part` are the classes, unless something else could be."""
    inside = {folder.name: [inner.name for inner in _folders(folder)] for folder in _folders(part)}
    below = {name.casefold() for names in inside.values() for name in names}
    recurring = Counter(one for names in inside.values() for one in set[str]().union(*map(_spellings, names)))
    nested = [f"{name}/{inner}" for name in inside for inner in inside[name] if inner != name and inner in inside]
    numbered = len({re.sub(r"\d+", "", name) for name in inside}) == 1 and all(inside.values())
    tables = [file.name for file in visible(part) if re.search(r"(label|train).*\.[ct]sv", file.name.lower())]
    if odd := [name for name in inside if NO_CLASS.fullmatch(name) or (is_named(name, HELD_OUT) and not has_test)]:
        doubt = f"'{odd[0]}' is not named like a class. Keep only class folders here, or only 'train' and 'test'"
    elif len(below) > 1 and (numbered or max(recurring.values()) > 1):
        doubt = (
            f"their subfolders might be: {listed(sorted(below))}. For those, spell each class one way, "
            "and set `class_level: 2` under `data`"
        )
    elif nested:
        doubt = f"'{nested[0]}' is named like another class. Move its images there"
    elif tables:
        doubt = f"the labels may be in {tables[0]}, which would not be read. Put each class's images in a folder"
    else:
        return
    raise LipbnnError(
        f"it is unclear whether the folders {listed([*inside])} are the classes, because {doubt}. "
        "If they are the classes, set `class_level: 1` under `data`."
    )


def _spellings(name: str) -> set[str]:
    """`Red Fox` and `red_foxes` share one, as do `puppy` and `puppies`."""
    name = re.sub(r"[\s_-]+", " ", name.casefold())
    return {re.sub(rf"(?<=\w\w){plural}$", end, name) for plural, end in (("s", ""), ("es", ""), ("ies", "y"))}


def _folders(folder: Path) -> list[Path]:
    return [entry for entry in visible(folder) if entry.is_dir()]


def _inner(part: Path) -> Path:
    """Unpacking `seg_train.zip` often gives `seg_train/seg_train/`."""
    twin = part / part.name
    return twin if _folders(part) == [twin] and all(map(Path.is_dir, visible(twin))) else part


def _listing(folder: Path, level: int) -> Listing:
    """`level` says how far below `folder` the class folders lie."""
    listing: Listing = {}
    for entry in visible(folder):
        if entry.is_dir():
            found = _listing(entry, level - 1) if level > 1 else dict.fromkeys(_images(entry), entry.name)
            if not found:
                raise LipbnnError(f"the class folder {entry} has no images. Fill or remove it.")
            listing |= found
        elif is_image(entry):
            raise LipbnnError(f"{entry} has no class. Move it into a class folder, or out of the data.")
    if not listing:
        raise LipbnnError(f"{folder} has no class folders. Fill or remove it.")
    return listing


def _test_images(root: Path) -> Listing:
    """The images in folders named as test parts, at any depth, or else all."""
    images = list(_images(root))
    test = [file for file in images if is_named(file.parent.relative_to(root).as_posix(), TEST)]
    if not images:
        raise LipbnnError("there are no images in it. Name a folder that has some.")
    return dict.fromkeys(test or images, "")


def _images(folder: Path) -> Iterator[Path]:
    if folder.is_symlink() and any(map(folder.samefile, folder.parents)):
        raise LipbnnError(f"{folder} is a link to a folder that holds it. Remove the link.")
    for entry in visible(folder):
        if entry.is_dir():
            yield from _images(entry)
        elif is_image(entry):
            yield entry
