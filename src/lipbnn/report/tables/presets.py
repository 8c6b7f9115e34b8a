"""A section's tables besides the main ones. Each is a choice of measurements, and of keys for rows and columns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from lipbnn.report import captions, correlations, labels
from lipbnn.report.measurements import VERSUS, Measurement, worded
from lipbnn.report.selection import Selection
from lipbnn.report.tables.table import Cell, Column, Table, listing, mean_cell, tabulate
from lipbnn.settings.metrics import OF_THE_PRIOR
from lipbnn.settings.run import short_name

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
    metrics: str | Sequence[str] | Mapping[str, str]
    """A word stands for the metrics that name it as their `table`. A mapping gives them other headings than their
    own, and those with the same heading share a column."""
    notes: str = ""
    rows: tuple[str, ...] = ()
    across: tuple[str, ...] = ()
    choose: Callable[[Selection], Selection] = Selection
    cell: Callable[[Measurement], Cell] = mean_cell
    minor: bool = False

    def __call__(self, section: Selection) -> Iterator[Table]:
        metrics = self.metrics
        if isinstance(metrics, str):
            metrics = [name for name, one in section.experiment.results.metric_table.items() if one.table == metrics]
        found = section.of(*metrics)
        if isinstance(metrics, Mapping):
            found = found.map(lambda one: one.named(worded(metrics[one.metric], [one])))
        if found := self.choose(found):
            title = labels.titled(found.experiment.section, self.topic)
            made = tabulate(found, self.rows, self.across, title=title, notes=[self.notes], cell=self.cell)
            yield replace(made, minor=self.minor)


def asked_for(found: Selection) -> Selection:
    """Net accuracy appears only beside a paper that has it, and in a table of one's own."""
    found = found.keep(lambda one: one.metric != "net_adversarial_accuracy")
    return found.keep(lambda one: one.metric not in OF_THE_PRIOR or one.experiment.asks_about_prior)


def _contested(found: Selection) -> Selection:
    """Zhang et al.'s layout has every attack already."""
    contests = found.keep(lambda one: one.experiment.layout != "attacks").contests()
    found = Selection(one for rivals in contests if len(rivals) > 2 for one in rivals)
    return found.sorted(lambda one: one["attack"] == "strongest")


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


def _is_kept_per_image(one: Measurement) -> bool:
    """Only an experiment that keeps each image's uncertainties under an attack asks about them."""
    kept = (short_name(attack["method"]) for attack in one.experiment.settings["attacks"] if attack["per_image"])
    return one["attack"] is None or short_name(one["attack"]) in kept


def _by_uncertainty(one: Measurement) -> Measurement:
    outliers = one.experiment.outliers * (one.metric == "outlier_auroc")
    return one.named(labels.joined(one.name, outliers), variant=None, **{"~Uncertainty": one["variant"]})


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
    "own_metrics": Preset("the study's own metrics", "own", choose=Selection.strongest),
    "sampler": Preset(
        "diagnostics of the samplers",
        "sampler",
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
        choose=lambda found: found.map(_check),
        cell=_count,
    ),
    "bounds": Preset(
        "the Lipschitz constant's bounds by layers",
        ["product_bound", "frobenius_bound", "prior_product_bound", "prior_frobenius_bound"],
        "The product of the layers' expected spectral norms (Blaas & Roberts, Proposition 1) and its Frobenius "
        "relaxation (Eq. 14) bound the L₂ constant of the mean logits from above.",
        choose=asked_for,
        minor=True,
    ),
    "prior_samples": Preset(
        "the prior's Lipschitz estimate against the number of samples",
        {"prior_lipschitz_l2_by_samples": ""},
        "Eq. 10 of Blaas & Roberts in L₂, on the prior's mean logits over T samples that all images share.",
        across=("samples",),
        choose=lambda found: found.sorted(lambda one: one["samples"]),
        minor=True,
    ),
    "bracket": Preset(
        "the Lipschitz constant from both sides",
        "bracket",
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
        labels.ENCLOSURE,
        "In percent of the images. The accuracy of the exact posterior predictive under any perturbation up to ε lies "
        "between the two. Each image's answer has a small, stated probability of error.",
        rows=("...", "epsilon"),
    ),
    "radius": Preset(
        "robustness radius and margin",
        "radius",
        "Means over the images. The radius is the largest L∞ distance within which the prediction stays correct, or 0 "
        "if it is wrong: certified from below and attacked from above. The margin is the label's mean logit less the "
        f"largest other. {_CERTIFIED}",
        choose=lambda found: found if found.varies("metric") else Selection(),
        minor=True,
    ),
    "calibration": Preset(
        "calibration, ELBO and margin",
        "calibration",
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
        choose=lambda found: found.keep(_is_kept_per_image),
        minor=True,
    ),
    "epistemic": Preset(
        "three measures of epistemic uncertainty",
        "epistemic",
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
        choose=lambda found: found.map(_by_shift),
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
        choose=lambda found: found.map(lambda one: one.but(**{"~Factor": one.label("variant")}, variant=None)),
    ),
    "detection": Preset(
        "detection by uncertainty",
        "detection",
        "The AUROC sets the fooled images, or the outliers, against the clean ones: 1 parts them all, and 0.5 is "
        "chance. Images above the threshold are rejected, which at most 5% of the clean ones are. The evasive attack "
        "also aims at the detector; the other attacks alone flatter it.",
        rows=(*BY_ATTACK, "~Uncertainty"),
        choose=lambda found: found.map(_by_uncertainty),
    ),
}


def correlations_tables(section: Selection) -> Iterator[Table]:
    """The numbers of the figure `measures`, and those of two more measures."""
    found = correlations.points(section, *correlations.MEASURES)
    keys, rows = correlations.place_keys(found), dict[str, dict[Column, Cell]]()
    for own in found.split(lambda point: (point[VERSUS].metric, point.labelled(keys))):
        if ranked := correlations.correlation(own):
            rows.setdefault(own[0][VERSUS].metric, {})[Column(own[0].labelled(keys))] = Cell(*ranked)
    if not rows:
        return
    empty = {place: Cell() for row in rows.values() for place in row}
    body = [{Column("Measure", kind="word"): Cell(correlations.MEASURES[name])} | empty | rows[name] for name in rows]
    caption = labels.sentences(
        "Spearman's rank correlation of each measure with the accuracy under attack, over the settings of the section. "
        "If a small Lipschitz constant brought robustness, its measures would be near −1.",
        captions.spread(found),
        captions.conditions(found, section.axes),
    )
    title = labels.titled(section.experiment.section, "rank correlations with robustness")
    names, facts = tuple(one.name for one in section.experiments), found.facts | found.map(lambda o: o[VERSUS]).facts
    yield replace(listing("correlations", title, caption, body), experiments=names, facts=facts)
