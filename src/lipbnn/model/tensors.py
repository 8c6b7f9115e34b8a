"""Named tensors with a description, in a file that shows when it is cut off or garbled."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from lipbnn.files import FORMAT_VERSION, check_format, unreadable, write_bytes


def write_tensors(path: Path, tensors: Mapping[str, Tensor], description: Mapping[str, Any]) -> None:
    copies = {name: t.detach().to("cpu", copy=True).contiguous() for name, t in tensors.items()}
    header = {"format": FORMAT_VERSION, "sha256": _content_hash(copies), **description}
    # One key, because safetensors writes several in random order.
    write_bytes(path, save(copies, metadata={"lipbnn": json.dumps(header)}))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safe_open(path, framework="pt") as file:
            description = json.loads((file.metadata() or {})["lipbnn"])
            check_format(path, description.pop("format", None))
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
        if description.pop("sha256") != _content_hash(tensors):
            raise ValueError("its content does not match its checksum")
    except (OSError, SafetensorError, KeyError, ValueError) as error:
        raise unreadable(path, error) from error
    return tensors, description


def _content_hash(tensors: Mapping[str, Tensor]) -> str:
    content = hashlib.sha256()
    for name in sorted(tensors):
        content.update(name.encode())
        content.update(tensors[name].reshape(-1).view(torch.uint8).numpy().data)
    return content.hexdigest()
