"""A trained posterior on disk, and the deterministic module that other libraries get from it."""

import os
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import Field, dataclass, fields
from functools import partial
from pathlib import Path
from typing import Self

import torch
from pydantic import ValidationError
from torch import Tensor, nn

from lipbnn import migrations
from lipbnn.errors import LipbnnError
from lipbnn.layout import POSTERIOR
from lipbnn.model.build import build_network
from lipbnn.model.dropout import Dropout
from lipbnn.model.extra_state import PREFIX, extra_states, unpacked
from lipbnn.model.last_layer import LastLayer
from lipbnn.model.network import Network
from lipbnn.model.noisy import OwnNoise, Seeded
from lipbnn.model.posterior import Ensemble, MeanField, Samples, Storable
from lipbnn.model.predictive import log_predictive
from lipbnn.model.seeding import generator
from lipbnn.model.spectral import has_exact_norms
from lipbnn.model.tensors import read_tensors, write_tensors
from lipbnn.settings.attack import Average
from lipbnn.settings.component import plugin_parts
from lipbnn.settings.model import ModelSettings

KINDS: dict[str, type[Storable]] = {
    "mean-field": MeanField,
    "samples": Samples,
    "dropout": Dropout,
    "last-layer": LastLayer,
    "own-noise": OwnNoise,
}


class Predictor(nn.Module):
    """Images N×C×H×W in [0, 1] → log predictive probabilities N×K, under a fixed set of samples."""

    weights: Tensor

    def __init__(self, ensemble: Ensemble, average: Average) -> None:
        super().__init__()
        self.network, self.average = ensemble.network, average
        self.register_buffer("weights", ensemble.weights)
        self.eval()

    def forward(self, images: Tensor) -> Tensor:
        if images.shape[1:] != self.network.shape:
            raise LipbnnError(f"The model takes a batch of images {self.network.shape}, not {tuple(images.shape)}.")
        if not images.is_floating_point():
            raise LipbnnError(f"The model takes floats in [0, 1], not {images.dtype}. Divide 8-bit images by 255.")
        return log_predictive(self.network(images.to(self.weights.dtype), self.weights), self.average)

    def train(self, mode: bool = True) -> Self:
        """Batch norm keeps its stored statistics, whatever mode an attack library asks for."""
        self.training = mode
        return self


@dataclass(frozen=True)
class TrainedModel:
    posterior: Storable
    classes: tuple[str, ...]
    """The labels, in the order of the predictor's outputs."""

    def predictor(self, samples: int = 100, seed: int = 0, average: Average = "probabilities") -> Predictor:
        """A deterministic module. It holds `samples` copies of the weights, and shares nothing with other ones."""
        if samples < 1:
            raise LipbnnError(f"samples is {samples}, but a predictor needs at least 1.")
        if average not in ("probabilities", "logits"):
            raise LipbnnError(f"average is '{average}', but should be 'probabilities' or 'logits'.")
        weights = self.posterior.draw(samples, generator(seed, "predictor")).weights
        return Predictor(Ensemble(deepcopy(self.posterior.network).requires_grad_(False), weights), average)


def load(run_folder: str | os.PathLike[str]) -> TrainedModel:
    """The model that a run trained, on the CPU.

    If its architecture is a plug-in, that Python file is run.
    """
    path = Path(run_folder) / POSTERIOR
    tensors, description = read_tensors(path)
    description = migrations.posterior_description(description, path.parent)
    if (kind := KINDS.get(named := str(description.get("kind")))) is None:
        raise LipbnnError(f"{path} holds a posterior of the kind '{named}', and this release reads {', '.join(KINDS)}.")
    if missing := [key for key in ("model", "shape", "classes") if key not in description]:
        raise LipbnnError(f"The description in {path} lacks {', '.join(missing)}. See docs/reference/formats.md.")
    try:
        settings = ModelSettings.model_validate(description["model"])
    except ValidationError as error:
        problems = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise LipbnnError(f"{path} describes a model that this release does not know ({problems}).") from error
    classes = tuple(description["classes"])
    workdir = path.parent.resolve() / description.get("workdir", ".")
    frozen = [name.removeprefix("frozen.") for name in tensors if name.startswith("frozen.")]
    numbers = {field.name: description.get(field.name, field.default) for field in _numbers(kind)}
    wrap = partial(Seeded, **numbers) if kind is OwnNoise else lambda body: body
    shape, exact_norms = tuple(description["shape"]), description["exact_norms"]
    network = build_network(settings, shape, len(classes), 0, workdir, frozen, wrap, exact_norms)
    if not all(network.body.get_parameter(slot.name).requires_grad for slot in network.slots):
        migrations.warn_of_learned_frozen_parameters(settings.name)

    pool = (description.get("draws", 1),) if kind is Samples else ()
    expected = {f"{part}.{s.name}": torch.Size((*pool, *s.shape)) for part in kind.per_parameter for s in network.slots}
    own = [field.name for field in fields(kind) if field.name not in ("network", *kind.per_parameter, *numbers)]
    expected |= {name: tensors[name].shape if name in tensors else torch.Size() for name in own}
    expected |= {name: tensor.shape for name, tensor in _constants(network).items()}
    layers, states = dict(network.body.named_modules()), description.get("extra_state", {})
    expected |= {name: tensor.shape for name, tensor in tensors.items() if name.startswith(PREFIX)}
    if problems := _misfits(expected, tensors) or "; ".join(f"it has no layer {n}" for n in states if n not in layers):
        raise LipbnnError(f"{path} does not fit the model {settings.name} as it is defined now: {problems}.")
    for name, state in states.items():
        layers[name].set_extra_state(unpacked(state, tensors))
    for name, tensor in _constants(network).items():
        tensor.copy_(tensors[name])
    network.normalizes |= settings.normalize
    values = {name: tensors[name] for name in own}
    for part in kind.per_parameter:
        values[part] = torch.cat([tensors[f"{part}.{s.name}"].reshape(*pool, -1) for s in network.slots], dim=-1)
    return TrainedModel(kind(network, **values, **numbers), classes)


def save(run_folder: Path, posterior: Storable, settings: ModelSettings, classes: Sequence[str]) -> None:
    network = posterior.network
    states, tensors = extra_states(network.body)
    tensors |= _constants(network)
    for part, value in posterior.tensors().items():
        if part in posterior.per_parameter:
            tensors |= {f"{part}.{s.name}": t for s, t in zip(network.slots, network.unflatten(value), strict=True)}
        else:
            tensors[part] = value
    # A plug-in's path is relative to the working directory, and must still be found from any other.
    workdir = os.path.relpath(Path.cwd(), run_folder.resolve()) if plugin_parts(settings.name) else "."
    description = {"model": settings.model_dump(), "shape": network.shape, "classes": classes, "workdir": workdir}
    given = {"exact_norms": has_exact_norms(network.body), **({"extra_state": states} if states else {})}
    kind = next(name for name, known in KINDS.items() if isinstance(posterior, known))
    pool = {"draws": posterior.size} if isinstance(posterior, Samples) else {}
    numbers = {field.name: getattr(posterior, field.name) for field in _numbers(type(posterior))}
    write_tensors(run_folder / POSTERIOR, tensors, {"kind": kind, **pool, **numbers, **description, **given})


def _numbers(kind: type[Storable]) -> list[Field]:
    """The fields that are kept in the description."""
    return [field for field in fields(kind) if field.type in (bool, int, float, tuple[str, ...])]


def _constants(network: Network) -> dict[str, Tensor]:
    """What all draws share, by its name in the file."""
    frozen = {f"frozen.{name}": network.body.get_parameter(name).detach() for name in network.frozen}
    return frozen | {f"buffer.{name}": buffer for name, buffer in network.named_buffers()}


def _misfits(expected: dict[str, torch.Size], tensors: dict[str, Tensor]) -> str:
    problems = [f"it lacks {name} {list(shape)}" for name, shape in expected.items() if name not in tensors]
    for name, tensor in tensors.items():
        if name not in expected:
            problems.append(f"the model has no place for {name}")
        elif tensor.shape != expected[name]:
            problems.append(f"{name} is {list(tensor.shape)}, not {list(expected[name])}")
    return "; ".join(problems[:6]) + (f"; and {len(problems) - 6} more" if len(problems) > 6 else "")
