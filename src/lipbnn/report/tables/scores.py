"""What the main tables leave out: every attack, the masking checks, calibration and uncertainty."""

from collections.abc import Iterator

from lipbnn.report import labels
from lipbnn.report.tables.describing import (
    attack_names,
    by_condition,
    condition_labels,
    predictor,
    radius,
    select,
    tabulate,
    titled,
)
from lipbnn.report.tables.measurements import Experiment, Measurement, grouped
from lipbnn.report.tables.table import Cell, Column, Entry, Table
from lipbnn.settings.metrics import listed_in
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


def methods_tables(experiments: list[Experiment], section: str) -> list[Table]:
    """Every attack beside the strongest, wherever several compete under one threat model."""
    contests = grouped(select(experiments, "adversarial_accuracy"), lambda one: one.contest).values()
    found = [one for contest in contests if len(contest) > 2 for one in contest]
    condition = condition_labels(found)
    mixed, rescored = len({one.tags["clip"] for one in found}) > 1, len(set(map(predictor, found))) > 1

    def entry(one: Measurement) -> Entry:
        row = condition(one) | ({"Images": labels.clip_label(one.tags["clip"])} if mixed else {})
        row |= ({"Predictor": predictor(one)} if rescored else {}) | {"ε": radius(one)}
        name = "Strongest" if one.tags["attack"] == "strongest" else attack_names([one])(one)
        return row, Column(name), one.cell()

    return tabulate(
        "methods",
        titled(section, "every attack"),
        found,
        sorted(map(entry, found), key=lambda entry: entry[1].title == "Strongest"),
        "Accuracy (%) under each attack. The strongest is chosen run by run, among attacks with the same ε, clipping "
        "and predictor, so its mean can lie below all the others.",
    )


def masking_tables(experiments: list[Experiment], section: str) -> list[Table]:
    found = select(experiments, "masking_flagged")
    condition, attack = condition_labels(found), attack_names(found)
    checks = {name: CHECKS.get(name, (name, "")) for name in dict.fromkeys(one.tags["variant"] for one in found)}

    def entry(one: Measurement) -> Entry:
        flags, seeds = sum(one.values.values()), len(one.values)
        cell = Cell(f"flagged {flags:g}/{seeds}", mark="flagged") if flags else Cell(f"passed {seeds}/{seeds}")
        row = condition(one) | {"Attack": attack(one), "ε": radius(one)}
        return row, Column(checks[one.tags["variant"]][0], kind="word"), one.cell() if one.gap else cell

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


def calibration_tables(experiments: list[Experiment], section: str) -> Iterator[Table]:
    found = select(experiments, "clean_accuracy", *listed_in("calibration"))
    if any(one.metric != "clean_accuracy" for one in found):
        yield from by_condition(
            "calibration",
            titled(section, "calibration, ELBO and margin"),
            found,
            "On clean images. Lower is better for the negative log-likelihood, Brier score, calibration error and "
            "negative ELBO, which is taken on the training images. The margin is the largest mean logit less the "
            "second largest, averaged over the images.",
        )


def uncertainty_tables(experiments: list[Experiment], section: str) -> list[Table]:
    """On clean images, and under the attacks for which an experiment keeps each image's uncertainties."""

    def is_kept(one: Measurement) -> bool:
        return one.tags["attack"] is None or any(
            attack["per_image"]
            and one.tags["attack"] in (attack["method"], short_name(attack["method"]))
            and one.tags["clip"] == attack["clip"]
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
