"""Robust accuracy and robustness radii from both sides, for the mean of the logits of a fixed set of samples."""

import torch
from torch import Tensor

from lipbnn.attacks.catalogue import run_attack
from lipbnn.errors import LipbnnError
from lipbnn.evaluation.record import Record, Subject
from lipbnn.lipschitz.averages import mean_logits
from lipbnn.lipschitz.layers import require_boundable
from lipbnn.model.posterior import Ensemble, FixedPredictor
from lipbnn.settings.attack import Attack, AttackSettings, PredictionSettings
from lipbnn.settings.evaluation import CertificateEvaluation
from lipbnn.verification.crown import multiplications
from lipbnn.verification.radius import attacked_radii, certified_radii, label_lead

MOST_MULTIPLICATIONS = 1e10
"""Per image and radius, over all samples."""


def evaluate(subject: Subject, evaluation: CertificateEvaluation) -> Record:
    settings = evaluation.certificate
    samples = subject.posterior.count(settings.samples)
    _check(subject, samples)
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
            record.add(f"{metric}_accuracy", holds.double().mean(), epsilon=epsilon, clip=True, **tags)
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


def _check(subject: Subject, samples: int) -> None:
    network, name = subject.posterior.network, subject.run.model.name
    require_boundable(network, name, "certificate")
    cost = multiplications(network)
    if samples * cost > MOST_MULTIPLICATIONS:
        affordable = int(MOST_MULTIPLICATIONS // cost)
        remedy = f"Set certificate.samples to {affordable} or less" if affordable else "Use narrower layers"
        raise LipbnnError(
            f"The model {name} is too large to certify with {samples} samples: that takes {samples * cost:.1e} "
            f"multiplications per image and radius, and the limit is {MOST_MULTIPLICATIONS:.0e}. "
            f"{remedy}, or set `certificate: false`."
        )
