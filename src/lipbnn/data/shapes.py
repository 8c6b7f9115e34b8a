"""From arrays as people save them to N×C×H×W."""

from math import isqrt, prod

import numpy as np

from lipbnn.data.extent import spell
from lipbnn.errors import LipbnnError
from lipbnn.settings.data import Reading

MAX_CHANNELS = 4
"""An axis of up to this length may be the channels. More need the setting `channels`."""


def arranged_shape(shape: tuple[int, ...], reading: Reading) -> tuple[int, ...]:
    """The shape that `arrange` gives an array of this shape."""
    (images, *rest), last = _unfold(shape, reading)
    return (images, rest[2], *rest[:2]) if last else (images, *rest)


def arrange(images: np.ndarray, reading: Reading) -> np.ndarray:
    shape, last = _unfold(images.shape, reading)
    return images.reshape(shape).transpose(0, 3, 1, 2) if last else images.reshape(shape)


def _unfold(shape: tuple[int, ...], reading: Reading) -> tuple[tuple[int, ...], bool]:
    """The array's shape with four axes, and whether the channels are the last of them."""
    if len(shape) not in (2, 3, 4) or 0 in shape:
        raise LipbnnError(
            f"the images have the shape {spell(shape)}. Give one or more, as N×H×W, N×C×H×W, N×H×W×C or N×pixels."
        )
    if len(shape) == 2:
        return _unflatten(*shape, reading)
    if len(shape) == 3:
        return (shape[0], 1, *shape[1:]), False
    first, last = shape[1] <= MAX_CHANNELS, shape[3] <= MAX_CHANNELS
    if reading.channels is None and first == last:
        raise LipbnnError(
            f"it is unclear which axis of {spell(shape)} holds the channels. "
            "Set `channels: first` or `channels: last` under `data`."
        )
    return shape, reading.channels == "last" if reading.channels else last


def _unflatten(images: int, pixels: int, reading: Reading) -> tuple[tuple[int, ...], bool]:
    given = reading.image_shape or (isqrt(pixels),) * 2
    if len(given) not in (2, 3) or prod(given) != pixels:
        misfit = f"image_shape {list(given)}" if reading.image_shape else "a grey square"
        raise LipbnnError(
            f"each image has {pixels} values, which do not make {misfit}. Remove any column that is not a pixel, "
            "or set `image_shape` under `data` to [height, width] or [channels, height, width]."
        )
    channels, height, width = (1, *given)[-3:]
    if width <= MAX_CHANNELS < channels:
        raise LipbnnError(
            f"image_shape {list(given)} has its channels last. Write it as {[width, channels, height]}, "
            "and set `channels: last` if the files keep each pixel's colours together."
        )
    if channels > 1 and reading.channels is None:
        raise LipbnnError(
            "the order of the colours in a row is unclear. Under `data`, set `channels: first` if each colour "
            "has a block of its own (RR…GG…BB…), or `channels: last` if they take turns (RGBRGB…)."
        )
    if reading.channels == "last":
        return (images, height, width, channels), True
    return (images, channels, height, width), False
