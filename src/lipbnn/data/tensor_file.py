"""Safetensors files with a description of lipbnn's. The prepared data, posteriors and checkpoints are such files."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from lipbnn.errors import LipbnnError
from lipbnn.files import FORMAT_VERSION, check_format

KEY = "lipbnn"


def as_metadata(checksum: str, description: Mapping[str, Any]) -> dict[str, str]:
    """One key, because safetensors writes several in random order."""
    return {KEY: json.dumps({"format": FORMAT_VERSION, "sha256": checksum, **description})}


@contextmanager
def opened(path: Path, framework: str = "numpy") -> Iterator[tuple[Any, dict[str, Any]]]:
    """The file and its description. It may be one that a user made, so no message says to delete it."""
    try:
        with safe_open(path, framework=framework) as file:
            yield file, _description(path, file.metadata() or {})
    except FileNotFoundError:
        raise LipbnnError(f"{path} does not exist.") from None
    except OSError as error:
        raise LipbnnError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (SafetensorError, ValueError) as error:
        raise _damaged(path, str(error)) from error


def check_content(path: Path, description: Mapping[str, Any], checksum: str) -> None:
    if checksum != description["sha256"]:
        raise _damaged(path, f"its content has the checksum {checksum}, which is not the `sha256` of its description")


def _description(path: Path, metadata: dict[str, str]) -> dict[str, Any]:
    description = json.loads(metadata.get(KEY, "null"))
    if not isinstance(description, dict):
        lacks = f"it lacks the metadata key `{KEY}`, with a JSON object that describes its content"
    elif missing := [f"`{key}`" for key in ("format", "sha256") if key not in description]:
        lacks = f"its metadata key `{KEY}` lacks {' and '.join(missing)}"
    else:
        check_format(path, description.pop("format"))
        return description
    raise LipbnnError(f"{path} was not written by lipbnn: {lacks}. See docs/reference/formats.md.")


def _damaged(path: Path, cause: str) -> LipbnnError:
    return LipbnnError(
        f"{path} is damaged, or was not written by lipbnn ({cause}). "
        "If a study made it, move it aside, and the study's next run will make it again."
    )
