"""Seeded orders and splits that are the same with every version of NumPy."""

import numpy as np

from lipbnn.errors import LipbnnError


def permutation(size: int, seed: int, purpose: str) -> np.ndarray:
    """A random order. NumPy promises a stable stream for its bit generators, but not for `Generator.permutation`."""
    keys = np.random.PCG64([*purpose.encode(), seed]).random_raw(size)
    return np.argsort(keys, kind="stable")


def split_size(images: int, test_fraction: float) -> int:
    """How many images `stratified_split` sets aside."""
    return max(1, round(images * test_fraction))


def stratified_split(labels: np.ndarray, test_fraction: float, seed: int) -> np.ndarray:
    """A mask of the images to test on. Classes give in proportion to their size, and each keeps a training image."""
    order = permutation(len(labels), seed, "split")
    shuffled = labels[order]
    turn = np.full(len(labels), np.inf)
    for label in np.unique(labels):
        members = np.flatnonzero(shuffled == label)
        turn[members[:-1]] = (np.arange(len(members) - 1) + 0.5) / len(members)
    chosen = np.argsort(turn, kind="stable")[: split_size(len(labels), test_fraction)]
    if np.isinf(turn[chosen]).any():
        raise LipbnnError(
            f"{len(labels)} images in {len(np.unique(labels))} classes are too few for test_fraction {test_fraction}: "
            "a class would have no training image. Lower test_fraction, or add images."
        )
    return np.isin(np.arange(len(labels)), order[chosen])
