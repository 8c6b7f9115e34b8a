"""Heat maps over two axes of a grid."""

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes

from lipbnn.report import labels
from lipbnn.report.figures.axis import wrap
from lipbnn.report.figures.panels import Drawing, Panel, grid, heading, room
from lipbnn.report.figures.sweep import Sweep

_RAMPS = {"clean_accuracy": "Blues", "adversarial_accuracy": "Greens", "posterior_lipschitz_l2": "Oranges"}
_MOST_COLUMNS = 5
"""Beyond this, three maps in a row leave no room for their numbers."""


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
    several = rows["seed"].nunique() > 1
    panels = [
        Panel(heading(name, labels.metric(metric).heading), "", own)
        for name, group in sweep.groups(rows, after=2)
        for metric, own in group.groupby("metric", sort=False)
    ]

    def draw(plot: Axes, panel: Panel) -> None:
        name = panel.rows["metric"].iloc[0]
        metric = labels.metric(name)
        cells = panel.rows.groupby([y.column, x.column])["value"].agg(["mean", "std"]) / metric.scale
        cells["text"] = [
            labels.number(metric, mean) + (f"\n±{labels.number(metric, std, like=mean)}" if several else "")
            for mean, std in zip(cells["mean"], cells["std"], strict=True)
        ]
        means, texts = (
            cells.reset_index()
            .pivot(index=y.column, columns=x.column, values=column)
            .reindex(index=list(y.names), columns=list(x.names))
            for column in ("mean", "text")
        )
        roomy = len(x.names) <= _MOST_COLUMNS
        options = {"annot": texts, "fmt": "", "annot_kws": {"size": 6}} if roomy else {}
        sns.heatmap(means, cmap=_RAMPS[name], cbar=not roomy, xticklabels=False, yticklabels=False, ax=plot, **options)
        x.evenly().mark(plot, room(plot) - 5, offset=0.5)
        plot.set_yticks([i + 0.5 for i in range(len(y.names))], [wrap(name, 12) for name in y.names.values()])
        plot.set_ylabel(y.title)
        plot.grid(False)

    spread = (
        f"Cells give the mean and standard deviation of {rows['seed'].nunique()} seeds." if several else "One seed."
    )
    return Drawing(
        grid(panels, rows["metric"].nunique(), draw, height=0.75 + 0.36 * min(len(y.names), 20)),
        "Heat maps of the grid",
        [
            "Darker is higher, within each map. See whether the two settings can stand in for each other, or add up.",
            f"The attack is the strongest at {threat}." if threat else "",
            spread,
        ],
    )
