"""From stored pixel values to bytes, or to floats in [0, 1]. A range that is unclear is never guessed."""

import numpy as np

from lipbnn.errors import LipbnnError

PARTS = ("training", "test")
ROUNDING = 1e-6
DIM = 16
"""Bytes that go no higher are more likely a mask or a coarse scale than images that are all but black."""


def scale(parts: list[np.ndarray], value_range: tuple[float, float] | None) -> list[np.ndarray]:
    """Images that are whole 255ths become bytes however they were saved, so that they give the same data set."""
    spans = [_span(images, part) for images, part in zip(parts, PARTS, strict=False)]
    low, high = min(low for low, _ in spans), max(high for _, high in spans)
    if high > DIM and any(0 < top <= 1 for _, top in spans):
        raise LipbnnError(
            f"the training images go up to {spans[0][1]:g}, but the test images to {spans[1][1]:g}. "
            "Save both on the same scale."
        )
    black, white = value_range or _evident_range(parts, low, high)
    slack = ROUNDING * abs(white - black)
    if black == white or low < min(black, white) - slack or high > max(black, white) + slack:
        raise LipbnnError(
            f"the pixels run from {low:g} to {high:g}, which does not fit value_range [{black:g}, {white:g}]. "
            "Set it to the values that mean black and white."
        )
    if (black, white) == (0, 255) and all(images.dtype == np.uint8 for images in parts):
        return parts
    scaled = [((images.astype(np.float32) - black) / (white - black)).clip(0, 1) for images in parts]
    rounded = [np.rint(images * 255).astype(np.uint8) for images in scaled]
    exact = all(
        np.abs(whole / np.float32(255) - images).max() <= ROUNDING
        for whole, images in zip(rounded, scaled, strict=True)
    )
    return rounded if exact else scaled


def _span(images: np.ndarray, part: str) -> tuple[float, float]:
    if images.dtype.kind not in "buif":
        raise LipbnnError(f"the {part} images have the type {images.dtype}. Save them as bytes or floats.")
    low, high = float(images.min()), float(images.max())
    if not np.isfinite([low, high]).all():
        faulty = np.flatnonzero(~np.isfinite(images).all(axis=(1, 2, 3)))
        raise LipbnnError(
            f"{len(faulty)} of the {part} images have NaN or infinite pixels, first the one at index {faulty[0]}. "
            "Mend or remove them."
        )
    return low, high


def _evident_range(parts: list[np.ndarray], low: float, high: float) -> tuple[float, float]:
    if all(images.dtype == np.uint8 for images in parts):
        if high > DIM:
            return 0, 255
    elif low >= -ROUNDING and high <= 1 + ROUNDING:
        return 0, 1
    elif low >= 0 and 127 < high <= 255 and all((images == np.rint(images)).all() for images in parts):
        return 0, 255
    raise LipbnnError(
        f"the pixels run from {low:g} to {high:g}, so their range is unclear. Under `data`, set `value_range` to the "
        "values that mean black and white, such as [0, 255], [0, 1] or [-1, 1]."
    )
