"""From arrays as people save them to N×C×H×W."""

from math import isqrt, prod

import numpy as np

from lipbnn.data.extent import spell
from lipbnn.errors import LipbnnError
from lipbnn.settings.data import Reading

MAX_CHANNELS = 4
"""An axis of up to this length may be the channels. More need the setting `channels`."""
STRIP = 64
"""An image this long, and no wider than there could be channels, may be a flattened one."""
BLOCK_VALUES = 2**21
FEATURES_OR_PIXELS = (
    "Under `data`, set `features: true` if each row holds measurements, or `features: false` if it is an image."
)


def blocks(array: np.ndarray) -> list[np.ndarray]:
    """Views along the first axis, small enough that work on one adds little to the memory that the whole takes."""
    step = max(1, BLOCK_VALUES // max(1, prod(array.shape[1:])))
    return [array[start : start + step] for start in range(0, len(array), step)]


def arranged_shape(shape: tuple[int, ...], reading: Reading) -> tuple[int, ...]:
    """The shape that `arrange` gives an array of this shape."""
    (images, *rest), last = _unfold(shape, reading)
    return (images, rest[2], *rest[:2]) if last else (images, *rest)


def arrange(images: np.ndarray, reading: Reading) -> np.ndarray:
    """N×C×H×W and contiguous, in the memory of `images` if that is contiguous too."""
    shape, last = _unfold(images.shape, reading)
    stored = np.ascontiguousarray(images).reshape(shape)
    arranged = stored.reshape(arranged_shape(images.shape, reading))
    if last:
        for target, block in zip(blocks(arranged), blocks(stored), strict=True):
            target[:] = block.transpose(0, 3, 1, 2).copy()
    return arranged


def _unfold(shape: tuple[int, ...], reading: Reading) -> tuple[tuple[int, ...], bool]:
    """The array's shape with four axes, and whether the channels are the last of them."""
    if len(shape) not in (2, 3, 4) or 0 in shape:
        raise LipbnnError(
            f"the images have the shape {spell(shape)}. Give one or more, as N×H×W, N×C×H×W, N×H×W×C or N×pixels."
        )
    if reading.features:
        if len(shape) != 2:
            raise LipbnnError(f"`features: true` takes an array of rows × features, not one of {spell(shape)}.")
        return (shape[0], 1, 1, shape[1]), False
    if len(shape) == 2:
        return _unflatten(*shape, reading)
    if len(shape) == 3:
        if min(shape[1:]) <= MAX_CHANNELS and max(shape[1:]) >= STRIP and reading.features is None:
            raise LipbnnError(
                f"an array of {spell(shape)} may hold flattened images. If so, reshape it to N×H×W or N×C×H×W. "
                f"If each image is a strip of {spell(shape[1:])}, set `features: false` under `data`."
            )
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
            f"each row has {pixels} values, which do not make {misfit}. If they are measurements and no pixels, set "
            "`features: true` under `data`. Otherwise remove any column that is not a pixel, "
            "or set `image_shape` to [height, width] or [channels, height, width]."
        )
    if pixels <= 4 and reading.features is None and not reading.image_shape:
        raise LipbnnError(f"rows of {pixels} values are hardly images. {FEATURES_OR_PIXELS}")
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
