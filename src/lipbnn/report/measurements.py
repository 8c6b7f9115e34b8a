"""What every table and figure is made from: one quantity of `metrics.csv`, gathered over seeds.

A measurement is placed by its *keys*: its experiment, its axes, its metric and its tags, such as the attack. A table
deals keys out to rows and columns, and a figure to x, colour and panel. Keys that start with `~` are made on the way.
"""

import math
import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from lipbnn import columns
from lipbnn.report import labels
from lipbnn.results import selection
from lipbnn.results.reading import Results
from lipbnn.settings.metrics import Metric
from lipbnn.study.grid.filters import as_number

Row = dict[str, Any]

THREAT = ("norm", "knows", "clip")
APART = ("attack", *THREAT, "variant", "epsilon")
"""Numbers that differ in one of these never share a cell or a line, and never compete."""
DETAILS = ("steps", "gradient", "samples", "average")
"""These may differ from method to method. They part numbers only where they differ within one."""
OF_TRAINING = ("prior", "prior_variance", "penalty", "sebr_lambda")
"""A model that was trained elsewhere has only their defaults, which say nothing about it."""
VERSUS = "~versus"
"""The key of another measurement of the same runs, against which this one is set."""


class Experiment:
    def __init__(self, name: str, results: Results) -> None:
        self.name, self.results = name, results
        self.stored: dict[str, Any] = results.study["experiments"][name]
        self.settings: dict[str, Any] = self.stored["settings"]
        self.title: str = self.settings["title"]
        self.section: str = self.settings["report"]["section"]
        self.layout: str = self.settings["report"]["layout"]
        self.asks_about_prior = bool((self.settings.get("lipschitz") or {}).get("prior"))
        self.axes = results.free_axes(name)
        self.measurements: list[Measurement] = []

    @cached_property
    def is_trained(self) -> bool:
        """One that only times its steps has no model whose scores would mean anything."""
        timed = [one for one in self.measurements if one.metric == "seconds_per_step"]
        return not timed or any(one.run["training"]["epochs"] for one in timed)

    def label(self, among: Iterable[str] = ()) -> str:
        """Its title, or its name if another of these experiments, by default of all, has the same title."""
        stored = self.results.study["experiments"]
        titles = [stored[name]["settings"]["title"] for name in among or stored]
        return self.title if titles.count(self.title) == 1 else self.name

    @property
    def outliers(self) -> str:
        """The name of the data set that its detector meets. Empty if it has none, or if that varies."""
        dataset = (self.settings.get("detection") or {}).get("outliers")
        labelled = any("detection" in group for axis in self.settings["labelled"].values() for group in axis.values())
        is_axis = labelled or any(axis.endswith(("detection", "outliers")) for axis in self.axes)
        return labels.value_label("dataset", Path(dataset).name) if dataset and not is_axis else ""


@dataclass(frozen=True, eq=False)
class Measurement:
    """One quantity at one point of an experiment's grid, for all seeds."""

    experiment: Experiment = field(repr=False)
    keys: Row
    values: Mapping[int, float]
    runs: Mapping[int, str] = field(repr=False)
    """Both by seed."""
    cell: tuple[Any, ...] = field(repr=False)
    """Its experiment and its point of the grid."""
    unconverged: bool = False
    """Whether the sampler of any seed did not converge."""

    def __getitem__(self, key: str) -> Any:
        """None if the key does not apply."""
        return self.keys.get(key)

    def at(self, keys: Iterable[str]) -> tuple[Any, ...]:
        return tuple(map(self.keys.get, keys))

    def but(self, **keys: Any) -> "Measurement":
        return replace(self, keys=self.keys | keys)

    def named(self, name: str, **keys: Any) -> "Measurement":
        """Under another heading than its metric's. Measurements of the same name share a column or a panel."""
        return self.but(**{"~name": name}, **keys)

    def combined(self, other: "Measurement", how: Callable[[float, float], float]) -> "Measurement":
        """Seed by seed."""
        values = {seed: how(value, other.values.get(seed, math.nan)) for seed, value in self.values.items()}
        return replace(self, values=values, unconverged=self.unconverged or other.unconverged)

    @property
    def metric(self) -> str:
        return self.keys["metric"]

    @property
    def definition(self) -> Metric:
        return labels.metric(self.metric, self.experiment.results.metric_table)

    @property
    def name(self) -> str:
        return self.keys["~name"] if "~name" in self.keys else worded(self.definition.heading, [self])

    @property
    def run(self) -> dict[str, Any]:
        """The settings of the first seed's run."""
        return self.experiment.results.study["runs"][next(iter(self.runs.values()))]

    @property
    def imported(self) -> bool:
        return self.run["inference"]["name"] == "trained"

    @property
    def noun(self) -> str:
        """What one input is."""
        digest = self.run["source"]["digest"]
        tabular = any(d["digest"] == digest and d.get("features") for d in self.experiment.results.provenance["data"])
        return "row" if tabular else "image"

    @property
    def contest(self) -> tuple[Any, ...]:
        """Equal for attacks that compete: on the same runs, with the same threat model and predictor."""
        return *self.cell, *self.at(["epsilon", *THREAT, "average", "samples"])

    @property
    def facts(self) -> set[Hashable]:
        """Each seed's number, in a form that is the same in every experiment that shares its run."""
        what = self.at([*columns.MEASUREMENT, "epoch"])
        return {(self.runs[seed], *what, value) for seed, value in self.values.items() if not math.isnan(value)}

    @property
    def gap(self) -> str:
        return selection.gap(self.values.items())

    @property
    def is_sound(self) -> bool:
        """Whether its mean may be compared with others."""
        return not (self.gap or self.unconverged)

    @property
    def mean(self) -> float:
        return math.nan if self.gap else math.fsum(self.values.values()) / len(self.values)

    @property
    def spread(self) -> float:
        """The sample standard deviation or the largest distance from the mean. NaN for one seed."""
        mean = self.mean
        if len(self.values) < 2 or self.gap:
            return math.nan
        deviations = [abs(value - mean) for value in self.values.values()]
        if self.experiment.settings["report"]["spread"] == "max_deviation":
            return max(deviations)
        return math.hypot(*deviations) / math.sqrt(len(deviations) - 1)

    def label(self, key: str, alone: bool = False) -> str:
        """Its value of a key. With no heading above it, a number says what it is."""
        value = self[key]
        if key == "experiment":
            return self.experiment.label()
        if key == "attack" and value is None:
            return "None"
        if value is None or (key in OF_TRAINING and key not in self.experiment.axes and self.imported):
            return "" if alone else labels.MISSING
        if key == "variant" and self.definition.along:
            return labels.level_label(self.definition.along, float(value))
        is_label = key in self.experiment.settings["labelled"] and as_number(value) is None
        return labels.coordinate_label(key, value) if alone and not is_label else labels.value_label(key, value)

    def labelled(self, keys: Iterable[str]) -> str:
        """`MNIST, α² = 0.1`."""
        return labels.joined(*(self.label(key, alone=True) for key in keys if self[key] is not None))


def worded(text: str, found: Iterable[Measurement]) -> str:
    """Our own words, which speak of images, for the data that these were measured on."""
    nouns = {one.noun for one in found} if "mage" in text else set()
    noun = "input" if len(nouns) > 1 else next(iter(nouns), "image")
    text = re.sub(r"\b([Aa])n image", r"\1 image", text) if noun == "row" else text
    return re.sub(r"\b([Ii])mage(?=s?\b)", lambda word: noun.title() if word[1] == "I" else noun, text)
