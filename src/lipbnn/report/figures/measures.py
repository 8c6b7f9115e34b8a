"""Accuracy under attack against two measures of the network, over all experiments of a section."""

from typing import Any

from matplotlib import rc_context, rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from lipbnn.report import labels
from lipbnn.report.figures.axis import DEFENCE, GREY, wrap
from lipbnn.report.figures.panels import Drawing, log_scale
from lipbnn.report.figures.plot import PANEL, VERSUS, leading_axes, plot
from lipbnn.report.measurements import DETAILS, Experiment, Measurement, grouped, titles, varies, worded
from lipbnn.report.measures import CORRELATION, MEASURES, PLACE, RESCALED, Point, correlation, points, rescaled_lines

_RESCALED_LOOK: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "marker": "|", "markersize": 8, "zorder": 1.8}


def measures(experiments: list[Experiment]) -> Drawing | None:
    """Each experiment has a colour. If there is only one, each value of its leading axis has."""
    found = [point for measure in RESCALED for point in points(experiments, measure)]
    if not (sound := [point for point in found if point.is_whole]):
        return None
    names = titles(list(dict.fromkeys(point.accuracy.experiment for point in found)))
    hue = DEFENCE if len(names) > 1 else leading_axes(next(iter(names)), methods_first=True)[0]
    # Pinned, so that all settings of an experiment share a panel.
    pinned = tuple((axis, None) for experiment in names for axis in experiment.axes if axis not in PLACE)
    lines = {measure: rescaled_lines(experiments, measure) for measure in RESCALED}
    panels = [
        panel
        for row in grouped(sound, lambda point: point.accuracy.at(["dataset", "model"])).values()
        for column in grouped(row, lambda point: point.measure.metric).values()
        for panel in grouped(column, lambda point: point.accuracy.at(PLACE)).values()
    ]

    def marker(point: Point) -> Measurement:
        one, name = point.accuracy, MEASURES[point.measure.metric]
        keys = {VERSUS: point.measure.named(name), PANEL: name, DEFENCE: names[one.experiment], "~pinned": pinned}
        return one.named("Accuracy under attack (%)", **keys | dict.fromkeys(["attack", *DETAILS]))

    def draw() -> Figure:
        with rc_context({"lines.markersize": 1.3 * rcParams["lines.markersize"]}):
            figure = plot([marker(point) for own in panels for point in own], None, hue)
        said = [key for key in PLACE if key == "dataset" or varies([point.accuracy for point in sound], key)]
        for panel, own in zip(figure.axes, panels, strict=False):
            first, ranked = own[0].accuracy, correlation(own)
            rank = f"rank correlation {labels.number(CORRELATION, ranked.mean, signed=True)}" if ranked else ""
            panel.set_title(wrap(labels.joined(first.labelled(said), rank, by=": "), 45), y=1)
            here = [line for line in lines[own[0].measure.metric] if line[0].accuracy.at(PLACE) == first.at(PLACE)]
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
    shown = [point.accuracy.but(**{VERSUS: point.measure}) for point in found]
    return Drawing(draw, "Accuracy under attack against two measures of the network", worded(notes, shown), shown)


def _add_rescaled(panel: Axes, lines: list[list[Point]], trained: list[Point]) -> None:
    for line in lines:
        x, y = [point.measure.mean for point in line], [100 * point.accuracy.mean for point in line]
        panel.plot(x, y, gid="rescaled", **_RESCALED_LOOK)
        if line[0].measure.metric == RESCALED["posterior_lipschitz_l2"]:
            panel.set_xmargin(0.12)
            for end, side, offset in ((0, "right", (-3, -2)), (-1, "left", (3, -2))):
                factor, place = line[end].accuracy.label("variant"), (x[end], y[end])
                panel.annotate(factor, place, offset, textcoords="offset points", ha=side, color=GREY, size="small")
    log_scale(
        panel, "x", [value for own in (trained, *lines) for point in own for value in point.measure.values.values()]
    )
