"""`lipbnn.audit` and `lipbnn.attack`: the evaluation that a study gives its runs, in one call on any model."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import pandas as pd
from torch import Tensor
from tqdm import tqdm

from lipbnn import columns
from lipbnn.attacks.adaptive import adaptive, phase_names
from lipbnn.attacks.balls import BoundedAttack, ball
from lipbnn.bounds.ball import rounded_towards
from lipbnn.errors import LipbnnError
from lipbnn.evaluation.arguments import (
    Array,
    Bounds,
    Inputs,
    Labels,
    Model,
    Radii,
    checked_inputs,
    checked_model,
    checked_radii,
    naming_the_argument,
    plain,
    user_call,
)
from lipbnn.evaluation.attack import add_attack, add_clean, add_masking
from lipbnn.evaluation.foreign import members_of
from lipbnn.evaluation.record import Record, Subject
from lipbnn.evaluation.slopes import add_jacobian
from lipbnn.evaluation.summary import masking_symptoms, summary
from lipbnn.evaluation.threats import Contest, contests
from lipbnn.settings.attack import Attack, AttackSettings, PredictionSettings
from lipbnn.settings.base import spell_radius
from lipbnn.settings.data import Source
from lipbnn.settings.evaluation import MASKING_IMAGES
from lipbnn.settings.run import RunSettings

log = logging.getLogger(__name__)

Begin = Callable[[float, str, int], None]
"""Announces a stage by its radius, its name and its number of images."""

ONE_NETWORK = {"steps": 100, "restarts": 5, "queries": 5000}
"""The budget for a single deterministic network, whose gradients cost a fraction of a posterior's."""


def audit(
    model: Model,
    images: Array,
    labels: Labels,
    epsilon: Radii = 0.1,
    norm: str | float = "inf",
    *,
    bounds: Bounds = (0, 1),
    knows: str | None = None,
    samples: int = 100,
    seed: int = 0,
    progress: bool = True,
) -> pd.DataFrame:
    """Accuracy and calibration, clean and under the adaptive attack; the Jacobian's norm; and the masking checks.

    Args:
        model: A module or a function that returns logits, and may draw its own noise in each call; a list of them,
            whose probabilities are averaged; or what `lipbnn.load` returns. It keeps the noise of the mode that it is
            in, while batch norm uses its running statistics. A module is copied, and a function is called as it is.
        images: Floats within `bounds`, one image or row of features per row, in the shape that the model takes.
        labels: Each image's class, counted from 0.
        epsilon: One radius or several, such as `0.1` or `"8/255"`, in the units of `images`.
        norm: `"inf"` or `2`.
        bounds: `(lower, upper)`, between which attacked images stay. Each is a number, an array that broadcasts to one
            image, or None for no limit.
        knows: `"samples"` if the attacker has the very draws that score the result, `"posterior"` if only others.
            By default `"samples"` for a finite set of networks, and `"posterior"` otherwise.
        samples: The most draws behind a prediction.
        seed: Decides every random draw. The caller's random state is left as it was.
        progress: Whether to show a progress bar and then the summary, both on standard error.

    Returns:
        One row per number, with the columns of `metrics.csv`. `.attrs["summary"]` holds the summary. Warnings are
        logged, and kept in `.attrs["notes"]`.
    """
    with user_call() as notes:
        inputs = checked_inputs(images, labels, bounds)
        planned = _planned(inputs, epsilon, norm, knows, samples)
        with _contest(model, inputs, planned, seed) as contest:
            record = _measure(contest, contest.subject.posterior.count(planned.prediction.samples), progress)
    place = {"experiment": "audit", "model": type(model).__name__, "seed": contest.subject.run.seed}
    rows = [place | row for row in record.metrics]
    frame = pd.DataFrame(rows, columns=["experiment", *columns.COORDINATES, *columns.METRICS])
    frame.attrs |= {"notes": notes, "summary": summary(record.metrics)}
    if progress:
        print(frame.attrs["summary"], file=sys.stderr)
    return frame


def attack(
    model: Model,
    images: Array,
    labels: Labels,
    epsilon: float | str = 0.1,
    norm: str | float = "inf",
    *,
    bounds: Bounds = (0, 1),
    knows: str | None = None,
    samples: int = 100,
    seed: int = 0,
    progress: bool = True,
) -> Array:
    """The adversarial images that `audit` scores when it is given the same arguments, for one radius.

    Returns:
        Each image's worst case, in the shape, type and units of `images`: a tensor on their device, or else an array.
        An image that is clearly misclassified already is returned as it is.
    """
    with user_call():
        inputs = checked_inputs(images, labels, bounds)
        planned = _planned(inputs, epsilon, norm, knows, samples)
        if len(planned.epsilon) > 1:
            raise LipbnnError(f"epsilon should be one radius, not {len(planned.epsilon)}. Call attack once for each.")
        with _contest(model, inputs, planned, seed) as contest, _progress(contest, 0, progress) as begin:
            found = _as_given(_attacked(contest, planned.epsilon[0], begin), inputs, planned)
    return found if isinstance(images, Tensor) else found.numpy()


def _planned(inputs: Inputs, epsilon: Radii, norm: str | float, knows: str | None, samples: int) -> Attack:
    radii, checked_norm = checked_radii(epsilon, norm, inputs)
    with naming_the_argument():
        given: dict[str, Any] = {"method": "adaptive", "epsilon": radii, "norm": checked_norm, "knows": knows or ()}
        (planned,) = AttackSettings(**given).resolve(PredictionSettings(samples=plain(samples)))
    if not (box := inputs.bounds):
        return planned
    clip = bool(box.lower.isfinite().any() or box.upper.isfinite().any())
    return BoundedAttack(**dict(planned) | {"clip": clip}, lower=box.lower, upper=box.upper)


@contextmanager
def _contest(model: Model, inputs: Inputs, planned: Attack, seed: int) -> Iterator[Contest]:
    with naming_the_argument():
        run = RunSettings(source=Source(name="audit", digest=""), seed=plain(seed))
    with checked_model(model, inputs, run.seed, fixed_draws=planned.knows == "samples") as (posterior, moved):
        x, y = moved.images, moved.labels
        planned = planned.model_copy(update=ONE_NETWORK if posterior.size == 1 else {})
        (contest,) = contests(Subject(run, posterior, x[:0], y[:0], x, y), [planned])
        yield contest


def _attacked(contest: Contest, epsilon: float, begin: Begin) -> Tensor:
    subject = contest.subject
    target = contest.attacker, subject.x_test, subject.y_test, epsilon, contest.attack
    return adaptive(*target, subject.generator("attack", contest.name, epsilon), partial(begin, epsilon))


def _measure(contest: Contest, samples: int, progress: bool) -> Record:
    record, subject = Record(), contest.subject
    with _progress(contest, 1, progress) as begin:
        test = add_clean(record, subject, PredictionSettings(samples=samples))
        if test.agreement(test.labels) < 1.5 / max(3, subject.posterior.network.classes):
            log.warning(
                "The model is right about as often as a guess. Does it expect normalised images, or other labels?"
            )
        if any(member.gives_logarithms for member in members_of(subject.posterior)):
            log.warning(
                "The model returns log-probabilities, so its jacobian_norm is that of the log-softmax, and does not "
                "compare with other models'. Remove the log-softmax to get the logits'."
            )
        add_jacobian(record, subject, samples)
        clean = test if contest.scorer is subject.posterior else contest.score(subject.x_test)
        for epsilon in contest.attack.epsilon:
            found = _attacked(contest, epsilon, begin)
            add_attack(record, contest, epsilon, clean, found)
            begin(epsilon, "masking checks", min(MASKING_IMAGES, len(found)))
            if epsilon:
                add_masking(record, contest, epsilon)
    if symptoms := masking_symptoms(record.metrics):
        log.warning("Gradients may be masked, so the accuracy under attack may be too high: %s.", symptoms)
    return record


@contextmanager
def _progress(contest: Contest, other_stages: int, shown: bool) -> Iterator[Begin]:
    """A bar over the attack's phases and `other_stages` more, at each radius."""
    stages = 1 + len(contest.attack.epsilon) * (len(phase_names(contest.attack)) + other_stages)
    layout = "{desc} {bar} {n}/{total} [{elapsed}]"
    with tqdm(desc="clean images", total=stages, disable=not shown, miniters=0, bar_format=layout) as bar:

        def begin(epsilon: float, stage: str, images: int) -> None:
            bar.set_description_str(f"ε = {spell_radius(epsilon)}, {stage} on {images} images", refresh=False)
            bar.update()

        def tick(*_: Any) -> None:
            bar.update(0)

        # The network is ours, not the user's. The hook keeps the clock running.
        contest.subject.posterior.network.register_forward_hook(tick)
        yield begin
        bar.set_description_str("done")
        bar.update(stages - bar.n)


def _as_given(found: Tensor, inputs: Inputs, settings: Attack) -> Tensor:
    """The same moves from the images as they were given, rounded towards those, so that none leaves the ball."""
    given = inputs.given.cpu().reshape(found.shape)
    start = given.double()
    moved = start + (found.cpu().double() - inputs.images.cpu())
    exact = ball(start, settings.epsilon[0], settings).project_(moved)
    return rounded_towards(exact, given).reshape(inputs.given.shape).to(inputs.given.device)
