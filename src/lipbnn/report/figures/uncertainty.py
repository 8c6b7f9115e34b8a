"""Histograms of the uncertainty of each prediction."""

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes

from lipbnn.report import labels
from lipbnn.report.figures.panels import Drawing, Panel, grid, heading, legend
from lipbnn.report.figures.sweep import Sweep, spaced, threat_label

_PARTS = ("aleatoric_uncertainty", "epistemic_uncertainty")


def histograms(sweep: Sweep) -> Drawing | None:
    """Aleatoric and epistemic uncertainty, clean and under attack (Zhang et al., Figure 4)."""
    if not set(_PARTS) <= set(sweep.per_image):
        return None
    rows = sweep.per_image.dropna(subset=list(_PARTS))
    if rows.empty:
        return None
    bins = {part: np.linspace(0, max(rows[part].max(), 1e-6), 31) for part in _PARTS}
    panels = [
        # Rounding can leave a difference of entropies just below zero.
        Panel(heading(name, condition), "", own.assign(value=own[part].clip(lower=0), **{"~part": part}))
        for name, group in sweep.groups(rows, after=1)
        for condition, own in _conditions(group)
        for part in _PARTS
    ]

    def draw(plot: Axes, panel: Panel) -> None:
        part = panel.rows["~part"].iloc[0]
        sns.histplot(
            panel.rows.reset_index(drop=True),
            x="value",
            hue=sweep.main.column,
            palette=dict(sweep.main.colours),
            bins=bins[part].tolist(),
            stat="percent",
            common_norm=False,
            element="step",
            alpha=0.15,
            legend=False,
            ax=plot,
        )
        plot.set(xlabel=labels.metric(part).heading, ylabel="Share of images (%)")

    figure = grid(panels, len(_PARTS), draw, height=1.8)
    legend(figure, sweep.main)
    return Drawing(
        figure,
        "Uncertainty of the predictions",
        [
            "Mass further left means more confident predictions. That is a virtue only where they are right, so read "
            "it beside accuracy and calibration. The images of all seeds are pooled."
        ],
    )


def _conditions(rows: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """The clean images, then each attack at its middle radius."""
    conditions = [("Clean images", rows[rows["attack"].isna()])]
    for (attack, clip), own in rows.groupby(["attack", "clip"], sort=False):
        (radius,) = spaced(own["epsilon"], 1)
        name = f"{labels.attack_label(attack)}, {threat_label(radius, clip)}"
        conditions.append((name, own[own["epsilon"] == radius]))
    return [(name, own) for name, own in conditions if len(own)]
