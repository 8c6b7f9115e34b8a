"""`lipbnn.certify`: proofs and counterexamples for a user's own model, in one call."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import pandas as pd
from torch import Tensor
from tqdm import tqdm

from lipbnn.bounds.predictive.draws import Draws
from lipbnn.errors import LipbnnError
from lipbnn.evaluation.answers import ANSWERS, fixed_answers, predictive_answers
from lipbnn.evaluation.arguments import (
    Array,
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
from lipbnn.evaluation.foreign import members_of
from lipbnn.model.network import Network
from lipbnn.model.noisy import OwnNoise, Seeded
from lipbnn.model.posterior import Posterior, Samples
from lipbnn.model.seeding import generator
from lipbnn.model.stored import Predictor, TrainedModel
from lipbnn.settings.bounds import PredictiveSettings

NODES = 10_000
"""About ten seconds for an image that stays undecided, on a small convolutional network."""
WORDS = {answer: word for word, answer in ANSWERS.items()}


def certify(
    model: Model,
    images: Array,
    labels: Labels,
    epsilon: Radii = 0.1,
    norm: str | float = "inf",
    *,
    error: float = 0.001,
    draws: int | None = None,
    nodes: int = NODES,
    seed: int = 0,
    progress: bool = True,
) -> pd.DataFrame:
    """Decide for each image whether any change of at most `epsilon` within [0, 1] makes the model lose its label.

    For one network, or a list whose probabilities are averaged, an answer is certain. For a model that draws noise, it
    is about the exact mean of the probabilities over that noise. No file is written, and the model is left as it was.

    Args:
        model: As for `audit`, or a `predictor` of what `load` returns. It is taken in the mode that it is in.
        error: The most probability that any of an image's answers is wrong, for a model that draws noise.
        draws: The most draws behind a proof for one image and radius. By default, 100 to 10,000 by the model's size.
        nodes: The budget for branching on one image and radius, for a model that draws no noise.
        seed: Decides every random draw. The caller's random state is left as it was.

    Returns:
        One row for each radius and image, with the columns `image`, `epsilon` and `answer`: `safe`, `broken` or
        `undecided`. An image that is misclassified as it stands is broken.
    """
    with user_call():
        inputs = unit_inputs(images, labels)
        radii, checked_norm = checked_radii(epsilon, norm, inputs)
        with naming_the_argument():
            given = {"error": plain(error), "draws": plain(draws), "nodes": plain(nodes)}
            settings = PredictiveSettings(epsilon=radii, norm=checked_norm, **given)
        if not isinstance(seed := plain(seed), int):
            raise LipbnnError(f"seed should be a whole number, not {seed!r}.")
        with (
            traceable(model, inputs, seed) as (posterior, moved),
            tqdm(desc="certifying", total=len(radii) * len(inputs.labels), unit="image", disable=not progress) as bar,
        ):
            _require_like_members(posterior, moved.images)
            random = generator(seed, "certify", device=moved.images.device)
            task = moved.images, moved.labels, settings, random, bar.update
            if isinstance(model, Predictor):
                answers = fixed_answers(posterior.draw(len(model.weights), random), model.average, *task)
            else:
                answers = predictive_answers(posterior, *task)
    index = pd.MultiIndex.from_product([radii, range(len(inputs.labels))], names=["epsilon", "image"])
    words = [WORDS[answer] for answer in answers.flatten().tolist()]
    return index.to_frame(index=False)[["image", "epsilon"]].assign(answer=words)


def unit_inputs(images: Array, labels: Labels) -> Inputs:
    """The bounds know only inputs in [0, 1]."""
    inputs = checked_inputs(images, labels, bounds=None)
    least, most = inputs.given.min(), inputs.given.max()
    if least < 0 or most > 1:
        raise LipbnnError(
            f"images should lie in [0, 1], but range from {least:.4g} to {most:.4g}. Scale them to that range, and "
            "put any normalisation into the model, as in `lambda x: model((x - mean) / std)`."
        )
    return replace(inputs, bounds=None)


@contextmanager
def traceable(model: Model, inputs: Inputs, seed: int = 0) -> Iterator[tuple[Posterior, Inputs]]:
    """As `checked_model`. A predictor becomes the pool of its draws."""
    if isinstance(model, Predictor):
        model = TrainedModel(Samples(model.network, model.weights, chains=len(model.weights)), ())
    with checked_model(model, inputs, seed) as (posterior, moved):
        for member in members_of(posterior):
            member.make_traceable()
        yield posterior, moved


def _require_like_members(posterior: Posterior, images: Tensor) -> None:
    """A draw of a list with noise chooses a member, so the first draws need not show that another will not fit."""
    members, structures = members_of(posterior), []
    if posterior.size or len(members) < 2:
        return
    for index, member in enumerate(members):
        alone = Network(Seeded(member), posterior.network.shape, member.classes).to(images.device)
        alone.takes_one_image = posterior.network.takes_one_image
        structures.append(Draws(OwnNoise(alone), images, generator(0, "members", device=images.device)).structure())
        if structures[-1] != structures[0]:
            raise LipbnnError(
                f"Members 0 and {index} of the model have different layers, or noise in different places. If any "
                "member draws noise, a proof needs all to differ in their numbers only. Certify each by itself: where "
                "all are safe, so is the list."
            )
