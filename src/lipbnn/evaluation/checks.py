"""The checks of a function from images to logits, which `lipbnn.audit` and studies both make before any costly work.

What would make a number wrong is refused. What changes a number's meaning is a warning.
"""

import logging
from collections.abc import Callable
from functools import cache
from math import sqrt
from typing import NamedTuple

import torch
from torch import Tensor
from torch.autograd.graph import Node

from lipbnn.errors import LipbnnError
from lipbnn.model.modes import SAME, Function, differing_images, draws_noise, seeded_call
from lipbnn.model.seeding import generator, seeded_globally

IMAGES = 8
SIMILAR = 1e-2
"""As `SAME`, for batches of different sizes, which meet other kernels and so other rounding."""
DRAWS, STANDARD_ERRORS = 64, 7
"""Noisy logits differ if their means over so many draws lie so far apart, which chance does once in 10⁸ times."""
KEEP_PROBABILITIES = {
    *("Mul", "Div", "Add", "Sub", "Rsub", "Neg", "Pow", "Sqrt", "Clamp", "ClampMin", "LogSoftmax", "Logsumexp"),
    *("Stack", "Cat", "Slice", "Select", "Index", "IndexSelect", "T", "Transpose", "Permute"),
    *("Alias", "Clone", "ToCopy", "View", "UnsafeView", "Squeeze", "Unsqueeze"),
}
"""Autograd's names of the operations that make no logits out of probabilities."""


class Noise(NamedTuple):
    draws: bool
    repeats: bool
    """Whether the same seed gives the same logits."""


class Checks:
    """`name` starts a sentence. `images` are real ones, of which a few are tried."""

    def __init__(self, name: str, function: Function, images: Tensor, rounding: float = SAME, advice: str = "") -> None:
        """`advice` follows the faults that the wrong mode can cause."""
        self.name, self.function, self.rounding, self.advice = name, function, rounding, advice
        self.images = images[torch.linspace(0, len(images) - 1, IMAGES).long()]
        # Real images may all have the same range, which would hide a division by the batch's maximum.
        grain = torch.rand(self.images.shape, generator=generator(0, "checks")).to(images)
        self.dim = 0.25 + 0.4 * self.images.flip(0) + 0.1 * grain

    def all(self, needs_gradient: bool = True, has_jacobians: bool = True) -> Noise:
        """Without `has_jacobians`, whoever measures them has to warn of log-probabilities."""
        logits = self._logits(self.images)
        if not logits.isfinite().all():
            raise self.refusal("returns values that are not finite. It should return logits.")
        self.no_probabilities()
        if ((logits >= 0) & (logits <= 1)).all() and logits.max() > 0.5:
            self.warn("returns only values in [0, 1]. If it ends in a sigmoid, remove that to get its logits.")
        if has_jacobians and (logits.logsumexp(1).abs() < 1e-3).all():
            self.warn(
                "returns log-probabilities. Predictions are as from logits, but its Jacobian and Lipschitz estimates "
                "are those of the log-softmax, and do not compare with other models'. Remove it to get the logits'."
            )
        draws = draws_noise(self.call, self.images)
        noise = Noise(
            draws, not draws or not any(differing_images(logits, self._logits(self.images)) for _ in range(4))
        )
        self._batches(noise)
        if needs_gradient:
            self._gradient()
        return noise

    def call(self, images: Tensor) -> Tensor:
        """The function, with its faults named."""
        try:
            found = self.function(images)
        except (RuntimeError, ValueError, TypeError, IndexError, AssertionError) as error:
            shape = [len(images), *getattr(self.function, "shape", images.shape[1:])]  # As `Foreign` passes them on.
            raise self.refusal(f"fails on images {shape}: {error}", self.advice) from error
        if not isinstance(found, Tensor) or found.dim() != 2 or len(found) != len(images) or found.shape[1] < 2:
            what = list(found.shape) if isinstance(found, Tensor) else f"a {type(found).__name__}"
            raise self.refusal(
                f"should map {len(images)} images to logits [{len(images)}, classes] with two or more classes, not to "
                f"{what}. Wrap it in a module or a function that returns just those.",
                self.advice,
            )
        return found

    def no_probabilities(self) -> None:
        """Its last operations show them whatever the weights, and its values do however they are computed."""
        _, outputs = self._with_graph(torch.cat([self.images, self.dim]))
        if last := _squashed_by(outputs.grad_fn) or _squashed_like(outputs.detach(), 10 * self.rounding):
            raise self.refusal(
                f"returns probabilities, or something made from them, and not logits. Remove the {last} at its end: "
                "lipbnn applies a softmax itself, so the loss and the calibration would be wrong, and gradients weak."
            )

    def _batches(self, noise: Noise) -> None:
        both = torch.cat([self.dim, self.images])

        @cache
        def first(seed: int) -> Tensor:
            return self._logits(both, seed)[:IMAGES]

        def among_others(seed: int) -> Tensor:
            return self._logits(torch.cat([self.dim, self.dim]), seed)[:IMAGES]

        def in_other_places(seed: int) -> Tensor:
            return self._logits(both.flip(0), seed).flip(0)[:IMAGES]

        def in_small_batches(seed: int) -> Tensor:
            return torch.cat([self._logits(part, seed) for part in self.dim.split([1, 1, 3, 3])])

        def differs(other: Callable[[int], Tensor], tolerance: float) -> bool:
            if differing_images(first(0), other(0), tolerance) <= 1:  # One may lie on a step of the function.
                return False
            if not noise.draws:
                return True
            gaps = torch.stack([*map(first, range(DRAWS))]) - torch.stack([*map(other, range(DRAWS))])
            allowed = STANDARD_ERRORS * gaps.std(0) / sqrt(DRAWS) + tolerance * first(0).abs().max()
            return bool((gaps.mean(0).abs() > allowed).any())

        if noise.repeats:
            by_company = bool(differing_images(first(0), among_others(0), self.rounding))
            by_company |= differs(in_small_batches, max(SIMILAR, 10 * self.rounding))
        else:
            by_company = differs(among_others, self.rounding)
        if by_company or differs(in_other_places, 10 * self.rounding):
            raise self.refusal(
                "gives an image other logits in another batch, or in another place there, so every result would depend "
                "on how the images are batched. Take no statistics over dimension 0, let batch norm keep running ones "
                "in a layer of its own, and give every image to every member of an ensemble.",
                self.advice,
            )

    def _gradient(self) -> None:
        inputs, outputs = self._with_graph(self.images)
        direction = torch.randn(outputs.shape, generator=generator(0, "checks")).to(outputs)
        found = torch.autograd.grad(outputs, inputs, direction, allow_unused=True)[0] if outputs.requires_grad else None
        if found is None:
            raise self.refusal(
                "has no gradient with respect to its images, which the attacks follow. Remove `detach` or `no_grad` "
                "from `forward`, and freeze layers with `requires_grad_(False)`."
            )
        if not (found.isfinite().all() and found.any()):
            self.warn(
                "has gradients with respect to its images that are zero or not finite, so gradient attacks overstate "
                "its robustness. Trust only `adaptive`, and see its masking checks."
            )

    @torch.enable_grad()
    def _with_graph(self, images: Tensor) -> tuple[Tensor, Tensor]:
        inputs = images.clone().requires_grad_()
        with seeded_globally(0, "trial", device=images.device):
            return inputs, self.call(inputs.clone())

    def _logits(self, images: Tensor, seed: int = 0) -> Tensor:
        return seeded_call(self.call, images, seed)

    def refusal(self, problem: str, advice: str = "") -> LipbnnError:
        return LipbnnError(f"{self.name} {problem} {advice}".rstrip())

    def warn(self, remark: str) -> None:
        logging.getLogger(__name__).warning("%s %s", self.name, remark)


def _squashed_by(node: Node | None) -> str | None:
    """The function that every path back from this operation meets first, if that is a softmax or a sigmoid."""
    if node is None:
        return None
    earlier = [source for source, _ in node.next_functions if source is not None]
    kind, *kinds = (one.name().partition("Backward")[0] for one in (node, *earlier))
    if kind in ("Softmax", "Sigmoid"):
        return kind.lower()
    if (kind, kinds) in (("Div", ["Exp", "Sum"]), ("Exp", ["LogSoftmax"])):
        return "softmax"
    if kind == "Log" and kinds == ["Softmax"]:
        return _squashed_by(earlier[0].next_functions[0][0])
    found = None
    # Only a mean over members: any other sum may be a linear layer that is written by hand.
    if kind in KEEP_PROBABILITIES or (kind in ("Mean", "Sum") and kinds in (["Stack"], ["Softmax"])):
        for source in earlier:
            if not (found := _squashed_by(source)):
                break
    return found


def _squashed_like(outputs: Tensor, rounding: float) -> str | None:
    """The function that these values betray."""
    sums, above_least = outputs.sum(1), outputs - outputs.amin(1, keepdim=True)
    varies = (outputs.amax(0) - outputs.amin(0)).max()
    has_one_sum = ((sums - 1).abs() < 1e-2).all() or sums.max() - sums.min() < rounding * varies
    if (outputs >= 0).all() and has_one_sum:
        return "softmax"
    if (above_least.amax(1) > 0.99).sum() > 2:  # Some are sure of their class, and none is surer than a probability.
        if (above_least.sum(1) < 1 + rounding).all():
            return "softmax"
        if ((outputs >= 0) & (outputs <= 1)).all():
            return "sigmoid"
    return None
