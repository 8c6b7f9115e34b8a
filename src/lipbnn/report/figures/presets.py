"""The built-in figures. Each is a choice of measurements and of the keys that give x, colour and dashes.

Each gets all that an experiment measured, and returns None where there is nothing for it to show.
"""

from dataclasses import replace
from operator import truediv

import numpy as np

from lipbnn.report import labels
from lipbnn.report.figures.axis import DEFENCE, by_defence, is_numeric, leading_axes
from lipbnn.report.figures.panels import Drawing
from lipbnn.report.figures.plot import drawing
from lipbnn.report.measurements import APART, DETAILS, THREAT, Measurement
from lipbnn.report.selection import NORMS, Selection

SLOPES = ("jacobian_norm", "posterior_lipschitz_l2")
"""Both bound the Lipschitz constant from below. Figures show the first that was measured."""
_COLLAPSED = 0.01
"""Of the median slope. Below it a network all but ignores its input, and a ratio would dwarf the others."""


def _along(found: Selection) -> tuple[str, str | None]:
    """x and hue. Methods along x keep the colours that they have in the other figures."""
    x, *others = leading_axes(found)
    return x, others[0] if others else None if is_numeric({one[x] for one in found.cells}) else x


def _has_setting(found: Selection) -> bool:
    """Data sets alone give no trend to draw."""
    return bool(set(found.axes) - {"dataset"})


def _slopes(found: Selection) -> Selection:
    return next((own for own in map(found.of, SLOPES) if not all(one.gap for one in own)), Selection())


def by_runs(found: Selection) -> tuple[Selection, str | None]:
    """Without the axes that only set a tag, such as the radius, and with the axis that gives the colours."""
    axes = leading_axes(found, methods_first=True)
    for axis in found.axes:
        others = [other for other in axes if other != axis]
        same_runs = all(len({tuple(one.runs.values()) for one in own}) == 1 for own in found.by(*others))
        places = found.by(*others, *APART, *DETAILS)
        if same_runs and all(own.agree for own in places):
            found, axes = Selection(own[0].but(**{axis: None}) for own in places), others
    return found, next(iter(axes), None)


def overview(measured: Selection) -> Drawing | None:
    if not (_has_setting(measured) and (attacked := measured.attacked())):
        return None
    found = Selection([*measured.of("clean_accuracy"), *attacked, *_slopes(measured)])
    notes = "Read the accuracy under attack beside the clean one: no attack can move a network that ignores its input."
    return drawing("Accuracy, clean and under attack", notes, found, *_along(measured))


def constant(measured: Selection) -> Drawing | None:
    found = measured.of(*SLOPES, *["prior_lipschitz_l2"] * measured.experiment.asks_about_prior)
    if not (_has_setting(measured) and found.varies("metric")):
        return None
    notes = "Each lies below the Lipschitz constant of the mean logits. See whether they agree, and over what range."
    return drawing("Estimates of the Lipschitz constant", notes, found, *_along(measured), scale="log")


def tradeoff(measured: Selection) -> Drawing | None:
    if not (_has_setting(measured) and (attacked := measured.attacked())):
        return None
    found = Selection([*measured.of("clean_accuracy"), *attacked]).against(_slopes(measured))
    notes = (
        "Markers are means, and dots are runs. If a small slope brought robustness, accuracy under attack would fall "
        "from left to right. Clean accuracy shows what a small slope costs."
    )
    title = "Accuracy against the network's slope"
    return drawing(title, notes, found, None, *leading_axes(measured)[:2], scale="linear")


def frontier(section: Selection) -> Drawing | None:
    """Of a section's experiments, if each varies one number, on the same data and model and under the same attack."""
    found, settings = [], set()
    for measured in section.by("experiment"):
        main, *others = leading_axes(measured)
        strengths = {one[main] for one in measured.cells}
        if not is_numeric(strengths) or len(strengths) < 3 or set(others) - {"dataset"}:
            return None
        own = measured.attacked().against(measured.of("clean_accuracy"))
        settings.add(frozenset(one.at(["dataset", "model", "images", "average", "samples", *APART]) for one in own))
        found += [one.but(**{"~strength": one[main]}) for one in own]
    if not section.varies("experiment") or len(settings) > 1:
        return None
    notes = (
        "Each line joins the means of one experiment's strengths, and the dots are its runs. A defence is better only "
        "where its line lies above another's at the same clean accuracy."
    )
    return drawing("Robust against clean accuracy", notes, by_defence(Selection(found)), "~strength", DEFENCE)


def strongest(measured: Selection) -> Drawing | None:
    """At the radii where all attacks ran: the curve would rise where a strong one drops out."""
    attacked, found = measured.of("adversarial_accuracy"), []
    sizes = {rivals[0].contest: len(rivals) for rivals in attacked.contests()}
    for line in attacked.strongest().by(*measured.axes, *THREAT, "samples"):
        most = max(sizes[one.contest] for one in line)
        found += [one for one in line if sizes[one.contest] == most and one["attack"] == "strongest"]
    if all(sizes[one.contest] < 3 for one in found):
        return None
    return _against_radius(Selection(found), "Accuracy under the strongest attack")


def epsilon(measured: Selection) -> Drawing | None:
    """Zhang et al., Figure 3."""
    return _against_radius(measured.of("adversarial_accuracy").each_attack(), "Accuracy against the attack's radius")


def _against_radius(found: Selection, title: str) -> Drawing | None:
    curves = (own for own in found.by("attack", *THREAT) if own.varies("epsilon"))
    found, hue = by_runs(Selection(one.named("Accuracy (%)") for own in curves for one in own))
    clean = {one.cell: one for one in found.whole.of("clean_accuracy").cells}
    starts = [
        replace(line[0], values=clean[line[0].cell].values).but(epsilon=0.0)
        for line in found.by(*found.axes, "attack", *THREAT, *DETAILS)
        if line[0].cell in clean and all(one["epsilon"] for one in line)
    ]
    rescored = any(one.at(DETAILS[2:]) != clean[one.cell].at(DETAILS[2:]) for one in starts)
    notes = "Each line starts at the clean accuracy. A more robust network keeps its accuracy further to the right."
    notes += " Clean images are scored by the experiment's predictor, and some attacks by another." * rescored
    return drawing(title, notes, found, "epsilon", hue, lines=[*found, *starts])


def draws(measured: Selection) -> Drawing | None:
    found = measured.of("adversarial_accuracy").strongest()
    if not any(own.varies("samples") for own in found.split(lambda o: (*o.runs.values(), *o.at([*APART, "average"])))):
        return None
    curves = (own for own in found.by("norm", "clip", "epsilon") if own.varies("samples"))
    found, hue = by_runs(Selection(one for own in curves for one in own))
    notes = "A line ends where its method has no more draws." + found.varies("knows") * (
        " Compare methods only along lines with the same dashes. Where the two lines of a method stay apart, its "
        "robustness depends on keeping the draws secret."
    )
    return drawing("Accuracy under attack against the number of draws", notes, found, "samples", hue, "knows")


def rivals(measured: Selection) -> Drawing | None:
    """The attacks side by side, at the middle one of the radii where most of them ran."""
    contests = measured.of("adversarial_accuracy").each_attack().contests()
    if (most := max(map(len, contests), default=0)) < 2:
        return None
    found = Selection(one for contest in contests if len(contest) == most for one in contest).middle()
    notes = (
        "Every attack bounds robust accuracy from above, so the lowest of a panel counts. A gap between colours that "
        "closes under a stronger attack was a weakness of the attack, and no gain in robustness."
    )
    return drawing("Accuracy under each attack", notes, found, "attack", leading_axes(measured, True)[0])


def certificate(measured: Selection) -> Drawing | None:
    """At a single radius, the table says it better."""
    sides = {"attacked_accuracy": "Attacked: an upper bound", "certified_accuracy": "Certified: a lower bound"}
    found = measured.of(*sides).map(lambda one: one.named("Robust accuracy (%)", **{"~side": sides[one.metric]}))
    if not found.varies("epsilon"):
        return None
    notes = (
        "The true accuracy of the certified predictor lies between the two lines of a colour. One setting is "
        "provably more robust than another only where its lower line lies above the other's upper line."
    )
    return drawing("Robust accuracy from both sides", notes, found, "epsilon", leading_axes(measured)[0], "~side")


def prior_samples(measured: Selection) -> Drawing | None:
    found = measured.of("prior_lipschitz_l2_by_samples").map(lambda one: one.but(**{"~line": "Measured"}))
    if not found.varies("samples"):
        return None
    guides = []
    for line in found.split(lambda one: one.cell):
        first = min(line, key=lambda one: one["samples"])
        for one in line:
            guide = {0: first.mean * np.sqrt(first["samples"] / one["samples"])}
            guides.append(replace(one, values=guide, runs={0: min(one.runs.values())}).but(**{"~line": "1/√T"}))
    notes = "An estimate that falls as 1/√T measures sampling noise; one that levels off measures the prior."
    title, hue = "The prior's Lipschitz estimate against the number of samples", leading_axes(measured)[0]
    return drawing(title, notes, found, "samples", hue, "~line", scale="log", lines=[*found, *guides])


def bracket(measured: Selection) -> Drawing | None:
    found = measured.of("bracket_pairs", "bracket_lower", "bracket_upper", "bracket_product")
    found = found.map(lambda one: one.named("Bound on the Lipschitz constant, L₂", **{"~bound": one.name}))
    notes = (
        "All four bounds are for the mean logits of the same fixed samples. The true constant lies between the "
        "bound by gradient ascent and the upper bound: see how far below them the image pairs stay."
    )
    title = "The Lipschitz constant from both sides"
    return drawing(title, notes, found, leading_axes(measured)[0], "~bound", scale="log")


def margin(measured: Selection) -> Drawing | None:
    """Whether the margin offsets the slope, as Blaas & Roberts ask."""
    margins, slopes = measured.of("logit_margin"), _slopes(measured)
    if not (margins and slopes and _has_setting(measured)):
        return None
    finite = [value for one in slopes for value in one.values.values() if np.isfinite(value)]
    sound = {one.cell: one for one in slopes if min(one.values.values()) > _COLLAPSED * np.median(finite)}
    ratios = [one.combined(sound[one.cell], truediv).named("Margin / slope") for one in margins if one.cell in sound]
    notes = (
        "The margin is the gap between the two largest mean logits. If it grows in step with the slope, their ratio "
        "stays level, and a smaller slope buys no robustness."
    ) + " The ratio is left out where the slope is as good as zero." * (len(sound) < len(slopes))
    found = Selection([*margins, *slopes, *ratios, *measured.of("linear_radius")])
    return drawing("Does the margin offset the slope?", notes, found, *_along(measured))


def training(measured: Selection) -> Drawing | None:
    found = measured.history("loss|nll|accuracy").keep(lambda one: one["epoch"])
    if not found.varies("epoch"):
        return None
    notes = (
        "The loss per image, the part of it that measures the fit, and accuracy on the training batches. A loss that "
        "still falls at the right edge has not converged."
    ) + " Once a sampler has started, an epoch is one of its draws." * bool(measured.of("acceptance", "r_hat"))
    return drawing("Training curves", notes, found, "epoch", *leading_axes(measured)[:2], scale="log")


def norms(measured: Selection) -> Drawing | None:
    """Zhang et al., Figures 1 and 2."""

    def line(one: Measurement) -> Measurement:
        quantity, layer = one.metric.split("_")
        return one.named(f"Spectral norm, layer {layer}", **{"~estimate": labels.metric(quantity).label})

    notes = (
        "The penalty acts on the bound. See whether the bound moves in step with the expected norm, and whether "
        "lowering the one lowers the other."
    )
    found, hue = measured.history(NORMS).map(line), leading_axes(measured)[0]
    return drawing("Spectral norms during training", notes, found, "epoch", hue, "~estimate", scale="linear")
