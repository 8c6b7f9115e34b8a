"""What all figures share: the style, a grid of panels, lines with their spread, and one legend."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from lipbnn.report.figures.axis import GREY, MOST_LABELS, Axis, wrap

STYLE = {
    **sns.axes_style("ticks"),
    **sns.plotting_context("paper", font_scale=0.85),
    "font.sans-serif": ["DejaVu Sans"],  # Comes with matplotlib, so every machine draws the same glyphs.
    "text.parse_math": False,  # A $ in a user's label is a $.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.grid": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#ececec",
    "grid.linewidth": 0.5,
    "legend.frameon": False,
    "lines.markersize": 4,
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    **{f"{side}tick.major.{key}": value for side in "xy" for key, value in {"size": 2.5, "width": 0.6}.items()},
}
WIDTH = 7.0
"""Inches: the text width of a two-column paper."""
MOST_PANELS = 18
_LOG_SPAN = 8
_DASHES = ("", (4, 1.5), (1, 1.2), (5, 1.2, 1, 1.2), (7, 3), (3, 1, 1, 1, 1, 1))
_MARKERS = "os^DvP"


class Drawing:
    """The sentences are its caption. They say what to look for, and never a result."""

    def __init__(self, figure: Figure, title: str, *sentences: str) -> None:
        self.figure, self.title, self.sentences = figure, title, sentences


@dataclass(frozen=True)
class Panel:
    title: str
    label: str
    """Of the quantity in the column `value`. Panels with the same label have the same scale."""
    rows: pd.DataFrame
    logarithmic: bool = False
    """Use a logarithmic scale if the values span about a decade or more."""
    from_zero: bool = False
    """For a quantity whose changes a cut axis would overstate."""


def grid(panels: Sequence[Panel], across: int, draw: Callable[[Axes, Panel], None], height: float = 2.0) -> Figure:
    """Draw each panel. `across` of them belong side by side."""
    shown = panels[:MOST_PANELS]
    columns = min(across, len(shown)) if 2 <= across <= 4 else 2 if len(shown) == 4 else min(len(shown), 3)
    lines = math.ceil(len(shown) / columns)
    figure = Figure((WIDTH if columns > 1 else 0.6 * WIDTH, height * lines + 0.6), layout="constrained")
    first: dict[str, Axes] = {}
    for index, panel in enumerate(shown):
        plot = figure.add_subplot(lines, columns, index + 1)
        draw(plot, panel)
        plot.set_title(wrap(panel.title, 88 // max(columns, 2)), y=1)  # With `y` given, matplotlib searches for none.
        if panel.label:
            repeated = index % columns and shown[index - 1].label == panel.label
            plot.set_ylabel("" if repeated else wrap(panel.label, 24))
            if panel.logarithmic:
                log_scale(plot, "y", pd.concat([other.rows["value"] for other in shown if other.label == panel.label]))
            if panel.from_zero:
                plot.update_datalim([(0, 0)], updatex=False)
            if first.setdefault(panel.label, plot) is not plot:
                plot.sharey(first[panel.label])
    for plot in first.values():
        plot.autoscale(axis="y")
    if len(panels) > len(shown):
        figure.text(1, 0, f"The first {len(shown)} of {len(panels)} panels", ha="right", va="bottom", size="small")
    return figure


def room(plot: Axes) -> int:
    """About how many characters of tick labels fit under a panel."""
    return round(14 * plot.bbox.width / plot.figure.dpi)


def curves(panels: Sequence[Panel], across: int, x: Axis, hue: Axis | None, style: Axis | None = None) -> Figure:
    """Lines against `x` with bands, or points with bars where `x` is no number."""
    nominal = bool(x.names) and (x.numbers is None or len(x.names) == 1)
    marked = nominal or max(panel.rows[x.column].nunique() for panel in panels) <= 12

    def draw(plot: Axes, panel: Panel) -> None:
        series = [axis.column for axis in (hue, style) if axis and axis.column in panel.rows]
        points = _summary(panel, [*series, x.column])
        points["x"] = points[x.column].map(x.positions) if x.names else points[x.column]
        number = points.groupby(series, sort=False).ngroup() if series else pd.Series(0, points.index)
        options = encoding(points, hue, style)
        if nominal:
            points["x"] += (number - number.max() / 2) * 0.6 / (number.max() + 1)
            options |= {"linestyle": "", "dashes": False}
        if not marked:
            options |= {"markers": False, "marker": None}
        sns.lineplot(points, x="x", y="middle", estimator=None, ax=plot, **options)
        for _, line in points.sort_values("x").groupby(number):
            colour = hue.colours[line[hue.column].iloc[0]] if hue else GREY
            if nominal or len(line) == 1:
                plot.vlines(line["x"], line["low"], line["high"], colour, linewidth=1)
            elif (line["high"] > line["low"]).any():
                plot.fill_between(line["x"], line["low"], line["high"], color=colour, alpha=0.18, linewidth=0)
        x.mark(plot, room(plot))
        if not x.names:
            plot.update_datalim([(0, 0)], updatey=False)
            plot.autoscale(axis="x")
            plot.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=points["x"].max() > 1))

    figure = grid(panels, across, draw)
    legend(figure, hue, style, lines=not nominal, markers=marked)
    return figure


def _summary(panel: Panel, keys: list[str]) -> pd.DataFrame:
    """Each point and the ends of its spread. Seaborn would find them too, in a Python loop over the points."""
    values = panel.rows.groupby(keys, sort=False)["value"]
    return values.agg(middle="mean", low="min", high="max").reset_index()


def encoding(rows: pd.DataFrame, hue: Axis | None, style: Axis | None) -> dict[str, Any]:
    """Seaborn's arguments for a colour per value of `hue`, and dashes and a marker per value of `style`."""
    options: dict[str, Any] = {"legend": False}
    options |= {"hue": hue.column, "palette": dict(hue.colours)} if hue else {"color": GREY}
    if style and style.column in rows:
        markers, dashes = (dict(zip(style.names, cycle(kinds))) for kinds in (_MARKERS, _DASHES))
        return options | {"style": style.column, "markers": markers, "dashes": dashes}
    return options | {"marker": "o"}


def log_scale(plot: Axes, side: str, values: pd.Series) -> None:
    """Make a side logarithmic if `values` call for it. Zeros, and values as good as zero, get a linear stretch."""
    finite = values[np.isfinite(values)]
    if not (finite > 0).any() or finite.max() < _LOG_SPAN * finite.min():
        return
    sizeable = finite[finite > 1e-3 * min(finite[finite > 0].median(), 1)]
    axis, set_scale = (plot.xaxis, plot.set_xscale) if side == "x" else (plot.yaxis, plot.set_yscale)
    # Small values are as good as zero only if a wide gap parts them from the others.
    if finite.min() > 0 and not 100 * finite[finite < sizeable.min()].max() < sizeable.min():
        set_scale("log")
        if finite.max() < 300 * finite.min():
            axis.set_major_locator(LogLocator(subs=(1, 3)))
    elif sizeable.max() >= _LOG_SPAN * sizeable.min():
        set_scale("symlog", linthresh=10 ** math.floor(math.log10(sizeable.min())), linscale=0.6)
    else:
        return
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}".replace("e+0", "e").replace("e-0", "e−")))
    axis.set_minor_locator(NullLocator())


def legend(
    figure: Figure, hue: Axis | None, style: Axis | None = None, lines: bool = True, markers: bool = True
) -> None:
    """The key to the colours above the panels, and that to the dashes and markers below them."""
    if hue and len(hue.names) > 1:
        look: dict[str, Any] = {"linewidth": 2.5} if lines else {"linestyle": "", "marker": "o", "markersize": 6}
        handles = {value: Line2D([], [], color=hue.colours[value], **look) for value in hue.names}
        _key(figure, hue, handles, "outside upper center")
    if style and len(style.names) > 1:
        handles = {
            value: Line2D([], [], color=GREY, marker=marker if markers else "", dashes=dashes, linewidth=1.2 * lines)
            for value, marker, dashes in zip(style.names, cycle(_MARKERS), cycle(_DASHES))
        }
        _key(figure, style, handles, "outside lower center")


def _key(figure: Figure, axis: Axis, handles: dict[str, Line2D], place: Any) -> None:
    shown = list(handles)[:: -(-len(handles) // (2 * MOST_LABELS))]
    names = [wrap(axis.names[value], 40) for value in shown]
    title = axis.title + f" ({len(shown)} of its {len(handles)} values)" * (len(shown) < len(handles))
    entry = 0.45 + 0.054 * min(max(map(len, names)), 40)
    lines = math.ceil(len(names) / max(int(figure.get_figwidth() / entry), 1))
    key = figure.legend(
        [handles[value] for value in shown],
        ["-"] * len(names),
        title=title or None,
        loc=place,
        ncols=math.ceil(len(names) / lines),
        columnspacing=1.2,
        borderpad=0,
    )
    # Set afterwards, because matplotlib before 3.10 drops a label that starts with an underscore.
    for text, name in zip(key.get_texts(), names, strict=True):
        text.set_text(name)
    figure.set_figheight(figure.get_figheight() + 0.15 * (lines - 1 + bool(axis.title)))


def heading(*parts: str) -> str:
    """A panel's title, from the parts that are not empty."""
    return "\n".join(filter(None, parts))
