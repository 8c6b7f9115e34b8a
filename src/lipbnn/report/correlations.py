"""Which measure of a network tells its robustness: the numbers behind the figure `measures` and its table.

A point is an accuracy under attack, with the measure under the key `VERSUS`.
"""

import math
from dataclasses import replace
from functools import reduce

import pandas as pd

from lipbnn.report import exhibits, labels
from lipbnn.report.measurements import THREAT, VERSUS, Measurement
from lipbnn.report.selection import Selection
from lipbnn.settings.metrics import Metric

MEASURES = {
    "posterior_lipschitz_l2": "Lipschitz estimate",
    "jacobian_norm": "Largest Jacobian norm",
    "product_bound": "Upper bound on the constant",
    "linear_radius": "Linearised radius",
}
PLACE = ("dataset", "model", "epsilon", *THREAT)
"""Networks are ranked only among those that share these."""
_CORRELATION = Metric("Rank correlation", decimals=2)
_FEWEST = 3


def points(section: Selection, *measures: str) -> Selection:
    """Each setting once, at the middle radius. None unless the intervention or `figures.main` asks for them."""
    first, found = section.experiment, []
    if section.of("rescaled_lipschitz_l2") or exhibits.is_main(first.results.study, first.name, "measures"):
        for measure in measures:
            paired = section.of("adversarial_accuracy").keep(lambda one: one["epsilon"]).against(section.of(measure))
            found += [alike[0] for alike in paired.attacked().split(lambda one: frozenset(one.facts) or one)]
    return Selection(found)


def rescaled_lines(section: Selection, measure: str) -> list[Selection]:
    """For each rescaled setting and threat model, a point for each factor, under each run's strongest attack."""
    lines = (
        Selection(reduce(lambda one, other: one.combined(other, min), own) for own in line.by("variant"))
        for line in section.of("rescaled_accuracy").contests()
    )
    return list(filter(None, (line.against(section.of(measure), "variant").keep(is_whole) for line in lines)))


def is_whole(point: Measurement) -> bool:
    return not (point.gap or point[VERSUS].gap)


def place_keys(found: Selection) -> list[str]:
    return [key for key in PLACE if key == "dataset" or found.varies(key)]


def correlation(found: Selection) -> tuple[str, str] | None:
    """Spearman's over the settings, as its mean and spread over the seeds that all have. Unsound means are left out."""
    found = found.keep(lambda point: is_whole(point) and not point.unconverged)
    accuracies, measures = (
        pd.DataFrame([dict(one.values) for one in side]).dropna(axis="columns")
        for side in (found, [point[VERSUS] for point in found])
    )
    if len(found) < _FEWEST or accuracies.empty or (accuracies.nunique() < 2).any() or (measures.nunique() < 2).any():
        return None
    ranked = replace(found[0], values=accuracies.rank().corrwith(measures.rank()).to_dict())
    spread = "" if math.isnan(ranked.spread) else labels.number(_CORRELATION, ranked.spread)
    return labels.number(_CORRELATION, ranked.mean, signed=True), spread
