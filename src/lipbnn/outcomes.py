"""Each image's part in a metric that is a mean over test images, as text for an evaluation's JSON file."""

import zlib
from base64 import b64decode, b64encode

import numpy as np


def pack(values: np.ndarray) -> str:
    return b64encode(zlib.compress(values.astype("<f4").tobytes(), 1)).decode()


def unpack(text: str) -> np.ndarray:
    return np.frombuffer(zlib.decompress(b64decode(text)), "<f4")
