"""Files that appear whole or not at all, and that say which format they have."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lipbnn.errors import LipbnnError

FORMAT_VERSION = 1


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a scratch path beside `path`, and move it into place only if the block succeeds."""
    scratch = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        with scratch.open("rb") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    except OSError as error:
        raise LipbnnError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        if scratch.exists():
            scratch.unlink()


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_path(path) as scratch:
        scratch.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, content: dict[str, Any], indent: int | None = 2) -> None:
    """Write a mapping, stamped with the format version."""
    write_text(path, json.dumps({"format": FORMAT_VERSION, **content}, indent=indent, ensure_ascii=False) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    """Read what `write_json` wrote."""
    try:
        content = json.loads(path.read_bytes())
        if not isinstance(content, dict):
            raise ValueError("it holds no JSON object")
    except (OSError, ValueError) as error:
        raise unreadable(path, error) from error
    check_format(path, content.pop("format", None))
    return content


def amend_json(path: Path, **changes: Any) -> None:
    stored = read_json(path)
    if stored | changes != stored:
        with same_time_stamp(path):
            write_json(path, stored | changes)


@contextmanager
def same_time_stamp(path: Path) -> Iterator[None]:
    """For a change after which Snakemake is not to make again all that follows from the file."""
    before = path.stat()
    yield
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def check_format(path: Path, version: object) -> None:
    if str(version) != str(FORMAT_VERSION):
        raise LipbnnError(
            f"{path} has format version {version}, but this lipbnn reads version {FORMAT_VERSION}. "
            "If a later release wrote it, upgrade lipbnn."
        )


def unreadable(path: Path, error: Exception) -> LipbnnError:
    """The error for a stored file that is absent, cut off or garbled."""
    if not path.exists():
        return LipbnnError(f"{path} does not exist.")
    return LipbnnError(f"{path} is damaged ({error}). Delete it, and the next run will make it again.")
