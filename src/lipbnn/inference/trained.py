"""Weights that were trained elsewhere: one state dict, several, means with deviations, or a module's own noise."""

import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from lipbnn.data import weight_files
from lipbnn.errors import LipbnnError
from lipbnn.inference.problem import Problem
from lipbnn.model.members import named_tensors, pooled
from lipbnn.model.network import Network
from lipbnn.model.noisy import draws_noise, own_noise, switch_dropout
from lipbnn.model.posterior import MeanField, Storable

State = dict[str, Tensor]
MOST_NAMED = 6


def fit(problem: Problem, weights: Sequence[str], prefix: str, keep_dropout: bool, sha256: str) -> Storable:
    run, network = problem.run, problem.network
    files = weight_files.matches(weights, run.seed)
    states = [(str(file), _selected(state, prefix)) for file in files for state in _read(file)]
    if sha256 not in ("", weight_files.content_hash(files)):
        raise LipbnnError(f"{', '.join(weights)} changed after the command started. Give the command again.")
    if run.seed and not any("{seed}" in path for path in weights):
        logging.getLogger(__name__).warning(
            "The weights in %s are the same for every seed, so a spread over seeds is only that of the evaluation. "
            "For one model per seed, put {seed} in the path.",
            ", ".join(weights),
        )

    members, stds = [], State()
    for file, state in states:
        means, deviations = _means_and_stds(state, network.body)
        members += _members(means, network, file, run.model.name)
        stds |= deviations
    posterior = pooled(network, members)
    network.body.load_state_dict(members[0], strict=False)
    images = problem.images[torch.linspace(0, len(problem.images) - 1, 8).long()]
    switch_dropout(network.body, keep_dropout)
    is_noisy = draws_noise(network.body, network.normalized(images))
    if keep_dropout and not is_noisy:
        raise LipbnnError(f"`keep_dropout` is set, but {run.model.name} has no dropout layer that acts. Remove it.")
    if (len(members) > 1) + bool(stds) + is_noisy > 1:
        raise LipbnnError(
            f"The draws of {run.model.name} can come from several state dicts, from standard deviations or from the "
            f"module's own noise, but only from one of these. Change the module, or {', '.join(weights)}."
        )
    if is_noisy:
        noisy = own_noise(network.body, network.normalized(images), network.classes, keep_dropout)
        if network.normalizes:
            noisy.network.set_normalization(network.input_mean, network.input_std)
        return noisy
    if stds:
        return MeanField(network, posterior.weights[0], _flat_std(stds, network, str(files[0])).to(problem.device))
    return posterior


def _read(file: Path) -> list[State]:
    """A torch file may hold a list of state dicts. No code in it is run."""
    try:
        if file.suffix == ".safetensors":
            content: Any = safetensors.torch.load(file.read_bytes())
        else:
            content = torch.load(file, map_location="cpu", weights_only=True)
    except Exception as error:  # A file that is not what its name says raises nearly anything.
        raise LipbnnError(
            f"{file} is neither safetensors nor a torch file of plain tensors ({type(error).__name__}). Write it with "
            "`torch.save(model.state_dict(), path)`: a pickled module is not read, since that would run its code."
        ) from None
    return [_flattened(state) for state in (content if isinstance(content, list | tuple) and content else [content])]


def _flattened(content: Any, name: str = "") -> State:
    """Nested keys are joined by dots. What is no tensor, such as an epoch's number, is passed over."""
    if not isinstance(content, Mapping):
        return {name[:-1]: content.detach()} if isinstance(content, Tensor) else {}
    return {key: t for part, inner in content.items() for key, t in _flattened(inner, f"{name}{part}.").items()}


def _selected(state: State, prefix: str) -> State:
    prefix = prefix and prefix.removesuffix(".") + "."
    return {key.removeprefix(prefix): tensor for key, tensor in state.items() if key.startswith(prefix)}


def _means_and_stds(state: State, body: nn.Module) -> tuple[State, State]:
    """A key that the module has is taken as it is. Else `mean.x` and `std.x`, or bayesian-torch's, stand for x."""
    own, means, stds = body.state_dict().keys(), State(), State()
    for key, tensor in state.items():
        if key in own:
            means[key] = tensor
        elif key.startswith(("mean.", "std.")):
            (means if key.startswith("mean.") else stds)[key.partition(".")[2]] = tensor
        elif parts := re.fullmatch(r"(.+\.|)(mu|rho)_(weight|kernel|bias)", key):
            name = parts[1] + parts[3].replace("kernel", "weight")
            (means if parts[2] == "mu" else stds)[name] = tensor if parts[2] == "mu" else softplus(tensor)
        else:
            means[key] = tensor
    return means, stds


def _members(state: State, network: Network, file: str, model: str) -> list[State]:
    """One state dict, or as many as its tensors have rows in an extra first dimension."""
    own, stored = named_tensors(network.body), network.body.state_dict().keys()
    needed = {name: t for name, t in own.items() if name in stored and not name.endswith("num_batches_tracked")}
    first = network.slots[0]
    pool = state[first.name].shape[:1] if first.name in state and state[first.name].dim() > len(first.shape) else ()
    problems = [f"it lacks {name} {list(t.shape)}" for name, t in needed.items() if name not in state]
    for name, tensor in state.items():
        if name not in stored:
            problems.append(f"the model has no place for {name}")
        elif name in needed and (tensor.shape not in (own[name].shape, (*pool, *own[name].shape)) or 0 in pool):
            problems.append(f"{name} is {list(tensor.shape)}, not {list(own[name].shape)}")
        elif name in needed and not tensor.isfinite().all() and own[name].isfinite().all():
            problems.append(f"{name} is not finite")
    if problems:
        prefixes = [key.removesuffix(first.name) for key in state if key.endswith(f".{first.name}")]
        advice = f"Set the option `prefix: {prefixes[0]}`." if prefixes and first.name not in state else ""
        raise _misfit(file, f"the model {model}", problems, advice or "`model` must build the module that was trained.")
    stacked = {name: state[name].to(t).expand((*(pool or (1,)), *t.shape)) for name, t in needed.items()}
    return [{name: tensor[row] for name, tensor in stacked.items()} for row in range(pool[0] if pool else 1)]


def _flat_std(stds: State, network: Network, file: str) -> Tensor:
    """A parameter without one is deterministic."""
    shapes, problems = {slot.name: slot.shape for slot in network.slots}, []
    for name, std in stds.items():
        if name not in shapes:
            problems.append(f"std.{name} belongs to no learned parameter")
        elif std.shape != shapes[name]:
            problems.append(f"std.{name} is {list(std.shape)}, not {list(shapes[name])}")
        elif not (std.isfinite() & (std >= 0)).all():
            problems.append(f"std.{name} is negative or not finite")
    if problems:
        raise _misfit(file, "the layout of means and deviations", problems, "Store deviations, not their logarithms.")
    if fixed := [name for name in shapes if name not in stds]:
        logging.getLogger(__name__).warning(
            "%s has no standard deviation for %s, so all draws share these.", file, _some(fixed, ", ")
        )
    return torch.cat([stds.get(name, torch.zeros(shape)).float().flatten() for name, shape in shapes.items()])


def _misfit(file: str, what: str, problems: list[str], advice: str) -> LipbnnError:
    return LipbnnError(f"{file} does not fit {what}: {_some(problems, '; ')}. {advice}")


def _some(items: list[str], separator: str) -> str:
    rest = [f"and {len(items) - MOST_NAMED} more"] if len(items) > MOST_NAMED else []
    return separator.join([*items[:MOST_NAMED], *rest])
