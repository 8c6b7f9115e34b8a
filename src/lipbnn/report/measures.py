"""Which measure of a network tells its robustness: the numbers behind that figure, and their rank correlations."""

from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import pandas as pd

from lipbnn.report import exhibits
from lipbnn.report.measurements import (
    THREAT,
    Experiment,
    Measurement,
    Measurements,
    by_keys,
    grouped,
    middle,
    select,
    strongest,
)
from lipbnn.settings.metrics import Metric

MEASURES = {
    "posterior_lipschitz_l2": "Lipschitz estimate",
    "jacobian_norm": "Largest Jacobian norm",
    "product_bound": "Upper bound on the constant",
    "linear_radius": "Linearised radius",
}
RESCALED = {"posterior_lipschitz_l2": "rescaled_lipschitz_l2", "linear_radius": "rescaled_linear_radius"}
"""The measures that are drawn, with their names under the intervention."""
CORRELATION = Metric("Rank correlation", decimals=2)
PLACE = ("dataset", "model", "epsilon", *THREAT)
"""Networks are ranked only among those that share these."""
FEWEST = 3


class Point(NamedTuple):
    accuracy: Measurement
    measure: Measurement

    @property
    def is_whole(self) -> bool:
        return not (self.accuracy.gap or self.measure.gap)


def _is_asked_for(experiments: list[Experiment]) -> bool:
    """By the intervention, or as the main figure."""
    return bool(select(experiments, "rescaled_lipschitz_l2")) or any(
        exhibits.main_name(first.results.study) == exhibits.new_name(first.name, "measures", set())
        for first in experiments[:1]
    )


def points(experiments: list[Experiment], measure: str) -> list[Point]:
    """Each setting's accuracy under attack, at the middle radius. One that two experiments share counts once."""
    if not _is_asked_for(experiments):
        return []
    measured = {one.cell: one for one in select(experiments, measure)}
    attacked = [one for one in select(experiments, "adversarial_accuracy") if one.cell in measured and one["epsilon"]]
    distinct = grouped(middle(strongest(attacked)), lambda one: frozenset(one.facts) or one).values()
    return [Point(own[0], measured[own[0].cell]) for own in distinct]


def rescaled_lines(experiments: list[Experiment], measure: str) -> list[list[Point]]:
    """For each rescaled setting and threat model, a point for each factor, under each run's strongest attack."""
    measured = {(one.cell, one["variant"]): one for one in select(experiments, RESCALED[measure])}
    lines = []
    for line in grouped(select(experiments, "rescaled_accuracy"), lambda one: one.contest).values():
        least = [reduce(lambda one, other: one.combined(other, min), own) for own in by_keys(line, ["variant"])]
        found = [Point(one, measured[key]) for one in least if (key := (one.cell, one["variant"])) in measured]
        lines.append([point for point in found if point.is_whole])
    return list(filter(None, lines))


def correlation(found: list[Point]) -> Measurement | None:
    """Spearman's, over the settings, for each seed that all have. Those without a sound mean are left out."""
    found = [point for point in found if point.is_whole and not point.accuracy.unconverged]
    accuracies, measures = _by_seed([one for one, _ in found]), _by_seed([one for _, one in found])
    if len(found) < FEWEST or accuracies.empty or (accuracies.nunique() < 2).any() or (measures.nunique() < 2).any():
        return None
    return replace(found[0].accuracy, values=accuracies.rank().corrwith(measures.rank()).to_dict())


def _by_seed(found: Measurements) -> pd.DataFrame:
    return pd.DataFrame([dict(one.values) for one in found]).dropna(axis="columns")
