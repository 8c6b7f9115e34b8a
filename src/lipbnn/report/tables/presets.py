"""The built-in tables. Each is a choice of measurements and of the keys that label their rows and columns."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import sub

from lipbnn.report import captions, labels, measures
from lipbnn.report.measurements import (
    APART,
    DETAILS,
    Experiment,
    Measurement,
    Measurements,
    grouped,
    select,
    strongest,
    varies,
    worded,
)
from lipbnn.report.tables.table import Cell, Column, Table, listing, mean_cell, tabulate
from lipbnn.settings.metrics import OF_THE_PRIOR, listed_in
from lipbnn.settings.run import short_name

MOST_COLUMNS, MOST_ACCURACIES = 6, 9
"""An axis with more values labels the rows. Accuracies are narrower than other numbers."""
BY_ATTACK = ("...", "attack", "epsilon")
CHECKS = {
    "one_step": ("One step", "one step beats many, so the gradients mislead or the steps are too long"),
    "more_steps": ("More steps", "doubling the steps still helps, so the attack has not converged"),
    "gradient_free": ("Gradient-free", "a random search finds what the gradients miss"),
    "zero_gradients": ("Zero gradients", "the gradient is zero on correctly classified images"),
    "huge_epsilon": ("Huge ε", "accuracy is left at ε = 1, where any image can be reached"),
}
_CERTIFIED = (
    "The certified predictor is the class with the largest mean logit over samples that are drawn once and then "
    "fixed. This table says nothing about the posterior predictive."
)


@dataclass(frozen=True)
class Preset:
    topic: str
    metrics: Sequence[str] | Mapping[str, str]
    """A mapping gives them other headings than their own. Those with the same heading share a column."""
    notes: str
    rows: tuple[str, ...] = ()
    across: tuple[str, ...] = ()
    choose: Callable[[list[Measurement]], Measurements] = list
    cell: Callable[[Measurement], Cell] = mean_cell
    minor: bool = False

    def tables(self, experiments: list[Experiment], section: str) -> Iterator[Table]:
        found = select(experiments, *self.metrics)
        if isinstance(self.metrics, Mapping):
            found = [one.named(worded(self.metrics[one.metric], [one])) for one in found]
        if chosen := self.choose(found):
            title, notes = labels.titled(section, self.topic), [worded(self.notes, chosen)]
            made = tabulate(chosen, self.rows, self.across, title=title, notes=notes, cell=self.cell)
            yield replace(made, minor=self.minor)


def _asked_for(found: Measurements) -> Measurements:
    """Net accuracy appears only beside a paper that has it, and in a table of one's own."""
    found = [one for one in found if one.metric != "net_adversarial_accuracy"]
    return [one for one in found if one.metric not in OF_THE_PRIOR or one.experiment.asks_about_prior]


def _contested(found: Measurements) -> Measurements:
    """Zhang et al.'s layout has every attack already."""
    found = [one for one in found if one.experiment.settings["report"]["layout"] != "attacks"]
    contests = [rivals for rivals in grouped(found, lambda one: one.contest).values() if len(rivals) > 2]
    return sorted((one for rivals in contests for one in rivals), key=lambda one: one["attack"] == "strongest")


def _check(one: Measurement) -> Measurement:
    return one.named(CHECKS.get(one["variant"], [one["variant"]])[0], variant=None)


def _count(one: Measurement) -> Cell:
    """In how many seeds a sampler converged, or a check passed."""
    if one.metric not in ("converged", "masking_flagged") or (one.gap and one.metric != "converged"):
        return mean_cell(one)
    ones, seeds = sum(value == 1 for value in one.values.values()), len(one.values)
    if one.metric == "converged":
        return Cell(f"{ones} of {seeds}", mark="flagged" if ones < seeds else "")
    return Cell(f"flagged {ones}/{seeds}", mark="flagged") if ones else Cell(f"passed {seeds}/{seeds}")


def _kept_per_image(found: Measurements) -> Measurements:
    """Only an experiment that keeps each image's uncertainties under an attack asks about them."""
    return [
        one
        for one in found
        if one["attack"] is None
        or any(
            attack["per_image"] and short_name(attack["method"]) == short_name(one["attack"])
            for attack in one.experiment.settings["attacks"]
        )
    ]


def _outliers(one: Measurement) -> Measurement:
    outliers = one.experiment.outliers
    return one.named(f"{one.name}, {outliers}") if one.metric == "outlier_auroc" and outliers else one


def _by_shift(one: Measurement) -> Measurement:
    """At severity 0 all shifts are one."""
    shift = f"{one.definition.along.title()}, {one.label('variant')}" if float(one["variant"]) else "None"
    return one.but(**{"~Shift": shift}, variant=None)


_UNCERTAINTY = {
    "total_uncertainty": "Total (nats)",
    "aleatoric_uncertainty": "Aleatoric (nats)",
    "epistemic_uncertainty": "Epistemic (nats)",
    "misclassified_uncertainty": "When wrong (nats)",
}
PRESETS = {
    "sampler": Preset(
        "diagnostics of the samplers",
        listed_in("sampler"),
        "R-hat compares the chains' predictions, and nears 1 as they agree. The effective sample size is the number of "
        "independent draws that would say as much. Converged counts the seeds whose sampler converged.",
        cell=_count,
    ),
    "methods": Preset(
        "every attack",
        {"adversarial_accuracy": ""},
        "Accuracy (%) under each attack. The strongest is chosen run by run, so its mean can lie below all the others.",
        rows=("...", "epsilon"),
        across=("attack",),
        choose=_contested,
        minor=True,
    ),
    "area": Preset(
        "area under the curve",
        ["adversarial_area"],
        "Accuracy under attack, averaged over the radius by the trapezoid rule.",
        rows=BY_ATTACK,
    ),
    "masking": Preset(
        "checks for masked gradients",
        ["masking_flagged"],
        "Each check, with the number of seeds in which it passed or was flagged. A flag means that the attack's "
        "accuracy overstates robustness; a pass proves nothing. "
        + " ".join(f"{name} is flagged if {meaning}." for name, meaning in CHECKS.values()),
        rows=BY_ATTACK,
        choose=lambda found: list(map(_check, found)),
        cell=_count,
    ),
    "bounds": Preset(
        "the Lipschitz constant's bounds by layers",
        ["product_bound", "frobenius_bound", "prior_product_bound", "prior_frobenius_bound"],
        "The product of the layers' expected spectral norms (Blaas & Roberts, Proposition 1) and its Frobenius "
        "relaxation (Eq. 14) bound the L₂ constant of the mean logits from above.",
        choose=_asked_for,
        minor=True,
    ),
    "prior_samples": Preset(
        "the prior's Lipschitz estimate against the number of samples",
        {"prior_lipschitz_l2_by_samples": ""},
        "Eq. 10 of Blaas & Roberts in L₂, on the prior's mean logits over T samples that all images share.",
        across=("samples",),
        choose=lambda found: sorted(found, key=lambda one: one["samples"]),
        minor=True,
    ),
    "bracket": Preset(
        "the Lipschitz constant from both sides",
        listed_in("bracket"),
        "The true L₂ constant of the mean logits of samples that are drawn once lies between the larger lower bound "
        "and the upper bound. The width is their ratio: 1 would be exact. A slope of the exact mean, where given, is "
        "of another function: it bounds that one's constant from below, and has a 99.9% interval.",
    ),
    "certificate": Preset(
        "certified and attacked accuracy",
        {
            "crown_accuracy": "CROWN alone",
            "certified_accuracy": "Certified",
            "attacked_accuracy": "Attacked",
            "undecided_share": "Undecided",
            "missed_share": "Missed",
        },
        "In percent. The true accuracy under any perturbation up to ε lies between the certificate and what the "
        "adaptive attack leaves. Where CROWN alone is given, branching then tightened both, and missed is the share "
        f"of images that can be broken, but that an attack left. {_CERTIFIED}",
        rows=("...", "epsilon"),
    ),
    "predictive": Preset(
        "robust accuracy of the exact predictive",
        {"predictive_certified_accuracy": "Proved safe", "predictive_attacked_accuracy": "Not broken"},
        "In percent of the images. The accuracy of the exact posterior predictive under any perturbation up to ε lies "
        "between the two. Each image's answer has a small, stated probability of error.",
        rows=("...", "epsilon"),
    ),
    "radius": Preset(
        "robustness radius and margin",
        listed_in("radius"),
        "Means over the images. The radius is the largest L∞ distance within which the prediction stays correct, or 0 "
        "if it is wrong: certified from below and attacked from above. The margin is the label's mean logit less the "
        f"largest other. {_CERTIFIED}",
        choose=lambda found: found if varies(found, "metric") else [],
        minor=True,
    ),
    "calibration": Preset(
        "calibration, ELBO and margin",
        listed_in("calibration"),
        "On clean images, but any ELBO on the training images. Lower is better, but for the margin: the largest mean "
        "logit less the second largest, averaged over the images.",
        minor=True,
    ),
    "uncertainty": Preset(
        "uncertainty",
        {prefix + metric: name for prefix in ("", "adversarial_") for metric, name in _UNCERTAINTY.items()}
        | {"adversarial_ece": "ECE"},
        "Mean entropy of the predictions, split into its aleatoric and epistemic parts. When wrong is the total on "
        "misclassified images, where a low value is no virtue.",
        rows=("attack", "epsilon"),
        choose=_kept_per_image,
        minor=True,
    ),
    "epistemic": Preset(
        "three measures of epistemic uncertainty",
        listed_in("epistemic"),
        "Eq. 9 and Eq. 10 of Zhang et al., and the measure in their code. Scaled divides the logits by the temperature "
        "that best calibrates the other half of the clean images, so that their mere size does not count.",
        rows=("attack", "epsilon"),
        across=("metric", "variant"),
    ),
    "shift": Preset(
        "predictions under shift",
        labels.SHIFTED,
        "The negative log-likelihood (NLL), the expected calibration error (ECE) and the mean entropy of the "
        "predictions. Noise is Gaussian, and clipped to [0, 1].",
        rows=("...", "~Shift"),
        choose=lambda found: list(map(_by_shift, found)),
        minor=True,
    ),
    "rescaling": Preset(
        "the last layer rescaled",
        {
            "rescaled_lipschitz_l2": "Lipschitz estimate",
            "rescaled_linear_radius": "Linearised radius",
            "rescaled_accuracy": "Adversarial accuracy (%)",
        },
        "The trained logits are multiplied by the factor, and attacked anew. That changes no decision of a single "
        "draw, but it changes how much each draw counts in a mean of probabilities.",
        rows=("...", "~Factor"),
        choose=lambda found: [one.but(**{"~Factor": one.label("variant")}, variant=None) for one in found],
    ),
    "detection": Preset(
        "detection by uncertainty",
        listed_in("detection"),
        "The AUROC sets the fooled images, or the outliers, against the clean ones: 1 parts them all, and 0.5 is "
        "chance. Images above the threshold are rejected, which at most 5% of the clean ones are. The evasive attack "
        "also aims at the detector; the other attacks alone flatter it.",
        rows=(*BY_ATTACK, "~Uncertainty"),
        choose=lambda found: [_outliers(one).but(**{"~Uncertainty": one["variant"]}, variant=None) for one in found],
    ),
}


def own_metrics(experiments: list[Experiment]) -> Preset:
    """The metrics that a study brings, on clean images and under the strongest attack."""
    names = [name for name, metric in experiments[0].results.metric_table.items() if metric.table == "own"]
    return Preset("the study's own metrics", names, "", choose=strongest)


def correlations_tables(experiments: list[Experiment], section: str) -> Iterator[Table]:
    """The numbers of the figure `measures`, and those of two more measures."""
    found = [point for measure in measures.MEASURES for point in measures.points(experiments, measure)]
    accuracies = [point.accuracy for point in found]
    said = [key for key in measures.PLACE if key == "dataset" or varies(accuracies, key)]
    rows: dict[str, dict[str, Cell]] = {}
    for (measure, place), own in grouped(found, lambda p: (p.measure.metric, p.accuracy.labelled(said))).items():
        if ranked := measures.correlation(own):
            spread = "" if math.isnan(ranked.spread) else labels.number(measures.CORRELATION, ranked.spread)
            cell = Cell(labels.number(measures.CORRELATION, ranked.mean, signed=True), spread)
            rows.setdefault(measures.MEASURES[measure], {})[place] = cell
    if not rows:
        return
    places = dict.fromkeys(place for row in rows.values() for place in row)
    body: list[dict[Column, Cell | str]] = [
        {Column("Measure", kind="word"): name, **{Column(place): row.get(place, Cell()) for place in places}}
        for name, row in rows.items()
    ]
    caption = labels.joined(
        "Spearman's rank correlation of each measure with the accuracy under attack, over the settings of the section. "
        "If a small Lipschitz constant brought robustness, its measures would be near −1.",
        captions.spread(accuracies),
        captions.conditions(accuracies, {axis for one in experiments for axis in one.axes}),
        by=" ",
    )
    table = listing("correlations", labels.titled(section, "rank correlations with robustness"), caption, body)
    facts = frozenset(fact for point in found for one in point for fact in one.facts)
    yield replace(table, experiments=tuple(one.name for one in experiments), facts=facts)


@dataclass(frozen=True)
class Layout:
    """One of the papers' ways to set out an experiment."""

    found: Measurements
    rows: tuple[str, ...]
    across: tuple[str, ...]
    notes: str = ""


def metrics_layout(experiment: Experiment, found: Measurements) -> Layout:
    """Blaas & Roberts': a row per metric, and a column per value of one axis, or of two if they are few."""
    axes = sorted((axis for axis in experiment.axes if axis != "dataset"), key=lambda axis: axis != "prior_variance")
    sizes = [len({one[axis] for one in found}) for axis in axes]
    fitting = [count for count in (1, 2) if math.prod(sizes[:count]) <= MOST_COLUMNS]
    adaptive = {attack["method"] for attack in experiment.settings["attacks"]} > {"adaptive"}
    notes = "The adaptive attack leaves an image once it is broken, so the loss is that of the strongest other attack."
    notes = worded(notes, found) * (adaptive and any(one.metric == "adversarial_loss" for one in found))
    if not fitting:
        return Layout(found, ("...",), (), notes)
    return Layout(found, ("...", "metric"), tuple(reversed(axes[: fitting[-1]])), notes)


def attacks_layout(experiment: Experiment, found: Measurements) -> Layout:
    """Zhang et al.'s: a row per attack and ε, and a column per value of one axis."""
    axes = [axis for axis in experiment.axes if axis not in ("model", "dataset")]
    axis = "sebr_lambda" if "sebr_lambda" in axes else axes[-1] if axes else ""
    strengths = {one["sebr_lambda"] for one in experiment.cells}
    notes = worded("Accuracy (%) on clean images and under each attack of radius ε.", found)
    found = [one.named("") for one in found]
    if axis == "sebr_lambda" and len(strengths) == 2 and 0 in strengths:
        penalties = {one.run["penalty"]["name"] for one in experiment.cells if one[axis]}
        penalty = "SEBR" if penalties <= {"sebr", "sebr_literal"} else "penalty"
        found = sorted(found, key=lambda one: one[axis])
        found = [_on_side(one, axis, f"{'With' if one[axis] else 'Without'} {penalty}") for one in found]
        return Layout(found, BY_ATTACK, ("~side",), notes)
    if len({one[axis] for one in found}) > MOST_ACCURACIES:
        return Layout(found, ("...", "epsilon", axis), ("attack",), notes)
    return Layout(found if axis else [one.named("Accuracy (%)") for one in found], BY_ATTACK, (axis,), notes)


def accuracies(experiment: Experiment) -> list[Measurement]:
    found = experiment.select("clean_accuracy", "adversarial_accuracy")
    return [one for one in found if one["attack"] != "strongest"]


def metrics_table(experiment: Experiment) -> Table:
    found = strongest(_asked_for(experiment.select(*listed_in("metrics"))))
    layout = metrics_layout(experiment, found)
    return tabulate(layout.found, layout.rows, layout.across, title=main_title([experiment]), notes=[layout.notes])


def attacks_tables(experiments: list[Experiment]) -> Iterator[Table]:
    """Experiments with the same columns share a table. Two columns get their difference as a third."""
    layouts = {experiment: attacks_layout(experiment, accuracies(experiment)) for experiment in experiments}

    def headings(experiment: Experiment) -> tuple[str, ...]:
        return tuple(dict.fromkeys(one.labelled(layouts[experiment].across) for one in layouts[experiment].found))

    for titles, members in grouped(experiments, headings).items():
        layout, found = layouts[members[0]], [one for member in members for one in layouts[member].found]
        notes = [layout.notes]
        if len(titles) == 2 and layout.rows == BY_ATTACK:
            found = _with_changes(found, layout.across[0])
            layout, notes = replace(layout, across=("~side",)), [*notes, "Δ is the second column less the first."]
        yield tabulate(found, layout.rows, layout.across, title=main_title(members), notes=notes, cell=_change)


def _on_side(one: Measurement, axis: str, heading: str) -> Measurement:
    return one.but(**{"~side": heading, "~pinned": ((axis, one[axis]),)})


def _with_changes(found: Measurements, key: str) -> list[Measurement]:
    found = [one if one["~side"] else _on_side(one, key, one.label(key, alone=True)) for one in found]

    def row(one: Measurement) -> tuple[object, ...]:
        axes = [axis for axis in one.experiment.axes if axis not in dict(one["~pinned"])]
        return one.at(["experiment", *axes, *APART, *DETAILS])

    pairs = [pair for pair in grouped(found, row).values() if len(pair) == 2]
    return [*found, *(last.combined(first, sub).but(**{"~side": "Δ"}) for first, last in pairs)]


def _change(one: Measurement) -> Cell:
    return Cell(labels.number(one.definition, one.mean, signed=True)) if one["~side"] == "Δ" else mean_cell(one)


def main_title(experiments: list[Experiment]) -> str:
    """An experiment without a title is known by what it varies."""
    first = experiments[0]
    if len(experiments) > 1 or first.title != first.name:
        return first.title if len(experiments) == 1 else first.section
    axes = [name[0].lower() + name[1:] for name in map(labels.axis_label, first.axes)]
    return labels.titled(first.name, "results" + (f" by {labels.listed(axes)}" if axes else ""))
