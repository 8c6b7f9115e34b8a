"""An architecture without weights: a function of images and of one flat vector of parameters per sample."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.func import functional_call

from lipbnn.errors import LipbnnError
from lipbnn.model.architectures import ACTIVATIONS
from lipbnn.model.dense import DenseLayer, apply_local, apply_many, apply_one, squared
from lipbnn.model.seeding import normal_like
from lipbnn.settings.architectures import Shape

LINEAR_MAPS = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d)
ELEMENTWISE = (*ACTIVATIONS.values(), nn.GELU, nn.SiLU, nn.Softplus)

Head = list[tuple[nn.Linear, nn.Module | None]]


class Slot(NamedTuple):
    """One parameter tensor's place in the flat vector."""

    name: str
    shape: torch.Size
    fan_in: int | None
    """Inputs per output of its layer, if that is linear or convolutional."""
    is_matrix: bool


class Network(nn.Module):
    """Wraps any module, whose own parameters then serve only as a template.

    The fully connected layers at the end of a `Sequential` (the head) take all samples at once.
    Whatever comes before them (the trunk) runs once per sample, or just once if it has no parameters.
    """

    input_mean: Tensor
    input_std: Tensor

    def __init__(self, body: nn.Module, shape: Shape, classes: int) -> None:
        super().__init__()
        self.body, self.shape, self.classes = body, shape, classes
        self.register_buffer("input_mean", torch.zeros(shape[0], 1, 1))
        self.register_buffer("input_std", torch.ones(shape[0], 1, 1))
        self.normalizes = False
        self.eval()
        self.activations, flat_inputs = _probe(body, shape, classes)
        body.requires_grad_(False)
        self.slots = _slots(body)
        self._sizes = [slot.shape.numel() for slot in self.slots]
        self.size = sum(self._sizes)

        position = {id(parameter): index for index, parameter in enumerate(body.parameters())}
        trunk, head = _split(body, flat_inputs)
        self._trunk = (trunk,)  # In a tuple, so that torch does not register its layers a second time.
        # A user's own layer may call `view`, which needs the usual layout.
        self._stock_trunk = all(type(layer).__module__.startswith("torch.nn.") for layer in trunk.modules())
        self._trunk_slots = {name: position[id(parameter)] for name, parameter in trunk.named_parameters()}
        self._head = [(position[id(layer.weight)], position.get(id(layer.bias)), after) for layer, after in head]
        self.is_dense = type(trunk) is nn.Sequential and all(type(layer) is nn.Flatten for layer in trunk)
        features = head[0][0].in_features if head and not self.is_dense else classes
        self.head_activations = features + sum(2 * layer.out_features for layer, _ in head)

    def forward(self, images: Tensor, weights: Tensor) -> Tensor:
        """Logits [S, N, K] under weights [S, P], or [N, K] under weights [P]."""
        if weights.dim() == 2 and len(weights) == 1:
            return self.forward(images, weights[0]).unsqueeze(0)
        parts = self.unflatten(weights)
        if weights.dim() == 1:
            return apply_one(self._dense(parts), self._features(self._normalize(images), parts))
        return apply_many(self._dense(parts), self._sampled_features(images, parts, len(weights)))

    def local(
        self, images: Tensor, means: Sequence[Tensor], stds: Sequence[Tensor], samples: int, generator: torch.Generator
    ) -> Tensor:
        """Logits [S, N, K], with sampled weights in the trunk and sampled activations in the head."""
        drawn = list(means)
        for index in self._trunk_slots.values():
            drawn[index] = torch.addcmul(means[index], stds[index], normal_like(means[index], generator, samples))
        features = self._sampled_features(images, drawn, samples)
        return apply_local(self._dense(means), squared(self._dense(stds)), features, samples, generator)

    def local_dense(
        self,
        images: Tensor,
        means: Sequence[Tensor],
        variances: Sequence[Tensor],
        samples: int,
        generator: torch.Generator,
    ) -> Tensor:
        """`local` for a dense network, from variances."""
        inputs = self._normalize(images).flatten(1)
        return apply_local(self._dense(means), self._dense(variances), inputs, samples, generator)

    def local_first(
        self, images: Tensor, means: Sequence[Tensor], stds: Sequence[Tensor], samples: int, generator: torch.Generator
    ) -> Tensor:
        """Logits [S, N, K] of a dense network, with sampled activations in its first layer and sampled weights after.

        The first layer then takes two matrix products for all samples together, and each later one takes one each.
        """

        def draw(mean: Tensor | None, std: Tensor | None) -> Any:
            return None if mean is None or std is None else normal_like(mean, generator, samples).mul_(std).add_(mean)

        (first_mean, *later_means), (first_std, *later_stds) = self._dense(means), self._dense(stds)
        hidden = apply_local([first_mean], squared([first_std]), self._normalize(images).flatten(1), samples, generator)
        later = zip(later_means, later_stds, strict=True)
        return apply_many(
            [DenseLayer(draw(m.weight, s.weight), draw(m.bias, s.bias), m.activation) for m, s in later], hidden
        )

    def unflatten(self, flat: Tensor) -> list[Tensor]:
        """Views of [..., P], one per slot."""
        parts = zip(flat.split_with_sizes(self._sizes, dim=-1), self.slots, strict=True)
        return [part if len(slot.shape) == 1 else part.view((*flat.shape[:-1], *slot.shape)) for part, slot in parts]

    def matrices(self, flat: Tensor) -> list[Tensor]:
        """The weights of the linear and convolutional layers, in order."""
        return [part for part, slot in zip(self.unflatten(flat), self.slots, strict=True) if slot.is_matrix]

    def dense_layers(self, flat: Tensor) -> list[DenseLayer]:
        """The head: all layers, if `is_dense`. They act on the flattened, normalised image."""
        return self._dense(self.unflatten(flat))

    def set_normalization(self, mean: Tensor, std: Tensor) -> None:
        self.input_mean.copy_(mean.view_as(self.input_mean))
        self.input_std.copy_(std.view_as(self.input_std))
        self.normalizes = True

    def _normalize(self, images: Tensor) -> Tensor:
        return (images - self.input_mean) / self.input_std if self.normalizes else images

    def _dense(self, parts: Sequence[Tensor]) -> list[DenseLayer]:
        return [DenseLayer(parts[w], None if b is None else parts[b], after) for w, b, after in self._head]

    def _features(self, inputs: Tensor, parts: Sequence[Tensor]) -> Tensor:
        if self.is_dense:
            return inputs.flatten(1)
        weights = {name: parts[index] for name, index in self._trunk_slots.items()}
        if self._stock_trunk and inputs.is_cpu:  # Convolutions and pooling are much faster with the channels last.
            weights = {
                name: w.to(memory_format=torch.channels_last) if w.dim() == 4 else w for name, w in weights.items()
            }
        return functional_call(self._trunk[0], weights, (inputs,))

    def _sampled_features(self, images: Tensor, parts: Sequence[Tensor], samples: int) -> Tensor:
        inputs = self._normalize(images)
        if not self._trunk_slots:
            return self._features(inputs, parts)
        columns = [
            part.unbind() if index in self._trunk_slots.values() else [part] * samples
            for index, part in enumerate(parts)
        ]
        return torch.stack([self._features(inputs, sample) for sample in zip(*columns, strict=True)])


def _slots(body: nn.Module) -> list[Slot]:
    slots = []
    for name, parameter in body.named_parameters():
        layer = body.get_submodule(name.rpartition(".")[0])
        fan_in = layer.weight[0].numel() if isinstance(layer, LINEAR_MAPS) else None
        slots.append(Slot(name, parameter.shape, fan_in, fan_in is not None and parameter.dim() > 1))
    if not slots:
        raise LipbnnError("The model has no parameters to learn.")
    return slots


def _split(body: nn.Module, flat_inputs: set[nn.Module]) -> tuple[nn.Module, Head]:
    """The trunk, and the head's linear layers, each with the activation that follows it."""
    if type(body) is not nn.Sequential:
        return body, []
    end = len(body)
    head: Head = []
    while end:
        after = body[end - 1] if end > 1 and type(body[end - 1]) in ELEMENTWISE else None
        start = end - 1 if after is None else end - 2
        if type(body[start]) is not nn.Linear or body[start] not in flat_inputs:
            break
        head.insert(0, (cast(nn.Linear, body[start]), after))
        end = start
    return body[:end], head


def _probe(body: nn.Module, shape: Shape, classes: int) -> tuple[int, set[nn.Module]]:
    """Run two blank images: the activations per image and sample, and the layers whose input is a vector."""
    sizes: list[int] = []
    flat_inputs: set[nn.Module] = set()

    def note(layer: nn.Module, inputs: tuple[Any, ...], output: Any) -> None:
        if isinstance(layer, nn.Linear) and inputs[0].dim() == 2:
            flat_inputs.add(layer)
        if isinstance(output, Tensor) and not isinstance(layer, nn.Flatten):
            sizes.append(output.numel() // 2)

    hooks = [layer.register_forward_hook(note) for layer in body.modules()]
    with torch.no_grad():
        logits = body(torch.zeros(2, *shape))
    for hook in hooks:
        hook.remove()
    found = tuple(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
    if found != (2, classes):
        raise LipbnnError(f"The model should map 2 images of shape {shape} to logits (2, {classes}), not to {found}.")
    return sum(sizes), flat_inputs
