"""How well uncertainty tells adversarial images, and those of another data set, from the clean test images."""

from collections import defaultdict
from typing import Any

import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor

from lipbnn.attacks.evasion import Evasion
from lipbnn.evaluation.record import Record, Subject
from lipbnn.evaluation.scores import Scored, score
from lipbnn.evaluation.threats import Contest, contests
from lipbnn.settings.attack import Entropy
from lipbnn.settings.evaluation import DetectionEvaluation

FALSE_ALARMS = 0.05


def evaluate(subject: Subject, evaluation: DetectionEvaluation) -> Record:
    record = Record()
    _add_clean(record, subject, evaluation)
    found: dict[tuple[Any, ...], list[Tensor]] = defaultdict(list)
    for contest in contests(subject, evaluation.attacks):
        clean = contest.score(subject.x_test)
        for epsilon in filter(None, contest.attack.epsilon):
            found[contest.attack.threat(epsilon)].append(images := contest.attacked(epsilon))
            attacked = contest.score(images)
            for entropy in _entropies(evaluation, contest.attack.prediction.samples):
                _add_attack(record, clean, attacked, entropy, contest.tags(epsilon))
    for contest in contests(subject, evaluation.evasive_attacks()):
        (epsilon,) = contest.attack.epsilon
        _add_evasion(record, contest, evaluation, found[contest.attack.threat(epsilon)])
    return record


def auroc(clean: Tensor, suspect: Tensor) -> float:
    """The probability that a suspect image is more uncertain than a clean one. A tie counts half."""
    is_suspect = [False] * len(clean) + [True] * len(suspect)
    return float(roc_auc_score(is_suspect, torch.cat([clean, suspect]).cpu().numpy()))


def threshold(clean: Tensor) -> Tensor:
    """At most `FALSE_ALARMS` of the clean images lie above it."""
    return clean.sort(descending=True).values[int(FALSE_ALARMS * len(clean))]


def _entropies(evaluation: DetectionEvaluation, samples: int) -> list[Entropy]:
    """One sample has no epistemic uncertainty."""
    return [entropy for entropy in evaluation.detection.uncertainty if entropy != "epistemic" or samples > 1]


def _add_clean(record: Record, subject: Subject, evaluation: DetectionEvaluation) -> None:
    prediction = evaluation.for_pool(subject.posterior.size).prediction

    def uncertainty(images: Tensor) -> dict[str, Tensor]:
        unused = images.new_zeros(len(images), dtype=torch.long)
        scored = score(subject.posterior, images, unused, prediction, subject.generator("prediction"))
        return scored.uncertainty._asdict()

    clean, tags = uncertainty(subject.x_test), {**prediction.model_dump(), "images": len(subject.x_test)}
    for entropy in evaluation.detection.uncertainty:
        record.add("detection_threshold", threshold(clean[entropy]), variant=entropy, **tags)
    for outliers in map(uncertainty, subject.other_images):
        for entropy in _entropies(evaluation, prediction.samples):
            record.add("outlier_auroc", auroc(clean[entropy], outliers[entropy]), variant=entropy, **tags)


def _add_evasion(record: Record, contest: Contest, evaluation: DetectionEvaluation, found: list[Tensor]) -> None:
    subject, attack, (epsilon,) = contest.subject, contest.attack, contest.attack.epsilon
    if entropies := _entropies(evaluation, attack.prediction.samples):
        generator, clean = subject.generator("evasion", epsilon), contest.score(subject.x_test)
        evasion = Evasion(contest.attacker, subject.x_test, subject.y_test, epsilon, attack, generator)
        for entropy in entropies:
            _add_attack(record, clean, contest.score(evasion.evade(entropy, found)), entropy, contest.tags(epsilon))


def _add_attack(record: Record, clean: Scored, attacked: Scored, entropy: Entropy, tags: dict[str, Any]) -> None:
    """Only an attack that changed a right answer is to be detected, so the AUROC needs the other two beside it."""
    before, after = (getattr(scored.uncertainty, entropy) for scored in (clean, attacked))
    is_right = attacked.prediction == attacked.labels
    fooled = (clean.prediction == clean.labels) & ~is_right
    record.add("fooled", fooled, variant=entropy, **tags)
    if fooled.any():
        record.add("detection_auroc", auroc(before, after[fooled]), variant=entropy, **tags)
    record.add("guarded_accuracy", is_right | (after > threshold(before)), variant=entropy, **tags)
