"""How large a data set is, and how large it may be."""

from dataclasses import dataclass
from math import prod

from lipbnn.errors import LipbnnError
from lipbnn.settings import limits


@dataclass(frozen=True)
class Extent:
    train: int
    test: int
    shape: tuple[int, int, int]
    """Channels, height and width."""


def spell(shape: tuple[int, ...]) -> str:
    return "×".join(map(str, shape)) or "a single value"


def check_size(extent: Extent) -> None:
    images = extent.train + extent.test
    if images * prod(extent.shape) > limits.PIXEL_VALUES:
        raise LipbnnError(
            f"{images:,} images of {spell(extent.shape)} are more than the limit of {limits.PIXEL_VALUES:,} "
            "pixel values. Save fewer or smaller images."
        )
