"""Tries a user's module on real images before its runs start: by `checks`, and for training and storage."""

from collections.abc import Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import Tensor

from lipbnn.data.prepared import read_dataset
from lipbnn.evaluation.checks import IMAGES, Checks, Noise
from lipbnn.inference.problem import Problem, channel_statistics
from lipbnn.inference.start import initial_mean
from lipbnn.inference.trained import Imported
from lipbnn.inference.vi.interval import require_bounds
from lipbnn.inference.weights import some
from lipbnn.model.build import build_network
from lipbnn.model.device import as_images
from lipbnn.model.members import named_tensors, pooled
from lipbnn.model.modes import differing_images, draws_noise, seeded_call
from lipbnn.model.network import Network
from lipbnn.model.noisy import Seeded
from lipbnn.model.posterior import MeanField, Storable
from lipbnn.model.seeding import generator, normal_like, seeded_globally
from lipbnn.model.stored import load, save
from lipbnn.settings.attack import METHODS
from lipbnn.settings.evaluation import AttackEvaluation, Evaluation
from lipbnn.settings.run import RunSettings

SPREADS = (0, 1, 10)
"""Under weights that are scattered this widely, probabilities reach 0 and 1."""


def try_run(run: RunSettings, evaluations: Sequence[Evaluation], data: Path) -> None:
    """`data` is the prepared file."""
    dataset = read_dataset(data)
    chosen = np.linspace(0, len(dataset.x_train) - 1, IMAGES).astype(int)
    try_module(run, evaluations, as_images(dataset.x_train[chosen], torch.device("cpu")), dataset.classes)


def try_module(run: RunSettings, evaluations: Sequence[Evaluation], images: Tensor, classes: Sequence[str]) -> None:
    attacks = [attack for e in evaluations if isinstance(e, AttackEvaluation) for attack in e.attacks]
    needs_gradient = bool(run.training.defence) or run.penalty.name == "jacobian"
    needs_gradient |= any(attack.method in METHODS for attack in attacks)
    if run.inference.name == "trained":
        network = _try_trained(run, images, classes, needs_gradient)
    else:
        trial, fixed_function = _Trial(run, images, classes), any(e.needs_fixed_function for e in evaluations)
        trial.training_mode()
        trial.parameters()
        fixed_draws = any(run.inference.draws or attack.knows == "samples" for attack in attacks)
        trial.noise(trial.checks.all(needs_gradient), fixed_function, fixed_draws)
        trial.buffers(many_weights=fixed_function or run.inference.draws != 1)
        trial.gradients()
        trial.storage()
        trial.layers()
        if run.training.defence == "interval":
            require_bounds(trial.network, trial.weights, images, run.model.name)
        network = trial.network
    for evaluation in evaluations:
        if check := getattr(import_module(f"lipbnn.evaluation.{evaluation.kind}"), "check", None):
            check(network, run.model.name, evaluation)


def _try_trained(run: RunSettings, images: Tensor, classes: Sequence[str], needs_gradient: bool) -> Network:
    """Under the weights in its files."""
    problem = Problem(run, images, images.new_zeros(len(images), dtype=torch.long), len(classes))
    posterior = Imported(problem, **run.inference.arguments).posterior
    network, weights = posterior.network, posterior.draw(1, generator(0, "fitness")).weights[0]

    def function(batch: Tensor) -> Tensor:
        return network(batch, weights if network.has_weights else posterior.draw(1, torch.default_generator).weights[0])

    checks = Checks(f"The model {run.model.name}", function, images)
    _reopened(posterior, weights, run, classes, checks)
    if isinstance(network.body, Seeded):
        network.body.per_image = network.body.looped = False  # They would hide what the module does with a batch.
    checks.all(needs_gradient)
    return network


def _reopened(
    posterior: Storable, weights: Tensor, run: RunSettings, classes: Sequence[str], checks: Checks
) -> Network:
    with TemporaryDirectory() as folder:
        save(Path(folder), posterior, run.model, classes)
        reopened = load(folder).posterior.network
    both = (seeded_call(partial(network, weights=weights), checks.images) for network in (posterior.network, reopened))
    if differing_images(next(both), next(both)):
        raise checks.refusal(
            "answers differently once it is stored and built again, so it holds values that torch does not know "
            "of. Keep layers in a `ModuleList`, not a list, and other tensors with `register_buffer`."
        )
    return reopened


class _Trial:
    """The module under weights like those of its first training step."""

    def __init__(self, run: RunSettings, images: Tensor, classes: Sequence[str]) -> None:
        self.run, self.images, self.classes = run, images, classes
        _, channels, height, width = images.shape
        # Any seed but the 0 with which `load` builds, so that random values that are not stored show.
        self.network = build_network(run.model, (channels, height, width), len(classes), seed=1)
        if run.model.normalize:
            self.network.set_normalization(*channel_statistics(images))
        self.generator = generator(0, "fitness")
        self.weights = self._scattered(initial_mean(self.network, run.training, self.generator), 0.05)
        self.checks = self._checks(self.weights)

    def training_mode(self) -> None:
        self.network.train()
        logits = seeded_call(self.checks.call, self.images)
        statistics, is_noisy = self._buffers(), draws_noise(self.checks.call, self.images)
        for mode in (True, False):
            self.network.train(mode)
            for spread in SPREADS:
                self._checks(self._scattered(self.weights, spread)).no_probabilities()
            self._set_buffers(statistics)  # Scattered weights would leave batch norm with absurd ones.
        if not logits.isfinite().all():
            raise self.checks.refusal(
                "returns values that are not finite under its first weights. Each parameter is drawn from a Gaussian, "
                "so it may be negative or 0. Pass one that must be positive through softplus, or freeze it."
            )
        if is_noisy and not draws_noise(self.checks.call, self.images):
            self.checks.warn(
                "has dropout or other noise that acts in training only. Every result is measured without it."
            )

    def parameters(self) -> None:
        weights = self._scattered(self.weights, 1)
        before = weights.clone()
        self._logits(self.images, weights)
        if not torch.equal(weights, before):
            raise self.checks.refusal("changes its parameters in `forward`. Compute a new tensor from them instead.")

    def noise(self, noise: Noise, needs_fixed_function: bool, needs_fixed_draws: bool) -> None:
        if not noise.repeats:
            raise self.checks.refusal(
                "answers differently when it gets the same images again. At evaluation it must keep no state between "
                "calls and draw no random numbers: do either only `if self.training`."
            )
        if noise.draws and needs_fixed_draws:
            raise self.checks.refusal(
                "draws random numbers at evaluation, but the attacks take a fixed set of weights for a fixed function. "
                "Draw them only in training, or use `inference: vi` with `knows: posterior`."
            )
        if noise.draws and needs_fixed_function:
            raise self.checks.refusal(
                "draws random numbers at evaluation, which a Lipschitz estimate or a certificate would measure. Draw "
                "them only in training, as `dropout(x, training=self.training)` does, or switch those evaluations off."
            )
        if noise.draws:
            self.checks.warn(
                "draws random numbers at evaluation, so its predictions hold that noise beside the weights'."
            )

    def buffers(self, many_weights: bool) -> None:
        """All draws share the buffers that training leaves."""
        start, other = self._buffers(), self._scattered(self.weights, 0.3)

        def trained(images: Tensor, weights: Tensor) -> dict[str, Tensor]:
            self.network.train()
            self._logits(images, weights)
            self.network.eval()
            found = self._buffers()
            self._set_buffers(start)
            return found

        first, by_images = trained(self.images, self.weights), trained(self.checks.dim, self.weights)
        by_weights = trained(self.images, other)
        stale = [n for n in first if torch.equal(first[n], by_images[n]) and not torch.equal(first[n], by_weights[n])]
        if stale and many_weights:
            logits = []
            for source in (first, by_weights):
                self._set_buffers({name: source[name] for name in stale})
                logits.append(self._logits(self.images, other))
            if differing_images(logits[0], logits[1]):
                raise self.checks.refusal(
                    f"computes {some(stale)} from its weights in training, and these would fit no other draw of them. "
                    "Compute them in every call, or use torch's `spectral_norm`, which lipbnn makes exact."
                )
        if (self.run.inference.chains or 1) > 1:
            slots = {
                slot.name: part for slot, part in zip(self.network.slots, self.network.unflatten(other), strict=True)
            }
            pooled(self.network, [named_tensors(self.network.body) | own | slots for own in (first, by_weights)])
        self._set_buffers(start)

    def gradients(self) -> None:
        # Each parameter is a leaf of its own, since a gradient of zero may only mean that a unit is inactive.
        parts = [part.clone().requires_grad_() for part in self.network.unflatten(self.weights)]
        with seeded_globally(0, "fitness"):
            logits = self.network.under(parts, self.images)
        if not logits.requires_grad:
            raise self.checks.refusal(
                "has no gradient, so it cannot be trained. Remove `detach` or `no_grad` from `forward`."
            )
        by_slot = torch.autograd.grad(logits.sum(), parts, allow_unused=True)
        if unreached := [slot.name for slot, found in zip(self.network.slots, by_slot, strict=True) if found is None]:
            self.checks.warn(
                f"gives no gradient to {some(unreached)}, so only the prior moves them. To keep their values, freeze "
                "them with `requires_grad_(False)`."
            )

    def storage(self) -> None:
        posterior = MeanField(self.network, self.weights, torch.zeros_like(self.weights))
        reopened = _reopened(posterior, self.weights, self.run, self.classes, self.checks)
        given = [
            slot.name
            for slot in self.network.slots
            if slot.is_matrix and torch.equal(*(n.body.get_parameter(slot.name) for n in (self.network, reopened)))
        ]
        if given and self.run.training.initial_mean != "module":
            self.checks.warn(
                f"comes with values for {some(given)}, but training starts from random ones. To start from the "
                "module's, set `training.initial_mean: module`."
            )

    def layers(self) -> None:
        network, run, warn = self.network, self.run, self.checks.warn
        if not network.takes_one_image:
            warn(
                "fails on a batch of one image, as after a bare `squeeze()`, so a lone image is passed to it twice. "
                "`flatten(1)` keeps the batch's dimension."
            )
        if network.frozen:
            warn(f"has frozen parameters, which keep their values and have no prior: {some(network.frozen)}.")
        matrices = {slot.name for slot in network.slots if slot.is_matrix}
        if run.penalises_layers and max(map(abs, run.penalty.layers or [1])) > len(matrices):
            raise self.checks.refusal(
                f"has {len(matrices)} linear or convolutional layers whose weight is learned directly, too few for the "
                "penalty. Change `penalty.layers`, or set `sebr_lambda: 0`."
            )
        if left_out := [name for name, p in network.body.named_parameters() if p.dim() > 1 and name not in matrices]:
            warn(
                f"has weights that any penalty and the layers' norms leave out: {some(left_out)}. These take only "
                "linear and convolutional layers that are neither frozen nor parametrized."
            )

    def _checks(self, weights: Tensor) -> Checks:
        return Checks(f"The model {self.run.model.name}", partial(self.network, weights=weights), self.images)

    def _logits(self, images: Tensor, weights: Tensor) -> Tensor:
        return seeded_call(partial(self.network, weights=weights), images)

    def _buffers(self) -> dict[str, Tensor]:
        return {name: buffer.detach().clone() for name, buffer in self.network.body.named_buffers()}

    def _set_buffers(self, values: dict[str, Tensor]) -> None:
        for name, value in values.items():
            layer, _, role = name.rpartition(".")
            setattr(self.network.body.get_submodule(layer), role, value.clone())

    def _scattered(self, weights: Tensor, spread: float) -> Tensor:
        return weights + spread * normal_like(weights, self.generator)
