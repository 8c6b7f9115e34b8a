"""An experiment at a glance: what its settings do to accuracy, the constant and the fit."""

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes

from lipbnn.report import labels
from lipbnn.report.figures.axis import wrap
from lipbnn.report.figures.panels import Drawing, Panel, curves, grid, heading, room
from lipbnn.report.figures.sweep import Sweep

_LABELS = {
    "clean_accuracy": labels.metric("clean_accuracy").heading,
    "adversarial_accuracy": labels.metric("adversarial_accuracy").heading,
    "posterior_lipschitz_l2": "Lipschitz constant",
    "negative_elbo": "Negative ELBO",
}
METRICS = tuple(_LABELS)
_RAMPS = {"clean_accuracy": "Blues", "adversarial_accuracy": "Greens", "posterior_lipschitz_l2": "Oranges"}
_MOST_COLUMNS, _MOST_ROWS = 5, 20
"""Beyond these, three maps in a row leave no room for their numbers."""


def overview(sweep: Sweep) -> Drawing | None:
    """One line per value of the second axis, and a row of panels for each value of the others."""
    attacked, threat = sweep.strongest("adversarial_accuracy")
    has_trend = sweep.main.numbers is not None and len(sweep.main.names) > 2
    if attacked.empty or not (has_trend or sweep.second):  # A table says two or three points better.
        return None
    rows = pd.concat([attacked if metric == "adversarial_accuracy" else sweep.rows(metric) for metric in METRICS])
    panels = [
        Panel(name, _LABELS[str(metric)], own, from_zero=True)
        for name, group in sweep.groups(rows, after=2)
        for metric, own in group.groupby("metric", sort=False)
    ]
    shown = set(rows["metric"])
    figure = curves(panels, len(shown), sweep.main, sweep.second)
    return Drawing(
        figure,
        "Accuracy, constant and fit" if shown == set(METRICS) else "Accuracy, clean and under attack",
        f"Adversarial accuracy is under each run's strongest attack at {threat}. Read it beside clean accuracy: "
        "no attack can move a network that ignores its input.",
        "The constant is the posterior's in L₂, over pairs of test images." * ("posterior_lipschitz_l2" in shown),
        "Under the same prior, the lower negative ELBO per image marks the better posterior."
        * ("negative_elbo" in shown),
        sweep.main.note,
        sweep.spread,
    )


def heatmap(sweep: Sweep) -> Drawing | None:
    """Accuracies and the constant over the first two axes, if both are numbers. Labels read better as lines."""
    x, y = sweep.main, sweep.second
    if y is None or x.numbers is None or y.numbers is None:
        return None
    if len(x.names) > max(len(y.names), _MOST_COLUMNS):
        x, y = y, x
    attacked, threat = sweep.strongest("adversarial_accuracy")
    parts = [sweep.rows("clean_accuracy"), attacked, sweep.rows("posterior_lipschitz_l2")]
    rows = pd.concat([part for part in parts if len(part)])
    roomy = len(x.names) <= _MOST_COLUMNS and len(y.names) <= _MOST_ROWS
    several = rows["seed"].nunique() > 1
    panels = [
        Panel(heading(name, labels.metric(metric).heading), "", own)
        for name, group in sweep.groups(rows, after=2)
        for metric, own in group.groupby("metric", sort=False)
    ]

    def draw(plot: Axes, panel: Panel) -> None:
        name = panel.rows["metric"].iloc[0]
        metric = labels.metric(name)
        seeds = panel.rows.groupby([y.column, x.column])
        cells = seeds["value"].agg(["mean", "std"])
        cells["text"] = [
            labels.number(metric, mean)
            + labels.UNCONVERGED * doubtful
            + (f"\n±{labels.number(metric, std, like=mean)}" if several else "")
            for (mean, std), doubtful in zip(
                (cells / metric.scale).to_numpy(), seeds["~unconverged"].any(), strict=True
            )
        ]
        means, texts = (
            cells.reset_index()
            .pivot(index=y.column, columns=x.column, values=column)
            .reindex(index=list(y.names), columns=list(x.names))
            for column in ("mean", "text")
        )
        options = {"annot": texts, "fmt": "", "annot_kws": {"size": 6}} if roomy else {}
        sns.heatmap(means, cmap=_RAMPS[name], cbar=not roomy, xticklabels=False, yticklabels=False, ax=plot, **options)
        x.evenly().mark(plot, room(plot) - 5, offset=0.5)
        ticks = list(enumerate(y.names.values()))[:: -(-len(y.names) // (2 * _MOST_ROWS))]
        plot.set_yticks([row + 0.5 for row, _ in ticks], [wrap(name, 12) for _, name in ticks])
        plot.set_ylabel(y.title)
        plot.grid(False)

    spread = f"Cells give the mean{' and standard deviation' * roomy} of {rows['seed'].nunique()} seeds."
    return Drawing(
        grid(panels, rows["metric"].nunique(), draw, height=0.75 + 0.36 * min(len(y.names), _MOST_ROWS)),
        "Heat maps of the grid",
        "Darker is higher, within each map. See whether the two settings can stand in for each other, or add up.",
        f"The attack is the strongest at {threat}." if threat else "",
        spread if several else "One seed.",
    )
