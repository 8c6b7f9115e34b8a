"""A user's function cannot be copied, so the layers that it calls are borrowed, and handed back as they were."""

import threading
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook

from lipbnn.model.modes import gathers_statistics

WATCHED_CALLS = 16
"""Comparing a layer's buffers in every call would cost more than the layer."""


class Borrowed(ExitStack):
    """On exit, it puts back the buffers that a layer changed in its first calls, such as statistics or its noise.

    What a function does between its layers, such as swapping weights in and out, is its own affair.
    """

    def __init__(self) -> None:
        super().__init__()
        self._calls: Counter[int] = Counter()

    def call(self, function: Callable[[Tensor], Any], images: Tensor) -> Any:
        """Meanwhile, batch norm uses its stored statistics, as it does in the copy of a module."""
        thread = threading.get_ident()
        fresh: dict[int, list[tuple[str, Tensor, Tensor]]] = {}

        def before(layer: nn.Module, inputs: Any) -> None:
            if threading.get_ident() != thread:  # torch calls these hooks for every module of the process.
                return
            if getattr(layer, "training", False) and gathers_statistics(layer):
                layer.training = False
                this_call.callback(setattr, layer, "training", True)
            self._calls[id(layer)] += 1
            if self._calls[id(layer)] <= WATCHED_CALLS:
                # Under `vmap`, a layer holds stand-ins for its buffers.
                own = [
                    pair for pair in layer.named_buffers(recurse=False) if torch.func.debug_unwrap(pair[1]) is pair[1]
                ]
                fresh[id(layer)] = [(name, buffer, buffer.detach().clone()) for name, buffer in own]

        def after(layer: nn.Module, inputs: Any, output: Any) -> None:
            for name, buffer, values in fresh.pop(id(layer), ()):
                if getattr(layer, name) is not buffer:
                    self.callback(setattr, layer, name, buffer)
                if buffer.layout == torch.strided and not torch.equal(buffer, values):
                    self.callback(lambda tensor, old: tensor.data.copy_(old), buffer, values)

        with ExitStack() as this_call:
            this_call.enter_context(register_module_forward_pre_hook(before))
            this_call.enter_context(register_module_forward_hook(after, always_call=True))
            return function(images)
