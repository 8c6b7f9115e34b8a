"""Robust accuracy and robustness radii from both sides, for the mean of the logits of a fixed set of samples."""

import logging

import torch
from torch import Tensor

from lipbnn.attacks.catalogue import run_attack
from lipbnn.errors import LipbnnError
from lipbnn.evaluation.record import Record, Subject
from lipbnn.lipschitz.averages import mean_logits
from lipbnn.lipschitz.layers import activations, matrix_shapes, require_boundable
from lipbnn.model.network import Network
from lipbnn.model.posterior import Ensemble, FixedPredictor
from lipbnn.settings.attack import AttackSettings, PredictionSettings
from lipbnn.settings.bounds import CertificateSettings, too_large_to_certify
from lipbnn.settings.evaluation import CertificateEvaluation
from lipbnn.verification.exact import decide, leak
from lipbnn.verification.radius import attacked_radii, certified_radii, label_lead

THREAT = {"clip": True, "knows": "samples", "norm": "inf"}
PGD = ("pgd_sign", "pgd_gradient", "pgd_mean")


def check(network: Network, model: str, evaluation: CertificateEvaluation, samples: int | None = None) -> None:
    require_boundable(network, model, "certificate")
    if refusal := too_large_to_certify(model, matrix_shapes(network), samples or evaluation.certificate.samples):
        raise LipbnnError(refusal)
    curved = [activation for activation in activations(network) if leak(activation) is None]
    if evaluation.certificate.exact and curved:
        raise LipbnnError(
            f"`certificate.exact` branches on ReLU and LeakyReLU, and the model {model} has "
            f"{type(curved[0]).__name__}. Set `exact: false` for this model."
        )


def fixed_draws(subject: Subject, samples: int) -> Ensemble:
    return subject.posterior.draw(samples, subject.generator("fixed samples"))


def evaluate(subject: Subject, evaluation: CertificateEvaluation) -> Record:
    settings = evaluation.certificate
    samples = subject.posterior.count(settings.samples)
    check(subject.posterior.network, subject.run.model.name, evaluation, samples)
    images, labels = subject.x_test[: settings.images], subject.y_test[: settings.images]
    ensemble = fixed_draws(subject, samples)
    logits = mean_logits(ensemble, images)
    margin = label_lead(logits, labels)
    correct = margin > 0

    lower = certified_radii(ensemble, images, labels, settings.epsilon, bisect=settings.radius)
    if settings.radius:
        upper = attacked_radii(ensemble, images, labels, lower, subject.generator("certificate", "radius"))
    else:
        upper = torch.where(correct, torch.inf, torch.zeros_like(lower))
    for epsilon in settings.epsilon:
        if (undecided := (lower < epsilon) & (epsilon < upper)).any():
            generator = subject.generator("certificate", epsilon)
            found = _attack(ensemble, images[undecided], labels[undecided], epsilon, "adaptive", generator)
            upper[undecided] = upper[undecided].minimum(found)

    record = Record()
    tags = {"average": "logits", "samples": samples, "images": len(images)}
    record.add("certificate_clean_accuracy", correct, **tags)
    record.add("certificate_logit_margin", margin, **tags)

    def add_share(metric: str, holds: Tensor, epsilon: float, **variant: str) -> None:
        record.add(metric, holds, epsilon=epsilon, **THREAT, **tags, **variant)

    by_crown, by_attack, by_pgd = lower.clone(), upper.clone(), {}
    if settings.exact:
        for epsilon in settings.epsilon:
            generator = subject.generator("certificate", "pgd", epsilon)
            distances = [_attack(ensemble, images, labels, epsilon, name, generator) for name in PGD]
            by_pgd[epsilon] = min((found.isinf() & correct for found in distances), key=Tensor.count_nonzero)
            upper = torch.stack([upper, *distances]).amin(0)
        _branch(ensemble, images, labels, settings, lower, upper)
    for epsilon in settings.epsilon:
        certified, broken = correct & (lower >= epsilon), upper <= epsilon
        add_share("certified_accuracy", certified, epsilon)
        add_share("attacked_accuracy", ~broken, epsilon)
        if settings.exact:
            add_share("crown_accuracy", correct & (by_crown >= epsilon), epsilon)
            add_share("undecided_share", ~certified & ~broken, epsilon)
            for variant, left in (("adaptive", by_attack > epsilon), ("pgd", by_pgd[epsilon])):
                add_share("missed_share", left & broken, epsilon, variant=variant)
                add_share("missed_share_upper", left & ~certified, epsilon, variant=variant)
            record.add_images({"label": labels, "certified": certified.int(), "broken": broken.int()}, epsilon=epsilon)
    # A ball of radius 1 holds every image, so no larger radius says more.
    radii = {"radius_lower": lower.clamp(max=1), "radius_upper": upper.clamp(max=1)} if settings.radius else {}
    for metric, values in radii.items():
        record.add(metric, values, **tags)
    record.add_images({"label": labels, "prediction": logits.argmax(1), "logit_margin": margin, **radii})
    return record


def _branch(
    ensemble: Ensemble, images: Tensor, labels: Tensor, settings: CertificateSettings, lower: Tensor, upper: Tensor
) -> None:
    """Close in on each image's radii in place. After one radius stays open, the larger ones get no nodes."""
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        nodes = settings.nodes
        for epsilon in settings.epsilon:
            if lower[index] < epsilon < upper[index]:
                answer, used, found = decide(ensemble, image, label, epsilon, nodes)
                logging.getLogger(__name__).info("Image %d at %g is %s after %d nodes.", index, epsilon, answer, used)
                if found is not None:
                    upper[index] = (found.double() - image).abs().max().clamp(max=epsilon)
                elif answer == "safe":
                    lower[index] = epsilon
                else:
                    nodes = 0


def _attack(
    ensemble: Ensemble, images: Tensor, labels: Tensor, epsilon: float, method: str, generator: torch.Generator
) -> Tensor:
    """The distance at which each image was broken, or inf."""
    prediction = PredictionSettings(samples=len(ensemble), average="logits")
    (attack,) = AttackSettings(method=(method,), epsilon=(epsilon,)).resolve(prediction)
    found = run_attack(FixedPredictor(ensemble), images, labels, epsilon, attack, generator)
    distances = (found - images).abs().flatten(1).amax(1).double().clamp(max=epsilon)
    return torch.where(label_lead(mean_logits(ensemble, found), labels) <= 0, distances, torch.inf)
