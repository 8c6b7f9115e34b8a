"""Compiles kernels.c for this processor, and calls it on tensors: all float32, contiguous and on the CPU."""

import ctypes
import platform
import subprocess
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import torch
from torch import Tensor

# With these, glibc's `exp` and `log` take eight numbers at a time. Without, torch is as fast.
FLAGS = ("-O3", "-march=native", "-ffast-math", "-fPIC")


class Moments(NamedTuple):
    """Of a matrix of standard deviations A."""

    variance: Tensor
    row_sums: Tensor
    """Of the variances, as are the column sums."""
    column_sums: Tensor
    counts: Tensor
    """How many entries fall in each bin. The bins are 1 / `per_std` wide."""
    per_std: float
    log_stds: float


class Pulls(NamedTuple):
    """A penalty's gradient: left · rightᵀ for M, and A_ij (rows_i + columns_j) + slopes[bin of A_ij] for A."""

    left: Tensor
    right: Tensor
    rows: Tensor
    columns: Tensor
    slopes: Tensor


@cache
def library() -> ctypes.CDLL | None:
    """None on a system without a working C compiler, or without glibc on x86-64."""
    if platform.libc_ver()[0] != "glibc" or platform.machine() != "x86_64":
        return None
    source = Path(__file__).resolve().with_suffix(".c")
    try:
        with TemporaryDirectory() as folder:
            # Linked apart: with -ffast-math, the library would change the floating-point mode of the process.
            for words in ([*FLAGS, "-c", str(source)], ["-shared", "kernels.o", "-o", "kernels.so", "-lm"]):
                subprocess.run(["cc", *words], cwd=folder, check=True, capture_output=True)
            loaded = ctypes.CDLL(f"{folder}/kernels.so")
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"Training takes the slower step, because `cc` cannot build {source.name}: {error}", file=sys.stderr)
        return None
    loaded.measure.restype = ctypes.c_double
    return loaded


def measure(std_parameter: Tensor, bins: int = 0, largest_std: float = 1) -> Moments:
    """The moments of A = softplus(std_parameter), with bins from 0 to `largest_std` if there are to be any."""
    rows, columns = std_parameter.shape
    variance, row_sums, column_sums = torch.empty(rows, columns), torch.empty(rows), torch.zeros(columns)
    counts, per_std = torch.zeros(bins + 1, 4, dtype=torch.int32), bins / max(largest_std, 1e-30)
    outputs = (variance, row_sums, column_sums, counts)
    log_stds = _call("measure", rows, columns, bins, per_std, std_parameter, *outputs, torch.empty(columns))
    return Moments(variance, row_sums, column_sums, counts.sum(1), per_std, log_stds)


def descend(
    mean: Tensor,
    std_parameter: Tensor,
    moments: Moments,
    gradients: tuple[Tensor, Tensor],
    pulls: Pulls | None,
    rate: float,
    kl_weight: float,
    prior_variance: float,
) -> None:
    """One step of SGD in place, along the `gradients` for means and variances, a Gaussian KL's, and the `pulls`."""
    rows, columns = mean.shape
    pulls = pulls or Pulls(*map(torch.zeros, (rows, columns, rows, columns, 1)))
    numbers = (len(pulls.slopes) - 1, moments.per_std, float(rate), float(kl_weight), 1 / prior_variance)
    tensors = (mean, std_parameter, moments.variance, *(gradient.contiguous() for gradient in gradients), *pulls)
    _call("descend", rows, columns, *numbers, *tensors, torch.zeros(columns))


def _call(name: str, *arguments: int | float | Tensor) -> Any:
    def convert(value: int | float | Tensor) -> Any:
        if isinstance(value, Tensor):
            return ctypes.c_void_p(value.data_ptr())
        return ctypes.c_float(value) if isinstance(value, float) else value

    return getattr(library(), name)(*map(convert, arguments))
