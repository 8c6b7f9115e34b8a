"""Scores a run on its clean test images and under each attack, with samples that the attack has not seen."""

import logging
from base64 import b64encode
from collections import defaultdict
from functools import cache
from typing import Any

import torch
from torch import Tensor

from lipbnn.attacks.catalogue import run_attack
from lipbnn.attacks.masking import check_masking
from lipbnn.evaluation.record import Record, Subject
from lipbnn.evaluation.scores import Scored, score, top_two_gap
from lipbnn.model.posterior import Posterior
from lipbnn.model.priors import make_prior
from lipbnn.settings.attack import Attack, PredictionSettings
from lipbnn.settings.evaluation import MASKING_IMAGES, TRAIN_IMAGES, AttackEvaluation
from lipbnn.settings.run import short_name

EXAMPLES = 6

Row = dict[str, Any]


def evaluate(subject: Subject, evaluation: AttackEvaluation) -> Record:
    record, evaluation = Record(), _within_reach(evaluation, subject.posterior)
    clean = cache(lambda prediction: _score(subject, subject.x_test, subject.y_test, prediction))
    _add_clean(record, subject, clean(evaluation.prediction), evaluation.prediction)
    if any(attack.per_image for attack in evaluation.attacks):
        record.add_images(clean(evaluation.prediction).columns())

    rivals: dict[tuple[float, bool, PredictionSettings], list[list[Row]]] = defaultdict(list)
    for attack in evaluation.attacks:
        for epsilon in attack.epsilon:
            rows = _add_attack(record, subject, clean(attack.prediction), attack, epsilon)
            rivals[epsilon, attack.clip, attack.prediction].append(rows)
    for attacks in rivals.values():
        record.metrics += [{**row, "attack": "strongest", "variant": row["attack"]} for row in strongest(attacks)]
    return record


def strongest(attacks: list[list[Row]]) -> list[Row]:
    """Among attacks under one threat model, the rows of that with the lowest accuracy, or else the highest loss.

    The adaptive attack stops at a misclassified image, so it competes for the accuracy alone if it has any rival.
    """

    def weakness(rows: list[Row]) -> tuple[float, float]:
        values = {row["metric"]: row["value"] for row in rows}
        return values["adversarial_accuracy"], -values["adversarial_loss"]

    accuracy, *_ = min(attacks, key=weakness)
    _, *others = min([rows for rows in attacks if rows[0]["attack"] != "adaptive"] or attacks, key=weakness)
    return [accuracy, *others]


def _within_reach(evaluation: AttackEvaluation, posterior: Posterior) -> AttackEvaluation:
    """The evaluation with the numbers of samples that the posterior has, and the attacks that apply to it."""
    warn = logging.getLogger(__name__).warning

    def limited(prediction: PredictionSettings) -> PredictionSettings:
        return prediction.model_copy(update={"samples": posterior.count(prediction.samples)})

    attacks = []
    for attack in evaluation.attacks:
        if attack.gradient == "mean_network" and attack.method != "adaptive" and not posterior.has_mean_network:
            warn("%s is left out: it attacks the mean network, and this posterior has none.", short_name(attack.method))
        else:
            attacks.append(attack.model_copy(update={"prediction": limited(attack.prediction)}))
    if attacks and posterior.size:
        warn("The posterior has only %d draws, so the attacks saw those that score them.", posterior.size)
    return evaluation.model_copy(update={"prediction": limited(evaluation.prediction), "attacks": tuple(attacks)})


def _score(subject: Subject, images: Tensor, labels: Tensor, prediction: PredictionSettings) -> Scored:
    # Clean and attacked images meet the same samples, so that net accuracy counts no flips from sampling noise.
    return score(subject.posterior, images, labels, prediction, subject.generator("prediction"))


def _add_clean(record: Record, subject: Subject, test: Scored, prediction: PredictionSettings) -> None:
    posterior = subject.posterior
    train = _score(subject, subject.x_train[:TRAIN_IMAGES], subject.y_train[:TRAIN_IMAGES], prediction)
    expected_nll = train.expected_losses.mean()
    kl = posterior.kl(make_prior(subject.run), subject.generator("elbo"))
    tags = {"average": prediction.average, "samples": prediction.samples}
    record.add("train_accuracy", train.agreement(train.labels), images=len(train.labels), **tags)
    if kl is not None:
        record.add("negative_elbo", expected_nll + kl / len(subject.y_train), images=len(train.labels), **tags)
    scores: dict[str, float | Tensor] = {
        "clean_accuracy": test.agreement(test.labels),
        "nll": test.losses.mean(),
        **test.confidence(),
        "margin": top_two_gap(test.probabilities).mean(),
        "logit_margin": top_two_gap(test.mean_logits).mean(),
    }
    for metric, value in scores.items():
        record.add(metric, value, images=len(test.labels), **tags)


def _add_attack(record: Record, subject: Subject, clean: Scored, attack: Attack, epsilon: float) -> list[Row]:
    """Run one attack at one radius, and return the rows of its scores."""
    name = short_name(attack.method)
    target = (subject.posterior, subject.x_test, subject.y_test, epsilon, attack)
    images = run_attack(*target, subject.generator("attack", name, epsilon))
    scored = _score(subject, images, subject.y_test, attack.prediction)
    threat = {"attack": name, "epsilon": epsilon, "clip": attack.clip}
    tags: Row = {**threat, "gradient": attack.gradient, "steps": attack.steps, **attack.prediction.model_dump()}
    scores: dict[str, float | Tensor] = {
        "adversarial_accuracy": scored.agreement(scored.labels),
        "net_adversarial_accuracy": scored.agreement(clean.prediction),
        "adversarial_loss": scored.losses.mean(),
        **{f"adversarial_{key}": value for key, value in scored.confidence().items()},
    }
    for metric, value in scores.items():
        record.add(metric, value, images=len(images), **tags)
    rows = record.metrics[-len(scores) :]

    if attack.per_image:
        record.add_images(scored.columns(), name, epsilon, attack.clip)
    if epsilon == max(attack.epsilon):
        record.examples.append({**threat, **_examples(subject.x_test, images, clean, scored)})
    if attack.masking and epsilon:
        tags["images"] = min(MASKING_IMAGES, len(images))
        for check in check_masking(*target, subject.generator("masking", name, epsilon)):
            record.add("masking_gap", check.gap, variant=check.name, **tags)
            record.add("masking_flagged", check.flagged, variant=check.name, **tags)
    return rows


def _examples(images: Tensor, adversarial: Tensor, clean: Scored, scored: Scored) -> dict[str, Any]:
    def encode(pixels: Tensor) -> str:
        return b64encode(
            (pixels[:EXAMPLES].clamp(0, 1) * 255).round().to("cpu", torch.uint8).numpy().tobytes()
        ).decode()

    return {
        "shape": list(images[:EXAMPLES].shape),
        "label": clean.labels[:EXAMPLES].tolist(),
        "clean_prediction": clean.prediction[:EXAMPLES].tolist(),
        "prediction": scored.prediction[:EXAMPLES].tolist(),
        "clean": encode(images),
        "adversarial": encode(adversarial),
    }
