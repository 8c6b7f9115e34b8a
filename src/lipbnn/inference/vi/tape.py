"""Records the kernels that a function runs on the CPU, and runs them again on the same memory.

A small network's step spends most of its time in autograd, views and allocation. A replay has none of these, and
gives the same bytes. Like a CUDA graph, it suits only code whose course does not depend on the values of tensors.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode


def record(function: Callable[[], None]) -> Callable[[], None]:
    """Run `function` once, and return a faster one with the same effect on all tensors. Recording uses up draws."""
    with _Recorder() as recorder:
        function()

    @torch.inference_mode()
    def replay() -> None:
        for kernel in recorder.kernels:
            kernel()

    return replay


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.kernels: list[Callable[[], Any]] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Otherwise torch imports its compiler, which takes seconds.

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = operator(*args, **kwargs)
        if operator._schema.is_mutable:
            self.kernels.append(partial(operator.op, *args, **kwargs))
        elif not (operator.is_view or operator is torch.ops.aten._unsafe_view.default):
            outputs = list(result) if isinstance(result, tuple | list) else [result]
            if not all(isinstance(output, Tensor) for output in outputs):
                raise RuntimeError(f"{operator} hands a value to Python, so it cannot be replayed.")
            self.kernels.append(_into(outputs, operator, args, kwargs))
        return result


def _into(outputs: list[Tensor], operator: Any, args: Any, kwargs: dict[str, Any]) -> Callable[[], Any]:
    """A call of `operator` that writes to `outputs`: torch's function of that name if it agrees, or else a copy."""
    if len(outputs) == 1 and (function := getattr(torch, operator.overloadpacket.__name__, None)):
        with suppress(TypeError, RuntimeError), torch.no_grad():
            if torch.equal(function(*args, **kwargs, out=torch.empty_like(outputs[0])), outputs[0]):
                return partial(function, *args, **kwargs, out=outputs[0])

    def call_and_copy() -> None:
        result = operator.op(*args, **kwargs)
        for output, fresh in zip(outputs, result if isinstance(result, tuple | list) else [result], strict=True):
            output.copy_(fresh)

    return call_and_copy
