"""Figures of accuracy under attack, and its certificate. Two threat models never share a line."""

from dataclasses import replace

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lipbnn.report import labels
from lipbnn.report.figures.axis import MOST_LABELS, Axis, level, setting_axis, wrap
from lipbnn.report.figures.panels import Drawing, Panel, curves, grid, heading, legend
from lipbnn.report.figures.sweep import Sweep, spaced

RADIUS = Axis("epsilon", labels.axis_label("epsilon"))
_SIDES = Axis(
    "metric", "", {"attacked_accuracy": "Attacked: an upper bound", "certified_accuracy": "Certified: a lower bound"}
)
_ACCURACY = labels.metric("adversarial_accuracy").heading


def _accuracies(sweep: Sweep, strongest: bool = False) -> pd.DataFrame:
    """Accuracy under each attack, named in `~attack` with whatever tells two uses of one method apart."""
    rows = sweep.rows("adversarial_accuracy")
    rows = rows[(rows["attack"] == "strongest") == strongest]
    attacks = ["Strongest attack"] * len(rows) if strongest else rows["attack"]
    return rows.assign(**{"~attack": list(map(labels.attack_label, attacks, rows["~detail"]))})


def strongest(sweep: Sweep) -> Drawing | None:
    """At the radii where all attacks ran: the curve would rise where a strong one drops out."""
    contest = ["run", "~threat", "average", "samples", "epsilon"]
    rivals = _accuracies(sweep).groupby(contest, dropna=False).size().reset_index(name="~rivals")
    most = rivals.groupby(contest[:-1], dropna=False)["~rivals"].transform("max")
    if not (most > 1).any():
        return None
    rows = _accuracies(sweep, strongest=True).merge(rivals[rivals["~rivals"] == most])
    return _against_radius(sweep, rows, "Accuracy under the strongest attack")


def epsilon(sweep: Sweep) -> Drawing | None:
    """Accuracy against ε, one panel per attack (Zhang et al., Figure 3)."""
    return _against_radius(sweep, _accuracies(sweep), "Accuracy against the attack's radius")


def _against_radius(sweep: Sweep, rows: pd.DataFrame, title: str) -> Drawing | None:
    sweep = sweep.by_method()
    rows = rows[rows.groupby(["~attack", "~threat"])["epsilon"].transform("nunique") > 1]
    if rows.empty:
        return None
    # A radius that is an axis of the grid is drawn once, along the panel.
    sweep = replace(sweep, axes=tuple(a for a in sweep.axes if a.setting != "attacks.epsilon") or (_alone(sweep),))
    keys = [axis.column for axis in sweep.axes]
    clean = sweep.once(sweep.rows("clean_accuracy")).assign(epsilon=0.0)

    def from_clean(own: pd.DataFrame) -> pd.DataFrame:
        """Unless the attack itself was run at ε = 0."""
        lowest = own.groupby(keys)["epsilon"].min()
        return pd.concat([clean.merge(lowest[lowest > 0].index.to_frame(index=False)), own], ignore_index=True)

    groups = sweep.groups(rows, after=1)
    panels = [
        Panel(heading(name, f"{attack}, {threat}"), "Accuracy (%)", from_clean(own), from_zero=True)
        for name, group in groups
        for (attack, threat), own in group.groupby(["~attack", "~threat"], sort=False)
    ]
    predictors = pd.concat([clean, rows]).groupby(keys)[["average", "samples"]].nunique()
    return Drawing(
        _in_levels(curves(panels, sweep.across(len(panels) // len(groups), after=1), RADIUS, sweep.main), panels),
        title,
        "Each line starts at the clean accuracy. A more robust network keeps its accuracy further to the right.",
        "Clean images are scored by the experiment's predictor, and some attacks by another."
        * bool((predictors > 1).any(axis=None)),
        sweep.spread,
    )


def _alone(sweep: Sweep) -> Axis:
    """For a figure that draws its experiment's only axis by other means: one colour, and no key."""
    return replace(setting_axis("experiment", [sweep.name]), column="experiment")


def _in_levels(figure: Figure, panels: list[Panel]) -> Figure:
    """Names each panel's norm. Radii that were written as `8/255` get such ticks."""
    for plot, panel in zip(figure.axes, panels, strict=False):
        plot.set_xlabel(f"{RADIUS.title}, {labels.value_label('norm', panel.rows['norm'].dropna().iloc[0])}")
        if "/" in labels.value_label("epsilon", largest := panel.rows["epsilon"].max()):
            steps = MaxNLocator(4, steps=[1, 2, 4, 8, 10], integer=True).tick_values(0, 255 * largest)
            steps = [step for step in steps if 0 <= step <= 255 * largest + 1e-6]
            plot.set_xticks([step / 255 for step in steps], [f"{step:g}/255" if step else "0" for step in steps])
    return figure


def draws(sweep: Sweep) -> Drawing | None:
    """Accuracy under attack against the number of draws that score it, by method and by what the attacker knows."""
    rows = sweep.metrics[(sweep.metrics["metric"] == "adversarial_accuracy") & (sweep.metrics["attack"] == "strongest")]
    setting = ["norm", "clip", "epsilon", "average"]
    if not (rows.groupby(["run", "knows", *setting])["samples"].nunique() > 1).any():
        return None
    rows = _accuracies(sweep, strongest=True)
    rows = rows[rows.groupby(setting)["samples"].transform("nunique") > 1]
    # A pool that is smaller than several of the sizes that were asked for gives the same number for each.
    point = ["run", "knows", "samples", *setting]
    trained = tuple(axis for axis in sweep.axes if rows.groupby("run")[axis.column].nunique().max() == 1)
    distinct = rows.drop_duplicates([*point, "value"])
    # Axes that only set the draws or the attacker's knowledge are drawn within a panel.
    if not distinct.duplicated(point).any():
        sweep, rows = replace(sweep, axes=trained or (_alone(sweep),)), distinct
    sweep = sweep.by_method()

    x = setting_axis("Weight draws that score the result, T", map(level, rows["samples"].astype(float)))
    rows = rows.assign(**{x.column: rows["samples"].astype(float).map(level)})
    known = [value for value in ("samples", "posterior") if value in set(rows["knows"])]
    knows = Axis("knows", "", {value: labels.value_label("knows", value).capitalize() for value in known})
    others = replace(sweep, named=tuple(tag for tag in sweep.named if tag != "knows"))
    averages = rows["average"].nunique() > 1
    groups = sweep.groups(rows, after=1)
    panels = [
        Panel(
            heading(name, others.threat(own.iloc[0].to_dict()) + f", mean {key[-1]}" * averages),
            _ACCURACY,
            own,
            from_zero=True,
        )
        for name, group in groups
        for key, own in group.groupby(setting)
    ]
    return Drawing(
        curves(panels, sweep.across(len(panels) // len(groups), after=1), x, sweep.main, knows),
        "Accuracy under attack against the number of draws",
        "Each run's strongest attack counts. Compare methods only along lines with the same dashes. Where the two "
        "lines of a method stay apart, its robustness depends on keeping the draws secret."
        if len(known) > 1
        else "Each run's strongest attack counts.",
        "A line ends where its method has no more draws.",
        x.note,
        sweep.spread,
    )


def rivals(sweep: Sweep) -> Drawing | None:
    """The attacks side by side, at the radii that most of them share."""
    rows = _accuracies(sweep)
    count = rows.groupby(["epsilon", "~threat"])["~attack"].transform("nunique")
    if rows.empty or count.max() < 2:
        return None
    contested = rows[count == count.max()].groupby("norm")["epsilon"]  # Each norm has radii of its own.
    radii = {(norm, radius) for norm, own in contested for radius in spaced(own, 3 if len(sweep.axes) == 1 else 1)}
    rows = rows[[pair in radii for pair in zip(rows["norm"], rows["epsilon"], strict=True)]]
    groups = sweep.groups(rows, after=1)
    panels = [
        Panel(heading(name, sweep.threat(own.iloc[0].to_dict())), "", own)
        for name, group in groups
        for _, own in group.groupby(["~threat", "epsilon"])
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
    legend(figure, sweep.main, lines=False, markers=False)
    return Drawing(
        figure,
        "Accuracy under each attack",
        "Every attack bounds robust accuracy from above, so the shortest bars of a panel count. A gap between "
        "colours that closes under a stronger attack was a weakness of the attack, and no gain in robustness.",
        sweep.spread,
    )


def certificate(sweep: Sweep) -> Drawing | None:
    """Certified and attacked accuracy against ε. At a single radius, the table says it better."""
    rows = sweep.rows(*_SIDES.names)
    if rows["epsilon"].nunique() < 2:
        return None
    panels = [Panel(name, "Robust accuracy (%)", group) for name, group in sweep.groups(rows, after=1)]
    return Drawing(
        _in_levels(curves(panels, sweep.across(1, after=1), RADIUS, sweep.main, _SIDES), panels),
        "Robust accuracy from both sides",
        f"Measured on {rows['images'].max():,.0f} of the test images." if rows["images"].notna().any() else "",
        "The true accuracy of the certified predictor lies between the two lines of a colour. One setting is "
        "provably more robust than another only where its lower line lies above the other's upper line.",
        sweep.spread,
    )
