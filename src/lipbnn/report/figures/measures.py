"""Accuracy under attack against two measures of the network, over all experiments of a section."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lipbnn.report import labels
from lipbnn.report.figures.axis import DEFENCE, GREY, wrap
from lipbnn.report.figures.panels import Drawing, log_scale
from lipbnn.report.figures.plot import PANEL, VERSUS, leading_axes, plot
from lipbnn.report.measurements import DETAILS, Experiment, Measurement, grouped, titles, varies, worded
from lipbnn.report.measures import CORRELATION, MEASURES, PLACE, RESCALED, Point, correlation, points, rescaled_lines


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
        figure = plot([marker(point) for own in panels for point in own], None, hue)
        said = [key for key in PLACE if key == "dataset" or varies([point.accuracy for point in sound], key)]
        for panel, own in zip(figure.axes, panels, strict=False):
            first, ranked = own[0].accuracy, correlation(own)
            rank = f"rank correlation {labels.number(CORRELATION, ranked.mean, signed=True)}" if ranked else ""
            panel.set_title(wrap(labels.joined(first.labelled(said), rank, by=": "), 45), y=1)
            here = [line for line in lines[own[0].measure.metric] if line[0].accuracy.at(PLACE) == first.at(PLACE)]
            _add_rescaled(panel, here, own)
        figure.set_figheight(1.15 * figure.get_figheight())
        return figure

    notes = (
        "Each marker is one setting's mean, and the dots are its runs. The Lipschitz estimate is one number for the "
        "whole network. The linearised radius is the median image's distance to a wrong class, were the network "
        "linear. A measure that tells robustness puts the markers on one curve. Spearman's rank correlation is taken "
        "over the settings, and averaged over the seeds."
    ) + (
        " Each grey line is one network whose last layer is multiplied by the factors shown, which enters no "
        "correlation. Where a measure does not change with that, the line shrinks to a tick."
    ) * any(lines.values())
    shown = [point.accuracy.but(**{VERSUS: point.measure}) for point in found]
    return Drawing(draw, "Which measure tells robustness?", worded(notes, shown), shown)


def _add_rescaled(panel: Axes, lines: list[list[Point]], trained: list[Point]) -> None:
    for line in lines:
        x, y = [point.measure.mean for point in line], [100 * point.accuracy.mean for point in line]
        panel.plot(x, y, color=GREY, linewidth=0.8, marker="|", markersize=7, zorder=1.8, gid="rescaled")
        if line[0].measure.metric == RESCALED["posterior_lipschitz_l2"]:
            for end, side in ((0, "left"), (-1, "right")):
                factor, place = line[end].accuracy.label("variant"), (x[end], y[end])
                panel.annotate(factor, place, (0, 5), textcoords="offset points", ha=side, color=GREY, size="small")
    log_scale(
        panel, "x", [value for own in (trained, *lines) for point in own for value in point.measure.values.values()]
    )
