"""A column of the results as a figure shows it: its values in order, with their names, colours and positions."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import matplotlib
import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.colors import to_hex

from lipbnn.report import labels

# The palette of Okabe and Ito, which readers with any common colour blindness can tell apart.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY, GREY = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#d55e00",
    "#cc79a7",
    "#56b4e9",
    "#555555",
)
MOST_LABELS = 12
NOMINAL = (BLUE, ORANGE, GREEN, RED, PURPLE, SKY, GREY)
_DATA_SETS = (RED, SKY, GREY, GREEN, PURPLE, ORANGE, BLUE)
"""Another order, so that a data set does not look like the recipe or the prior of the next figure."""


@dataclass(frozen=True)
class Axis:
    column: str
    title: str
    names: Mapping[str, str] = field(default_factory=dict)
    """From each value, as `level` writes it, to its label. Empty for a continuous column, such as the epoch."""
    colours: Mapping[str, str] = field(default_factory=dict)
    setting: str = ""
    """The name of a grid's axis. Users choose those freely, so `column` is one that no result file has."""

    @property
    def numbers(self) -> np.ndarray | None:
        return _numbers(self.names)

    def rank(self, value: str) -> int:
        """Its place among the values of the whole study, by which it keeps its marker and dashes in every figure."""
        return list(self.colours or self.names).index(value)

    @property
    def logarithmic(self) -> bool:
        numbers = self.numbers
        if numbers is None or numbers.min() < 0 or (numbers > 0).sum() < 2:
            return False
        return bool(numbers.max() >= 8 * numbers[numbers > 0].min())

    @property
    def positions(self) -> dict[str, float]:
        """Where each value lies. On a logarithmic axis, zero gets a place of its own at the left."""
        numbers = self.numbers
        if numbers is None:
            return {value: float(index) for index, value in enumerate(self.names)}
        if self.logarithmic:
            exponents = np.log10(numbers[numbers > 0])
            zero = exponents.min() - np.ptp(exponents) / (len(exponents) - 1)
            numbers = np.array([np.log10(number) if number else zero for number in numbers])
        return dict(zip(self.names, numbers.tolist(), strict=True))

    @property
    def note(self) -> str:
        """What a caption must say about this axis when it lies horizontally."""
        if not self.logarithmic:
            return ""
        return "The horizontal axis is logarithmic" + (", with 0 added at its left." if "0" in self.names else ".")

    def few(self, most: int) -> list[str]:
        """All values if they are at most so many, or else some that lie well apart, from the first to the last."""
        values, places = list(self.positions), np.array(list(self.positions.values()))
        if len(values) <= most:
            return values
        targets, step = np.linspace(places[0], places[-1], most, retstep=True)
        distances = np.abs(places - targets[:, None])
        return [values[row.argmin()] for row in distances if row.min() < step / 4]

    def mark(self, plot: Axes, room: int, offset: float = 0) -> None:
        """Label the horizontal axis of `plot`, which has room for about so many characters."""
        plot.set_xlabel(self.title)
        if not self.names:
            return
        positions = self.positions
        shown = self.few(MOST_LABELS if len(positions) <= MOST_LABELS else max(room // 7, 3))
        each = max(room // len(shown) - 1, 1)
        names = [self.names[value] for value in shown]
        slant: dict[str, Any] = {}
        widths = [max(map(len, name.replace(".", "").split()), default=0) for name in names]
        # A long label may reach into the room that a short neighbour leaves.
        if all(left + right <= 2 * (room / len(shown) - 1) for left, right in pairwise([*widths, widths[-1]])):
            names = [textwrap.fill(name, each, break_long_words=False, break_on_hyphens=False) for name in names]
        else:
            names, slant = (
                [wrap(name, 14) for name in names],
                {"rotation": 40, "ha": "right", "rotation_mode": "anchor"},
            )
        plot.set_xticks([positions[value] + offset for value in shown], names, **slant)
        if self.numbers is None:
            plot.set_xlim(offset - 0.5, offset + len(self.names) - 0.5)

    def evenly(self) -> "Axis":
        """The same labels at the positions 0, 1, 2 and so on."""
        return Axis(self.column, self.title, {f"#{value}": name for value, name in self.names.items()})


def wrap(text: str, width: int) -> str:
    return "\n".join(textwrap.fill(line, width, break_on_hyphens=False) for line in text.splitlines())


def level(value: object) -> str:
    """One spelling for a value, whether it was read as an integer, a float or text."""
    return f"{value:.14g}" if isinstance(value, float) else str(value)


def setting_axis(setting: str, values: Iterable[str], in_study: Iterable[str] = ()) -> Axis:
    """The axis of a setting. Colours go by its values in the whole study, so that each keeps its colour."""
    values = _ordered(values)
    everywhere = _ordered([*in_study, *values])
    if _numbers(everywhere) is None:
        nominal = tuple(matplotlib.rcParams["axes.prop_cycle"].by_key().get("color", NOMINAL))
        nominal = _DATA_SETS if setting == "dataset" and nominal == NOMINAL else nominal
        palette = nominal if len(everywhere) <= len(nominal) else sns.color_palette("cividis", len(everywhere))
    else:
        ramp = sns.color_palette("viridis" if setting == "prior_variance" else "plasma", as_cmap=True)
        palette = ramp(np.linspace(0.05, 0.8, len(everywhere)))
    colours = {value: to_hex(colour) for value, colour in zip(everywhere, palette, strict=False)}
    names = {value: labels.value_label(setting, value) for value in values}
    return Axis(f"~axis {setting}", labels.capitalised(labels.axis_label(setting)), names, colours, setting)


def _ordered(values: Iterable[str]) -> list[str]:
    distinct = list(dict.fromkeys(values))
    return distinct if _numbers(distinct) is None else sorted(distinct, key=float)


def _numbers(values: Sequence[str] | Mapping[str, str]) -> np.ndarray | None:
    try:
        numbers = np.array([float(value) for value in values])
    except ValueError:
        return None
    return numbers if len(numbers) and np.isfinite(numbers).all() else None
