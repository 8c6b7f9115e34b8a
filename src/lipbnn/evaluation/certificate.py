"""Robust accuracy and robustness radii from both sides, for the mean of the logits of a fixed set of samples."""

import torch
from torch import Tensor

from lipbnn.attacks.catalogue import run_attack
from lipbnn.errors import LipbnnError
from lipbnn.evaluation.record import Record, Subject
from lipbnn.lipschitz.averages import mean_logits
from lipbnn.lipschitz.layers import matrix_shapes, require_boundable
from lipbnn.model.network import Network
from lipbnn.model.posterior import Ensemble, FixedPredictor
from lipbnn.settings.attack import Attack, AttackSettings, PredictionSettings
from lipbnn.settings.bounds import too_large_to_certify
from lipbnn.settings.evaluation import CertificateEvaluation
from lipbnn.verification.radius import attacked_radii, certified_radii, label_lead

THREAT = {"clip": True, "knows": "samples", "norm": "inf"}


def check(network: Network, model: str, evaluation: CertificateEvaluation, samples: int | None = None) -> None:
    require_boundable(network, model, "certificate")
    if refusal := too_large_to_certify(model, matrix_shapes(network), samples or evaluation.certificate.samples):
        raise LipbnnError(refusal)


def evaluate(subject: Subject, evaluation: CertificateEvaluation) -> Record:
    settings = evaluation.certificate
    samples = subject.posterior.count(settings.samples)
    check(subject.posterior.network, subject.run.model.name, evaluation, samples)
    images, labels = subject.x_test[: settings.images], subject.y_test[: settings.images]
    ensemble = subject.posterior.draw(samples, subject.generator("fixed samples"))
    logits = mean_logits(ensemble, images)
    margin = label_lead(logits, labels)
    correct = margin > 0

    lower = certified_radii(ensemble, images, labels, settings.epsilon, bisect=settings.radius)
    if settings.radius:
        upper = attacked_radii(ensemble, images, labels, lower, subject.generator("certificate", "radius"))
    else:
        upper = torch.where(correct, torch.inf, torch.zeros_like(lower))
    prediction = PredictionSettings(samples=samples, average="logits")
    (attack,) = AttackSettings(method=("adaptive",), epsilon=settings.epsilon).resolve(prediction)
    for epsilon in settings.epsilon:
        if (undecided := (lower < epsilon) & (epsilon < upper)).any():
            generator = subject.generator("certificate", epsilon)
            found = _attack(ensemble, images[undecided], labels[undecided], epsilon, attack, generator)
            upper[undecided] = upper[undecided].minimum(found)

    record = Record()
    tags = {"average": "logits", "samples": samples, "images": len(images)}
    record.add("certificate_clean_accuracy", correct.double().mean(), **tags)
    record.add("certificate_logit_margin", margin.mean(), **tags)
    for epsilon in settings.epsilon:
        for metric, holds in (("certified", correct & (lower >= epsilon)), ("attacked", upper > epsilon)):
            record.add(f"{metric}_accuracy", holds.double().mean(), epsilon=epsilon, **THREAT, **tags)
    # A ball of radius 1 holds every image, so no larger radius says more.
    radii = {"radius_lower": lower.clamp(max=1), "radius_upper": upper.clamp(max=1)} if settings.radius else {}
    for metric, values in radii.items():
        record.add(metric, values.mean(), **tags)
    record.add_images({"label": labels, "prediction": logits.argmax(1), "logit_margin": margin, **radii})
    return record


def _attack(
    ensemble: Ensemble, images: Tensor, labels: Tensor, epsilon: float, attack: Attack, generator: torch.Generator
) -> Tensor:
    """The distance at which each image was broken, or inf."""
    found = run_attack(FixedPredictor(ensemble), images, labels, epsilon, attack, generator)
    distances = (found - images).abs().flatten(1).amax(1).double().clamp(max=epsilon)
    return torch.where(label_lead(mean_logits(ensemble, found), labels) <= 0, distances, torch.inf)
