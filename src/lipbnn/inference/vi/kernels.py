"""Compiles kernels.c for this processor, and binds its functions to tensors, which are contiguous and on the CPU.

A binding keeps its tensors, and each call works on their present values.
"""

import ctypes
import platform
import subprocess
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch import Tensor

from lipbnn.inference.vi import bound, optimizers
from lipbnn.inference.vi.optimizers import Optimizer
from lipbnn.inference.vi.penalties import ITERATIONS, Layer

# With these, glibc's `exp` and `log` take many numbers at a time.
FLAGS: tuple[str, ...] = ("-O3", "-march=native", "-ffast-math", "-funroll-loops", "-fPIC")
FLAGS += ("-mprefer-vector-width=512",) * (platform.machine() == "x86_64")  # On Intel, gcc would use half of that.
CONSTANTS = {
    bound: ("BINS", "POINTS", "REACH", "DAMPED_SHARE"),
    optimizers: ("FIRST_DECAY", "SECOND_DECAY", "ADAM_EPSILON"),
}
POWERS = {"softplus": 0.0, "log_std": 1.0, "log_variance": 0.5}

Pair = tuple[Tensor, Tensor]
"""For the means, and for the standard deviations."""


def available() -> bool:
    try:
        _library()
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"Training takes the slower step, because `cc` cannot build its kernels: {error}", file=sys.stderr)
        return False
    return True


@cache
def _library() -> ctypes.CDLL:
    source = Path(__file__).resolve().with_suffix(".c")
    defined = [f"-D{name}={getattr(module, name)}" for module, names in CONSTANTS.items() for name in names]
    with TemporaryDirectory() as folder:
        # Linked apart: with -ffast-math, the library would change the floating-point mode of the process.
        for words in ([*FLAGS, *defined, "-c", str(source)], ["-shared", "kernels.o", "-o", "kernels.so", "-lm"]):
            subprocess.run(["cc", *words], cwd=folder, check=True, capture_output=True)
        loaded = ctypes.CDLL(f"{folder}/kernels.so")
    loaded.add_sebr.restype = ctypes.c_double
    return loaded


def to_std(kind: str, parameter: Tensor, std: Tensor) -> Callable[[], None]:
    """Fills `std` from its parameter."""
    return _bind("to_std", len(std), POWERS[kind], parameter, std)


def cross_entropy(logits: Tensor, labels: Tensor, share: float, scores: Tensor) -> None:
    """Turn logits [..., N, K] into the gradient of `share` times their summed NLL, at once.

    That NLL, and `share` for each right answer, are added to the two float64 `scores`.
    """
    classes = logits.shape[-1]
    _bind("cross_entropy", logits.numel() // classes, classes, len(labels), share, logits, labels, scores)()


def add_sebr(
    layer: Layer, gradients: Pair, weight: float, iterations: int = ITERATIONS, squared: bool = True
) -> Callable[[], float]:
    """Returns one layer's part of `penalties.sebr`, and adds `weight` times its gradient to `gradients`."""
    mean, std, memory = layer
    rows, columns = mean.shape
    tensors = (mean, std, *gradients, memory["vector"], *bound.integral_tables(mean.device, mean.dtype))
    scratch = torch.empty(2 * columns + rows)
    return _bind("add_sebr", rows, columns, int(iterations), bool(squared), float(weight), *tensors, scratch)


def descend(
    optimizer: Optimizer, std: Tensor, gradients: Pair, kl_weight: float, prior_variance: float, sums: Tensor
) -> Callable[[], None]:
    """Takes the optimiser's step along `gradients` and that of `kl_weight` times the KL to a Gaussian prior.

    The two float64 `sums` get Σ mean² + std² and Σ log std, from before the step.
    """
    settings = optimizer.settings
    numbers = map(float, (POWERS[settings.std_parameter], kl_weight, 1 / prior_variance, settings.momentum))
    slots = [slot for name in ("first", "second", "steps") for slot in optimizer.slots.get(name, (None, None))]
    return _bind("descend", len(std), *numbers, optimizer.rate, *optimizer.parameters, std, *gradients, *slots, sums)


def _bind(name: str, *arguments: int | float | Tensor | None) -> Callable[[], Any]:
    def convert(value: int | float | Tensor | None) -> Any:
        if isinstance(value, Tensor):
            pointer = ctypes.c_void_p(value.data_ptr())
            pointer.tensor = value  # type: ignore[attr-defined]
            return pointer
        return value if value is None else ctypes.c_float(value) if isinstance(value, float) else ctypes.c_long(value)

    return partial(getattr(_library(), name), *map(convert, arguments))
