"""A user's trained modules as a posterior, once they have passed the checks of `fitness` that need no training."""

import logging
from collections.abc import Sequence
from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn.modules.dropout import _DropoutNd

from lipbnn.errors import LipbnnError
from lipbnn.evaluation.fitness import SAME, SIMILAR, differing_images
from lipbnn.model.network import Network
from lipbnn.model.noisy import OwnNoise, Seeded, own_noise
from lipbnn.model.posterior import Posterior, Samples
from lipbnn.model.seeding import seeded_globally

log = logging.getLogger(__name__)


class Foreign(nn.Module):
    """A frozen copy of a module, from float32 images N×C×H×W to float32 logits, whatever it takes itself."""

    def __init__(self, module: nn.Module, name: str, shape: Sequence[int], device: torch.device) -> None:
        super().__init__()
        self.name, self.shape, self.device, self.dtype = name, shape, device, _floats(module).dtype
        self._module = (_for_evaluation(module, name),)  # In a tuple, so that no wrapper moves it or sets its mode.

    def forward(self, images: Tensor) -> Tensor:
        found = self._module[0](images.reshape(-1, *self.shape).to(self.device, self.dtype, copy=True))
        if not isinstance(found, Tensor) or found.dim() != 2 or len(found) != len(images) or found.shape[1] < 2:
            what = list(found.shape) if isinstance(found, Tensor) else f"a {type(found).__name__}"
            raise LipbnnError(
                f"{self.name} should map {len(images)} images to logits [{len(images)}, classes] with two or more "
                f"classes, not to {what}. Wrap it in a module that returns just those."
            )
        return found.to(images)


class Members(nn.Module):
    """Its one parameter says which member answers. So members may differ in everything but their classes."""

    has_weights = False

    def __init__(self, members: Sequence[Foreign]) -> None:
        super().__init__()
        self.members, self.chosen = nn.ModuleList(members), nn.Parameter(torch.zeros(1))

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.members[int(self.chosen.item())](images)
        return logits


def device_of(modules: Sequence[nn.Module], default: torch.device) -> torch.device:
    devices = {tensor.device for module in modules for tensor in (*module.parameters(), *module.buffers())}
    if len(devices) > 1:
        raise LipbnnError(f"The model lies on several devices: {', '.join(sorted(map(str, devices)))}. Move it to one.")
    return devices.pop() if devices else default


def as_posterior(modules: Sequence[nn.Module], images: Tensor, shape: Sequence[int], fixed_draws: bool) -> Posterior:
    """`images` are a few on the modules' device, which take each in `shape`. `fixed_draws` is for `knows: samples`."""
    names = ["The model"] if len(modules) == 1 else [f"Member {index} of the model" for index in range(len(modules))]
    members = [Foreign(module, name, shape, images.device) for module, name in zip(modules, names, strict=True)]
    images = images if len(images) > 1 else torch.cat([images, 1 - images])
    noisy = [member for member in members if _is_noisy_and_fit(member, images)]
    classes = {_logits(member, images).shape[1] for member in members}
    if len(classes) > 1:
        raise LipbnnError(f"The members of the model have different numbers of classes: {sorted(classes)}.")
    if noisy and len(members) > 1:
        raise LipbnnError(
            f"{noisy[0].name} draws its own noise, and a list stands for fixed networks. Call `eval()` on it, or pass "
            "one module that picks a member at random in each call."
        )
    (count,), (_, channels, height, width) = classes, images.shape
    posterior: Posterior
    if noisy and fixed_draws:
        posterior = own_noise(members[0], images, count)
    else:
        body = Seeded(members[0]) if noisy else Members(members)
        network = Network(body, (channels, height, width), count).to(images.device)
        choices = torch.arange(len(members)).to(images)[:, None]
        posterior = OwnNoise(network) if noisy else Samples(network, choices, chains=len(members))
    posterior.network.activations = max(_activations(member, images) for member in members)
    return posterior


def _floats(module: nn.Module) -> Tensor:
    return next((t for t in (*module.parameters(), *module.buffers()) if t.is_floating_point()), torch.zeros(0))


def _for_evaluation(module: nn.Module, name: str) -> nn.Module:
    """Dropout that was switched on within a module in eval mode stays on: that is Monte Carlo dropout."""
    # A layer may keep its last sampled weights, and torch copies no tensor that has a history.
    kept = (value for layer in module.modules() for value in vars(layer).values() if isinstance(value, Tensor))
    try:
        copy = deepcopy(module, {id(tensor): tensor.detach().clone() for tensor in kept if not tensor.is_leaf})
    except Exception as error:
        raise LipbnnError(f"{name} cannot be copied ({error}), and the audit works on a copy.") from error
    dropouts = [layer for layer in copy.modules() if isinstance(layer, _DropoutNd) and layer.training]
    if module.training and dropouts:
        log.warning(
            "%s is in training mode, and is audited without its dropout. For Monte Carlo dropout, call `eval()` on it "
            "and then `train()` on its dropout layers.",
            name,
        )
    copy.eval()
    for layer in dropouts:
        layer.train(not module.training)
    for parameter in copy.parameters():
        parameter.requires_grad_(False)
    return copy


def _is_noisy_and_fit(member: Foreign, images: Tensor) -> bool:
    """Whether it draws its own noise. What would make a number wrong is refused."""
    name = member.name
    try:
        logits = _logits(member, images)
    except (RuntimeError, ValueError, TypeError, IndexError) as error:
        shape = [len(images), *member.shape]
        raise LipbnnError(f"{name} fails on images {shape} of {member.dtype}: {error}") from error
    if not logits.isfinite().all():
        raise LipbnnError(f"{name} returns values that are not finite. It should return logits.")
    if (logits >= 0).all() and ((logits.sum(1) - 1).abs() < 1e-2).all():
        raise LipbnnError(
            f"{name} returns probabilities, not logits. Remove the softmax at its end: lipbnn applies one itself, so "
            "the calibration would be wrong and the gradients weak."
        )
    if ((logits >= 0) & (logits <= 1)).all() and logits.max() > 0.5:
        log.warning("%s returns only values in [0, 1]. If it ends in a sigmoid, remove that to get its logits.", name)

    repeats = not differing_images(logits, _logits(member, images), SAME)
    if not repeats:
        log.warning("%s answers differently under the same seed of torch, so this audit cannot be repeated.", name)
    dim = 0.25 + 0.5 * images.flip(0)
    among_real, among_dim = (_logits(member, torch.cat([dim, rest]))[: len(dim)] for rest in (images, dim))
    if repeats and differing_images(among_real, among_dim, SAME if member.dtype.itemsize > 2 else SIMILAR):
        raise LipbnnError(
            f"{name} gives an image other logits in another batch, so every result would depend on how the images are "
            "batched. Take no statistics over dimension 0, and let batch norm keep running ones."
        )
    with torch.enable_grad():
        inputs = images.clone().requires_grad_()
        outputs = member(inputs)
        if not outputs.requires_grad or torch.autograd.grad(outputs[:, 0].sum(), inputs, allow_unused=True)[0] is None:
            raise LipbnnError(
                f"{name} has no gradient with respect to its images, which the attack follows. Remove `detach` or "
                "`no_grad` from `forward`."
            )
    return not repeats or any(differing_images(logits, _logits(member, images, seed), SAME) for seed in range(1, 9))


@torch.no_grad()
def _logits(member: Foreign, images: Tensor, seed: int = 0) -> Tensor:
    with seeded_globally(seed, "fitness", device=images.device):
        logits: Tensor = member(images)
    return logits


@torch.enable_grad()
def _activations(member: Foreign, images: Tensor) -> int:
    """How many numbers a gradient keeps for each image. Batches are sized by it."""

    def kept(batch: Tensor) -> int:
        sizes: list[int] = []
        with torch.autograd.graph.saved_tensors_hooks(lambda tensor: sizes.append(tensor.numel()), lambda _: batch):
            member(batch.clone().requires_grad_())
        return sum(sizes)

    return max(images[0].numel(), (kept(torch.cat([images, images])) - kept(images)) // len(images))
