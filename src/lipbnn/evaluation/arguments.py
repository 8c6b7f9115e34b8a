"""The arguments that the calls on a user's own model share, checked before any costly work."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from math import inf
from typing import Any, Self

import numpy as np
import torch
from pydantic import ValidationError
from torch import Tensor, nn

from lipbnn.attacks.balls import Box
from lipbnn.errors import LipbnnError
from lipbnn.evaluation.borrowed import Borrowed
from lipbnn.evaluation.foreign import Form, as_posterior, device_of
from lipbnn.model.device import as_in_a_job
from lipbnn.model.posterior import Posterior
from lipbnn.model.seeding import seeded_globally
from lipbnn.model.stored import TrainedModel
from lipbnn.origin import taking_notes
from lipbnn.settings.attack import AttackSettings, Norm

Member = nn.Module | Callable[[Tensor], Tensor]
Model = Member | Sequence[Member] | TrainedModel
Array = Tensor | np.ndarray
Labels = Array | Sequence[int]
Radii = float | str | Sequence[float | str] | Array
Limit = float | Sequence[float] | Array | None
Bounds = tuple[Limit, Limit] | None

ROUNDING = 1e-6
"""By this share of the largest input, one may lie beyond bounds that were computed with other rounding."""
RESOLVED = 10
"""A radius must span so many steps of float32."""


@dataclass(frozen=True)
class Inputs:
    """Copies of a user's data, in the form that lipbnn computes on."""

    images: Tensor
    """float32, N×C×H×W, in their own units."""
    labels: Tensor
    given: Tensor
    """The images in their own shape and type, on their own device."""
    bounds: Box | None
    """float64, C×H×W, on the CPU. None stands for [0, 1]."""

    def to(self, device: torch.device) -> Self:
        return replace(self, images=self.images.to(device), labels=self.labels.to(device))


@contextmanager
def user_call() -> Iterator[list[str]]:
    """Around a whole call: full precision, no gradients unless asked for, and a list that gathers the warnings."""
    logger = logging.getLogger("lipbnn")
    # Python prints a warning by itself only if no handler takes it, and `taking_notes` is one.
    handler = logging.NullHandler() if logging.getLogger().hasHandlers() else logging.StreamHandler()
    logger.addHandler(handler)
    try:
        with taking_notes() as notes, as_in_a_job(), torch.inference_mode(False), torch.no_grad():
            yield notes
    finally:
        logger.removeHandler(handler)


@contextmanager
def naming_the_argument() -> Iterator[None]:
    """For settings that are built from arguments of the same names."""
    try:
        yield
    except ValidationError as error:
        fault = error.errors()[0]
        problem = fault["msg"].removeprefix("Input ").removeprefix("Value error, ")
        raise LipbnnError(f"{fault['loc'][0]} {problem.partition(', unable')[0]}, not {fault['input']!r}.") from None


def plain(value: Any) -> Any:
    """Python's own numbers and lists, from arrays and tensors. A float32 0.1 is taken for 0.1."""
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    if not hasattr(value, "tolist"):
        return value
    array = np.asarray(value.detach().cpu() if isinstance(value, Tensor) else value)
    return (array.astype(str).astype(float) if array.dtype.kind == "f" else array).tolist()


def checked_inputs(images: Any, labels: Any, bounds: Any = (0, 1)) -> Inputs:
    given, y = _as_tensor(images, "images"), _as_tensor(labels, "labels")
    if given.dim() < 2 or not given.numel():
        raise LipbnnError(f"images should be a batch with one image or more, such as N×C×H×W, not {list(given.shape)}.")
    if not given.is_floating_point():
        raise LipbnnError(f"images should be floats, not {given.dtype}. Divide 8-bit images by 255.")
    x = given.float().reshape(len(given), -1, *(1, *given.shape[1:])[-2:])
    box = _checked_bounds(bounds, given, x.shape[1:])
    if y.shape != x.shape[:1]:
        raise LipbnnError(
            f"labels should have one class for each of the {len(x)} images, not the shape {list(y.shape)}."
        )
    if (y != y.long()).any() or y.min() < 0:
        raise LipbnnError("labels should be whole numbers that count the classes from 0.")
    return Inputs(x, y.long(), given, box)


def checked_radii(epsilon: Any, norm: Any, inputs: Inputs) -> tuple[tuple[float, ...], Norm]:
    """The distinct radii in rising order, and the norm as `"inf"` or `2`."""
    with naming_the_argument():
        threat = AttackSettings.model_validate({"method": "adaptive", "epsilon": plain(epsilon), "norm": norm})
    box, largest = inputs.bounds, threat.epsilon[-1]
    widths = box.upper - box.lower if box else torch.ones(inputs.images.shape[1:], dtype=torch.float64)
    if largest > (most := (widths.norm() if threat.norm == 2 else widths.max()).item()):
        cause = "which spans the bounds" if box else f"as images lie in [0, 1]. For grey levels, write {largest:g}/255"
        raise LipbnnError(f"epsilon should be at most {most:.4g}, {cause}.")
    if box and (movable := inputs.images.abs().amax(0).cpu()[widths > 0]).numel():
        least = RESOLVED * torch.finfo(torch.float32).eps * movable.max().item()
        if lost := [radius for radius in threat.epsilon if 0 < radius < least]:
            raise LipbnnError(
                f"epsilon {lost[0]:g} is lost to float32's rounding beside inputs as large as {movable.max():.4g}. "
                "Pass standardised inputs, and undo that within the model."
            )
    return threat.epsilon, threat.norm


def checked_members(model: Any) -> list[Member]:
    """The modules and functions whose probabilities are averaged."""
    members = list(model) if isinstance(model, list | tuple) or type(model) is nn.ModuleList else [model]
    wrong = [one for one in members if not callable(one) or isinstance(one, type)]
    if wrong or not members:
        found = type(wrong[0]).__name__ if wrong else "an empty list"
        raise LipbnnError(
            "model should be a torch module, a function from images to logits, a list of these, or what lipbnn.load "
            f"returns, not {'a class' if found == 'type' else found}."
        )
    return members


@contextmanager
def checked_model(
    model: Any, inputs: Inputs, seed: int = 0, fixed_draws: bool = False
) -> Iterator[tuple[Posterior, Inputs]]:
    """The model as a posterior, and the inputs on its device. Afterwards, the model and the random state are as before.

    `fixed_draws` makes each draw of a model's own noise a fixed function, as `knows: samples` needs.
    """
    members = [model.posterior.network] if isinstance(model, TrainedModel) else checked_members(model)
    device = device_of([one for one in members if isinstance(one, nn.Module)], inputs.images.device)
    inputs = inputs.to(device)
    posterior: Posterior
    with seeded_globally(seed, "audit", device=device), Borrowed() as borrowed:
        if isinstance(model, TrainedModel):
            posterior = deepcopy(model.posterior).to(device)
            if inputs.images.shape[1:] != (shape := posterior.network.shape):
                raise LipbnnError(f"The model takes images {list(shape)}, not {list(inputs.given.shape[1:])}.")
            if inputs.images.min() < 0 or inputs.images.max() > 1:
                raise LipbnnError("A model from lipbnn.load takes images in [0, 1], whatever their bounds. Scale them.")
        else:
            form = Form(inputs.given.shape[1:], inputs.given.dtype, inputs.given.device, inputs.bounds)
            posterior = as_posterior(members, inputs.images, form, borrowed, fixed_draws)
        if (largest := int(inputs.labels.max())) >= (classes := posterior.network.classes):
            raise LipbnnError(f"labels go up to {largest}, but the model has {classes} classes, which count from 0.")
        yield posterior, inputs


def _checked_bounds(bounds: Any, given: Tensor, shape: Sequence[int]) -> Box | None:
    try:
        low, high = (None, None) if bounds is None else bounds
    except (TypeError, ValueError):
        raise LipbnnError("bounds should be a pair (lower, upper), or None for inputs that have none.") from None
    lower, upper = _as_limit(low, -inf, given), _as_limit(high, inf, given)
    if not (lower <= upper).all():
        raise LipbnnError("bounds should be (lower, upper), with no NaN and no lower bound above its upper one.")
    least, most = given.amin(0).cpu().double(), given.amax(0).cpu().double()
    if (lower == 0).all() and (upper == 1).all():
        if not ((least >= 0) & (most <= 1)).all():
            raise LipbnnError(
                f"images should lie in [0, 1], but range from {least.min():.4g} to {most.max():.4g}. Pass them "
                "unnormalised, or give their `bounds=(lower, upper)`. ε is measured on the scale that you pass."
            )
        return None
    if not given.float().isfinite().all():
        raise LipbnnError("images should be finite numbers that float32 can hold. Fill in any missing values.")
    slack = max(ROUNDING, torch.finfo(given.dtype).eps) * torch.maximum(least.abs(), most.abs())
    if len(outside := ((least < lower - slack) | (most > upper + slack)).nonzero()):
        place = tuple(outside[0].tolist())
        raise LipbnnError(
            f"images should lie within their bounds, but at {list(place)} they range from {least[place]:.7g} to "
            f"{most[place]:.7g}, and the bounds from {lower[place]:.7g} to {upper[place]:.7g}."
        )
    return Box(lower.minimum(least).reshape(shape), upper.maximum(most).reshape(shape))


def _as_limit(values: Any, absent: float, given: Tensor) -> Tensor:
    """In the shape of one input. None is no limit, also for one feature of a list."""
    if isinstance(values, list | tuple):
        values = [absent if value is None else value for value in values]
    limit = _as_tensor(absent if values is None else values, "bounds").cpu().double()
    try:
        return limit.expand(1, *given.shape[1:])[0]
    except RuntimeError:
        raise LipbnnError(
            f"bounds should be numbers, or arrays that broadcast to one image {list(given.shape[1:])}, not "
            f"{list(limit.shape)}. Give each channel's as C×1×1."
        ) from None


def _as_tensor(values: Any, name: str) -> Tensor:
    try:
        return values.detach().clone() if isinstance(values, Tensor) else torch.from_numpy(np.array(values))
    except (TypeError, ValueError) as error:
        raise LipbnnError(f"{name} should be a tensor or an array of numbers, not {type(values).__name__}.") from error
