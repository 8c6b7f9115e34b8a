"""Training mode switches on noise, which a model keeps, and the statistics of a batch, which it must not use."""

import random
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _NormBase
from torch.nn.modules.dropout import _DropoutNd
from torch.overrides import TorchFunctionMode

from lipbnn.model.seeding import global_state, seeded_globally

Function = Callable[[Tensor], Tensor]

SAME = 1e-4
"""The share of the largest logit by which two calls with the same shapes may differ."""
CALLS, CALLS_IF_IT_DRAWS = 8, 128
"""Noise may be rare, as when a block is skipped once in twenty calls."""
GENERATORS = (torch.Generator, np.random.Generator, np.random.RandomState, random.Random)


def differing_images(first: Tensor, second: Tensor, tolerance: float = SAME) -> int:
    """How many images' logits differ."""
    return int(((first - second).abs().amax(1) > tolerance * first.abs().amax()).sum())


@torch.no_grad()
def draws_noise(function: Function, images: Tensor) -> bool:
    """Whether calls with the same images differ."""
    with seeded_globally(0, "noise", device=images.device):
        state, first = global_state(images.device), function(images.clone())
        calls, tolerance = (CALLS, SAME) if state == global_state(images.device) else (CALLS_IF_IT_DRAWS, 0)
        return any(differing_images(first, function(images.clone()), tolerance) for _ in range(calls))


@torch.no_grad()
def seeded_call(function: Function, images: Tensor, seed: int = 0) -> Tensor:
    with seeded_globally(seed, "trial", device=images.device):
        return function(images.clone())


def in_training(module: nn.Module) -> dict[str, nn.Module]:
    """Frozen TorchScript has no mode."""
    return {name: layer for name, layer in module.named_modules() if getattr(layer, "training", False)}


def set_modes(module: nn.Module, training: Collection[str] = (), keep_dropout: bool = False) -> nn.Module:
    """For a module as it was built: only the layers named in `training` stay in training mode."""
    if training:  # Without `eval`, which a layer may override to switch its noise off.
        for name, layer in module.named_modules():
            layer.training = name in training
    else:
        module.eval()
    for layer in module.modules():
        if keep_dropout and isinstance(layer, _DropoutNd):
            layer.train()
    follow_global_seed(module)
    return module


def follow_global_seed(module: nn.Module) -> None:
    """Make its noise depend on the global seed alone: not on generators that its layers hold, nor on `no_grad`."""
    for layer in module.modules():
        if isinstance(layer, nn.TransformerEncoderLayer) and in_training(layer):
            layer.training = True  # Or it takes a fast path without gradients, which skips its dropout.
    if _own_generators(module):
        module.register_forward_pre_hook(_seed_own_generators)


@torch.no_grad()
def hold_statistics(module: nn.Module, function: Function, images: Tensor) -> None:
    """Take the layers whose buffers move from call to call out of training mode, unless noise would go with them.

    `function` calls the module.
    """
    for layer in in_training(module).values():
        layer.training = not gathers_statistics(layer)
    layers = [layer for layer in in_training(module).values() if _buffers(layer)]
    if not layers:
        return
    given = [_buffers(layer) for layer in layers]

    def after(batch: Tensor) -> list[dict[str, Tensor]]:
        seeded_call(function, batch)
        return [_buffers(layer) for layer in layers]

    def restore() -> None:
        for layer, buffers in zip(layers, given, strict=True):
            for name in _changed(buffers, _buffers(layer)):
                setattr(layer, name, buffers[name].clone())

    def noise() -> tuple[Any, bool]:
        """How many random numbers it takes, and whether they matter."""
        found = []
        for seed in range(3):
            with seeded_globally(seed, "trial", device=images.device):
                found.append(function(images.clone()))
                state = global_state(images.device)
            restore()
        return state, any(differing_images(found[0], other) for other in found[1:])

    moving = [layer for layer, *both in zip(layers, after(images), after(images / 2), strict=True) if _changed(*both)]
    restore()
    before = noise()
    for layer in moving:
        layer.training = False
    if noise() != before:
        for layer in moving:
            layer.training = True


def noisy_layers(built: nn.Module, evaluated: nn.Module, images: Tensor, keep_dropout: bool) -> tuple[str, ...]:
    """The layers of a newly `built` module that stay in training mode: none, unless that adds noise.

    `evaluated` is its twin after `set_modes`. Every new module is in training mode, so that alone asks for no dropout.
    """
    wants_dropout = keep_dropout or not built.training
    for layer in in_training(built).values():
        is_hooked = bool(layer._forward_hooks or layer._forward_pre_hooks)
        layer.training = wants_dropout or not (isinstance(layer, _DropoutNd) or (_is_stock(layer) and not is_hooked))
    if not in_training(built):
        return ()
    follow_global_seed(built)
    with _Dropout(acts=wants_dropout):
        hold_statistics(built, built, images)
        adds_noise = draws_noise(built, images) and any(
            differing_images(seeded_call(built, images, seed), seeded_call(evaluated, images, seed), tolerance=0)
            for seed in range(CALLS_IF_IT_DRAWS)
        )
    return tuple(in_training(built)) if adds_noise else ()


class _Dropout(TorchFunctionMode):
    """Within it, torch's functions for dropout do nothing, unless it `acts`."""

    def __init__(self, acts: bool) -> None:
        super().__init__()
        self.acts = acts

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if self.acts:
            return function(*args, **kwargs)
        if "dropout" in getattr(function, "__name__", ""):
            return args[0] if args else kwargs["input"]
        return function(*args, **{key: 0.0 if key == "dropout_p" else value for key, value in kwargs.items()})


def gathers_statistics(layer: nn.Module) -> bool:
    """Whether it is one of torch's own norms, in which training mode switches on no noise."""
    return isinstance(layer, _NormBase) and _is_stock(layer)


def _is_stock(layer: nn.Module) -> bool:
    return type(layer).__module__.startswith(("torch.nn.", "torchvision."))


def _buffers(layer: nn.Module) -> dict[str, Tensor]:
    return {name: buffer.detach().clone() for name, buffer in layer.named_buffers(recurse=False)}


def _changed(before: dict[str, Tensor], after: dict[str, Tensor]) -> list[str]:
    return [name for name in before if not torch.equal(before[name], after[name])]


def _own_generators(module: nn.Module) -> list[Any]:
    return [value for layer in module.modules() for value in vars(layer).values() if isinstance(value, GENERATORS)]


def _seed_own_generators(module: nn.Module, inputs: Any) -> None:
    for generator in _own_generators(module):
        seed = random.getrandbits(32)
        if isinstance(generator, torch.Generator):
            generator.manual_seed(seed)
        elif isinstance(generator, np.random.Generator):
            generator.bit_generator.state = type(generator.bit_generator)(seed).state
        else:
            generator.seed(seed)
