"""Random images in place of a built-in data set that is not on disk, so that a trial downloads nothing."""

from dataclasses import replace
from pathlib import Path

from lipbnn.data.catalogue import BUILT_IN
from lipbnn.data.extent import Extent
from lipbnn.data.fetch import copies, search_folders
from lipbnn.settings.base import digest
from lipbnn.settings.data import DIGEST_LENGTH, Source

TRAIN, TEST = 400, 200


def is_on_disk(name: str, data_dir: Path | None, downloads: Path) -> bool:
    """Whether all files of the built-in data set are there, going by their names alone."""
    entry, folders = BUILT_IN[name], search_folders(name, data_dir, downloads)
    if not entry.mirrors:
        return True
    if entry.unpacked and any((folder / entry.unpacked).is_dir() for folder in folders):
        return True
    return all(copies(file, folders) for file in entry.checksums)


def stand_in(name: str) -> Source:
    """Seeded noise with the shape and the classes of the built-in data set. Its digest keeps its runs apart."""
    return Source(name=name, digest=digest(["stand-in", name, TRAIN, TEST], DIGEST_LENGTH))


def is_stand_in(source: Source) -> bool:
    return source == stand_in(source.name)


def stand_in_extent(name: str) -> Extent:
    return replace(BUILT_IN[name].extent, train=TRAIN, test=TEST)
