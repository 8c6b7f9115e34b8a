"""From stored values to bytes, or to floats in [0, 1]. A range that is unclear is never guessed.

The work goes block by block, and in place where it can, so the arrays that come in are used up.
"""

from collections.abc import Sequence

import numpy as np

from lipbnn.data.formats import listed
from lipbnn.data.shapes import FEATURES_OR_PIXELS, blocks
from lipbnn.errors import LipbnnError

PARTS = ("training", "test")
ROUNDING = 1e-6
DIM = 16
"""Bytes that go no higher are more likely a mask or a coarse scale than images that are all but black."""
UNEVEN = 20
"""Columns are no pixels if the widest spans this many times the range of the median one."""

Range = tuple[float, float]


def pixel_range(parts: list[np.ndarray], given: Range | None, may_be_features: bool) -> Range:
    """The stored values that mean black and white."""
    spans = [_span(images, part) for images, part in zip(parts, PARTS, strict=False)]
    low, high = min(low for low, _ in spans), max(high for _, high in spans)
    if may_be_features:
        _check_even(parts[0])
    if high > DIM and any(0 < top <= 1 for _, top in spans):
        raise LipbnnError(
            f"the training images go up to {spans[0][1]:g}, but the test images to {spans[1][1]:g}. "
            "Save both on the same scale."
        )
    if not (found := given or _evident_range(parts, low, high)):
        raise LipbnnError(
            f"the pixels run from {low:g} to {high:g}, so their range is unclear. Under `data`, set `value_range` to "
            "the values that mean black and white, such as [0, 255], [0, 1] or [-1, 1]."
            + (" If they are measurements and no pixels, set `features: true`." if may_be_features else "")
        )
    black, white = found
    slack = ROUNDING * abs(white - black)
    if black == white or low < min(black, white) - slack or high > max(black, white) + slack:
        raise LipbnnError(
            f"the pixels run from {low:g} to {high:g}, which does not fit value_range [{black:g}, {white:g}]. "
            "Set it to the values that mean black and white."
        )
    return black, white


def scale_pixels(parts: list[np.ndarray], black: float, white: float) -> list[np.ndarray]:
    """Images that are whole 255ths become bytes however they were saved, so that they give the same data set."""
    if (black, white) == (0, 255) and all(images.dtype == np.uint8 for images in parts):
        return parts

    def scaled(block: np.ndarray) -> np.ndarray:
        return ((block.astype(np.float32) - black) / (white - black)).clip(0, 1)

    def is_whole(block: np.ndarray) -> bool:
        return bool(np.abs(np.rint(block * 255) / np.float32(255) - block).max() <= ROUNDING)

    exact = all(is_whole(scaled(block)) for images in parts for block in blocks(images))
    results = [_room_for(images, np.dtype(np.uint8 if exact else np.float32)) for images in parts]
    for images, result in zip(parts, results, strict=True):
        for block, target in zip(blocks(images), blocks(result), strict=True):
            target[:] = np.rint(scaled(block) * 255) if exact else scaled(block)
    return results


def scale_features(parts: list[np.ndarray], names: Sequence[str]) -> tuple[list[np.ndarray], list[str]]:
    """Each feature by its range in the training part, and notes on what that loses."""
    for rows, part in zip(parts, PARTS, strict=True):
        _span(rows, part)
    low, high = parts[0].min(axis=0).astype(np.float64), parts[0].max(axis=0).astype(np.float64)
    results = [_room_for(rows, np.dtype(np.float32)) for rows in parts]
    outside = 0
    for rows, result in zip(parts, results, strict=True):
        for block, target in zip(blocks(rows), blocks(result), strict=True):
            outside += int(((block < low) | (block > high)).sum())
            target[:] = (block.clip(low, high) - low) / np.where(high > low, high - low, 1)
    notes = []
    if constant := [names[index] if names else index + 1 for index in np.flatnonzero(low == high).tolist()]:
        notes.append(f"These features are constant in the training part, and are set to 0: {listed(constant)}.")
    if outside:
        notes.append(
            f"{outside:,} of the {parts[1].size:,} test values lie outside their feature's training range, "
            "and are clipped to it."
        )
    return results, notes


def _room_for(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return array.view(dtype) if array.itemsize == dtype.itemsize else np.empty(array.shape, dtype)


def _span(images: np.ndarray, part: str) -> Range:
    if images.dtype.kind not in "buif":
        raise LipbnnError(f"the {part} images have the type {images.dtype}. Save them as bytes or floats.")
    low, high = float(images.min()), float(images.max())
    if not np.isfinite([low, high]).all():
        faulty = np.flatnonzero(~np.concatenate([np.isfinite(block).all(axis=(1, 2, 3)) for block in blocks(images)]))
        raise LipbnnError(
            f"{len(faulty)} of the {part} images have NaN or infinite pixels, first the one at index {faulty[0]}. "
            "Mend or remove them."
        )
    return low, high


def _check_even(images: np.ndarray) -> None:
    """One range for all columns would let an attack's radius swamp the narrow ones."""
    spans = images.max(axis=0).astype(np.float64) - images.min(axis=0)
    if spans.any() and spans.max() > UNEVEN * (typical := np.median(spans[spans > 0])):
        raise LipbnnError(
            f"one column spans {spans.max():.3g} but half of them at most {typical:.3g}, which is unlike pixels. "
            f"{FEATURES_OR_PIXELS}"
        )


def _evident_range(parts: list[np.ndarray], low: float, high: float) -> Range | None:
    if all(images.dtype == np.uint8 for images in parts):
        return (0, 255) if high > DIM else None
    if low >= -ROUNDING and high <= 1 + ROUNDING:
        return 0, 1
    whole = ((block == np.rint(block)).all() for images in parts for block in blocks(images))
    return (0, 255) if low >= 0 and 127 < high <= 255 and all(whole) else None
