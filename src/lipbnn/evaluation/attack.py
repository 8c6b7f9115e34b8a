"""Scores a run on its clean test images and under each attack."""

from base64 import b64encode
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from lipbnn.attacks.masking import check_masking
from lipbnn.evaluation.measures import measure
from lipbnn.evaluation.record import Record, Subject
from lipbnn.evaluation.scores import Scored, score, top_two_gap
from lipbnn.evaluation.threats import Contest, contests
from lipbnn.model.priors import has_prior, make_prior
from lipbnn.outcomes import unpack
from lipbnn.settings.attack import PredictionSettings
from lipbnn.settings.evaluation import MASKING_IMAGES, TRAIN_IMAGES, AttackEvaluation
from lipbnn.settings.metrics import Measure

EXAMPLES = 6
AREA_RADII = 3
"""An attack with so many radii above 0, or more, gets the area under its curve."""

Row = dict[str, Any]


def evaluate(subject: Subject, evaluation: AttackEvaluation) -> Record:
    record, prediction = Record(), evaluation.for_pool(subject.posterior.size).prediction
    _add_training(record, subject, prediction)
    test = add_clean(record, subject, prediction)
    if any(attack.per_image for attack in evaluation.attacks):
        record.add_images(test.columns())

    rivals: dict[tuple[Any, ...], list[list[Row]]] = defaultdict(list)
    for contest in contests(subject, evaluation.attacks):
        is_same = contest.scorer is subject.posterior and contest.attack.prediction == prediction
        clean = test if is_same else contest.score(subject.x_test)
        curve = {0.0: clean.prediction == clean.labels}
        for epsilon in contest.attack.epsilon:
            rows = add_attack(record, contest, epsilon, clean, contest.attacked(epsilon), evaluation.metrics)
            rivals[contest.attack.threat(epsilon)].append(rows)
            curve[epsilon] = torch.tensor(unpack(rows[0]["outcomes"]), device=clean.labels.device)
            if contest.attack.masking and epsilon:
                add_masking(record, contest, epsilon)
        if len(curve) > AREA_RADII:
            record.add("adversarial_area", area(curve), **contest.tags(max(curve)))
    for attacks in rivals.values():
        record.metrics += [{**row, "attack": "strongest", "variant": row["attack"]} for row in strongest(attacks)]
    return record


def area(curve: dict[float, Tensor]) -> Tensor:
    """Each image's accuracy, averaged over ε from 0 to the largest radius by the trapezoid rule."""
    correct = torch.stack([outcome.double() for outcome in curve.values()])
    return torch.trapezoid(correct, correct.new_tensor(list(curve)), dim=0) / max(curve)


def strongest(attacks: list[list[Row]]) -> list[Row]:
    """Among attacks under one threat model, the rows of that with the lowest accuracy, or else the highest loss.

    The adaptive attack stops at a misclassified image, so it competes for the accuracy alone if it has any rival.
    One-step attacks are too easily masked to earn the name by themselves.
    """
    if all(rows[0]["steps"] == 1 for rows in attacks):
        return []

    def weakness(rows: list[Row]) -> tuple[float, float]:
        values = {row["metric"]: row["value"] for row in rows}
        return values["adversarial_accuracy"], -values["adversarial_loss"]

    accuracy, *_ = min(attacks, key=weakness)
    _, *others = min([rows for rows in attacks if rows[0]["attack"] != "adaptive"] or attacks, key=weakness)
    return [accuracy, *others]


def _score(subject: Subject, images: Tensor, labels: Tensor, prediction: PredictionSettings) -> Scored:
    return score(subject.posterior, images, labels, prediction, subject.generator("prediction"))


def _add_training(record: Record, subject: Subject, prediction: PredictionSettings) -> None:
    posterior = subject.posterior
    train = _score(subject, subject.x_train[:TRAIN_IMAGES], subject.y_train[:TRAIN_IMAGES], prediction)
    expected_nll = train.expected_losses.mean()
    kl = posterior.kl(make_prior(subject.run), subject.generator("elbo")) if has_prior(subject.run) else None
    tags = prediction.tags
    record.add("train_accuracy", train.agreement(train.labels), images=len(train.labels), **tags)
    if kl is not None:
        record.add("negative_elbo", expected_nll + kl / len(subject.y_train), images=len(train.labels), **tags)


def add_clean(record: Record, subject: Subject, prediction: PredictionSettings) -> Scored:
    test = _score(subject, subject.x_test, subject.y_test, prediction)
    scores: dict[str, float | Tensor] = {
        "clean_accuracy": test.prediction == test.labels,
        "nll": test.losses,
        **test.confidence(),
        "margin": top_two_gap(test.probabilities),
        "logit_margin": top_two_gap(test.mean_logits),
    }
    for metric, value in scores.items():
        record.add(metric, value, images=len(test.labels), **prediction.tags)
    return test


def add_attack(
    record: Record, contest: Contest, epsilon: float, clean: Scored, images: Tensor, own: Sequence[Measure] = ()
) -> list[Row]:
    """Score the images that an attack found at one radius, and return the rows of those scores."""
    subject, attack = contest.subject, contest.attack
    measured = measure(own, subject, contest.scorer, attack.prediction.samples, images)
    scored, threat, tags = contest.score(images), contest.threat(epsilon), contest.tags(epsilon)
    confidence = {key: values if attack.per_image else values.mean() for key, values in scored.confidence().items()}
    scores: dict[str, float | Tensor] = {
        "adversarial_accuracy": scored.prediction == scored.labels,
        "net_adversarial_accuracy": scored.prediction == clean.prediction,
        "adversarial_loss": scored.losses,
        **{f"adversarial_{key}": value for key, value in (confidence | measured).items()},
    }
    if attack.method == "adaptive":  # It leaves a misclassified image alone, which would count as unchanged.
        del scores["net_adversarial_accuracy"]
    for metric, value in scores.items():
        record.add(metric, value, **tags)
    rows = record.metrics[-len(scores) :]

    if attack.per_image:
        record.add_images(scored.columns(), **threat)
    if epsilon == max(attack.epsilon):
        record.examples.append({**threat, **_examples(subject.x_test, images, clean, scored)})
    return rows


def add_masking(record: Record, contest: Contest, epsilon: float) -> None:
    subject = contest.subject
    tags = contest.tags(epsilon) | {"images": min(MASKING_IMAGES, len(subject.y_test))}
    target = (contest.attacker, subject.x_test, subject.y_test, epsilon, contest.attack)
    for check in check_masking(*target, subject.generator("masking", contest.name, epsilon), contest.scorer):
        record.add("masking_gap", check.gap, variant=check.name, **tags)
        record.add("masking_flagged", check.flagged, variant=check.name, **tags)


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
