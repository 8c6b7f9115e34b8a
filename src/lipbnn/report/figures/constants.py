"""Figures of Lipschitz constants, and of the margin that they stand against."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from lipbnn.report import labels
from lipbnn.report.figures.axis import BLUE, GREY, ORANGE, RED, SKY, Axis, level, setting_axis
from lipbnn.report.figures.panels import Drawing, Panel, curves, grid, legend, log_scale, ring, series
from lipbnn.report.figures.sweep import Sweep

_NORM = Axis("~norm", "", {"l2": "L₂", "linf": "L∞"})
_BOUNDS = {"bracket_pairs": SKY, "bracket_lower": BLUE, "bracket_upper": RED, "bracket_product": ORANGE}
_RADII = Axis("~bound", "", {"radius_upper": "Radius: upper bound", "radius_lower": "Radius: lower bound"})
_COLLAPSED = 0.01
"""Of the median constant. Below it a network all but ignores its input, and a ratio would dwarf the others."""


def constant(sweep: Sweep) -> Drawing | None:
    """The prior's and the posterior's constant against the main axis."""
    rows = sweep.rows(*(f"{part}_lipschitz_{norm}" for part in ("prior", "posterior") for norm in _NORM.names))
    if rows.empty or not sweep.varies:
        return None
    rows[_NORM.column] = rows["metric"].str.split("_").str[-1]
    panels = [
        Panel(name, f"{part.capitalize()} Lipschitz constant", own, logarithmic=True)
        for name, group in sweep.groups(rows, after=2)
        for part in ("prior", "posterior")
        if len(own := group[group["metric"].str.startswith(part)])
    ]
    return Drawing(
        curves(panels, 2, sweep.main, sweep.second, _NORM),
        "Lipschitz constants of prior and posterior",
        "The largest ratio of logit distance to image distance over all pairs of test images, a lower bound on "
        "the true constant. See whether the posterior (right) follows the prior (left), and over what range.",
        sweep.main.note,
        sweep.spread,
    )


def tradeoff(sweep: Sweep) -> Drawing | None:
    """Accuracy and loss against the constant, one point per run."""
    constants = sweep.rows("posterior_lipschitz_l2")
    attacked, threat = sweep.strongest("adversarial_accuracy")
    if constants.empty or attacked.empty or not sweep.varies:
        return None
    # The adaptive attack leaves an image once it is broken, so its loss says nothing about the network.
    losses, _ = sweep.strongest("adversarial_loss")
    with_loss = not (losses["~winner"] == "adaptive").any()
    outcomes = [sweep.rows("clean_accuracy"), attacked, *[losses] * with_loss]
    rows = sweep.beside(pd.concat(outcomes), constants)
    panels = [
        Panel(name, labels.metric(metric).heading, own)
        for name, group in sweep.groups(rows, after=2)
        for metric, own in group.groupby("metric", sort=False)
    ]

    def draw(plot: Axes, panel: Panel) -> None:
        for points, look in series(panel.rows, sweep.main, sweep.second, lines=False):
            plot.plot(points["~other"], points["value"], **look)
        doubtful = panel.rows[panel.rows["~unconverged"]]
        ring(plot, doubtful["~other"], doubtful["value"])
        log_scale(plot, "x", constants["value"])
        plot.update_datalim([(constants["value"].min(), 0), (constants["value"].max(), 0)], updatey=False)
        plot.autoscale(axis="x")
        plot.set_xlabel(labels.metric("posterior_lipschitz_l2").heading)

    figure = grid(panels, rows["metric"].nunique(), draw)
    legend(figure, sweep.main, sweep.second, lines=False)
    expected = (
        f"The attack is the strongest at {threat}. If a small constant brought robustness, adversarial accuracy "
        f"would fall{' and the loss would rise' * with_loss} from left to right."
    )
    return Drawing(
        figure,
        "Accuracy against the Lipschitz constant",
        "Each point is one run. Clean accuracy shows what a small constant costs.",
        expected,
    )


def prior_samples(sweep: Sweep) -> Drawing | None:
    """The prior's constant against the number of samples behind it."""
    rows = sweep.rows("prior_lipschitz_l2_by_samples")
    if rows["samples"].nunique() < 2:
        return None
    x = setting_axis("Weight samples T", map(level, rows["samples"].astype(float)))
    rows[x.column] = rows["samples"].astype(float).map(level)
    label = labels.metric("prior_lipschitz_l2").heading
    panels = [Panel(name, label, group, logarithmic=True) for name, group in sweep.groups(rows, after=1)]
    figure = curves(panels, sweep.across(1, after=1), x, sweep.main)
    for plot, panel in zip(figure.axes, panels, strict=False):
        for _, line in panel.rows.groupby(sweep.main.column):
            means = line.groupby("samples")["value"].mean()
            counts = np.geomspace(means.index[0], means.index[-1], 20)
            guide = means.iloc[0] * np.sqrt(counts[0] / counts)
            plot.plot(np.log10(counts) if x.logarithmic else counts, guide, ":", color=GREY, linewidth=1)
    return Drawing(
        figure,
        "The prior's constant against the number of samples",
        "Dotted lines fall as 1/√T from each first point. An estimate that follows them measures sampling noise; "
        "one that levels off measures the prior.",
        x.note,
        sweep.spread,
    )


def bracket(sweep: Sweep) -> Drawing | None:
    """Two lower and two upper bounds on the same constant."""
    rows = sweep.rows(*_BOUNDS)
    if rows.empty:
        return None
    bounds = Axis("metric", "", {name: labels.metric(name).heading for name in _BOUNDS}, _BOUNDS)
    panels = [
        Panel(name, "Lipschitz constant, L₂", group, logarithmic=True) for name, group in sweep.groups(rows, after=1)
    ]
    return Drawing(
        curves(panels, sweep.across(1, after=1), sweep.main, bounds),
        "The Lipschitz constant from both sides",
        "All four bounds are for the mean logits of the same fixed samples. The true constant lies between the "
        "bound by gradient ascent and the upper bound: see how far below them the image pairs stay.",
        sweep.main.note,
        sweep.spread,
    )


def margin(sweep: Sweep) -> Drawing | None:
    """Whether the margin offsets the constant, as Blaas & Roberts ask."""
    margins, constants = sweep.rows("logit_margin"), sweep.rows("posterior_lipschitz_linf")
    if margins.empty or constants.empty or not sweep.varies:
        return None
    smallest = constants.groupby([axis.column for axis in sweep.axes])["value"].transform("min")
    collapsed = smallest <= _COLLAPSED * constants["value"].median()
    paired = sweep.beside(margins, constants[~collapsed])
    quantities = {
        "Mean logit margin": margins,
        labels.metric("posterior_lipschitz_linf").heading: constants,
        "Margin / constant": paired.assign(value=paired["value"] / paired["~other"]),
    }
    radius = "Median robustness radius, L∞"
    if set(_RADII.names) <= set(sweep.per_image):
        keys = [axis.column for axis in sweep.axes]
        medians = sweep.per_image.groupby([*keys, "seed"])[list(_RADII.names)].median().reset_index()
        quantities[radius] = medians.melt(keys, list(_RADII.names), _RADII.column)
    quantities = {label: rows for label, part in quantities.items() if len(rows := part.dropna(subset="value"))}
    everything = pd.concat([rows.assign(**{"~label": label}) for label, rows in quantities.items()], ignore_index=True)
    panels = [
        Panel(name, label, own.dropna(axis="columns", how="all"), from_zero=True)
        for name, group in sweep.groups(everything, after=2)
        for label, own in group.groupby("~label", sort=False)
    ]
    with_radii = radius in quantities
    return Drawing(
        curves(panels, 2 if with_radii else 3, sweep.main, sweep.second, _RADII if with_radii else None),
        "Does the margin offset the constant?",
        "The margin is the gap between the two largest mean logits. If it grows in step with the constant, their "
        "ratio stays level, and a smaller constant buys no robustness.",
        "The ratio is left out where the constant is as good as zero." if collapsed.any() else "",
        sweep.main.note,
        sweep.spread,
        "The radius is bounded image by image, and each run gives its median." if with_radii else "",
    )
