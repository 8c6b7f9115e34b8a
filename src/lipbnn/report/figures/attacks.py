"""Figures of accuracy under attack, and its certificate. Clipped and unclipped attacks never share a panel."""

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes

from lipbnn.report import labels
from lipbnn.report.figures.axis import MOST_LABELS, Axis, wrap
from lipbnn.report.figures.panels import Drawing, Panel, curves, grid, heading, legend
from lipbnn.report.figures.sweep import Sweep, spaced, threat_label

RADIUS = Axis("epsilon", labels.axis_label("epsilon"))
_SIDES = Axis(
    "metric", "", {"attacked_accuracy": "Attacked: an upper bound", "certified_accuracy": "Certified: a lower bound"}
)
_ACCURACY = labels.metric("adversarial_accuracy").heading


def _accuracies(sweep: Sweep) -> pd.DataFrame:
    """Accuracy under each attack, named in `~attack` with whatever tells two uses of one method apart."""
    rows = sweep.rows("adversarial_accuracy")
    rows = rows[rows["attack"] != "strongest"]
    uses = zip(rows["attack"], rows["~detail"], strict=True)
    names = [labels.attack_label(attack, detail=detail) for attack, detail in uses]
    return rows.assign(**{"~attack": names})


def epsilon(sweep: Sweep) -> Drawing | None:
    """Accuracy against ε, one panel per attack (Zhang et al., Figure 3)."""
    rows = _accuracies(sweep)
    rows = rows[rows.groupby(["~attack", "clip"])["epsilon"].transform("nunique") > 1]
    if rows.empty:
        return None
    groups = sweep.groups(rows, after=1)
    panels = [
        Panel(heading(name, f"{attack}, {labels.clip_label(clip)}"), _ACCURACY, own)
        for name, group in groups
        for (attack, clip), own in group.groupby(["~attack", "clip"], sort=False)
    ]
    return Drawing(
        curves(panels, sweep.across(len(panels) // len(groups), after=1), RADIUS, sweep.main),
        "Accuracy against the attack's radius",
        "A more robust network keeps its accuracy further to the right. An unclipped attack may leave the range "
        "of valid pixels, so it is no match for a clipped one at the same ε.",
        sweep.spread,
    )


def rivals(sweep: Sweep) -> Drawing | None:
    """The attacks side by side, at the radii that most of them share."""
    rows = _accuracies(sweep)
    count = rows.groupby(["epsilon", "clip"])["~attack"].transform("nunique")
    if rows.empty or count.max() < 2:
        return None
    radii = spaced(rows.loc[count == count.max(), "epsilon"], 3 if len(sweep.axes) == 1 else 1)
    rows = rows[rows["epsilon"].isin(radii)]
    groups = sweep.groups(rows, after=1)
    panels = [
        Panel(heading(name, threat_label(radius, clip)), "", own)
        for name, group in groups
        for (clip, radius), own in group.groupby(["clip", "epsilon"])
    ]

    def draw(plot: Axes, panel: Panel) -> None:
        names = list(panel.rows["~attack"].unique())
        sns.barplot(
            panel.rows,
            x="value",
            y="~attack",
            order=names,
            hue=sweep.main.column,
            hue_order=list(sweep.main.names),
            palette=dict(sweep.main.colours),
            saturation=1,
            errorbar=("pi", 100),
            err_kws={"linewidth": 0.9, "color": "#999999"},
            linewidth=0.3 * (len(sweep.main.names) <= MOST_LABELS),  # White edges would hide thin bars.
            legend=False,
            ax=plot,
        )
        plot.set_yticks(range(len(names)), [wrap(name, 14) for name in names])
        plot.set(xlabel=_ACCURACY, ylabel="", xlim=(0, max(1.05 * rows["value"].max(), 1)))
        spare = (count.max() - len(names)) / 2  # Keeps the bars of all panels equally thick.
        plot.set_ylim(len(names) - 0.5 + spare, -0.5 - spare)
        plot.grid(False, axis="y")

    height = 0.6 + count.max() * max(0.075 * min(len(sweep.main.names), 9), 0.28)
    figure = grid(panels, sweep.across(len(panels) // len(groups), after=1), draw, height)
    legend(figure, sweep.main)
    return Drawing(
        figure,
        "Accuracy under each attack",
        "Every attack bounds robust accuracy from above, so the shortest bars of a panel count. A gap between "
        "colours that closes under a stronger attack was a weakness of the attack, and no gain in robustness.",
        sweep.spread,
    )


def certificate(sweep: Sweep) -> Drawing | None:
    """Certified and attacked accuracy against ε."""
    rows = sweep.rows(*_SIDES.names)
    if rows.empty:
        return None
    panels = [Panel(name, "Robust accuracy (%)", group) for name, group in sweep.groups(rows, after=1)]
    return Drawing(
        curves(panels, sweep.across(1, after=1), RADIUS, sweep.main, _SIDES),
        "Robust accuracy from both sides",
        f"Measured on {rows['images'].max():,.0f} of the test images." if rows["images"].notna().any() else "",
        "The true accuracy of the certified predictor lies between the two lines of a colour. One setting is "
        "provably more robust than another only where its lower line lies above the other's upper line.",
        sweep.spread,
    )
