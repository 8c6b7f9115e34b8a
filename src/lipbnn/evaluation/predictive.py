"""Encloses the robust accuracy of the exact posterior predictive (Blaas & Roberts, Definition 1)."""

from lipbnn.bounds.tracing import require_boundable
from lipbnn.evaluation.answers import BROKEN, SAFE, predictive_answers
from lipbnn.evaluation.record import Record, Subject
from lipbnn.model.network import Network
from lipbnn.settings.evaluation import PredictiveEvaluation


def check(network: Network, model: str, evaluation: PredictiveEvaluation) -> None:
    require_boundable(network, model, "predictive", leads_only=True)


def evaluate(subject: Subject, evaluation: PredictiveEvaluation) -> Record:
    settings, record = evaluation.predictive, Record()
    images, labels = subject.x_test[: settings.images], subject.y_test[: settings.images]
    answers = predictive_answers(subject.posterior, images, labels, settings, subject.generator("predictive"))
    tags = {"norm": settings.norm, "clip": True, "images": len(images), "average": "probabilities"}
    for epsilon, own in zip(settings.epsilon, answers, strict=True):
        for side, holds in (("certified", own == SAFE), ("attacked", own != BROKEN)):
            record.add(f"predictive_{side}_accuracy", holds, epsilon=epsilon, knows=None, samples=None, **tags)
    return record
