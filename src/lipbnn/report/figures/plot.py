"""The one way to make a figure: deal the keys of measurements out to x, colour, dashes and panels."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lipbnn.report import labels
from lipbnn.report.figures.axis import GREY, LEVEL, RED, Axis, axis_of, wrap
from lipbnn.report.figures.panels import Drawing, footnote, grid, legend, letters, log_scale, look_of
from lipbnn.report.measurements import VERSUS, Measurement, worded
from lipbnn.report.selection import Selection

Scale = Literal["linear", "zero", "log"]
"""`zero` is linear and shows 0. `log` applies only to values that span about a decade or more."""
UPPER = "~upper"
"""The key of another measurement, up to which this one's line is widened into a band."""
PANEL = "~panel"
"""The key of a title. Measurements with different ones never share a panel."""


def drawing(
    title: str,
    notes: str,
    found: Selection,
    *keys: str | None,
    scale: Scale = "zero",
    lines: Sequence[Measurement] = (),
) -> Drawing | None:
    """A `plot` by these `keys`, or None if nothing has a mean. `lines` are drawn where they differ from `found`."""
    if all(one.gap for one in found):
        return None
    return Drawing(lambda: plot(Selection(lines) or found, *keys, scale=scale), title, notes, found)


def plot(
    found: Selection, x: str | None, hue: str | None = None, style: str | None = None, *, scale: Scale = "zero"
) -> Figure:
    """The mean over seeds against `x`, with their range, as a line for each value of `hue` and `style`.

    Each metric has its own panels, and so has any axis or tag that is left over. What has no mean is not drawn.
    One that has the key `VERSUS` takes its horizontal position from that measurement.
    """
    found = found.keep(lambda one: not any(part and part.gap for part in (one, one[VERSUS], one[UPPER])))
    used = [key for key in (x, hue, style) if key]
    apart = [*found.missing_axes([*used, PANEL])[::-1], *[PANEL] * any(one[PANEL] for one in found)]
    tags = found.missing_tags([*used, *apart])
    groups = [own.split(lambda one: (one.name, one.labelled(tags(one)))) for own in found.by(*apart)]
    panels = [panel for group in groups for panel in group]
    titles = [labels.joined(own[0].labelled(apart), own[0].labelled(tags(own[0]))) for own in panels]
    across = max(map(len, groups), default=1)
    figure, plots = grid(titles or [""], across if across > 1 or not apart else len(found.by(apart[-1])))
    if not found:
        return figure

    along, colours = (axis_of(found, key) if key else None for key in (x, hue))
    styled = found.keep(lambda one: style and one[style] is not None)
    dashes = axis_of(styled, style) if style and styled else None
    lines = bool(along) and (bool(found[0][VERSUS]) or not _is_nominal(along))
    first: dict[str, Axes] = {}
    for index, (panel, own) in enumerate(zip(plots, panels, strict=False)):
        series = own.by(*filter(None, (hue, style)))
        for number, line in enumerate(series):
            look = look_of(colours, line[0][hue or ""], dashes, line[0][style or ""], lines)
            shift = (number - (len(series) - 1) / 2) * 0.6 / len(series)
            _line(panel, line, along, look, shift * (not lines and hue != x), bars=any(one[UPPER] for one in own))
        _mark(panel, own, along, found)
        name = own[0].name
        if scale == "log" and own[0].definition.unit != "%":
            log_scale(panel, "y", [v for one in found if one.name == name for v in _shown(one)])
        elif scale == "zero":
            panel.update_datalim([(0, 0)], updatex=False)
        if first.setdefault(name, panel) is not panel:
            panel.sharey(first[name])
        beside = panels[index - 1][0].name if index % _columns(panel) else None
        panel.set_ylabel(wrap(name, 24) * (name != beside))
    for panel in first.values():
        panel.autoscale(axis="y")
    if _is_nominal(along) and plots[0].get_xticklabels()[0].get_rotation() == 90:
        figure.set_figheight(1.25 * figure.get_figheight())
    for panel in plots if x == LEVEL and found[0].definition.along == "false_alarms" else ():
        panel.axline((0, 0), slope=1, color=GREY, linewidth=0.5, zorder=1)  # What a detector gets by chance.
    legend(figure, None if hue == x else colours, dashes, lines)
    if any(one.unconverged for one in found):
        footnote(figure, 0, " Ringed: not converged", color=RED)
    return figure


def _columns(panel: Any) -> int:
    return int(panel.get_gridspec().ncols)


def _is_nominal(axis: Axis | None) -> bool:
    return axis is not None and bool(axis.names) and (axis.numbers is None or len(axis.names) == 1)


def _shown(one: Measurement) -> np.ndarray:
    return one.definition.scale * np.array(list(one.values.values()))


def _line(panel: Axes, line: Selection, x: Axis | None, look: dict[str, Any], shift: float, bars: bool) -> None:
    """With the range of its seeds, as a shade or as `bars`, or against another measurement with each seed as a dot."""
    positions = x.positions if x and x.names else {}
    places = np.array([positions.get(one[x.key], one[x.key]) + shift if x else 0 for one in line])
    line, places = Selection(line[index] for index in places.argsort()), np.sort(places)
    means, low, high = (np.array([pick(_shown(one)) for one in line]) for pick in (np.mean, np.min, np.max))
    if line[0][VERSUS]:
        places = np.array([_shown(one[VERSUS]).mean() for one in line])
        seeds = [np.concatenate([_shown(one) for one in side]) for side in ([one[VERSUS] for one in line], line)]
        panel.scatter(seeds[0], seeds[1], 4, look["color"], alpha=0.4, linewidths=0)
    elif bars or not look["linestyle"] or len(line) == 1:
        panel.vlines(places, low, high, look["color"], linewidth=1)
    elif (high > low).any():
        panel.fill_between(places, low, high, color=look["color"], alpha=0.18, linewidth=0)
    panel.plot(places, means, markevery=-(-len(line) // 12) if look["linestyle"] else 1, **look)
    if line[0][UPPER]:
        _line(panel, line.map(lambda one: one[UPPER]), x, look, shift, bars)
        tops = [_shown(one[UPPER]).mean() for one in line]
        panel.fill_between(places, means, tops, color=look["color"], alpha=0.18, linewidth=0, gid="band")
    if doubtful := [index for index, one in enumerate(line) if one.unconverged]:
        # In the picture itself, since a file is passed on without its caption.
        ring: dict[str, Any] = {"facecolors": "none", "edgecolors": RED, "linewidths": 0.7, "gid": "unconverged"}
        panel.scatter(places[doubtful], means[doubtful], 80, zorder=3, **ring)


def _mark(panel: Axes, own: Selection, x: Axis | None, everything: Selection) -> None:
    """Label the horizontal axis."""
    if other := own[0][VERSUS]:
        panel.set_xlabel(other.name)
        if other.definition.unit != "%":
            alike = (one[VERSUS] for one in everything if one[VERSUS].name == other.name)
            log_scale(panel, "x", [value for one in alike for value in _shown(one)])
    elif x and x.names:
        x.mark(panel, round(letters(panel.figure.bbox.width / panel.figure.dpi / _columns(panel) - 0.55)))
    elif x:
        title = worded(labels.LEVELS[own[0].definition.along], own) if x.key == LEVEL else x.title
        panel.set_xlabel(labels.joined(title, own[0].labelled(["norm"]) * (x.key == "epsilon")))
        panel.update_datalim([(0, 0)], updatey=False)
        panel.autoscale(axis="x")
        panel.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=x.key == "epoch"))
        if "/" in labels.value_label(x.key, largest := max(one[x.key] for one in own)):  # As in `8/255`.
            steps = MaxNLocator(4, steps=[1, 2, 4, 8, 10], integer=True).tick_values(0, 255 * largest)
            steps = [step for step in steps if 0 <= step <= 255 * largest + 1e-6]
            panel.set_xticks([step / 255 for step in steps], [f"{step:g}/255" if step else "0" for step in steps])
