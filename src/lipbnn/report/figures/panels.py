"""What all figures share: the style, a grid of panels, lines with their spread, and one legend."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from lipbnn.report.figures.axis import GREY, MOST_LABELS, NOMINAL, RED, Axis, wrap

STYLE = {
    **sns.axes_style("ticks"),
    **sns.plotting_context("paper"),
    "font.size": 7.8,
    # So that a style's `font.size` changes them all.
    **dict.fromkeys(["axes.labelsize", "axes.titlesize", "xtick.labelsize", "ytick.labelsize"], "medium"),
    **dict.fromkeys(["legend.fontsize", "legend.title_fontsize"], "medium"),
    "font.sans-serif": ["DejaVu Sans"],  # Comes with matplotlib, so every machine draws the same glyphs.
    "axes.prop_cycle": f"cycler(color={NOMINAL})",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.grid": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#ececec",
    "grid.linewidth": 0.5,
    "legend.frameon": False,
    "lines.markersize": 4,
    **{f"{side}tick.major.{key}": value for side in "xy" for key, value in {"size": 2.5, "width": 0.6}.items()},
}
FIXED = {
    "text.parse_math": False,  # A $ in a user's label is a $.
    "text.usetex": False,
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    "savefig.bbox": "standard",  # Cropping would change the width.
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
}
"""What no style of a study may change."""
STYLE |= FIXED
WIDTH = 7.0
"""Inches: the text width of a two-column paper."""
MOST_PANELS = 18
_LOG_SPAN = 8
_NARROWEST = 1.7
"""Inches of a panel."""
_DASHES = ((), (4, 1.5), (1, 1.2), (5, 1.2, 1, 1.2), (8, 2), (3, 1, 1, 1, 1, 1), (2, 2.5), (6, 1, 3, 1))
_MARKERS = "os^DvPX<>ph*"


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


def width(columns: int = 2) -> float:
    """Of a figure, in inches: that of the study or its style, if either has one."""
    chosen = matplotlib.rcParams["figure.figsize"]
    if list(chosen) != matplotlib.rcParamsDefault["figure.figsize"]:
        return float(chosen[0])
    return WIDTH if columns > 1 else 0.6 * WIDTH


def letters(inches: float) -> float:
    """About how many characters of a label fit."""
    return float(inches * 107 / matplotlib.rcParams["font.size"])


def grid(panels: Sequence[Panel], across: int, draw: Callable[[Axes, Panel], None], height: float = 2.0) -> Figure:
    """Draw each panel. `across` of them belong side by side."""
    shown = panels[:MOST_PANELS]
    columns = min(across, len(shown)) if 2 <= across <= 4 else 2 if len(shown) == 4 else min(len(shown), 3)
    if (most := max(int(width() / _NARROWEST), 1)) < columns:
        columns = max(count for count in range(1, most + 1) if columns % count == 0)
    lines = math.ceil(len(shown) / columns)
    figure = Figure((width(columns), height * lines + 0.6), layout="constrained")
    longest = round(0.9 * letters(width(columns) / columns))
    first: dict[str, Axes] = {}
    for index, panel in enumerate(shown):
        plot = figure.add_subplot(lines, columns, index + 1)
        draw(plot, panel)
        plot.set_title(wrap(panel.title, longest), y=1)  # With `y` given, matplotlib searches for none.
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
        _footnote(figure, 1, f"The first {len(shown)} of {len(panels)} panels", ha="right")
    return figure


def _footnote(figure: Figure, x: float, text: str, **look: Any) -> None:
    figure.text(x, 0, text, va="bottom", size="small", **look)
    strip = 0.15 / figure.get_figheight()  # The layout leaves no room for free text by itself.
    figure.set_layout_engine("constrained", rect=(0, strip, 1, 1 - strip))


def room(plot: Axes) -> int:
    """About how many characters of tick labels fit under a panel."""
    return round(letters(plot.bbox.width / plot.figure.dpi))


def curves(panels: Sequence[Panel], across: int, x: Axis, hue: Axis | None, style: Axis | None = None) -> Figure:
    """Lines against `x` with bands, or points with bars where `x` is no number."""
    nominal = bool(x.names) and (x.numbers is None or len(x.names) == 1)

    def draw(plot: Axes, panel: Panel) -> None:
        lines = series(panel.rows, hue, style, lines=not nominal)
        for number, (rows, look) in enumerate(lines):
            points = rows.groupby(x.column)["value"].agg(middle="mean", low="min", high="max")
            points["x"] = points.index.map(x.positions) if x.names else points.index
            points["x"] += nominal * (number - (len(lines) - 1) / 2) * 0.6 / len(lines)
            points = points.sort_values("x")
            plot.plot(points["x"], points["middle"], markevery=1 if nominal else -(-len(points) // 12), **look)
            ends = points["x"], points["low"], points["high"]
            if nominal or len(points) == 1:
                plot.vlines(*ends, look["color"], linewidth=1)
            elif (points["high"] > points["low"]).any():
                plot.fill_between(*ends, color=look["color"], alpha=0.18, linewidth=0)
            if "~unconverged" in rows:
                doubtful = points.loc[rows.loc[rows["~unconverged"].eq(True), x.column].unique()]
                ring(plot, doubtful["x"], doubtful["middle"])
        x.mark(plot, room(plot))
        if not x.names:
            plot.update_datalim([(0, 0)], updatey=False)
            plot.autoscale(axis="x")
            plot.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=x.column == "epoch"))

    figure = grid(panels, across, draw)
    legend(figure, hue, style, lines=not nominal)
    return figure


def ring(plot: Axes, x: pd.Series, y: pd.Series) -> None:
    """Marks points whose sampler did not converge, since a figure is passed on without its caption."""
    if len(x):
        plot.scatter(x, y, 80, facecolors="none", edgecolors=RED, linewidths=0.7, zorder=3, gid="unconverged")


def series(
    rows: pd.DataFrame, hue: Axis | None, style: Axis | None, lines: bool
) -> list[tuple[pd.DataFrame, dict[str, Any]]]:
    """The rows of each line, with the arguments that draw it."""
    own = style if style and style.column in rows else None
    return [
        (part, _look(hue, first, style, second, lines))
        for first in (hue.names if hue else [""])
        for second in (own.names if own else [""])
        if len(part := _with(_with(rows, hue, first), own, second))
    ]


def _with(rows: pd.DataFrame, axis: Axis | None, value: str) -> pd.DataFrame:
    return rows[rows[axis.column] == value] if axis else rows


def _look(hue: Axis | None, first: str, style: Axis | None, second: str, lines: bool) -> dict[str, Any]:
    """`hue` sets colour, marker and dashes, so that a figure reads in grey. `style` takes the last that shows."""
    marker = dashes = hue.rank(first) if hue and first and 1 < len(hue.names) <= MOST_LABELS else 0
    if style and len(style.names) > 1:
        dashes = list(style.names).index(second) if second else 0
        marker = marker if lines and hue and len(hue.names) > 1 else dashes
    look = {"color": hue.colours[first] if hue and first else GREY, "marker": _MARKERS[marker % len(_MARKERS)]}
    pattern = _DASHES[dashes % len(_DASHES)]
    return look | {"linestyle": "" if not lines else (0, pattern) if pattern else "-", "markeredgewidth": 0}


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
    """The key to `hue` above the panels, and that to `style` below them. Bars have neither lines nor markers."""

    def handle(look: dict[str, Any], marked: bool) -> Line2D:
        return Line2D(
            [], [], **look | ({} if marked else {"marker": ""} if lines else {"marker": "s", "markersize": 7})
        )

    if hue and len(hue.names) > 1:
        handles = {value: handle(_look(hue, value, style, "", lines), markers) for value in hue.names}
        _key(figure, hue, handles, "outside upper center")
    if style and len(style.names) > 1:
        marked = markers and not (lines and hue and len(hue.names) > 1)
        handles = {value: handle(_look(None, "", style, value, lines), marked) for value in style.names}
        _key(figure, style, handles, "outside lower center")
    if any(drawn.get_gid() == "unconverged" for plot in figure.axes for drawn in plot.collections):
        _footnote(figure, 0, " Ringed: not converged", color=RED)


def _key(figure: Figure, axis: Axis, handles: dict[str, Line2D], place: Any) -> None:
    shown = list(handles)[:: -(-len(handles) // (2 * MOST_LABELS))]
    names = [wrap(axis.names[value], 40) for value in shown]
    title = axis.title + f" ({len(shown)} of its {len(handles)} values)" * (len(shown) < len(handles))
    lengths, space = [8 + 0.85 * min(len(name), 40) for name in names], letters(figure.get_figwidth())
    lines = 1 if sum(lengths) <= space else math.ceil(len(names) / max(int(space / max(lengths)), 1))
    key = figure.legend(
        [handles[value] for value in shown],
        ["-"] * len(names),
        title=title or None,
        loc=place,
        ncols=math.ceil(len(names) / lines),
        columnspacing=1.2,
        handlelength=3 if handles[shown[0]].get_linestyle() != "None" else 1,
        borderpad=0,
    )
    # Set afterwards, because matplotlib before 3.10 drops a label that starts with an underscore.
    for text, name in zip(key.get_texts(), names, strict=True):
        text.set_text(name)
    figure.set_figheight(figure.get_figheight() + 0.15 * (lines - 1 + bool(axis.title)))


def heading(*parts: str) -> str:
    """A panel's title, from the parts that are not empty."""
    return "\n".join(filter(None, parts))
