"""Files that may or may not be gzipped."""

import gzip
import hashlib
import zlib
from io import BufferedReader
from pathlib import Path

DAMAGE = (OSError, EOFError, zlib.error)
"""What reading a cut or garbled file raises."""


def open_unpacked(path: Path) -> gzip.GzipFile | BufferedReader:
    """Goes by the first bytes, because browsers and proxies unpack files without renaming them."""
    with path.open("rb") as file:
        packed = file.read(2) == b"\x1f\x8b"
    return gzip.GzipFile(path) if packed else path.open("rb")


def unpacked_sha256(path: Path) -> str | None:
    """None if the file cannot be unpacked."""
    try:
        with open_unpacked(path) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except DAMAGE:
        return None
