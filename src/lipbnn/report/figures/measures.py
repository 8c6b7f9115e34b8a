"""Accuracy under attack against two measures of the network, over all experiments of a section."""

from typing import Any

from matplotlib import rc_context, rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from lipbnn.report import labels
from lipbnn.report.correlations import MEASURES, PLACE, correlation, is_whole, place_keys, points, rescaled_lines
from lipbnn.report.figures.axis import DEFENCE, GREY, by_defence, leading_axes, wrap
from lipbnn.report.figures.panels import Drawing, log_scale
from lipbnn.report.figures.plot import PANEL, plot
from lipbnn.report.measurements import DETAILS, VERSUS, Measurement
from lipbnn.report.selection import Selection

_RESCALED = {"posterior_lipschitz_l2": "rescaled_lipschitz_l2", "linear_radius": "rescaled_linear_radius"}
"""The measures that are drawn, with their names under the intervention."""
_RESCALED_LOOK: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "marker": "|", "markersize": 8, "zorder": 1.8}


def measures(section: Selection) -> Drawing | None:
    """Each experiment has a colour. If there is only one, each value of its leading axis has."""
    found = by_defence(points(section, *_RESCALED))
    if not (sound := found.keep(is_whole)):
        return None
    hue = DEFENCE if found.varies("experiment") else leading_axes(found, methods_first=True)[0]
    # Pinned, so that all settings of an experiment share a panel.
    pinned = tuple((axis, None) for axis in found.axes if axis not in PLACE)
    lines = {measure: rescaled_lines(section, rescaled) for measure, rescaled in _RESCALED.items()}
    columns = (own for row in sound.by("dataset", "model") for own in row.split(lambda point: point[VERSUS].metric))
    panels = [panel for column in columns for panel in column.by(*PLACE)]

    def marker(point: Measurement) -> Measurement:
        name = MEASURES[point[VERSUS].metric]
        keys = {VERSUS: point[VERSUS].named(name), PANEL: name, "~pinned": pinned}
        return point.named("Accuracy under attack (%)", **keys | dict.fromkeys(["attack", *DETAILS]))

    def draw() -> Figure:
        with rc_context({"lines.markersize": 1.3 * rcParams["lines.markersize"]}):
            figure = plot(Selection(marker(point) for own in panels for point in own), None, hue)
        for panel, own in zip(figure.axes, panels, strict=False):
            rank = f"rank correlation {ranked[0]}" if (ranked := correlation(own)) else ""
            panel.set_title(wrap(labels.joined(own[0].labelled(place_keys(sound)), rank, by=": "), 45), y=1)
            here = [line for line in lines[own[0][VERSUS].metric] if line[0].at(PLACE) == own[0].at(PLACE)]
            _add_rescaled(panel, here, own)
            panel.set_xlabel(panel.get_xlabel() + " (log scale)" * (panel.get_xscale() != "linear"))
            panel.set_ylabel(panel.get_ylabel().replace("\n", " "))
        if any(lines.values()):
            meaning = "One trained network, with its last layer multiplied by the factors shown"
            figure.legend([Line2D([], [], **_RESCALED_LOOK)], [meaning], loc="outside lower center", borderpad=0)
        figure.set_figheight(1.15 * figure.get_figheight())
        return figure

    notes = (
        "Each marker is one setting's mean, and the dots are its runs. The Lipschitz estimate is one number for the "
        "whole network. The linearised radius is the median image's distance to a wrong class, were the network "
        "linear. A measure that tells robustness puts the markers on one curve. Spearman's rank correlation is taken "
        "over the settings, and averaged over the seeds."
    ) + (
        " The grey lines enter no correlation. Where rescaling does not change a measure, its line shrinks to a tick."
    ) * any(lines.values())
    return Drawing(draw, "Accuracy under attack against two measures of the network", notes, found)


def _add_rescaled(panel: Axes, lines: list[Selection], trained: Selection) -> None:
    for line in lines:
        x, y = [point[VERSUS].mean for point in line], [100 * point.mean for point in line]
        panel.plot(x, y, gid="rescaled", **_RESCALED_LOOK)
        if line[0][VERSUS].metric == "rescaled_lipschitz_l2":
            panel.set_xmargin(0.12)
            for end, side, offset in ((0, "right", (-3, -2)), (-1, "left", (3, -2))):
                factor, place = line[end].label("variant"), (x[end], y[end])
                panel.annotate(factor, place, offset, textcoords="offset points", ha=side, color=GREY, size="small")
    log_scale(panel, "x", [value for own in (trained, *lines) for one in own for value in one[VERSUS].values.values()])
