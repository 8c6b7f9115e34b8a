"""Several defences, each from weak to strong, by what they gain under attack and what they cost on clean images."""

from dataclasses import replace

import pandas as pd
from matplotlib.axes import Axes

from lipbnn.report import labels
from lipbnn.report.figures.axis import setting_axis
from lipbnn.report.figures.panels import Drawing, Panel, grid, legend, ring, series
from lipbnn.report.figures.sweep import Sweep


def frontier(sweeps: list[Sweep]) -> Drawing | None:
    """Of a section's experiments, if each varies one number, on the same data and model and under the same attack."""
    if len(sweeps) < 2 or not all(map(_varies_one_number, sweeps)):
        return None
    attacked, threats = zip(*(sweep.strongest("adversarial_accuracy") for sweep in sweeps), strict=True)
    setting = ["dataset", "model", "images", "average", "samples"]
    settings = {frozenset(rows[setting].itertuples(index=False)) for rows in attacked}
    if len(settings) > 1 or len(set(threats)) > 1 or attacked[0].empty:
        return None
    defence = replace(setting_axis("", [sweep.title for sweep in sweeps]), column="~defence", title="")
    rows = pd.concat(
        sweep.beside(own, sweep.rows("clean_accuracy")).assign(
            **{"~defence": sweep.title, "~strength": lambda rows, sweep=sweep: rows[sweep.main.column].astype(float)}
        )
        for sweep, own in zip(sweeps, attacked, strict=True)
    )
    heading = labels.metric("adversarial_accuracy").heading
    panels = [
        Panel(labels.value_label("dataset", name), heading, own, from_zero=True)
        for name, own in rows.groupby("dataset", sort=False)
    ]

    def draw(plot: Axes, panel: Panel) -> None:
        for runs, look in series(panel.rows, defence, None, lines=True):
            means = runs.groupby("~strength")[["~other", "value", "~unconverged"]].mean()
            plot.plot(means["~other"], means["value"], **look)
            plot.scatter(runs["~other"], runs["value"], 4, look["color"], alpha=0.4, linewidths=0)
            ring(plot, *(means.loc[means["~unconverged"] > 0, side] for side in ("~other", "value")))
        plot.set_xlabel(labels.metric("clean_accuracy").heading)

    figure = grid(panels, len(panels), draw, 2.4)
    legend(figure, defence)
    return Drawing(
        figure,
        "Robust against clean accuracy",
        "Each line joins the means of one experiment's strengths, and the dots are its runs. A defence is better only "
        f"where its line lies above another's at the same clean accuracy. The attack is the strongest at {threats[0]}.",
    )


def _varies_one_number(sweep: Sweep) -> bool:
    has_trend = sweep.main.numbers is not None and len(sweep.main.names) > 2
    return has_trend and all(axis.setting == "dataset" for axis in sweep.axes[1:])
