"""Figures that bound robustness from both sides."""

import pandas as pd

from lipbnn.report import labels
from lipbnn.report.figures.attacks import RADIUS
from lipbnn.report.figures.axis import Axis
from lipbnn.report.figures.panels import Drawing, Panel, curves
from lipbnn.report.figures.sweep import Sweep

_SIDES = Axis(
    "metric", "", {"attacked_accuracy": "Attacked: an upper bound", "certified_accuracy": "Certified: a lower bound"}
)
_RADII = Axis("~bound", "", {"radius_upper": "Radius: upper bound", "radius_lower": "Radius: lower bound"})
_COLLAPSED = 0.01
"""Of the median constant. Below it a network all but ignores its input, and a ratio would dwarf the others."""


def certificate(sweep: Sweep) -> Drawing | None:
    """Certified and attacked accuracy against ε."""
    rows = sweep.rows(*_SIDES.names)
    if rows.empty:
        return None
    panels = [Panel(name, "Robust accuracy (%)", group) for name, group in sweep.groups(rows, after=1)]
    return Drawing(
        curves(panels, sweep.across(1, after=1), RADIUS, sweep.main, _SIDES),
        "Robust accuracy from both sides",
        [
            f"Measured on {rows['images'].max():,.0f} of the test images." if rows["images"].notna().any() else "",
            "The true accuracy of the certified predictor lies between the two lines of a colour. One setting is "
            "provably more robust than another only where its lower line lies above the other's upper line.",
            sweep.spread,
        ],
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
        [
            "The margin is the gap between the two largest mean logits. If it grows in step with the constant, their "
            "ratio stays level, and a smaller constant buys no robustness.",
            "The ratio is left out where the constant is as good as zero." if collapsed.any() else "",
            sweep.main.note,
            sweep.spread,
            "The radius is bounded image by image, and each run gives its median." if with_radii else "",
        ],
    )
