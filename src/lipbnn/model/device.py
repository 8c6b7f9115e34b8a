"""Where a job computes, and how that hardware is set up."""

import ctypes
import logging
import os
import platform
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lipbnn.errors import LipbnnError
from lipbnn.machine import checkout, processor
from lipbnn.model import products


@contextmanager
def chosen_device(
    name: str, needs_gpu: bool = False, share: Callable[[Sequence[int]], AbstractContextManager[int]] | None = None
) -> Iterator[str]:
    """`cpu`, or a `cuda:N` that `name` allows and on which a kernel runs. `share` picks a card and holds it."""
    number = name.partition(":")[2]
    cards = [] if name == "cpu" else [card for card in range(torch.cuda.device_count()) if number in ("", str(card))]
    fault = None
    while cards:
        with share(cards) if share else nullcontext(cards[0]) as card:
            if (fault := _kernel_fault(card)) is None:
                yield f"cuda:{card}"
                return
        cards.remove(card)
    cause = (
        f"torch {torch.__version__} cannot run on this machine's GPU ({fault})" if fault else "torch finds no such GPU"
    )
    if name.startswith("cuda"):
        raise LipbnnError(f"device is '{name}', but {cause}. Use device=auto or device=cpu.")
    if needs_gpu and name != "cpu":
        raise LipbnnError(f"The job asked for a GPU, but {cause}. Use gpus=0 to run on CPUs.")
    if fault:
        logging.getLogger(__name__).warning("Jobs fall back to the CPU, because %s.", cause)
    yield "cpu"


def _kernel_fault(card: int) -> str | None:
    """torch lists a card even if it has no kernels for it, or the driver is too old."""
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    try:
        torch.ones(1, device=f"cuda:{card}").add(1).item()
    except RuntimeError as error:
        if "out of memory" in str(error):  # The card works, and on the CPU the job would take many times as long.
            raise LipbnnError(f"GPU {card} is out of memory. Lower jobs_per_gpu, or free the card.") from error
        return str(error).strip().splitlines()[0]
    return None


def prepare_device(name: str, threads: int) -> torch.device:
    """Set up this process for a job."""
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # A confident softmax yields denormal gradients, which are very slow.
    _keep_freed_memory()
    with chosen_device(name) as chosen:
        device = torch.device(chosen)
    if device.type == "cuda":
        torch.cuda.set_device(device.index or 0)
        torch.backends.cudnn.deterministic = True
        allow_tf32(False)
    return device


def allow_tf32(allowed: bool) -> None:
    """TF32 rounds the factors of a product to 10 bits: far below the noise of training, too coarse for a bound."""
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = allowed


@contextmanager
def as_in_a_job() -> Iterator[None]:
    """Full float32 and kernels that repeat, for a block in a user's own process, whose settings are then put back."""
    cudnn: Any = torch.backends.cudnn
    products = (torch.backends.cuda.matmul, cudnn.conv, cudnn.rnn, torch.backends.mkldnn.matmul)  # type: ignore[attr-defined]
    wanted = [(owner, "fp32_precision", "ieee") for owner in products]
    with ExitStack() as stack:
        for owner, name, value in (*wanted, (cudnn, "deterministic", True), (cudnn, "benchmark", False)):
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        for kind in ("cpu", "cuda"):
            stack.callback(torch.set_autocast_enabled, kind, torch.is_autocast_enabled(kind))
            torch.set_autocast_enabled(kind, False)
        yield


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
        "products": products.library() if device.type == "cpu" else "torch",
        "threads": torch.get_num_threads(),
    }


def _keep_freed_memory() -> None:
    """glibc hands large blocks back to the system, and each step would then fault the same pages in again."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        trim_threshold, mmap_threshold = -1, -3
        mallopt(trim_threshold, 2**28)
        mallopt(mmap_threshold, 2**25)
