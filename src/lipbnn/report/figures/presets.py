"""The built-in figures. Each is a choice of measurements and of the keys that give x, colour and dashes.

Each returns None where the experiment has nothing for it to show.
"""

from dataclasses import replace
from operator import truediv

import numpy as np

from lipbnn.report import labels
from lipbnn.report.figures.axis import DEFENCE, is_numeric
from lipbnn.report.figures.panels import Drawing
from lipbnn.report.figures.plot import VERSUS, Scale, leading_axes, plot
from lipbnn.report.measurements import (
    APART,
    DETAILS,
    THREAT,
    Experiment,
    Measurement,
    Measurements,
    by_keys,
    grouped,
    middle,
    strongest,
    titles,
    varies,
    worded,
)

SLOPES = ("jacobian_norm", "posterior_lipschitz_l2")
"""Both bound the Lipschitz constant from below. Figures show the first that was measured."""
_COLLAPSED = 0.01
"""Of the median slope. Below it a network all but ignores its input, and a ratio would dwarf the others."""


def _drawn(
    title: str, notes: str, found: Measurements, *keys: str | None, scale: Scale = "zero", also: Measurements = ()
) -> Drawing | None:
    """`keys` are x, hue and style. `also` is drawn, but is no measurement of its own."""
    if all(one.gap for one in found):
        return None
    x, hue, style = (*keys, None, None)[:3]
    return Drawing(lambda: plot([*found, *also], x, hue, style, scale), title, worded(notes, found), found)


def _two_axes(experiment: Experiment) -> tuple[str, str | None]:
    main, *others = leading_axes(experiment)
    return main, next(iter(others), None)


def _along(experiment: Experiment) -> tuple[str, str | None]:
    """x and hue. Methods along x keep the colours that they have in the other figures."""
    x, hue = _two_axes(experiment)
    return x, hue or (None if is_numeric({one[x] for one in experiment.cells}) else x)


def _has_setting(experiment: Experiment) -> bool:
    """Data sets alone give no trend to draw."""
    return bool(set(experiment.axes) - {"dataset"})


def _slopes(experiment: Experiment) -> list[Measurement]:
    return next((own for own in map(experiment.select, SLOPES) if not all(one.gap for one in own)), [])


def _attacked(experiment: Experiment) -> list[Measurement]:
    """Accuracy under the strongest attack, at the middle radius of each threat model."""
    return middle(strongest(experiment.select("adversarial_accuracy")))


def _against(found: Measurements, others: Measurements) -> list[Measurement]:
    partners = {one.cell: one for one in others}
    return [one.but(**{VERSUS: partners[one.cell]}) for one in found if one.cell in partners]


def overview(experiment: Experiment) -> Drawing | None:
    if not _has_setting(experiment) or not (attacked := _attacked(experiment)):
        return None
    found = [*experiment.select("clean_accuracy"), *attacked, *_slopes(experiment)]
    notes = "Read the accuracy under attack beside the clean one: no attack can move a network that ignores its input."
    return _drawn("Accuracy, clean and under attack", notes, found, *_along(experiment))


def constant(experiment: Experiment) -> Drawing | None:
    found = experiment.select(*SLOPES, *["prior_lipschitz_l2"] * experiment.asks_about_prior)
    if not (_has_setting(experiment) and varies(found, "metric")):
        return None
    notes = "Each lies below the Lipschitz constant of the mean logits. See whether they agree, and over what range."
    return _drawn("Estimates of the Lipschitz constant", notes, found, *_along(experiment), scale="log")


def tradeoff(experiment: Experiment) -> Drawing | None:
    if not _has_setting(experiment) or not (attacked := _attacked(experiment)):
        return None
    found = _against([*experiment.select("clean_accuracy"), *attacked], _slopes(experiment))
    notes = (
        "Markers are means, and dots are runs. If a small slope brought robustness, accuracy under attack would fall "
        "from left to right. Clean accuracy shows what a small slope costs."
    )
    return _drawn("Accuracy against the network's slope", notes, found, None, *_two_axes(experiment), scale="linear")


def frontier(experiments: list[Experiment]) -> Drawing | None:
    """Of a section's experiments, if each varies one number, on the same data and model and under the same attack."""
    found, settings = [], set()
    for experiment in experiments:
        main, *others = leading_axes(experiment)
        strengths = {one[main] for one in experiment.cells}
        if not is_numeric(strengths) or len(strengths) < 3 or set(others) - {"dataset"}:
            return None
        own = _against(_attacked(experiment), experiment.select("clean_accuracy"))
        settings.add(frozenset(one.at(["dataset", "model", "images", "average", "samples", *APART]) for one in own))
        found += [one.but(**{"~strength": one[main], DEFENCE: titles(experiments)[experiment]}) for one in own]
    if len(experiments) < 2 or len(settings) > 1:
        return None
    notes = (
        "Each line joins the means of one experiment's strengths, and the dots are its runs. A defence is better only "
        "where its line lies above another's at the same clean accuracy."
    )
    return _drawn("Robust against clean accuracy", notes, found, "~strength", DEFENCE)


def strongest_attack(experiment: Experiment) -> Drawing | None:
    """At the radii where all attacks ran: the curve would rise where a strong one drops out."""
    contests = grouped(experiment.select("adversarial_accuracy"), lambda one: one.contest)
    found = []
    for line in by_keys(strongest(experiment.select("adversarial_accuracy")), [*experiment.axes, *THREAT, "samples"]):
        most = max(len(contests[one.contest]) for one in line)
        found += [one for one in line if len(contests[one.contest]) == most and one["attack"] == "strongest"]
    if all(len(contests[one.contest]) < 3 for one in found):
        return None
    return _against_radius(experiment, found, "Accuracy under the strongest attack")


def epsilon(experiment: Experiment) -> Drawing | None:
    """Zhang et al., Figure 3."""
    found = [one for one in experiment.select("adversarial_accuracy") if one["attack"] != "strongest"]
    return _against_radius(experiment, found, "Accuracy against the attack's radius")


def _against_radius(experiment: Experiment, found: Measurements, title: str) -> Drawing | None:
    curves = [own for own in by_keys(found, ["attack", *THREAT]) if varies(own, "epsilon")]
    found, hue = by_runs(experiment, [one.named("Accuracy (%)") for own in curves for one in own])
    clean = grouped(experiment.select("clean_accuracy"), lambda one: one.cell)
    starts = [
        replace(line[0], values=clean[line[0].cell][0].values).but(epsilon=0.0)
        for line in by_keys(found, [*experiment.axes, "attack", *THREAT, *DETAILS])
        if line[0].cell in clean and all(one["epsilon"] for one in line)
    ]
    rescored = any(one.at(DETAILS[2:]) != clean[one.cell][0].at(DETAILS[2:]) for one in starts)
    notes = "Each line starts at the clean accuracy. A more robust network keeps its accuracy further to the right."
    notes += " Clean images are scored by the experiment's predictor, and some attacks by another." * rescored
    return _drawn(title, notes, found, "epsilon", hue, also=starts)


def by_runs(experiment: Experiment, found: Measurements) -> tuple[list[Measurement], str | None]:
    """Without the axes that only set a tag, such as the radius, and with the axis that gives the colours."""
    axes = leading_axes(experiment, methods_first=True)
    for axis in experiment.axes:
        others = [other for other in axes if other != axis]
        same_runs = all(len({tuple(one.runs.values()) for one in own}) == 1 for own in by_keys(found, others))
        places = by_keys(found, [*others, *APART, *DETAILS])
        if same_runs and all(len({frozenset(one.facts) for one in own}) == 1 for own in places):
            found, axes = [own[0].but(**{axis: None}) for own in places], others
    return list(found), next(iter(axes), None)


def draws(experiment: Experiment) -> Drawing | None:
    found = strongest(experiment.select("adversarial_accuracy"))
    by_run = grouped(found, lambda one: (*one.runs.values(), *one.at([*APART, "average"]))).values()
    if not any(varies(own, "samples") for own in by_run):
        return None
    found = [one for own in by_keys(found, ["norm", "clip", "epsilon"]) if varies(own, "samples") for one in own]
    found, hue = by_runs(experiment, found)
    notes = "A line ends where its method has no more draws." + varies(found, "knows") * (
        " Compare methods only along lines with the same dashes. Where the two lines of a method stay apart, its "
        "robustness depends on keeping the draws secret."
    )
    return _drawn("Accuracy under attack against the number of draws", notes, found, "samples", hue, "knows")


def rivals(experiment: Experiment) -> Drawing | None:
    """The attacks side by side, at the middle one of the radii where most of them ran."""
    found = [one for one in experiment.select("adversarial_accuracy") if one["attack"] != "strongest"]
    contests = grouped(found, lambda one: one.contest).values()
    if (most := max(map(len, contests), default=0)) < 2:
        return None
    found = middle([one for contest in contests if len(contest) == most for one in contest])
    notes = (
        "Every attack bounds robust accuracy from above, so the lowest of a panel counts. A gap between colours that "
        "closes under a stronger attack was a weakness of the attack, and no gain in robustness."
    )
    return _drawn("Accuracy under each attack", notes, found, "attack", leading_axes(experiment, True)[0])


def certificate(experiment: Experiment) -> Drawing | None:
    """At a single radius, the table says it better."""
    sides = {"attacked_accuracy": "Attacked: an upper bound", "certified_accuracy": "Certified: a lower bound"}
    found = [one.named("Robust accuracy (%)", **{"~side": sides[one.metric]}) for one in experiment.select(*sides)]
    if not varies(found, "epsilon"):
        return None
    notes = (
        "The true accuracy of the certified predictor lies between the two lines of a colour. One setting is "
        "provably more robust than another only where its lower line lies above the other's upper line."
    )
    return _drawn("Robust accuracy from both sides", notes, found, "epsilon", leading_axes(experiment)[0], "~side")


def prior_samples(experiment: Experiment) -> Drawing | None:
    found = experiment.select("prior_lipschitz_l2_by_samples")
    if not varies(found, "samples"):
        return None
    guides = []
    for line in grouped(found, lambda one: one.cell).values():
        first = min(line, key=lambda one: one["samples"])
        falling = (replace(one, values={0: first.mean * np.sqrt(first["samples"] / one["samples"])}) for one in line)
        guides += [replace(one, runs={0: next(iter(one.runs.values()))}) for one in falling]
    found, guides = ([o.but(**{"~line": name}) for o in own] for own, name in ((found, "Measured"), (guides, "1/√T")))
    notes = "An estimate that falls as 1/√T measures sampling noise; one that levels off measures the prior."
    title, hue = "The prior's Lipschitz estimate against the number of samples", leading_axes(experiment)[0]
    return _drawn(title, notes, found, "samples", hue, "~line", scale="log", also=guides)


def bracket(experiment: Experiment) -> Drawing | None:
    found = experiment.select("bracket_pairs", "bracket_lower", "bracket_upper", "bracket_product")
    found = [one.named("Bound on the Lipschitz constant, L₂", **{"~bound": one.name}) for one in found]
    notes = (
        "All four bounds are for the mean logits of the same fixed samples. The true constant lies between the "
        "bound by gradient ascent and the upper bound: see how far below them the image pairs stay."
    )
    main = leading_axes(experiment)[0]
    return _drawn("The Lipschitz constant from both sides", notes, found, main, "~bound", scale="log")


def margin(experiment: Experiment) -> Drawing | None:
    """Whether the margin offsets the slope, as Blaas & Roberts ask."""
    margins, slopes = experiment.select("logit_margin"), _slopes(experiment)
    if not (margins and slopes and _has_setting(experiment)):
        return None
    floor = _COLLAPSED * np.median(
        [value for one in slopes for value in one.values.values() if np.isfinite(value)] or 0
    )
    sound = {one.cell: one for one in slopes if min(one.values.values()) > floor}
    ratios = [one.combined(sound[one.cell], truediv).named("Margin / slope") for one in margins if one.cell in sound]
    notes = (
        "The margin is the gap between the two largest mean logits. If it grows in step with the slope, their ratio "
        "stays level, and a smaller slope buys no robustness."
    ) + " The ratio is left out where the slope is as good as zero." * (len(sound) < len(slopes))
    found = [*margins, *slopes, *ratios, *experiment.select("linear_radius")]
    return _drawn("Does the margin offset the slope?", notes, found, *_along(experiment))


def training(experiment: Experiment) -> Drawing | None:
    found = [one for one in experiment.history("loss", "nll", "accuracy") if one["epoch"]]
    if not varies(found, "epoch"):
        return None
    notes = (
        "The loss per image, the part of it that measures the fit, and accuracy on the training batches. A loss that "
        "still falls at the right edge has not converged."
    ) + " Once a sampler has started, an epoch is one of its draws." * bool(experiment.select("acceptance", "r_hat"))
    return _drawn("Training curves", notes, found, "epoch", *_two_axes(experiment), scale="log")


def norms(experiment: Experiment) -> Drawing | None:
    """Zhang et al., Figures 1 and 2."""
    found = []
    for one in experiment.history(*experiment.norm_columns):
        quantity, layer = one.metric.split("_")
        found.append(one.named(f"Spectral norm, layer {layer}", **{"~estimate": labels.metric(quantity).label}))
    notes = (
        "The penalty acts on the bound. See whether the bound moves in step with the expected norm, and whether "
        "lowering the one lowers the other."
    )
    hue = leading_axes(experiment)[0]
    return _drawn("Spectral norms during training", notes, found, "epoch", hue, "~estimate", scale="linear")
