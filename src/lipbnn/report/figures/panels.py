"""What all figures share: the style, a grid of panels, the look of a line, and one legend."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import matplotlib.style
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from lipbnn.report.figures.axis import GREY, MOST_LABELS, NOMINAL, Axis, wrap
from lipbnn.report.selection import Selection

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
WIDTH = 7.0
"""Inches: the text width of a two-column paper."""
MOST_PANELS = 18
_LOG_SPAN = 8
_NARROWEST = 1.7
"""Inches of a panel."""
_DASHES = ((), (4, 1.5), (1, 1.2), (5, 1.2, 1, 1.2), (8, 2), (3, 1, 1, 1, 1, 1), (2, 2.5), (6, 1, 3, 1))
_MARKERS = "os^DvPX<>ph*"


@dataclass(frozen=True)
class Drawing:
    draw: Callable[[], Figure]
    """Called only for a figure that is wanted."""
    title: str
    notes: str
    """They say what to look for, and never a result."""
    found: Selection
    """What it shows, from which the rest of its caption follows."""

    @cached_property
    def figure(self) -> Figure:
        return self.draw()


def width(columns: int = 2) -> float:
    """Of a figure, in inches: that of the study or its style, if either has one."""
    chosen = matplotlib.rcParams["figure.figsize"]
    if list(chosen) != matplotlib.rcParamsDefault["figure.figsize"]:
        return float(chosen[0])
    return WIDTH if columns > 1 else 0.6 * WIDTH


def letters(inches: float) -> float:
    """About how many characters of a label fit."""
    return float(inches * 107 / matplotlib.rcParams["font.size"])


def grid(titles: Sequence[str], across: int, height: float = 2.0) -> tuple[Figure, list[Axes]]:
    """A panel for each title, up to `MOST_PANELS`. `across` of them belong side by side."""
    shown = titles[:MOST_PANELS]
    columns = min(across, len(shown)) if 2 <= across <= 4 else 2 if len(shown) == 4 else min(len(shown), 3)
    if (most := max(int(width() / _NARROWEST), 1)) < columns:
        columns = max(count for count in range(1, most + 1) if columns % count == 0)
    lines = math.ceil(len(shown) / columns)
    figure = Figure((width(columns), height * lines + 0.6), layout="constrained")
    plots = [figure.add_subplot(lines, columns, index + 1) for index in range(len(shown))]
    for plot, title in zip(plots, shown, strict=True):
        # With `y` given, matplotlib searches for none.
        plot.set_title(wrap(title, round(0.9 * letters(width(columns) / columns))), y=1)
    if len(titles) > len(shown):
        footnote(figure, 1, f"The first {len(shown)} of {len(titles)} panels", ha="right")
    return figure, plots


def footnote(figure: Figure, x: float, text: str, **look: Any) -> None:
    figure.text(x, 0, text, va="bottom", size="small", **look)
    strip = 0.15 / figure.get_figheight()  # The layout leaves no room for free text by itself.
    figure.set_layout_engine("constrained", rect=(0, strip, 1, 1 - strip))


def look_of(hue: Axis | None, first: Any, style: Axis | None, second: Any, lines: bool) -> dict[str, Any]:
    """`hue` sets colour, marker and dashes, so that a figure reads in grey. `style` takes the last that shows."""
    marker = dashes = hue.rank(first) if hue and 1 < len(hue.names) <= MOST_LABELS else 0
    if style and len(style.names) > 1:
        dashes = list(style.names).index(second) if second in style.names else 0
        marker = marker if lines and hue and len(hue.names) > 1 else dashes
    look = {"color": hue.colours[first] if hue else GREY, "marker": _MARKERS[marker % len(_MARKERS)]}
    pattern = _DASHES[dashes % len(_DASHES)]
    return look | {"linestyle": "" if not lines else (0, pattern) if pattern else "-", "markeredgewidth": 0}


def log_scale(plot: Axes, side: str, values: Sequence[float]) -> None:
    """Make a side logarithmic if `values` call for it. Zeros, and values as good as zero, get a linear stretch."""
    finite = pd.Series(values, dtype=float)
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
    """The key to `hue` above the panels, and that to `style` below them. Areas have neither lines nor markers."""

    def handle(look: dict[str, Any], marked: bool) -> Line2D:
        return Line2D(
            [], [], **look | ({} if marked else {"marker": ""} if lines else {"marker": "s", "markersize": 7})
        )

    if hue and len(hue.names) > 1:
        handles = {value: handle(look_of(hue, value, style, None, lines), markers) for value in hue.names}
        _key(figure, hue, handles, "outside upper center")
    if style and len(style.names) > 1:
        marked = markers and not (lines and hue and len(hue.names) > 1)
        handles = {value: handle(look_of(None, None, style, value, lines), marked) for value in style.names}
        _key(figure, style, handles, "outside lower center")


def _key(figure: Figure, axis: Axis, handles: dict[Any, Line2D], place: Any) -> None:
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


@contextmanager
def styled(settings: dict[str, Any]) -> Iterator[None]:
    """With a study's `figures`. The default style comes first, so that a user's matplotlibrc changes nothing."""
    size = {"figure.figsize": (settings["width"], 1)} if settings.get("width") else {}
    with matplotlib.style.context(["default", STYLE, *settings.get("style", []), FIXED | size]):
        # A paper's font may lack ε or ₂. These then come from the font that matplotlib brings.
        matplotlib.rcParams["font.family"] = [*matplotlib.rcParams["font.family"], "DejaVu Sans"]
        yield
