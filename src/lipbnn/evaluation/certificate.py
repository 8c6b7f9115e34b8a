"""Robust accuracy and robustness radii from both sides, for the mean of the logits of a fixed set of samples."""

import logging

import torch
from torch import Tensor

from lipbnn.attacks.catalogue import run_attack
from lipbnn.attacks.nearest import attacked_radii
from lipbnn.bounds.activations import leak
from lipbnn.bounds.ball import Ball, diameter
from lipbnn.bounds.exact.search import decide
from lipbnn.bounds.graph import Graph
from lipbnn.bounds.lipschitz.averages import mean_logits
from lipbnn.bounds.radius import certified_radii, label_lead
from lipbnn.bounds.tracing import graph_of, require_boundable
from lipbnn.errors import LipbnnError
from lipbnn.evaluation.record import Record, Subject
from lipbnn.model.network import Network
from lipbnn.model.posterior import Ensemble, FixedPredictor
from lipbnn.settings.attack import AttackSettings, Norm, PredictionSettings
from lipbnn.settings.bounds import CertificateSettings, too_large_to_certify
from lipbnn.settings.evaluation import CertificateEvaluation

PGD = ("pgd_sign", "pgd_gradient", "pgd_mean")


def check(network: Network, model: str, evaluation: CertificateEvaluation, samples: int | None = None) -> None:
    graph = require_boundable(network, model, "certificate", leads_only=True)
    if refusal := too_large_to_certify(model, graph.layer_shapes(), samples or evaluation.certificate.samples):
        raise LipbnnError(refusal)
    curved = [node.function for node in graph.activations if leak(node.function) is None]
    if evaluation.certificate.exact and curved:
        raise LipbnnError(
            f"`certificate.exact` branches on ReLU and LeakyReLU, and the model {model} has "
            f"{type(curved[0]).__name__}. Set `exact: false` for this model."
        )


def evaluate(subject: Subject, evaluation: CertificateEvaluation) -> Record:
    settings = evaluation.certificate
    samples = subject.posterior.count(settings.samples)
    check(subject.posterior.network, subject.run.model.name, evaluation, samples)
    images, labels = subject.x_test[: settings.images], subject.y_test[: settings.images]
    ensemble = subject.fixed_draws(samples)
    graph, norm = graph_of(ensemble, images, leads_only=True), settings.norm
    logits = mean_logits(ensemble, images)
    margin = label_lead(logits, labels)
    correct = margin > 0

    lower = certified_radii(graph, images, labels, settings.epsilon, settings.radius, norm)
    if settings.radius:
        upper = attacked_radii(ensemble, images, labels, lower, subject.generator("certificate", "radius"), norm)
    else:
        upper = torch.where(correct, torch.inf, torch.zeros_like(lower))
    for epsilon in settings.epsilon:
        if (undecided := (lower < epsilon) & (epsilon < upper)).any():
            generator = subject.generator("certificate", epsilon)
            found = _attack(ensemble, images[undecided], labels[undecided], epsilon, norm, "adaptive", generator)
            upper[undecided] = upper[undecided].minimum(found)

    record = Record()
    tags = {"average": "logits", "samples": samples, "images": len(images)}
    record.add("certificate_clean_accuracy", correct, **tags)
    record.add("certificate_logit_margin", margin, **tags)

    def add_share(metric: str, holds: Tensor, epsilon: float, **variant: str) -> None:
        record.add(metric, holds, epsilon=epsilon, clip=True, knows="samples", norm=norm, **tags, **variant)

    by_crown, by_attack, by_pgd = lower.clone(), upper.clone(), {}
    if settings.exact:
        for epsilon in settings.epsilon:
            generator = subject.generator("certificate", "pgd", epsilon)
            distances = [_attack(ensemble, images, labels, epsilon, norm, name, generator) for name in PGD]
            by_pgd[epsilon] = min((found.isinf() & correct for found in distances), key=Tensor.count_nonzero)
            upper = torch.stack([upper, *distances]).amin(0)
        _branch(graph, ensemble, images, labels, settings, lower, upper)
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
    lower, upper = (radii.clamp(max=diameter(images, norm)) for radii in (lower, upper))
    radii = {"radius_lower": lower, "radius_upper": upper} if settings.radius else {}
    for metric, values in radii.items():
        record.add(metric, values, **tags, **({"norm": norm} if norm == 2 else {}))
    record.add_images({"label": labels, "prediction": logits.argmax(1), "logit_margin": margin, **radii})
    return record


def _branch(
    graph: Graph,
    ensemble: Ensemble,
    images: Tensor,
    labels: Tensor,
    settings: CertificateSettings,
    lower: Tensor,
    upper: Tensor,
) -> None:
    """Close in on each image's radii in place. After one radius stays open, the larger ones get no nodes."""
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        nodes = settings.nodes
        for epsilon in settings.epsilon:
            if lower[index] < epsilon < upper[index]:
                answer, used, found = decide(
                    graph, ensemble, Ball.around(image[None], epsilon, settings.norm), label, nodes
                )
                logging.getLogger(__name__).info("Image %d at %g is %s after %d nodes.", index, epsilon, answer, used)
                if found is not None:
                    upper[index] = (found.double() - image.flatten()).norm(float(settings.norm)).clamp(max=epsilon)
                elif answer == "safe":
                    lower[index] = epsilon
                else:
                    nodes = 0


def _attack(
    ensemble: Ensemble,
    images: Tensor,
    labels: Tensor,
    epsilon: float,
    norm: Norm,
    method: str,
    generator: torch.Generator,
) -> Tensor:
    """The distance at which each image was broken, or inf."""
    prediction = PredictionSettings(samples=len(ensemble), average="logits")
    (attack,) = AttackSettings(method=(method,), epsilon=(epsilon,), norm=norm).resolve(prediction)
    found = run_attack(FixedPredictor(ensemble), images, labels, epsilon, attack, generator)
    distances = (found - images).flatten(1).norm(float(norm), dim=1).double().clamp(max=epsilon)
    return torch.where(label_lead(mean_logits(ensemble, found), labels) <= 0, distances, torch.inf)
