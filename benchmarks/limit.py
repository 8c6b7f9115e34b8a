"""What work is held against: its matrix products, each in the fastest of MKL, oneDNN and numpy's OpenBLAS.

Unset OPENBLAS_CORETYPE if it is set, or OpenBLAS may not use its best kernels.
"""

import time
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

Work = Callable[[], object]


def fastest_products(factors: Iterable[tuple[Tensor, Tensor]], repeats: int = 1) -> Work:
    """On one core."""
    threadpool_limits(1)
    products = [_fastest(left, right) for left, right in factors] * repeats

    def multiply() -> None:
        for product in products:
            product()

    return multiply


def milliseconds(work: Work) -> float:
    started = time.process_time()
    work()
    return 1000 * (time.process_time() - started)


def _fastest(left: Tensor, right: Tensor) -> Work:
    libraries = [partial(torch.mm, left, right), partial(np.matmul, left.numpy(), right.numpy())]
    if torch.backends.mkldnn.is_available():
        libraries.append(partial(torch.ops.mkldnn._linear_pointwise, left, right.T, None, "none", [], ""))
    return min(libraries, key=lambda product: min(milliseconds(product) for _ in range(5)))
