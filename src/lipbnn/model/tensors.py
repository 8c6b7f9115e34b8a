"""Torch tensors with a description, in a file that shows when it is cut off or garbled."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save
from torch import Tensor

from lipbnn.data.tensor_file import as_metadata, check_content, opened
from lipbnn.files import write_bytes


def write_tensors(path: Path, tensors: Mapping[str, Tensor], description: Mapping[str, Any]) -> None:
    copies = {name: t.detach().to("cpu", copy=True).contiguous() for name, t in tensors.items()}
    write_bytes(path, save(copies, as_metadata(_content_hash(copies), description)))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    with opened(path, "pt") as (file, description):
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
    check_content(path, description, _content_hash(tensors))
    del description["sha256"]
    return tensors, description


def _content_hash(tensors: Mapping[str, Tensor]) -> str:
    content = hashlib.sha256()
    for name in sorted(tensors):
        content.update(name.encode())
        content.update(tensors[name].reshape(-1).view(torch.uint8).numpy().data)
    return content.hexdigest()
