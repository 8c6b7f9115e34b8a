"""A key of the measurements as a figure shows it: its values in order, with their names, colours and positions."""

import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import matplotlib
import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.colors import to_hex

from lipbnn.report import exhibits, labels
from lipbnn.report.measurements import Experiment
from lipbnn.report.selection import Selection
from lipbnn.study.grid.filters import as_number

# The palette of Okabe and Ito, which readers with any common colour blindness can tell apart.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9"
GREY = "#555555"
MOST_LABELS = 12
NOMINAL = (BLUE, ORANGE, GREEN, RED, PURPLE, SKY, "#000000", "#882255", "#999933", "#332288", "#44aa99", "#664422")
"""After those, some of Paul Tol's. None is grey, which is the colour of a line that stands for no value."""
LEVEL = "~level"
"""The key of the number that a metric is measured `along`."""
DEFENCE = "~defence"
"""The key of an experiment's title, where each experiment of a section is one defence."""
_CONTINUOUS = ("epsilon", "epoch", LEVEL)


@dataclass(frozen=True)
class Axis:
    key: str
    title: str
    names: Mapping[Any, str] = field(default_factory=dict)
    """From each value to its label. Empty for a continuous key, such as the epoch."""
    colours: Mapping[Any, str] = field(default_factory=dict)

    @property
    def numbers(self) -> np.ndarray | None:
        return _numbers(self.names)

    def rank(self, value: Any) -> int:
        """Its place among the values of the whole study, by which it keeps its marker and dashes in every figure."""
        return list(self.colours or self.names).index(value)

    @property
    def logarithmic(self) -> bool:
        numbers = self.numbers
        if numbers is None or numbers.min() < 0 or (numbers > 0).sum() < 2:
            return False
        return bool(numbers.max() >= 8 * numbers[numbers > 0].min())

    @property
    def positions(self) -> dict[Any, float]:
        """Where each value lies. On a logarithmic axis, zero gets a place of its own at the left."""
        numbers = self.numbers
        if numbers is None:
            return {value: float(index) for index, value in enumerate(self.names)}
        if self.logarithmic:
            exponents = np.log10(numbers[numbers > 0])
            zero = exponents.min() - np.ptp(exponents) / (len(exponents) - 1)
            numbers = np.array([np.log10(number) if number else zero for number in numbers])
        return dict(zip(self.names, numbers.tolist(), strict=True))

    def few(self, most: int) -> list[Any]:
        """All values if they are at most so many, or else some that lie well apart, from the first to the last."""
        values, places = list(self.positions), np.array(list(self.positions.values()))
        if len(values) <= most:
            return values
        targets, step = np.linspace(places[0], places[-1], most, retstep=True)
        distances = np.abs(places - targets[:, None])
        return [values[row.argmin()] for row in distances if row.min() < step / 4]

    def mark(self, plot: Axes, room: int) -> None:
        """Label the horizontal axis of `plot`, which has room for about so many characters."""
        plot.set_xlabel(wrap(self.title + " (log\u00a0scale)" * self.logarithmic, room + 6))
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
        elif room < 4 * len(shown):  # Slanted labels of two lines would run into each other.
            names, slant = [wrap(name, 24) for name in names], {"rotation": 90}
        else:
            names, slant = (
                [wrap(name, 14) for name in names],
                {"rotation": 40, "ha": "right", "rotation_mode": "anchor"},
            )
        plot.set_xticks([positions[value] for value in shown], names, **slant)
        if self.numbers is None:
            plot.set_xlim(-0.5, len(self.names) - 0.5)


def wrap(text: str, width: int) -> str:
    return "\n".join(textwrap.fill(line, width, break_on_hyphens=False) for line in text.splitlines())


def axis_of(found: Selection, key: str) -> Axis:
    """Colours go by the key's values in the whole study, so that each keeps its colour from figure to figure."""
    title, results = "" if key.startswith("~") else labels.axis_label(key), found.experiment.results
    if key in _CONTINUOUS:
        return Axis(key, title)
    names = {one[key]: one.label(key) for one in found}
    known = results.metrics[key].dropna().unique() if key in results.coordinates else ()
    everywhere = _ordered([*(_titles_beside(found.experiment) if key == DEFENCE else known), *names])
    if _numbers(everywhere) is None:
        if len(everywhere) > len(NOMINAL):  # Colours that a reader can tell apart come first.
            everywhere = _ordered(names)
        palette = list(matplotlib.rcParams["axes.prop_cycle"].by_key().get("color", NOMINAL))
        if key == "dataset":  # So that it does not look like the recipe or the prior of the next figure.
            palette = [*palette[3::2], *palette[:3], *palette[4::2]]
        if len(palette) < len(everywhere):
            palette = list(NOMINAL) if len(everywhere) <= len(NOMINAL) else sns.husl_palette(len(everywhere), l=0.55)
    else:
        ramp = sns.color_palette("viridis" if key == "prior_variance" else "plasma", as_cmap=True)
        palette = ramp(np.linspace(0.05, 0.8, len(everywhere)))
    colours = {value: to_hex(colour) for value, colour in zip(everywhere, palette, strict=False)}
    return Axis(key, title, {value: names[value] for value in _ordered(names)}, colours)


def _titles_beside(experiment: Experiment) -> list[str]:
    """Those of the first section that has its title, so that a defence keeps its colour in a later one."""
    titles = ([one["title"] for one in own] for own in exhibits.sections(experiment.results.study).values())
    return next(own for own in titles if experiment.title in own)


def leading_axes(found: Selection, methods_first: bool = False) -> list[str]:
    """The axis that an experiment asks about comes first; the data set and the model come last."""

    def order(axis: str) -> tuple[bool, ...]:
        named = not is_numeric({one[axis] for one in found.whole.cells})
        is_method = named and not axis.startswith("attacks.") and methods_first
        return axis == "dataset", axis == "model", not is_method, axis != "prior_variance", named

    return sorted(found.axes or ["dataset"], key=order)


def by_defence(found: Selection) -> Selection:
    """With the key `DEFENCE`."""
    return found.map(lambda one: one.but(**{DEFENCE: one.experiment.label(found.values("experiment"))}))


def is_numeric(values: Iterable[Any]) -> bool:
    return _numbers(values) is not None


def _ordered(values: Iterable[Any]) -> list[Any]:
    distinct = list(dict.fromkeys(values))
    return sorted(distinct, key=lambda value: as_number(value) or 0) if is_numeric(distinct) else distinct


def _numbers(values: Iterable[Any]) -> np.ndarray | None:
    numbers = np.array([as_number(value) for value in values], dtype=float)
    return numbers if len(numbers) and np.isfinite(numbers).all() else None
