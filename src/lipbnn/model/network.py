"""An architecture without weights: a function of images and of one flat vector of parameters per sample."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, Self, cast

import torch
from torch import Tensor, nn
from torch.func import functional_call

from lipbnn.model.anatomy import (
    Head,
    Slot,
    is_plain,
    learned_slots,
    only_flattens,
    parameter_names,
    probe,
    split_head,
)
from lipbnn.model.dense import DenseLayer, apply_local, apply_local_once, apply_many, apply_one, squared
from lipbnn.model.seeding import normal_like
from lipbnn.settings.architectures import Shape


class Network(nn.Module):
    """Wraps any module, whose own parameters then serve only as a template, unless they are frozen.

    The fully connected layers at the end of a `Sequential` (the head) take all samples at once.
    Whatever comes before them (the trunk) runs once per sample, or just once if it has no parameters.
    """

    input_mean: Tensor
    input_std: Tensor

    def __init__(self, body: nn.Module, shape: Shape, classes: int, frozen: Collection[str] | None = None) -> None:
        """`frozen` names the parameters that keep their values. By default, those that require no gradient."""
        super().__init__()
        self.body, self.shape, self.classes = body, shape, classes
        self.register_buffer("input_mean", torch.zeros(shape[0], 1, 1))
        self.register_buffer("input_std", torch.ones(shape[0], 1, 1))
        self.normalizes = False
        self.has_weights = getattr(body, "has_weights", True)
        """False if the flat vector only seeds a module's own noise, so that no prior applies to it."""
        self.frozen: tuple[str, ...] = ()
        self.eval()
        self.activations, flat_layers, self.takes_one_image = probe(body, shape, classes)
        self.frozen = tuple(
            name for name, p in body.named_parameters() if (not p.requires_grad if frozen is None else name in frozen)
        )
        self.slots = learned_slots(body, self.frozen)
        self._sizes = [slot.shape.numel() for slot in self.slots]
        self.size = sum(self._sizes)

        position = {id(body.get_parameter(slot.name)): index for index, slot in enumerate(self.slots)}
        trunk, head = body, Head()
        if is_sequence := is_plain(body, nn.Sequential):
            layers = cast(nn.Sequential, body)
            # The head draws each layer's noise apart, which is wrong for a parameter that serves twice.
            uses = Counter(id(p) for _, p in body.named_parameters(remove_duplicate=False) if id(p) in position)
            learned = [layer for layer in flat_layers if all(uses[id(p)] == 1 for p in layer.parameters())]
            end, head = split_head(list(layers), learned)
            trunk = layers[:end]
        self._trunk = (trunk,)  # In a tuple, so that torch does not register its layers a second time.
        # A user's own layer may call `view`, which needs the usual layout.
        self._stock_trunk = all(type(layer).__module__.startswith("torch.nn.") for layer in trunk.modules())
        self._trunk_slots, self._body_slots = (
            {name: position[id(p)] for name, p in parameter_names(part) if id(p) in position} for part in (trunk, body)
        )
        self._head = [(position[id(layer.weight)], position.get(id(layer.bias)), after) for layer, after in head]
        self.is_dense = is_sequence and only_flattens(cast(nn.Sequential, trunk))
        features = head[0][0].in_features if head and not self.is_dense else classes
        self.head_activations = features + sum(2 * layer.out_features for layer, _ in head)

    def train(self, mode: bool = True) -> Self:
        """A batch norm whose parameters are frozen keeps its statistics too."""
        super().train(mode)
        for owner in {name.rpartition(".")[0] for name in self.frozen}:
            layer = self.body.get_submodule(owner)
            if getattr(layer, "track_running_stats", False) and not any(p.requires_grad for p in layer.parameters()):
                layer.eval()
        return self

    def forward(self, images: Tensor, weights: Tensor) -> Tensor:
        """Logits [S, N, K] under weights [S, P], or [N, K] under weights [P]."""
        if weights.dim() == 2 and len(weights) == 1:
            return self.forward(images, weights[0]).unsqueeze(0)
        parts = self.unflatten(weights)
        if weights.dim() == 1:
            return self.under(parts, images)
        return apply_many(self._dense(parts), self._sampled_features(images, parts, len(weights)))

    def under(self, parts: Sequence[Tensor], images: Tensor) -> Tensor:
        """Logits [N, K] under one tensor for each slot."""
        return apply_one(self._dense(parts), self._features(self.normalized(images), parts))

    def plainly(self, images: Tensor, weights: Tensor) -> Tensor:
        """Logits [N, K] under weights [P] by the module's own `forward`, so that hooks on its layers are called."""
        if len(images) == 1 and not self.takes_one_image:
            return self.plainly(torch.cat([images, images]), weights)[:1]
        parts = self.unflatten(weights)
        named = {name: parts[index] for name, index in self._body_slots.items()}
        return functional_call(self.body, named, (self.normalized(images).clone(),), tie_weights=False)

    def local(
        self, images: Tensor, means: Sequence[Tensor], stds: Sequence[Tensor], samples: int, generator: torch.Generator
    ) -> Tensor:
        """Logits [S, N, K], with sampled weights in the trunk and sampled activations in the head."""
        drawn = list(means)
        for index in dict.fromkeys(self._trunk_slots.values()):
            drawn[index] = torch.addcmul(means[index], stds[index], normal_like(means[index], generator, samples))
        features = self._sampled_features(images, drawn, samples)
        return apply_local(self._dense(means), squared(self._dense(stds)), features, samples, generator)

    def dense_inputs(self, images: Tensor) -> Tensor:
        """What the first of a dense network's layers gets."""
        return self.normalized(images).flatten(1)

    def local_first(
        self, images: Tensor, means: Sequence[Tensor], stds: Sequence[Tensor], samples: int, generator: torch.Generator
    ) -> Tensor:
        """Logits [S, N, K] of a dense network, with sampled activations in its first layer and sampled weights after.

        The first layer then takes two matrix products for all samples together, and each later one takes one each.
        """

        def draw(mean: Tensor | None, std: Tensor | None) -> Any:
            return None if mean is None or std is None else normal_like(mean, generator, samples).mul_(std).add_(mean)

        (first_mean, *later_means), (first_std, *later_stds) = self._dense(means), self._dense(stds)
        hidden = apply_local_once(
            first_mean, squared([first_std])[0], self.normalized(images).flatten(1), samples, generator
        )
        later = zip(later_means, later_stds, strict=True)
        return apply_many(
            [DenseLayer(draw(m.weight, s.weight), draw(m.bias, s.bias), m.activation) for m, s in later], hidden
        )

    def unflatten(self, flat: Tensor) -> list[Tensor]:
        """Views of [..., P], one per slot."""
        parts = zip(flat.split_with_sizes(self._sizes, dim=-1), self.slots, strict=True)
        return [part if len(slot.shape) == 1 else part.view((*flat.shape[:-1], *slot.shape)) for part, slot in parts]

    def layer_of(self, slot: Slot) -> nn.Module:
        return self.body.get_submodule(slot.name.rpartition(".")[0])

    def matrices(self, flat: Tensor) -> list[Tensor]:
        """The weights of the linear and convolutional layers, in order."""
        return [part for part, slot in zip(self.unflatten(flat), self.slots, strict=True) if slot.is_matrix]

    def dense_layers(self, flat: Tensor) -> list[DenseLayer]:
        """All layers, if `is_dense`, under weights [..., P]. They act on the flattened, normalised image."""
        return self._dense(self.unflatten(flat))

    def set_normalization(self, mean: Tensor, std: Tensor) -> None:
        self.input_mean.copy_(mean.view_as(self.input_mean))
        self.input_std.copy_(std.view_as(self.input_std))
        self.normalizes = True

    def normalized(self, images: Tensor) -> Tensor:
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
        (trunk,) = self._trunk
        if len(inputs) == 1 and not self.takes_one_image:
            return functional_call(trunk, weights, (torch.cat([inputs, inputs]),), tie_weights=False)[:1]
        # The module may change its input in place.
        return functional_call(trunk, weights, (inputs.clone(),), tie_weights=False)

    def _sampled_features(self, images: Tensor, parts: Sequence[Tensor], samples: int) -> Tensor:
        inputs = self.normalized(images)
        if not self._trunk_slots:
            return self._features(inputs, parts)
        columns = [
            part.unbind() if index in self._trunk_slots.values() else [part] * samples
            for index, part in enumerate(parts)
        ]
        return torch.stack([self._features(inputs, sample) for sample in zip(*columns, strict=True)])
