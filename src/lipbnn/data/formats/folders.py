"""One folder of images per class, directly or under `train` and `test`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps

from lipbnn.data.extent import Extent, check_size, spell
from lipbnn.data.formats import Part, Stored, visible
from lipbnn.errors import LipbnnError
from lipbnn.settings.data import Reading

IMAGES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pbm", ".pgm", ".ppm"}
DECODERS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
NOTES = {"", ".txt", ".md", ".csv", ".json", ".xml", ".yaml", ".yml", ".xmp"}
"""Files that are passed over. Any other kind might be an image, so it is not dropped in silence."""
TRAIN, TEST, VALIDATION = {"train", "training"}, {"test", "testing"}, {"val", "valid", "validation"}
PHOTOS = ("JPEG", "MPO")

Listing = list[tuple[Path, str]]
"""The images of one part, each with its class."""


class _Header(NamedTuple):
    size: tuple[int, int]
    """Height and width."""
    colour: bool
    deep: bool
    """More than eight bits per pixel, which leaves the range of values open."""


def files(path: Path) -> list[Path]:
    return [file for part in _parts(path) for file, _ in part]


def shapes(path: Path, reading: Reading) -> list[tuple[int, ...]]:
    parts = _parts(path)
    common = _common_header(parts)
    return [(len(part), 3 if common.colour else 1, *common.size) for part in parts]


def read(path: Path, reading: Reading) -> Stored:
    parts = _parts(path)
    common = _common_header(parts)
    stored = [
        Part(np.stack([_pixels(file, common) for file, _ in part]), np.array([label for _, label in part]))
        for part in parts
    ]
    return Stored(stored, value_range=None if common.deep else (0, 255))


def _parts(root: Path) -> list[Listing]:
    present = [entry for entry in visible(root) if entry.is_dir()]
    # A folder `train` with images in it, beside `car` and `bus`, is a class.
    train = [entry for entry in present if entry.name.lower() in TRAIN and any(map(Path.is_dir, visible(entry)))]
    test = [entry for entry in present if entry.name.lower() in TEST]
    if not train:
        if test and any(entry.name.lower() in TRAIN for entry in present):
            raise LipbnnError("the training folder has no class folders. Put each class's images in a folder.")
        return [_listing(root)]
    for entry in present:
        if entry not in (*train[:1], *test[:1]) and not (test and entry.name.lower() in VALIDATION):
            raise LipbnnError(f"it is unclear what the folder '{entry.name}' is for. Rename it to 'test', or move it.")
    return [_listing(part) for part in (*train, *test)]


def _listing(part: Path) -> Listing:
    listing = []
    for entry in visible(part):
        if entry.is_dir():
            images = list(_images(entry))
            if not images:
                raise LipbnnError(f"the class folder {entry} has no images. Fill or remove it.")
            listing += [(file, entry.name) for file in images]
        elif entry.suffix.lower() in IMAGES:
            raise LipbnnError(f"{entry} has no class. Move it into a class folder, or out of the data.")
    if not listing:
        raise LipbnnError(f"{part} has no class folders. Fill or remove it.")
    return listing


def _images(folder: Path) -> Iterator[Path]:
    for entry in visible(folder):
        if entry.is_dir():
            yield from _images(entry)
        elif entry.suffix.lower() in IMAGES:
            yield entry
        elif entry.suffix.lower() not in NOTES:
            raise LipbnnError(f"{entry} is no image of a known kind. Convert it to PNG, or remove it.")


def _common_header(parts: list[Listing]) -> _Header:
    """What all images share. Grey images among coloured ones count as coloured, which loses nothing."""
    first, *others = paths = [file for part in parts for file, _ in part]
    common = _header(first, len(paths))
    for path in others:
        header = _header(path, len(paths))
        if header.size != common.size:
            raise LipbnnError(
                f"the images have mixed sizes: {first} is {spell(common.size)}, but {path} is {spell(header.size)} "
                "(height × width). Resize them to one size."
            )
        if header.deep != common.deep:
            raise LipbnnError(f"of {first} and {path}, only one has 8 bits per pixel. Save all images alike.")
        common = common._replace(colour=common.colour or header.colour)
    return common


def _header(path: Path, images: int) -> _Header:
    with _opened(path) as image:
        size = (image.height, image.width)
        check_size(Extent(images, 0, (1, *size)))  # Now, because asking for a palette decodes the image.
        if image.format in PHOTOS:
            size = size[::-1] if image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8) else size
        elif getattr(image, "is_animated", False):
            raise LipbnnError(f"{path} has several frames. Save each as an image of its own.")
        if image.mode in ("P", "PA"):
            palette = image.getpalette() or []
            return _Header(size, colour=not palette[::3] == palette[1::3] == palette[2::3], deep=False)
        return _Header(size, colour=Image.getmodebase(image.mode) != "L", deep=image.mode[0] in "IF")


def _pixels(path: Path, common: _Header) -> np.ndarray:
    """C×H×W, the way up that a viewer shows it."""
    with _opened(path) as image:
        if common.deep:
            return np.asarray(image)[None]
        if image.format in PHOTOS:
            ImageOps.exif_transpose(image, in_place=True)
        pixels = np.asarray(image.convert("RGBA")).transpose(2, 0, 1)
    if pixels[3].min() < 255:
        raise LipbnnError(f"{path} has transparent pixels, whose colour is unclear. Save it on a background.")
    return pixels[: 3 if common.colour else 1].copy()


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path, formats=DECODERS) as image:
            yield image
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise LipbnnError(f"{path} cannot be read as an image ({error}). Save it again, or remove it.") from error
