"""Image files, read by Pillow, the way up that a viewer shows them."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps

from lipbnn.data.extent import Extent, check_size, spell
from lipbnn.errors import LipbnnError
from lipbnn.settings.data import Reading

DECODERS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
SUFFIXES = re.compile(r"\.(png|jpe?g?|jfif|bmp|gif|tiff?|webp|p[bgpn]m|hei[cf]|avif|jxl)", re.IGNORECASE)
"""These must be readable. The last few are not, and are refused rather than left out."""
PHOTOS = ("JPEG", "MPO")


class Header(NamedTuple):
    size: tuple[int, int]
    """Height and width."""
    channels: int
    deep: bool
    """More than eight bits per value are read, which leaves the range of values open."""
    cut_to_bytes: bool
    """The colours have 16 bits, and the upper eight are read."""
    bright: bool
    """Some of those reach the upper half of their range."""
    corrected: bool
    """See `Survey.corrected`."""


def is_image(path: Path) -> bool:
    """By its suffix, or by its content if it has none."""
    if path.suffix or not path.is_file():
        return bool(SUFFIXES.fullmatch(path.suffix))
    try:
        with _opened(path):
            return True
    except LipbnnError:
        return False


def common_header(paths: list[Path], reading: Reading) -> Header:
    """What all images share. Grey images among coloured ones count as coloured, which loses nothing."""
    headers = [_header(path, len(paths), all_bits=reading.value_range is not None) for path in paths]
    for path, header in zip(paths, headers, strict=True):
        if header.size != headers[0].size:
            raise LipbnnError(
                f"the images have mixed sizes: {paths[0]} is {spell(headers[0].size)}, but {path} is "
                f"{spell(header.size)} (height × width). Resize them to one size."
            )
        if header.deep != headers[0].deep:
            raise LipbnnError(f"of {paths[0]} and {path}, only one has 8 bits per pixel. Save all images alike.")
    common = Header(*map(max, zip(*headers, strict=True)))
    if common.cut_to_bytes and not common.bright:
        raise LipbnnError(
            "the images have 16 bits per colour and stay below half of that, so their range is unclear. Under `data`, "
            "set `value_range` to the values that mean black and white, such as [0, 4095] or [0, 65535]."
        )
    return common


def read_pixels(path: Path, common: Header) -> np.ndarray:
    """C×H×W, or 1×H×W for a grey image."""
    with _opened(path) as image:
        if Image.getmodebase(image.mode) == "L" and common.deep:
            return np.asarray(ImageOps.exif_transpose(image))[None]
        pixels = np.asarray(ImageOps.exif_transpose(image).convert("RGBA")).transpose(2, 0, 1)
    if pixels[3].min() < 255:
        raise LipbnnError(f"{path} has transparent pixels, whose colour is unclear. Save it on a background.")
    return pixels[:3] * np.uint16(256) + _low_bytes(path) if common.deep else pixels[: common.channels]


def _header(path: Path, images: int, all_bits: bool) -> Header:
    with _opened(path) as image:
        size = (image.height, image.width)
        check_size(Extent(images, 0, (1, *size)))  # Now, because what follows may decode the image.
        if image.format not in PHOTOS and getattr(image, "is_animated", False):
            raise LipbnnError(f"{path} has several frames. Save each as an image of its own.")
        grey = Image.getmodebase(image.mode) == "L"
        wide = not grey and _has_16_bits(image)
        orientation = image.getexif().get(ExifTags.Base.Orientation)
        turned = orientation in (5, 6, 7, 8)
        if image.format == "TIFF":  # Pillow gives a TIFF's size as it is once turned.
            corrected = turned and image.info.get("compression") == "raw"
        else:
            size = size[::-1] if turned else size
            corrected = orientation in range(2, 9) and image.format not in PHOTOS
        if image.mode in ("P", "PA"):
            palette = image.getpalette() or []
            grey = palette[::3] == palette[1::3] == palette[2::3]
        bright = wide and np.asarray(image)[..., :3].max() > 127
        deep = image.mode[0] in "IF" or (wide and all_bits)
        return Header(size, 1 if grey else 3, deep, wide and not deep, bool(bright), corrected or (wide and deep))


def _has_16_bits(image: Any) -> bool:
    """Pillow has no mode for such colours, so only the decoder's arguments tell."""
    return any(re.search(r"(RGB[AXa]?|LA|CMYK);16[BLN]", str(tile.args)) for tile in image.tile)


def _low_bytes(path: Path) -> np.ndarray:
    """Pillow keeps the high byte of each 16-bit colour. Told that the byte order is the other, it keeps the low one."""
    with _opened(path) as image:
        tiles = []
        for tile in image.tile:
            mode, *rest = [tile.args] if isinstance(tile.args, str) else tile.args or [""]
            planes = getattr(image, "tag_v2", {}).get(ExifTags.Base.PlanarConfiguration) == 2
            if planes or not re.fullmatch("RGB[AX]?;16[BLN]", mode):
                raise LipbnnError(f"{path} has a kind of 16-bit colour that cannot be read. Save it as an RGB PNG.")
            little = mode[-1] == "L" or (mode[-1] == "N" and sys.byteorder == "little")
            tiles.append(tile._replace(args=(mode[:-1] + "LB"[little], *rest)))
        image.tile = tiles
        return np.asarray(ImageOps.exif_transpose(image)).transpose(2, 0, 1)[:3]


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """Pillow gets the open file. Given a name it maps the file into memory, which scrambles a turned TIFF."""
    try:
        with path.open("rb") as file, Image.open(file, formats=DECODERS) as image:
            yield image
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        cause = "it is of no known kind" if isinstance(error, Image.UnidentifiedImageError) else error
        raise LipbnnError(f"{path} cannot be read as an image ({cause}). Save it as a PNG, or remove it.") from error
