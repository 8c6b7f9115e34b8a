"""Weights that were trained elsewhere: one state dict, several, means with deviations, or a module's own noise."""

import logging
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from lipbnn.data import weight_files
from lipbnn.errors import LipbnnError
from lipbnn.inference.problem import Problem
from lipbnn.inference.weights import EXTRA, State, fitted_states, load_whole, read_states, refusal, some
from lipbnn.model.build import build_module, build_network
from lipbnn.model.members import named_tensors, pooled
from lipbnn.model.modes import differing_images, draws_noise, noisy_layers, seeded_call, set_modes
from lipbnn.model.network import Network
from lipbnn.model.noisy import own_noise
from lipbnn.model.posterior import MeanField, Storable

FOLDING = 1e-3
"""The share of the largest logit by which a member may move when its batch norm's statistics are folded."""
ONLY_FOR_TRAINING = (TypeError, ValueError, AttributeError, AssertionError)
"""What a module causes that, in training mode, asks for labels or returns a tuple."""


def fit(problem: Problem, **options: Any) -> Storable:
    found = Imported(problem, **options)
    for note in found.notes:
        logging.getLogger(__name__).warning(note)
    return found.posterior


class Imported:
    """The `posterior` that the files and the module make up, and `notes` on what it means."""

    posterior: Storable

    def __init__(
        self,
        problem: Problem,
        weights: Sequence[str],
        prefix: str,
        ignore: Collection[str],
        keep_dropout: bool,
        sha256: str,
    ) -> None:
        self.problem, self.model, self.keep_dropout = problem, problem.run.model.name, keep_dropout
        self.images = problem.images[torch.linspace(0, len(problem.images) - 1, 8).long()]
        self.inputs, self.notes = problem.network.normalized(self.images), list[str]()
        self._read(weights, prefix, ignore, sha256)

        self.training: tuple[str, ...] = ()
        self._choose_modes()
        is_noisy = draws_noise(self._evaluated(0), self.inputs)
        if keep_dropout and not is_noisy:
            raise LipbnnError(f"`keep_dropout` is set, but {self.model} has no dropout that acts. Remove it.")
        if (len(self.members) > 1) + bool(self.stds) + is_noisy > 1:
            raise LipbnnError(
                f"The draws of {self.model} can come from several state dicts, from standard deviations or from the "
                f"module's own noise, but only from one of these. Return the module after `eval()`, or change it or "
                f"{', '.join(weights)}."
            )
        self.posterior = self._of_noise() if is_noisy else self._of_weights()

    def _read(self, weights: Sequence[str], prefix: str, ignore: Collection[str], sha256: str) -> None:
        seed, template = self.problem.run.seed, self.problem.network.body
        files = weight_files.matches(weights, seed)
        states = [(file, entries) for file in files for entries in read_states(file, prefix)]
        if sha256 not in ("", weight_files.content_hash(files)):
            raise LipbnnError(f"{', '.join(weights)} changed after the command started. Give the command again.")
        if seed and not any("{seed}" in path for path in weights):
            self.notes.append(
                f"The weights in {', '.join(weights)} are the same for every seed, so a spread over seeds is only that "
                "of the evaluation. For one model per seed, put {seed} in the path."
            )
        self.members, self.stds = list[tuple[Path, State]](), State()
        for file, entries in states:
            members, stds = fitted_states(entries, template, ignore, file, self.model)
            self.members += [(file, member) for member in members]
            self.stds |= stds

    def _choose_modes(self) -> None:
        """Which layers stay in training mode, with a note on any noise that this keeps unasked or leaves out."""
        try:
            self.training = noisy_layers(self._loaded(0), self._evaluated(0), self.inputs, self.keep_dropout)
        except ONLY_FOR_TRAINING:
            self.notes.append(
                f"In training mode, {self.model} does not map images to logits alone. It is measured in evaluation "
                "mode, without any noise that acts only in training."
            )
            return
        if self.keep_dropout:
            return
        if self.training:
            self.notes.append(
                f"The model {self.model} draws noise in training mode, and is measured with it. To measure it without, "
                "return the module after `eval()`."
            )
        with suppress(*ONLY_FOR_TRAINING, RuntimeError):
            if noisy_layers(self._loaded(0), self._evaluated(0), self.inputs, keep_dropout=True):
                self.notes.append(
                    f"The model {self.model} has dropout, or other noise of torch's own layers, which is off. To "
                    "measure it with that noise, as for MC dropout, set `keep_dropout: true`."
                )

    def _loaded(self, member: int, other_seed: bool = False) -> nn.Module:
        run, network, (file, state) = self.problem.run, self.problem.network, self.members[member]
        module = build_module(run.model, network.shape, network.classes, run.seed + other_seed)
        return load_whole(module, state, file, self.model).to(self.problem.device)

    def _evaluated(self, member: int, other_seed: bool = False) -> nn.Module:
        return set_modes(self._loaded(member, other_seed), self.training, self.keep_dropout)

    def _of_noise(self) -> Storable:
        posterior = own_noise(
            self._loaded(0), self.inputs, self.problem.network.classes, self.keep_dropout, self.training
        )
        self._require_same(0, seeded_call(self._evaluated(0), self.inputs))
        self._normalize(posterior.network)
        return posterior

    def _of_weights(self) -> Storable:
        members = []
        for index in range(len(self.members)):
            module = self._evaluated(index)
            kept = {*module.state_dict(), *dict(module.named_parameters())}
            members.append({name: tensor for name, tensor in named_tensors(module).items() if name in kept})
        pool = pooled(self._network(exact_norms=False), members)
        for index, weights in enumerate(pool.weights):
            self._require_same(index, seeded_call(partial(pool.network, weights=weights), self.images))
        if not self.stds:
            return pool
        network = self._network(exact_norms=True)  # The singular vectors in the file fit the mean, and no draw.
        return MeanField(network, pool.weights[0], self._flat_std(network).to(self.problem.device))

    def _network(self, exact_norms: bool) -> Network:
        run, given, (file, state) = self.problem.run, self.problem.network, self.members[0]
        network = build_network(
            run.model,
            given.shape,
            given.classes,
            run.seed,
            wrap=lambda module: load_whole(module, state, file, self.model),
            exact_norms=exact_norms,
        )
        return self._normalize(network.to(self.problem.device))

    def _normalize(self, network: Network) -> Network:
        if (given := self.problem.network).normalizes:
            network.set_normalization(given.input_mean, given.input_std)
        return network

    def _require_same(self, member: int, logits: Tensor) -> None:
        """As the logits of a module that is built under another seed, and loads this member by itself."""
        file, state = self.members[member]
        if not logits.isfinite().all():
            raise LipbnnError(f"The model {self.model} returns values that are not finite under the weights in {file}.")
        if not differing_images(seeded_call(self._evaluated(member, other_seed=True), self.inputs), logits, FOLDING):
            return
        if member:
            extra = some([name for name in state if name.endswith(EXTRA)]) or "values that are set on loading"
            raise LipbnnError(
                f"The members of {self.model} differ in {extra} (see {file}), but may differ only in their learned "
                "parameters and the statistics of their batch norms."
            )
        raise LipbnnError(
            f"The model {self.model} holds random values that are not in {file}, so it is not the one that was "
            "trained. Keep layers in a `ModuleList`, and other tensors in persistent buffers."
        )

    def _flat_std(self, network: Network) -> Tensor:
        """A parameter without one is deterministic."""
        file, found, problems = self.members[0][0], dict[str, Tensor](), []
        slots = {id(network.body.get_parameter(slot.name)): slot for slot in network.slots}
        names = {name: slots.get(id(p)) for name, p in network.body.named_parameters(remove_duplicate=False)}
        for name, std in self.stds.items():
            if (slot := names.get(name)) is None or not isinstance(std, Tensor):
                problems.append(f"std.{name} is no tensor of a learned parameter")
            elif std.shape != slot.shape:
                problems.append(f"std.{name} is {list(std.shape)}, not {list(slot.shape)}")
            elif not (std.isfinite() & (std >= 0)).all():
                problems.append(f"std.{name} is negative or not finite, as a logarithm would be")
            elif not torch.equal(found.setdefault(slot.name, std), std):
                problems.append(f"std.{name} differs from that of {slot.name}, to which it is tied")
        if problems:
            raise refusal(file, "the layout of means and deviations", problems, "Store one deviation for each mean.")
        if fixed := [slot.name for slot in network.slots if slot.name not in found]:
            self.notes.append(f"{file} has no standard deviation for {some(fixed)}, so all draws share these.")
        return torch.cat([found.get(slot.name, torch.zeros(slot.shape)).float().flatten() for slot in network.slots])
