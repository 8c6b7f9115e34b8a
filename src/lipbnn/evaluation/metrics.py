"""A user's own metrics on the clean test images. They have a job to themselves, so a new one reruns no attack."""

from lipbnn.evaluation.measures import measure
from lipbnn.evaluation.record import Record, Subject
from lipbnn.settings.evaluation import MetricsEvaluation


def evaluate(subject: Subject, evaluation: MetricsEvaluation) -> Record:
    record, prediction = Record(), evaluation.for_pool(subject.posterior.size).prediction
    for name, value in measure(evaluation.metrics, subject, subject.posterior, prediction.samples).items():
        record.add(name, value, images=len(subject.y_test), **prediction.tags)
    return record
