"""Tries a user's module on real images before any training.

What would make a number wrong, and `Network` cannot handle, is refused. What changes a number's meaning is a warning.
"""

import logging
from collections.abc import Iterable, Sequence
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import Tensor

from lipbnn.data.prepared import read_dataset
from lipbnn.errors import LipbnnError
from lipbnn.inference.problem import channel_statistics
from lipbnn.inference.start import initial_mean
from lipbnn.model.anatomy import require_logits
from lipbnn.model.build import build_network
from lipbnn.model.device import as_images
from lipbnn.model.network import Network
from lipbnn.model.posterior import MeanField
from lipbnn.model.seeding import generator, normal_like, seeded_globally
from lipbnn.model.stored import load, save
from lipbnn.settings.attack import METHODS
from lipbnn.settings.evaluation import AttackEvaluation, Evaluation
from lipbnn.settings.run import RunSettings

IMAGES = 8
SAME = 1e-4
"""The share of the largest logit by which two calls with the same shapes may differ."""
SIMILAR = 1e-2
"""The same for batches of different sizes, which meet other kernels and so other rounding."""
SPREADS = (0.1, 0.3, 1, 1, 3, 3, 10, 10)
"""Under weights that are scattered this widely, logits leave [0, 1] and probabilities do not."""
MOST_NAMED = 4


def try_run(run: RunSettings, evaluations: Sequence[Evaluation], data: Path) -> None:
    """`data` is the prepared file."""
    dataset = read_dataset(data)
    chosen = np.linspace(0, len(dataset.x_train) - 1, IMAGES).astype(int)
    try_module(run, evaluations, as_images(dataset.x_train[chosen], torch.device("cpu")), dataset.classes)


def try_module(run: RunSettings, evaluations: Sequence[Evaluation], images: Tensor, classes: Sequence[str]) -> None:
    trial = _Trial(run, images, classes)
    attacks = [attack for e in evaluations if isinstance(e, AttackEvaluation) for attack in e.attacks]
    if trial.is_fitted:
        trial.training_mode()
    trial.outputs()
    trial.repetition(
        needs_fixed_function=any(e.needs_fixed_function for e in evaluations),
        needs_fixed_draws=any(run.inference.draws or attack.knows == "samples" for attack in attacks),
    )
    trial.batches()
    trial.gradients(
        needed=bool(run.training.adversarial_epsilon) or any(attack.method in METHODS for attack in attacks)
    )
    trial.storage()
    if trial.is_fitted:
        trial.layers()
    for evaluation in evaluations:
        if check := getattr(import_module(f"lipbnn.evaluation.{evaluation.kind}"), "check", None):
            check(trial.network, run.model.name, evaluation)


class _Trial:
    """The module under weights like those of its first training step."""

    def __init__(self, run: RunSettings, images: Tensor, classes: Sequence[str]) -> None:
        self.run, self.classes = run, classes
        _, channels, height, width = images.shape
        # Any seed but the 0 with which `load` builds, so that random values that are not stored show.
        self.network = build_network(run.model, (channels, height, width), len(classes), seed=1)
        if run.model.normalize:
            self.network.set_normalization(*channel_statistics(images))
        # Real images may all have the same range, which would hide a division by the batch's maximum.
        self.images, self.others = images, 0.25 + 0.5 * images.flip(0)
        self.is_noisy, self.is_fitted = False, run.inference.name != "trained"
        self.generator = generator(0, "fitness")
        self.weights = self._scattered(initial_mean(self.network, run.training, self.generator), 0.05)

    def training_mode(self) -> None:
        self.network.train()
        logits, draws_noise = self._call(self.images)
        statistics = [buffer.clone() for buffer in self.network.buffers()]
        self._require_no_probabilities()
        for buffer, values in zip(self.network.buffers(), statistics, strict=True):
            buffer.copy_(values)  # Scattered weights would leave batch norm with absurd ones.
        self.network.eval()
        if not logits.isfinite().all():
            raise self._refusal(
                "returns values that are not finite under its first weights. Each parameter is drawn from a Gaussian, "
                "so it may be negative or 0. Pass one that must be positive through softplus, or freeze it."
            )
        if draws_noise and not self._call(self.images)[1]:
            self._warn("has dropout or other noise that acts in training only. Every result is measured without it.")

    def outputs(self) -> None:
        self._require_no_probabilities()
        if (self._logits(self.images).logsumexp(1).abs() < 1e-3).all():
            self._warn(
                "returns log-probabilities. Predictions are as from logits, but its Lipschitz constants are those of "
                "the log-softmax, and do not compare with other models'. Remove the log-softmax to get the logits'."
            )

    def repetition(self, needs_fixed_function: bool, needs_fixed_draws: bool) -> None:
        weights = self._scattered(self.weights, 1)
        before = weights.clone()
        self._call(self.images, weights)
        if not torch.equal(weights, before):
            raise self._refusal("changes its parameters in `forward`. Compute a new tensor from them instead.")
        (first, self.is_noisy), second = self._call(self.images), self._logits(self.images)
        if differing_images(first, second, SAME):
            raise self._refusal(
                "answers differently when it gets the same images again. At evaluation it must keep no state between "
                "calls and draw no random numbers: do either only `if self.training`."
            )
        if not self.is_fitted:  # Its noise is then its posterior.
            return
        if self.is_noisy and needs_fixed_draws:
            raise self._refusal(
                "draws random numbers at evaluation, but the attacks take a fixed set of weights for a fixed function. "
                "Draw them only in training, or use `inference: vi` with `knows: posterior`."
            )
        if self.is_noisy and needs_fixed_function:
            raise self._refusal(
                "draws random numbers at evaluation, which a Lipschitz constant or a certificate would measure. Draw "
                "them only in training, as `dropout(x, training=self.training)` does, or switch those evaluations off."
            )
        if self.is_noisy:
            self._warn("draws random numbers at evaluation, so its predictions hold that noise beside the weights'.")

    def batches(self) -> None:
        images, others, count = self.images, self.others, len(self.images)
        among_real, among_dim = (self._logits(torch.cat([others, rest]))[:count] for rest in (images, others))
        differing = differing_images(among_real, among_dim, SAME)
        if not self.is_noisy:
            both = torch.cat([images, others])
            alone = torch.cat([self._logits(image) for image in both.split(1)])
            differing += (
                differing_images(self._logits(both), alone, SIMILAR) > 1
            )  # One may lie on a step of the function.
        if differing:
            raise self._refusal(
                "gives an image other logits in another batch, so every result would depend on how the images are "
                "batched. Take no statistics over dimension 0, and let batch norm keep running ones."
            )
        if not self.network.takes_one_image:
            self._warn(
                "fails on a batch of one image, as after a bare `squeeze()`, so a lone image is passed to it twice. "
                "`flatten(1)` keeps the batch's dimension."
            )

    def gradients(self, needed: bool) -> None:
        # Each parameter is a leaf of its own, since a gradient of zero may only mean that a unit is inactive.
        images, *parts = (
            part.clone().requires_grad_() for part in (self.images, *self.network.unflatten(self.weights))
        )
        with seeded_globally(0, "fitness"):
            logits = self.network.under(parts, images)
        if not logits.requires_grad:
            raise self._refusal(
                "has no gradient, so it cannot be trained. Remove `detach` or `no_grad` from `forward`."
            )
        direction = normal_like(logits, self.generator)
        by_image, *by_slot = torch.autograd.grad(logits, (images, *parts), direction, allow_unused=True)
        if needed and by_image is None:
            raise self._refusal(
                "has no gradient with respect to its images, which the attacks follow. Remove `detach` or `no_grad` "
                "from `forward`, and freeze layers with `requires_grad_(False)`."
            )
        if needed and by_image is not None and not (by_image.isfinite().all() and by_image.any()):
            self._warn(
                "has gradients with respect to its images that are zero or not finite, so gradient attacks overstate "
                "its robustness. Use `adaptive` with `masking: true`."
            )
        unreached = [slot.name for slot, found in zip(self.network.slots, by_slot, strict=True) if found is None]
        if unreached and self.is_fitted:
            self._warn(
                f"gives no gradient to {_some(unreached)}, so only the prior moves them. To keep their values, freeze "
                "them with `requires_grad_(False)`."
            )

    def storage(self) -> None:
        with TemporaryDirectory() as folder:
            posterior = MeanField(self.network, self.weights, torch.zeros_like(self.weights))
            save(Path(folder), posterior, self.run.model, self.classes)
            reopened = load(folder).posterior.network
        if differing_images(self._logits(self.images), self._call(self.images, network=reopened)[0], SAME):
            raise self._refusal(
                "answers differently once it is stored and built again, so it holds values that torch does not know "
                "of. Keep layers in a `ModuleList`, not a list, and other tensors with `register_buffer`."
            )
        given = [
            slot.name
            for slot in self.network.slots
            if slot.is_matrix and torch.equal(*(n.body.get_parameter(slot.name) for n in (self.network, reopened)))
        ]
        if given and self.is_fitted and self.run.training.initial_mean != "module":
            self._warn(
                f"comes with values for {_some(given)}, but training starts from random ones. To start from the "
                "module's, set `training.initial_mean: module`."
            )

    def layers(self) -> None:
        network, run = self.network, self.run
        if network.frozen:
            self._warn(f"has frozen parameters, which keep their values and have no prior: {_some(network.frozen)}.")
        matrices = {slot.name for slot in network.slots if slot.is_matrix}
        layers = run.penalty.layers or [1]
        if run.sebr_lambda and max(map(abs, layers)) > len(matrices):
            raise self._refusal(
                f"has {len(matrices)} linear or convolutional layers whose weight is learned directly, too few for the "
                "penalty. Change `penalty.layers`, or set `sebr_lambda: 0`."
            )
        if left_out := [name for name, p in network.body.named_parameters() if p.dim() > 1 and name not in matrices]:
            self._warn(
                f"has weights that any penalty and the layers' norms leave out: {_some(left_out)}. These take only "
                "linear and convolutional layers that are neither frozen nor parametrized."
            )

    def _require_no_probabilities(self) -> None:
        outputs = []
        for spread in (0, *SPREADS):
            outputs.append(self._call(self.images, self._scattered(self.weights, spread))[0])
            if ((outputs[-1] < 0) | (outputs[-1] > 1 + 1e-5)).any():
                return
        if (outputs[0] > 0).any():
            last = "softmax" if ((outputs[0].sum(1) - 1).abs() < 1e-3).all() else "sigmoid or softmax"
            raise self._refusal(
                f"returns probabilities, not logits. Remove the {last} at its end: lipbnn applies a softmax itself, "
                "so the loss, the calibration and the Lipschitz constants would be wrong."
            )

    def _logits(self, images: Tensor) -> Tensor:
        return self._call(images)[0]

    @torch.no_grad()
    def _call(
        self, images: Tensor, weights: Tensor | None = None, network: Network | None = None
    ) -> tuple[Tensor, bool]:
        """The logits under the same random numbers each time, and whether any were drawn."""
        network = network or self.network
        with seeded_globally(0, "fitness"):
            state = torch.get_rng_state()
            logits = network(images, self.weights if weights is None else weights)
            draws_noise = not torch.equal(state, torch.get_rng_state())
        require_logits(logits, len(images), network.shape, network.classes)
        return logits, draws_noise

    def _scattered(self, weights: Tensor, spread: float) -> Tensor:
        return weights + spread * normal_like(weights, self.generator)

    def _refusal(self, problem: str) -> LipbnnError:
        return LipbnnError(f"The model {self.run.model.name} {problem}")

    def _warn(self, remark: str) -> None:
        logging.getLogger(__name__).warning("The model %s %s", self.run.model.name, remark)


def differing_images(first: Tensor, second: Tensor, tolerance: float) -> int:
    """How many images' logits differ."""
    return int(((first - second).abs().amax(1) > tolerance * first.abs().amax()).sum())


def _some(names: Iterable[str]) -> str:
    names = list(names)
    return ", ".join(names[:MOST_NAMED]) + (f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else "")
