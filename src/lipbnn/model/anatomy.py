"""What a module is made of: its parameters, the fully connected layers at its end, and the shapes that pass through."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn

from lipbnn.errors import LipbnnError
from lipbnn.model.architectures import ACTIVATIONS
from lipbnn.settings.architectures import Shape

LINEAR_MAPS = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d)
ELEMENTWISE = (*ACTIVATIONS.values(), nn.GELU, nn.SiLU, nn.Softplus)

Head = list[tuple[nn.Linear, nn.Module | None]]
"""Fully connected layers, each with the activation that follows it."""


class Slot(NamedTuple):
    """One parameter tensor's place in the flat vector."""

    name: str
    shape: torch.Size
    fan_in: int | None
    """Inputs per output of its layer, if that is linear or convolutional."""
    is_matrix: bool
    """Whether it is such a layer's weight itself, and not something from which the weight is computed."""


class Probe(NamedTuple):
    activations: int
    """How many numbers the layers put out for one image."""
    flat_layers: set[nn.Module]
    """The linear layers whose input is one vector per image."""
    takes_one_image: bool


def learned_slots(body: nn.Module, frozen: Collection[str]) -> list[Slot]:
    slots = []
    for name, parameter in body.named_parameters():
        if name not in frozen:
            owner, _, role = name.rpartition(".")
            layer = body.get_submodule(owner)
            fan_in = layer.weight[0].numel() if isinstance(layer, LINEAR_MAPS) else None
            slots.append(Slot(name, parameter.shape, fan_in, fan_in is not None and role == "weight"))
    if not slots:
        raise LipbnnError("The model has no parameters to learn. Leave `requires_grad` on for at least one.")
    return slots


def is_plain(layer: nn.Module, *kinds: type[nn.Module]) -> bool:
    """Whether the layer does just what one of `kinds` does. A subclass, a hook or a patch may do anything."""
    return type(layer) in kinds and not (layer._forward_hooks or layer._forward_pre_hooks or "forward" in vars(layer))


def only_flattens(layers: Sequence[nn.Module] | nn.Sequential) -> bool:
    return all(is_plain(layer, nn.Flatten) for layer in layers)


def split_head(layers: Sequence[nn.Module], eligible: Collection[nn.Module]) -> tuple[int, Head]:
    """The `eligible` linear layers at the end, and how many layers come before them."""
    end = len(layers)
    head: Head = []
    while end:
        after = layers[end - 1] if end > 1 and is_plain(layers[end - 1], *ELEMENTWISE) else None
        start = end - 1 if after is None else end - 2
        if not is_plain(layers[start], nn.Linear) or layers[start] not in eligible:
            break
        head.insert(0, (cast(nn.Linear, layers[start]), after))
        end = start
    return end, head


@torch.no_grad()
def probe(body: nn.Module, shape: Shape, classes: int) -> Probe:
    """Run two blank images, then one."""
    if any(isinstance(layer, torch.jit.ScriptModule) for layer in body.modules()):
        raise LipbnnError("The model holds TorchScript, whose weights cannot be replaced. Return it unscripted.")
    if other := {p.dtype for p in body.parameters() if p.is_floating_point()} - {torch.float32}:
        raise LipbnnError(f"The model has parameters in {other.pop()}, and images are float32. Call `.float()` on it.")
    sizes: list[int] = []
    flat_layers: set[nn.Module] = set()

    def note(layer: nn.Module, inputs: tuple[Any, ...], output: Any) -> None:
        if isinstance(layer, nn.Linear) and inputs and inputs[0].dim() == 2:
            flat_layers.add(layer)
        if isinstance(output, Tensor) and not isinstance(layer, nn.Flatten):
            sizes.append(output.numel() // 2)

    hooks = [layer.register_forward_hook(note) for layer in body.modules()]
    logits = body(torch.zeros(2, *shape))
    for hook in hooks:
        hook.remove()
    require_logits(logits, 2, shape, classes)
    return Probe(sum(sizes), flat_layers, takes_one_image(body, torch.zeros(1, *shape)))


def takes_one_image(module: nn.Module, image: Tensor) -> bool:
    """After a bare `squeeze()`, it does not."""
    try:
        return module(image.clone()).shape[:-1] == (1,)
    except (RuntimeError, IndexError, ValueError, AttributeError):
        return False


def parameter_names(module: nn.Module) -> Iterator[tuple[str, nn.Parameter]]:
    """Each place that holds a parameter, once. A tied weight has several, and a layer with two names only one.

    `functional_call` would swap the weights of such a layer twice, and so not put its own back.
    """
    for prefix, layer in module.named_modules():
        yield from layer.named_parameters(prefix, recurse=False, remove_duplicate=False)


def require_logits(output: Any, images: int, shape: Shape, classes: int) -> None:
    found = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
    if found != (images, classes):
        raise LipbnnError(
            f"The model should map {images} images of shape {shape} to logits ({images}, {classes}), not to {found}."
        )
