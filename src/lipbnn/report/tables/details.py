"""What the main tables leave out: every attack, masking checks, calibration, uncertainty, bounds and certificates."""

from collections.abc import Iterator
from pathlib import Path

from lipbnn.report import labels, threats
from lipbnn.report.tables.describing import (
    Measurements,
    attack_names,
    by_condition,
    condition_labels,
    counted,
    listed,
    predictor,
    radius,
    select,
    tabulate,
    titled,
)
from lipbnn.report.tables.measurements import Experiment, Measurement, grouped
from lipbnn.report.tables.table import Cell, Column, Entry, Table
from lipbnn.settings.metrics import METRICS, listed_in
from lipbnn.settings.run import short_name

CHECKS = {
    "one_step": ("One step", "one step beats many, so the gradients mislead or the steps are too long"),
    "more_steps": ("More steps", "doubling the steps still helps, so the attack has not converged"),
    "gradient_free": ("Gradient-free", "a random search finds what the gradients miss"),
    "zero_gradients": ("Zero gradients", "the gradient is zero on correctly classified images"),
    "huge_epsilon": ("Huge ε", "accuracy is left at ε = 1, where any image can be reached"),
}
_UNCERTAINTY = {
    "total_uncertainty": Column("Total", "Uncertainty (nats)"),
    "aleatoric_uncertainty": Column("Aleatoric", "Uncertainty (nats)"),
    "epistemic_uncertainty": Column("Epistemic", "Uncertainty (nats)"),
    "misclassified_uncertainty": Column("When wrong", "Uncertainty (nats)"),
    "ece": Column("ECE"),
}
_BOUNDS = {
    "posterior_lipschitz_l2": Column("Image pairs", "Posterior"),
    "product_bound": Column("Product bound", "Posterior"),
    "frobenius_bound": Column("Frobenius bound", "Posterior"),
    "prior_lipschitz_l2": Column("Image pairs", "Prior"),
    "prior_product_bound": Column("Product bound", "Prior"),
    "prior_frobenius_bound": Column("Frobenius bound", "Prior"),
}
_ACCURACIES = {
    "crown_accuracy": "CROWN alone",
    "certified_accuracy": "Certified",
    "attacked_accuracy": "Attacked",
    "undecided_share": "Undecided",
    "missed_share": "Missed by",
}


def methods_tables(experiments: list[Experiment], section: str) -> list[Table]:
    """Every attack beside the strongest, wherever several compete under one threat model."""
    contests = grouped(select(experiments, "adversarial_accuracy"), lambda one: one.contest).values()
    found = [one for contest in contests if len(contest) > 2 for one in contest]
    condition = condition_labels(found)
    mixed, rescored = threats.mixed(one.tags for one in found), len(set(map(predictor, found))) > 1

    def entry(one: Measurement) -> Entry:
        row = condition(one)
        row |= {labels.axis_label(tag): threats.label(one.tags, [tag]) for tag in mixed}
        row |= {"Predictor": predictor(one)} if rescored else {}
        row |= {"ε": radius(one)}
        name = "Strongest" if one.tags["attack"] == "strongest" else attack_names([one])(one)
        return row, Column(name), one.cell()

    return tabulate(
        "methods",
        titled(section, "every attack"),
        found,
        sorted(map(entry, found), key=lambda entry: entry[1].title == "Strongest"),
        "Accuracy (%) under each attack. The strongest is chosen run by run, among attacks with the same ε, "
        "threat model and predictor, so its mean can lie below all the others.",
    )


def area_tables(experiments: list[Experiment], section: str) -> list[Table]:
    found = select(experiments, "adversarial_area")
    condition, attack = condition_labels(found), attack_names(found)
    return tabulate(
        "area",
        titled(section, "area under the curve"),
        found,
        (
            ({"Attack": attack(one), "ε": radius(one)} | condition(one), Column(one.definition.heading), one.cell())
            for one in found
        ),
        "Accuracy under attack, averaged over the radius by the trapezoid rule.",
    )


def masking_tables(experiments: list[Experiment], section: str) -> list[Table]:
    found = select(experiments, "masking_flagged")
    condition, attack = condition_labels(found), attack_names(found)
    checks = {name: CHECKS.get(name, (name, "")) for name in dict.fromkeys(one.tags["variant"] for one in found)}

    def entry(one: Measurement) -> Entry:
        flags, seeds = sum(one.values.values()), len(one.values)
        cell = Cell(f"flagged {flags:g}/{seeds}", mark="flagged") if flags else Cell(f"passed {seeds}/{seeds}")
        row = condition(one) | {"Attack": attack(one), "ε": radius(one)}
        return (
            row,
            Column(checks[one.tags["variant"]][0], kind="word"),
            one.cell() if one.gap else cell.doubted(one.unconverged),
        )

    return tabulate(
        "masking",
        titled(section, "checks for masked gradients"),
        found,
        map(entry, found),
        "Each check, with the number of seeds in which it passed or was flagged. A flag means that the attack's "
        "accuracy overstates robustness; a pass proves nothing.",
        *(f"{name} is flagged if {meaning}." for name, meaning in checks.values() if meaning),
        spread=False,
    )


def sampler_tables(experiments: list[Experiment], section: str) -> list[Table]:
    found = select(experiments, *listed_in("sampler"))
    row = condition_labels(found)

    def cell(one: Measurement) -> Cell:
        if one.metric != "converged":
            return one.cell()
        passed = sum(value == 1 for value in one.values.values())
        return Cell(f"{passed} of {len(one.values)}", mark="flagged" if one.unconverged else "").doubted(
            one.unconverged
        )

    return tabulate(
        "sampler",
        titled(section, "diagnostics of the samplers"),
        found,
        ((row(one), Column(one.definition.heading), cell(one)) for one in found),
        "R-hat compares the chains' predictions, and nears 1 as they agree. The effective sample size is the number of "
        "independent draws that would say as much. Converged counts the seeds whose sampler converged.",
    )


def epistemic_tables(experiments: list[Experiment], section: str) -> list[Table]:
    found = select(experiments, *listed_in("epistemic"))
    condition, attack = condition_labels(found), attack_names(found)

    def entry(one: Measurement) -> Entry:
        row = {"Attack": attack(one), "ε": radius(one)} | condition(one)
        name, variant = one.definition.heading, one.tags["variant"]
        return row, Column(variant.capitalize(), name) if variant else Column(name), one.cell()

    return tabulate(
        "epistemic",
        titled(section, "three measures of epistemic uncertainty"),
        found,
        map(entry, found),
        "Eq. 9 and Eq. 10 of Zhang et al., and the measure in their code. Scaled divides the logits by the temperature "
        "that best calibrates the other half of the clean images, so that their mere size does not count.",
    )


def detection_tables(experiments: list[Experiment], section: str) -> list[Table]:
    found = select(experiments, *listed_in("detection"))
    condition, attack = condition_labels(found), attack_names(found)

    def entry(one: Measurement) -> Entry:
        attacked = one.tags["attack"] is not None
        row = condition(one) | {"Attack": attack(one), "ε": radius(one) if attacked else labels.MISSING}
        return row | {"Uncertainty": one.tags["variant"] or ""}, Column(one.definition.heading), one.cell()

    outliers = [(experiment.settings.get("detection") or {}).get("outliers") for experiment in experiments]
    names = [labels.value_label("dataset", Path(name).name) for name in outliers if name]
    return tabulate(
        "detection",
        titled(section, "detection by uncertainty"),
        found,
        map(entry, found),
        "The AUROC sets the fooled images, or the outliers, against the clean ones: 1 parts them all, and 0.5 is "
        "chance. Images above the threshold are rejected, which at most 5% of the clean ones are. The evasive attack "
        "also aims at the detector; the other attacks alone flatter it.",
        f"The outliers are {listed(names)}." if names else "",
    )


def plugin_tables(experiments: list[Experiment], section: str) -> list[Table]:
    """The metrics that a study brings, on clean images and under the strongest attack."""
    found = [one for e in experiments for one in e.measurements if one.definition.table == "own"]
    found = [one for one in found if one.tags["attack"] in (None, "strongest")]
    row, mixed = condition_labels(found), threats.mixed(one.tags for one in found)

    def column(one: Measurement) -> Column:
        if one.tags["attack"] is None:
            return Column(one.definition.heading, axis=one.metric)
        group = ", ".join(filter(None, [one.definition.heading, threats.label(one.tags, mixed), one.detail]))
        return Column(f"ε = {radius(one)}", group, axis=one.metric)

    groups = grouped(found, lambda one: column(one).group).values()
    return tabulate(
        "own_metrics",
        titled(section, "the study's own metrics"),
        found,
        ((row(one), column(one), one.cell()) for group in groups for one in group),
        "Under attack, each run's strongest counts." * any(one.tags["attack"] for one in found),
    )


def calibration_tables(experiments: list[Experiment], section: str) -> Iterator[Table]:
    found = select(experiments, "clean_accuracy", *listed_in("calibration"))
    lower = [METRICS[one.metric].label for one in found if METRICS[one.metric].better == "lower"]
    if any(one.metric != "clean_accuracy" for one in found):
        yield from by_condition(
            "calibration",
            titled(section, "calibration, ELBO and margin"),
            found,
            f"On clean images. Lower is better for: {listed(lower, 'and')}." if lower else "On clean images.",
            "The ELBO is taken on the training images. The margin is the largest mean logit less the second largest, "
            "averaged over the images.",
        )


def uncertainty_tables(experiments: list[Experiment], section: str) -> list[Table]:
    """On clean images, and under the attacks for which an experiment keeps each image's uncertainties."""

    def is_kept(one: Measurement) -> bool:
        return one.tags["attack"] is None or any(
            attack["per_image"]
            and one.tags["attack"] in (attack["method"], short_name(attack["method"]))
            and one.tags["clip"] == attack["clip"]
            and one.tags["norm"] == str(attack.get("norm", "inf"))
            and attack.get("knows") in (None, one.tags["knows"])
            and one.tags["epsilon"] in attack["epsilon"]
            for attack in one.experiment.settings["attacks"]
        )

    metrics = [prefix + metric for prefix in ("", "adversarial_") for metric in _UNCERTAINTY]
    found = list(filter(is_kept, select(experiments, *metrics)))
    condition, attack = condition_labels(found), attack_names(found)
    attacked = any(one.tags["attack"] for one in found)

    def entry(one: Measurement) -> Entry:
        row = ({"Attack": attack(one), "ε": radius(one)} if attacked else {}) | condition(one)
        return row, _UNCERTAINTY[one.metric.removeprefix("adversarial_")], one.cell()

    return tabulate(
        "uncertainty",
        titled(section, "uncertainty"),
        found,
        map(entry, found),
        f"Mean entropy of the predictions{'' if attacked else ' on clean images'}, split into its aleatoric and "
        "epistemic parts. When wrong is the total on misclassified images, where a low value is no virtue. ECE is "
        "the expected calibration error.",
    )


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

    found = select(experiments, *listed_in("bracket"))
    slopes = [one for one in found if one.metric.startswith("mean_slope")]
    if fixed := [one for one in found if one not in slopes]:
        yield from by_condition(
            "bracket",
            titled(section, "the Lipschitz constant from both sides"),
            found,
            f"The true L₂ constant of the mean logits of {_samples(fixed)}, drawn once from the posterior, lies "
            "between the larger lower bound and the upper bound. The width is their ratio: 1 would be exact.",
            "The slope is of another function, the exact posterior mean: it bounds that one's constant from below, and "
            f"is estimated from {_samples(slopes)}, with a 99.9% interval."
            if slopes
            else "",
        )


def certificate_tables(experiments: list[Experiment], section: str) -> Iterator[Table]:
    if found := select(experiments, *_ACCURACIES):
        row = condition_labels(found)

        def entry(one: Measurement) -> Entry:
            name = _ACCURACIES[one.metric] + {"adaptive": " adaptive", "pgd": " PGD"}.get(one.tags["variant"], "")
            return row(one) | {"Accuracy (%)": name}, Column(f"ε = {radius(one)}"), one.cell()

        yield from tabulate(
            "certificate",
            titled(section, "certified and attacked accuracy"),
            found,
            map(entry, sorted(found, key=lambda one: one.tags["epsilon"])),
            "The true accuracy under any L∞ perturbation up to ε lies between the certificate, by linear bound "
            "propagation, and what the adaptive attack leaves.",
            "Where CROWN alone is given, both bounds were then tightened by branching, which leaves the undecided "
            "share between them. Missed is the share of images that can be broken, but that this attack left."
            * any(one.metric == "undecided_share" for one in found),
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
