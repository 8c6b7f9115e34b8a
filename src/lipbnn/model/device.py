"""Where a job computes, and how that hardware is set up."""

import ctypes
import os
import platform
import sys
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lipbnn.errors import LipbnnError
from lipbnn.machine import checkout, processor


def prepare_device(name: str, threads: int) -> torch.device:
    """Set up this process for a job. `auto` is CUDA where there is one."""
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # A confident softmax yields denormal gradients, which are very slow.
    _keep_freed_memory()
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda":
        if (device.index or 0) >= torch.cuda.device_count():
            raise LipbnnError(f"device is '{name}', but torch finds no such GPU. Use device=auto or device=cpu.")
        torch.cuda.set_device(device.index or 0)
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.backends.cudnn.deterministic = True
        allow_tf32(False)
    return device


def allow_tf32(allowed: bool) -> None:
    """TF32 rounds the factors of a product to 10 bits: far below the noise of training, too coarse for a bound."""
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = allowed


def as_images(stored: np.ndarray, device: torch.device) -> Tensor:
    """Prepared images as floats in [0, 1], resident on the device."""
    images = torch.from_numpy(stored).to(device)
    return images.float().div_(255) if images.dtype == torch.uint8 else images


def describe_environment(device: torch.device) -> dict[str, Any]:
    commit, dirty = checkout()
    return {
        "commit": commit,
        "dirty": dirty,
        "python": platform.python_version(),
        "torch": str(torch.__version__),
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        "cpu": processor(),
        "threads": torch.get_num_threads(),
    }


def _keep_freed_memory() -> None:
    """glibc hands large blocks back to the system, and each step would then fault the same pages in again."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        trim_threshold, mmap_threshold = -1, -3
        mallopt(trim_threshold, 2**28)
        mallopt(mmap_threshold, 2**25)
