"""A user's trained modules as a posterior, just as they were given."""

import random
from collections.abc import Sequence
from copy import deepcopy

import torch
from torch import Tensor, nn

from lipbnn.errors import LipbnnError
from lipbnn.evaluation.checks import SIMILAR, Checks
from lipbnn.model.anatomy import takes_one_image
from lipbnn.model.modes import SAME, follow_global_seed, hold_statistics, in_training
from lipbnn.model.network import Network
from lipbnn.model.noisy import OwnNoise, Seeded, own_noise
from lipbnn.model.posterior import Posterior, Samples


class Foreign(nn.Module):
    """A frozen copy of a module, from float32 images N×C×H×W to float32 logits, whatever it takes itself."""

    def __init__(self, module: nn.Module, name: str, shape: Sequence[int], images: Tensor) -> None:
        super().__init__()
        floats = (tensor.dtype for tensor in _tensors(module) if tensor.is_floating_point())
        self.shape, self.device, self.dtype = shape, images.device, next(floats, torch.float32)
        self.takes_one_image, copy = True, _frozen_copy(module, name, images.device)
        self._module = (copy,)  # In a tuple, so that no wrapper moves it or sets its mode.
        advice = "It is in training mode: try `eval()` first." if getattr(module, "training", False) else ""
        checks = Checks(name, self, images, SAME if self.dtype.itemsize > 2 else SIMILAR, advice)
        follow_global_seed(copy)
        hold_statistics(copy, checks.call, checks.images)
        self.takes_one_image = takes_one_image(self, images[:1])
        self.noise, self.classes = checks.all(), checks.call(checks.images).shape[1]
        if not self.noise.repeats:
            checks.warn("answers differently under the same seed, so this audit cannot be repeated.")
        if self.noise.draws and "" in in_training(copy):
            checks.warn("is in training mode, and is audited with its noise. To audit it without, call `eval()` first.")
        self.activations = _activations(self, checks.images)

    def forward(self, images: Tensor) -> Tensor:
        if len(images) == 1 and not self.takes_one_image:
            return self.forward(torch.cat([images, images]))[:1]
        found: Tensor = self._module[0](images.reshape(-1, *self.shape).to(self.device, self.dtype, copy=True))
        return found.to(images) if isinstance(found, Tensor) else found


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


def as_posterior(modules: Sequence[nn.Module], images: Tensor, shape: Sequence[int], fixed_draws: bool) -> Posterior:
    """The modules take each of `images` in `shape`. `fixed_draws` is for `knows: samples`."""
    names = ["The model"] if len(modules) == 1 else [f"Member {index} of the model" for index in range(len(modules))]
    members = [Foreign(module, name, shape, images) for module, name in zip(modules, names, strict=True)]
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
    return posterior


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
        raise LipbnnError(f"{name} cannot be copied ({error}), and the audit works on a copy.") from error
    for parameter in copy.parameters():
        parameter.requires_grad_(False)
    return copy


@torch.enable_grad()
def _activations(member: Foreign, images: Tensor) -> int:
    """How many numbers a gradient keeps for each image. Batches are sized by it."""

    def kept(batch: Tensor) -> int:
        sizes: list[int] = []
        with torch.autograd.graph.saved_tensors_hooks(lambda tensor: sizes.append(tensor.numel()), lambda _: batch):
            member(batch.clone().requires_grad_())
        return sum(sizes)

    return max(images[0].numel(), (kept(torch.cat([images, images])) - kept(images)) // len(images))
