"""Figures of Lipschitz constants."""

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes

from lipbnn.report import labels
from lipbnn.report.figures.axis import BLUE, GREY, ORANGE, RED, SKY, Axis, level, setting_axis
from lipbnn.report.figures.panels import Drawing, Panel, curves, encoding, grid, legend, log_scale
from lipbnn.report.figures.sweep import Sweep

_NORM = Axis("~norm", "", {"l2": "L₂", "linf": "L∞"})
_BOUNDS = {"bracket_pairs": SKY, "bracket_lower": BLUE, "bracket_upper": RED, "bracket_product": ORANGE}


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
        [
            "The largest ratio of logit distance to image distance over all pairs of test images, a lower bound on "
            "the true constant. See whether the posterior (right) follows the prior (left), and over what range.",
            sweep.main.note,
            sweep.spread,
        ],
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
        options = encoding(panel.rows, sweep.main, sweep.second)
        options.pop("dashes", None)
        sns.scatterplot(panel.rows, x="~other", y="value", s=20, ax=plot, **options)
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
        ["Each point is one run. Clean accuracy shows what a small constant costs.", expected],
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
        [
            "Dotted lines fall as 1/√T from each first point. An estimate that follows them measures sampling noise; "
            "one that levels off measures the prior.",
            x.note,
            sweep.spread,
        ],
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
        [
            "All four bounds are for the mean logits of the same fixed samples. The true constant lies between the "
            "bound by gradient ascent and the upper bound: see how far below them the image pairs stay.",
            sweep.main.note,
            sweep.spread,
        ],
    )
