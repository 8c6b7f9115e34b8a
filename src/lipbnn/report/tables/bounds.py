"""Lipschitz bounds, the bracket around the true constant, and certificates."""

from collections.abc import Iterator

from lipbnn.report.tables.describing import (
    Measurements,
    by_condition,
    condition_labels,
    counted,
    radius,
    select,
    tabulate,
    titled,
)
from lipbnn.report.tables.measurements import Experiment, Measurement
from lipbnn.report.tables.table import Column, Entry, Table
from lipbnn.settings.metrics import listed_in

_BOUNDS = {
    "posterior_lipschitz_l2": Column("Image pairs", "Posterior"),
    "product_bound": Column("Product bound", "Posterior"),
    "frobenius_bound": Column("Frobenius bound", "Posterior"),
    "prior_lipschitz_l2": Column("Image pairs", "Prior"),
    "prior_product_bound": Column("Product bound", "Prior"),
    "prior_frobenius_bound": Column("Frobenius bound", "Prior"),
}
_ACCURACIES = {"certified_accuracy": "Certified", "attacked_accuracy": "Attacked"}


def lipschitz_tables(experiments: list[Experiment], section: str) -> Iterator[Table]:
    found = select(experiments, *_BOUNDS)
    row = condition_labels(found)
    if pairs := [one for one in found if one.metric.endswith("_l2")]:
        yield from tabulate(
            "bounds",
            titled(section, "Lipschitz estimates and bounds"),
            found,
            ((row(one), _BOUNDS[one.metric], one.cell()) for one in found),
            f"L₂ Lipschitz constant of the mean logits. Pairs of test images give an estimate from below, with "
            f"{_samples(pairs)} shared by all images (Blaas & Roberts, Eq. 10).",
            "The product of the layers' expected spectral norms (Proposition 1) and its Frobenius relaxation (Eq. 14) "
            "bound it from above." * (len(pairs) < len(found)),
        )

    found = sorted(select(experiments, "prior_lipschitz_l2_by_samples"), key=lambda one: one.tags["samples"])
    row = condition_labels(found)
    yield from tabulate(
        "prior_samples",
        titled(section, "the prior's constant against the number of samples"),
        found,
        ((row(one), Column(f"T = {one.tags['samples']:,.0f}"), one.cell()) for one in found),
        "L₂ Lipschitz estimate of the prior's mean logits over T samples that all images share.",
    )

    if found := select(experiments, *listed_in("bracket")):
        yield from by_condition(
            "bracket",
            titled(section, "the Lipschitz constant from both sides"),
            found,
            f"The true L₂ constant of the mean logits of {_samples(found)}, drawn once from the posterior, lies "
            "between the larger lower bound and the upper bound. The width is their ratio: 1 would be exact.",
        )


def certificate_tables(experiments: list[Experiment], section: str) -> Iterator[Table]:
    if found := select(experiments, *_ACCURACIES):
        row = condition_labels(found)

        def entry(one: Measurement) -> Entry:
            return row(one) | {"Accuracy (%)": _ACCURACIES[one.metric]}, Column(f"ε = {radius(one)}"), one.cell()

        yield from tabulate(
            "certificate",
            titled(section, "certified and attacked accuracy"),
            found,
            map(entry, sorted(found, key=lambda one: one.tags["epsilon"])),
            "The true accuracy under any L∞ perturbation up to ε lies between the certificate, by linear bound "
            "propagation, and what the adaptive attack leaves.",
            _certified(found),
        )
    found = select(experiments, *listed_in("radius"))
    if any(one.metric != "certificate_clean_accuracy" for one in found):
        yield from by_condition(
            "radius",
            titled(section, "robustness radius and margin"),
            found,
            "Means over the images. The radius is the largest L∞ distance within which the prediction stays "
            "correct, or 0 if it is wrong: certified from below and attacked from above. The margin is the label's "
            "mean logit less the largest other.",
            _certified(found),
        )


def _samples(found: Measurements) -> str:
    return counted((one.tags["samples"] for one in found if one.tags["samples"]), "weight sample")


def _certified(found: Measurements) -> str:
    return (
        f"The certified predictor is the class with the largest mean logit over {_samples(found)}, drawn once from "
        "the posterior and then fixed. Nothing is certified for the posterior predictive with fresh samples."
    )
