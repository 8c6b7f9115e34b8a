"""Accuracy, calibration and entropy on rotated and on noisy test images."""

from torch import Tensor
from torchvision.transforms.v2 import InterpolationMode
from torchvision.transforms.v2.functional import gaussian_noise, rotate

from lipbnn.evaluation.record import Record, Subject
from lipbnn.evaluation.scores import calibration_error, score
from lipbnn.model.seeding import seeded_globally
from lipbnn.settings.evaluation import ShiftEvaluation
from lipbnn.settings.metrics import spell_level


def evaluate(subject: Subject, evaluation: ShiftEvaluation) -> Record:
    """Every severity meets the same weight samples, which are those of `clean_accuracy`."""
    record, labels = Record(), subject.y_test
    prediction = evaluation.for_pool(subject.posterior.size).prediction
    for shift, severities in evaluation.shift.severities.items():
        for severity in severities:
            images = shifted(subject.x_test, shift, severity, subject.run.seed)
            scored = score(subject.posterior, images, labels, prediction, subject.generator("prediction"))
            scores = {
                "accuracy": scored.prediction == labels,
                "nll": scored.losses,
                "ece": calibration_error(scored.probabilities, labels),
                "entropy": scored.uncertainty.total,
            }
            tags = {"variant": spell_level(severity), "images": len(labels), **prediction.tags}
            for name, value in scores.items():
                record.add(f"shift_{shift}_{name}", value, **tags)
    return record


def shifted(images: Tensor, shift: str, severity: float, seed: int) -> Tensor:
    """Made on the CPU, so that all runs of a seed meet the same images, on any device."""
    if not severity:
        return images
    if shift == "rotation":
        return rotate(images.cpu(), severity, InterpolationMode.BILINEAR).clamp(0, 1).to(images.device)
    with seeded_globally(seed, "shift", shift):  # torchvision takes no generator.
        return gaussian_noise(images.cpu(), sigma=severity).to(images.device)
