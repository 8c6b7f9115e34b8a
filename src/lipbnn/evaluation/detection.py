"""How well uncertainty tells adversarial images, and those of another data set, from the clean test images."""

from collections import defaultdict
from typing import Any, NamedTuple

import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor

from lipbnn.attacks.evasion import Evasion
from lipbnn.evaluation.record import Record, Subject
from lipbnn.evaluation.scores import tiles
from lipbnn.evaluation.threats import Contest, contests
from lipbnn.model.entropy import log_entropies
from lipbnn.model.posterior import Sampler
from lipbnn.settings.attack import Entropy, PredictionSettings
from lipbnn.settings.evaluation import DetectionEvaluation
from lipbnn.settings.metrics import spell_level

FALSE_ALARMS = 0.05
ROC_POINTS = (0, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1)
"""Rates of false alarms. All runs have the same, so that their curves can be averaged."""


class _Seen(NamedTuple):
    """What the predictor and the detectors make of some images."""

    is_right: Tensor
    doubts: dict[Entropy, Tensor]
    """Logarithms, since only the order counts, and a confident network's entropies underflow."""


def evaluate(subject: Subject, evaluation: DetectionEvaluation) -> Record:
    record = Record()
    _add_clean(record, subject, evaluation)
    found: dict[tuple[Any, ...], list[Tensor]] = defaultdict(list)
    for contest in contests(subject, evaluation.attacks):
        clean = _seen(contest, subject.x_test)
        for epsilon in filter(None, contest.attack.epsilon):
            found[contest.attack.threat(epsilon)].append(images := contest.attacked(epsilon))
            attacked = _seen(contest, images)
            for entropy in _entropies(evaluation, contest.attack.prediction.samples):
                _add_attack(record, clean, attacked, entropy, contest.tags(epsilon))
    for contest in contests(subject, evaluation.evasive_attacks()):
        (epsilon,) = contest.attack.epsilon
        _add_evasion(record, contest, evaluation, found[contest.attack.threat(epsilon)])
    return record


def auroc(clean: Tensor, suspect: Tensor) -> float:
    """The probability that a suspect image is more uncertain than a clean one. A tie counts half."""
    is_suspect = [False] * len(clean) + [True] * len(suspect)
    ranks = torch.cat([clean, suspect]).cpu().unique(return_inverse=True)[1]  # scikit-learn refuses −inf.
    return float(roc_auc_score(is_suspect, ranks.numpy()))


def threshold(clean: Tensor, false_alarms: float = FALSE_ALARMS) -> Tensor:
    """At most this share of the clean images lie above it."""
    return clean.sort(descending=True).values[int(round(false_alarms * len(clean), 6))]


def detection_rate(clean: Tensor, suspect: Tensor, false_alarms: float) -> float:
    """The largest share of the suspects that a threshold rejects with at most this share of the clean images."""
    return 1.0 if false_alarms == 1 else (suspect > threshold(clean, false_alarms)).double().mean().item()


def _add_roc(record: Record, area: str, clean: Tensor, suspect: Tensor, entropy: Entropy, tags: dict[str, Any]) -> None:
    record.add(area, auroc(clean, suspect), variant=entropy, **tags)
    for rate in ROC_POINTS:
        record.add(f"detection_rate_{entropy}", detection_rate(clean, suspect, rate), variant=spell_level(rate), **tags)


def _entropies(evaluation: DetectionEvaluation, samples: int) -> list[Entropy]:
    """One sample has no epistemic uncertainty."""
    return [entropy for entropy in evaluation.detection.uncertainty if entropy != "epistemic" or samples > 1]


def _doubts(
    subject: Subject, sampler: Sampler, prediction: PredictionSettings, images: Tensor
) -> dict[Entropy, Tensor]:
    logits = tiles(sampler, images, prediction, subject.generator("prediction"))
    return log_entropies(logits, images, sampler.network.classes, sampler.count(prediction.samples))


def _seen(contest: Contest, images: Tensor) -> _Seen:
    is_right = contest.score(images).prediction == contest.subject.y_test
    return _Seen(is_right, _doubts(contest.subject, contest.scorer, contest.attack.prediction, images))


def _add_clean(record: Record, subject: Subject, evaluation: DetectionEvaluation) -> None:
    prediction = evaluation.for_pool(subject.posterior.size).prediction
    clean, *others = (
        _doubts(subject, subject.posterior, prediction, x) for x in (subject.x_test, *subject.other_images)
    )
    tags = {**prediction.tags, "images": len(subject.x_test)}
    for entropy in evaluation.detection.uncertainty:
        record.add("detection_threshold", threshold(clean[entropy]).exp(), variant=entropy, **tags)
    for outliers in others:
        for entropy in _entropies(evaluation, prediction.samples):
            _add_roc(record, "outlier_auroc", clean[entropy], outliers[entropy], entropy, tags)


def _add_evasion(record: Record, contest: Contest, evaluation: DetectionEvaluation, found: list[Tensor]) -> None:
    subject, attack, (epsilon,) = contest.subject, contest.attack, contest.attack.epsilon
    if entropies := _entropies(evaluation, attack.prediction.samples):
        generator, clean = subject.generator("evasion", epsilon), _seen(contest, subject.x_test)
        evasion = Evasion(contest.attacker, subject.x_test, subject.y_test, epsilon, attack, generator)
        for entropy in entropies:
            _add_attack(record, clean, _seen(contest, evasion.evade(entropy, found)), entropy, contest.tags(epsilon))


def _add_attack(record: Record, clean: _Seen, attacked: _Seen, entropy: Entropy, tags: dict[str, Any]) -> None:
    """Only an attack that changed a right answer is to be detected, so the AUROC needs the other two beside it."""
    before, after = clean.doubts[entropy], attacked.doubts[entropy]
    fooled = clean.is_right & ~attacked.is_right
    record.add("fooled", fooled, variant=entropy, **tags)
    if fooled.any():
        _add_roc(record, "detection_auroc", before, after[fooled], entropy, tags)
    record.add("guarded_accuracy", attacked.is_right | (after > threshold(before)), variant=entropy, **tags)
