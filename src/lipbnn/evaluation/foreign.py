"""A user's trained modules and functions as a posterior, just as they were given."""

import random
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from lipbnn.attacks.balls import Box
from lipbnn.errors import LipbnnError
from lipbnn.evaluation.borrowed import Borrowed
from lipbnn.evaluation.checks import SIMILAR, Checks
from lipbnn.model.anatomy import takes_one_image
from lipbnn.model.modes import SAME, Function, follow_global_seed, hold_statistics, in_training
from lipbnn.model.network import Network
from lipbnn.model.noisy import OwnNoise, Seeded, own_noise
from lipbnn.model.posterior import Posterior, Samples

UNDERFLOW = -104.0
"""The logarithm of what float32 rounds to 0. An attack may get there, and −∞ would make the entropies NaN."""


class Form(NamedTuple):
    """How the user gave the images, and so how a function takes them."""

    shape: Sequence[int]
    dtype: torch.dtype
    device: torch.device
    bounds: Box | None


class Foreign(nn.Module):
    """From float32 images N×C×H×W to float32 logits: a frozen copy of a module, or a function as it is."""

    def __init__(self, given: Function, name: str, images: Tensor, form: Form, borrowed: Borrowed) -> None:
        super().__init__()
        self.shape, self.takes_one_image, self._guards = form.shape, True, False
        function: Function
        if isinstance(given, nn.Module):
            floats = (tensor.dtype for tensor in _tensors(given) if tensor.is_floating_point())
            self.device, self.dtype = images.device, next(floats, torch.float32)
            function = _frozen_copy(given, name, images.device)
            advice = "It is in training mode: try `eval()` first." if getattr(given, "training", False) else ""
        else:
            self.device, self.dtype, function = form.device, form.dtype, partial(borrowed.call, given)
            is_usual = (form.dtype, form.device.type) == (torch.float32, "cpu")
            advice = "" if is_usual else f"It gets the images as you passed them: in {form.dtype}, on {form.device}."
        self._function = (function,)  # In a tuple, so that no wrapper moves it or sets its mode.
        corners = (form.bounds.lower, form.bounds.upper) if form.bounds else ()
        self.corners = [corner.reshape(form.shape).to(self.device, self.dtype) for corner in corners]
        checks = Checks(name, self, images, SAME if self.dtype.itemsize > 2 else SIMILAR, advice)
        if isinstance(function, nn.Module):
            follow_global_seed(function)
            hold_statistics(function, checks.call, checks.images)
        self.takes_one_image = takes_one_image(self, images[:1])
        logits = checks.call(checks.images)
        self.gives_logarithms = bool((logits.logsumexp(1).abs() < SIMILAR).all())
        if self.gives_logarithms and logits.isneginf().any():
            raise checks.refusal(
                "returns the logarithm of probabilities that round to 0, and so has no gradient to attack. Return the "
                "logits, or their `log_softmax`."
            )
        self.noise = checks.all(has_jacobians=False)
        self.classes, self._guards = logits.shape[1], self.gives_logarithms
        if not self.noise.repeats:
            checks.warn("answers differently under the same seed, so this result cannot be repeated.")
        if self.noise.draws and isinstance(function, nn.Module) and "" in in_training(function):
            checks.warn("is in training mode, and is taken with its noise. To leave that out, call `eval()` first.")
        self.activations = _activations(self, checks.images)

    def forward(self, images: Tensor) -> Tensor:
        if len(images) == 1 and not self.takes_one_image:
            return self.forward(torch.cat([images, images]))[:1]
        inputs = images.reshape(-1, *self.shape).to(self.device, self.dtype, copy=True)
        if self.corners:  # The checks try images in [0, 1], on which the model need not be defined.
            # The gradient passes, since float32 may round a point on a bound to just beyond it.
            inputs = inputs.detach().clamp(*self.corners) + (inputs - inputs.detach())
        found = self._function[0](inputs)
        if not isinstance(found, Tensor):
            return found
        found = found.to(images)
        return found.masked_fill(found.isneginf(), UNDERFLOW) if self._guards else found

    def make_traceable(self) -> None:
        """The guard against log 0 cannot be traced, and no function that can be needs it."""
        self._guards = False


class Members(nn.Module):
    """Its one parameter says which member answers. So members may differ in everything but their classes."""

    has_weights = False

    def __init__(self, members: Sequence[Foreign]) -> None:
        super().__init__()
        self.members, self.chosen = nn.ModuleList(members), nn.Parameter(torch.zeros(1))

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.members[int(self.chosen.item())](images)
        return logits


class Mixture(nn.ModuleList):
    """Members that draw noise: a draw also chooses which of them answers."""

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self[random.randrange(len(self))](images)
        return logits


def device_of(modules: Sequence[nn.Module], default: torch.device) -> torch.device:
    """Where the audit runs. Only the CPU and CUDA have all that it needs: MPS, for one, lacks float64."""
    devices = {tensor.device for module in modules for tensor in _tensors(module)}
    if len(devices) > 1:
        raise LipbnnError(f"The model lies on several devices: {', '.join(sorted(map(str, devices)))}. Move it to one.")
    device = devices.pop() if devices else default
    return device if device.type == "cuda" else torch.device("cpu")


def as_posterior(
    given: Sequence[Function], images: Tensor, form: Form, borrowed: Borrowed, fixed_draws: bool
) -> Posterior:
    """`fixed_draws` is for `knows: samples`."""
    names = ["The model"] if len(given) == 1 else [f"Member {index} of the model" for index in range(len(given))]
    members = [Foreign(one, name, images, form, borrowed) for one, name in zip(given, names, strict=True)]
    if len(classes := {member.classes for member in members}) > 1:
        raise LipbnnError(f"The members of the model have different numbers of classes: {sorted(classes)}.")
    (count,), (_, channels, height, width) = classes, images.shape
    is_noisy, mixture = any(member.noise.draws for member in members), Mixture(members)
    posterior: Posterior
    if is_noisy and fixed_draws:
        posterior = own_noise(mixture, torch.cat([images[:4], 1 - images[:4]]), count)
    else:
        body = Seeded(mixture) if is_noisy else Members(members)
        network = Network(body, (channels, height, width), count).to(images.device)
        choices = torch.arange(len(members)).to(images)[:, None]
        posterior = OwnNoise(network) if is_noisy else Samples(network, choices, chains=len(members))
    posterior.network.activations = max(member.activations for member in members)
    posterior.network.takes_one_image = all(member.takes_one_image for member in members)
    return posterior


def members_of(posterior: Posterior) -> list[Foreign]:
    """What the user gave. A stored run has none."""
    return [layer for layer in posterior.network.modules() if isinstance(layer, Foreign)]


def _tensors(module: nn.Module) -> list[Tensor]:
    return [*module.parameters(), *module.buffers()]


def _frozen_copy(module: nn.Module, name: str, device: torch.device) -> nn.Module:
    # A layer may keep its last sampled weights, and torch copies no tensor that has a history.
    kept = (value for layer in module.modules() for value in (*vars(layer).values(), *layer.buffers(recurse=False)))
    detached = {id(t): t.detach().clone() for t in kept if isinstance(t, Tensor) and not t.is_leaf}
    try:
        with torch.no_grad():
            copy = deepcopy(module, detached).to(device)
    except Exception as error:
        raise LipbnnError(f"{name} cannot be copied ({error}). Pass it as a function: `lambda x: model(x)`.") from error
    for parameter in copy.parameters():
        parameter.requires_grad_(False)
    return copy


@torch.enable_grad()
def _activations(member: Foreign, images: Tensor) -> int:
    """How many numbers a gradient keeps for each image. Batches are sized by it."""

    def kept(batch: Tensor) -> int:
        # By a walk over the graph, since `torch.func`, which a model may use, refuses hooks on saved tensors.
        nodes, total = [member(batch.clone().requires_grad_()).grad_fn], 0
        seen = set(nodes)
        for node in nodes:
            with suppress(RuntimeError):  # Noise that only the weights' gradient needs may be overwritten by now.
                saved = [getattr(node, name) for name in dir(node) if name.startswith("_saved_")]
                total += sum(t.numel() for t in (*saved, *getattr(node, "saved_tensors", ())) if isinstance(t, Tensor))
            for earlier, _ in node.next_functions:
                if earlier is not None and earlier not in seen:
                    seen.add(earlier)
                    nodes.append(earlier)
        return total

    return max(images[0].numel(), (kept(torch.cat([images, images])) - kept(images)) // len(images))
