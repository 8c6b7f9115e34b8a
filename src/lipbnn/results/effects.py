"""The effect in one cell of a claim: its two sides, checked and paired, with both bounds if they are bracketed."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lipbnn.columns import THREAT
from lipbnn.results.contrasts import Contrast, Untestable, one_per_seed
from lipbnn.results.intervals import Evidence, Interval, logarithm, of_means, weighted_sum
from lipbnn.results.selection import gap
from lipbnn.settings.claims import Comparison
from lipbnn.settings.metrics import listed_in
from lipbnn.study.grid.filters import column_named

Outcomes = Mapping[int, tuple[Hashable, np.ndarray]]
"""By the row of `metrics.csv`: which images it was measured on, and the value of each."""


@dataclass(frozen=True)
class Effect:
    least: Evidence
    most: Evidence
    """The same as `least`, unless the quantity is only bracketed."""
    is_ratio: bool
    """The evidence is then of logarithms, so that a ratio and its inverse get the same verdict."""

    def interval(self, **options: Any) -> Interval:
        least, most = self.least.interval(**options), self.most.interval(**options)
        ends = np.array([(least.effect + most.effect) / 2, least.low, most.high])
        return Interval(*map(float, np.exp(ends) if self.is_ratio else ends))

    def without_error(self) -> Interval:
        """A point, unless the quantity is only bracketed."""
        ends = (self.least.effects.mean(), self.most.effects.mean())
        return Interval(self.interval().effect, *map(float, np.exp(ends) if self.is_ratio else ends))


def pooled(effects: Sequence[Effect]) -> Effect:
    """Their mean."""
    weights = [1 / len(effects)] * len(effects)
    least, most = (weighted_sum([getattr(one, end) for one in effects], weights) for end in ("least", "most"))
    return Effect(least, most, effects[0].is_ratio)


def measure(
    test: Comparison, contrast: Contrast, upper: Contrast, doubtful: set[str], outcomes: Outcomes
) -> tuple[Effect, dict[str, Any]]:
    """The effect, and what `claims.csv` says of the rows behind it."""
    lowers = _paired_sides(test, contrast, doubtful)
    uppers = _upper_sides(test, upper, lowers, doubtful) if test.upper else lowers

    # Outcomes on one side alone would count the images without pairing them.
    kept = all(row in outcomes and len(outcomes[row][1]) > 1 for side in lowers + uppers for row in side["~row"])
    if not kept and _repeat_one_measurement(lowers + uppers):
        lowers, uppers = [side[:1] for side in lowers], [side[:1] for side in uppers]

    def difference(*sides: pd.DataFrame) -> Evidence:
        terms = [_evidence(side, outcomes) if kept else Evidence(side["value"].astype(float)) for side in sides]
        return weighted_sum([*map(logarithm, terms)] if test.effect == "ratio" else terms, [1, -1][: len(terms)])

    effect = Effect(difference(lowers[0], *uppers[1:]), difference(uppers[0], *lowers[1:]), test.effect == "ratio")
    means = [(low["value"].mean() + high["value"].mean()) / 2 for low, high in zip(lowers, uppers, strict=True)]
    return effect, {
        "metric": lowers[0]["metric"].iloc[0],
        "experiment": ", ".join(dict.fromkeys(name for side in lowers for name in side["experiment"])),
        **dict(zip(("treatment", "control"), means, strict=False)),
        "seeds": len(lowers[0]),
        "images": max((parts.shape[1] for parts in effect.least.influences.values()), default=0),
    }


def _repeat_one_measurement(sides: list[pd.DataFrame]) -> bool:
    """Fixed networks on the same images give one number under all seeds. That flags agree shows no such thing."""
    rows = pd.concat(sides)
    is_constant = all(side["value"].nunique() == 1 for side in sides)
    return is_constant and bool(rows["images"].notna().any()) and not rows["value"].isin((0, 1)).all()


def _evidence(side: pd.DataFrame, outcomes: Outcomes) -> Evidence:
    images, values = zip(*(outcomes[row] for row in side["~row"]), strict=True)
    return of_means(side["value"].astype(float), images[0], np.stack(values))


def _upper_sides(
    test: Comparison, contrast: Contrast, lowers: list[pd.DataFrame], doubtful: set[str]
) -> list[pd.DataFrame]:
    uppers = _paired_sides(test, contrast, doubtful)
    for lower, upper in zip(lowers, uppers, strict=True):
        if not lower["run"].equals(upper["run"]) or (lower["value"] > upper["value"]).any():
            raise Untestable(f"{test.upper} does not bound {test.metric} from above in every run.")
    return uppers


def _paired_sides(test: Comparison, contrast: Contrast, doubtful: set[str]) -> list[pd.DataFrame]:
    """The treatment's rows and, if there is one, the control's, with the same seeds in the same order."""
    if contrast.problem:
        raise Untestable(contrast.problem)
    sides = [one_per_seed(rows) for rows in (contrast.treatment, contrast.control) if rows is not None]
    if not sides[0].index.equals(sides[-1].index):
        first, second = (", ".join(map(str, side.index)) for side in sides)
        raise Untestable(f"The treatment has the seeds {first}, but the control has {second}. Pin seed with `where`.")
    _check_one_threat(test, sides)
    for side in sides:
        metric, values = side["metric"].iloc[0], side["value"]
        if metric not in listed_in("sampler") and len(seeds := side.index[side["run"].isin(doubtful)]):
            where = f"seed{'s' * (len(seeds) > 1)} {', '.join(map(str, seeds))}"
            raise Untestable(f"The sampler did not converge for {where}, so its numbers support no verdict.")
        if missing := gap(values.items()):
            raise Untestable(f"A mean needs every seed, but {metric} has {missing}.")
        if test.effect == "ratio" and values.min() <= 0:
            raise Untestable(
                f"A ratio needs positive values, but {metric} is {values.min():g} for seed {values.idxmin()}."
            )
    return sides


def _check_one_threat(test: Comparison, sides: list[pd.DataFrame]) -> None:
    """Methods are compared under one threat model. A claim about the attacker itself names both, on the same runs."""
    differing = [tag for tag in ("clip", *THREAT) if len({value for side in sides for value in side[tag].dropna()}) > 1]
    if "clip" in differing:
        raise Untestable("One side's attack is clipped to [0, 1] and the other's is not. Pin clip with `where`.")
    for tag in differing:
        asked = all(
            any(column_named(key, [tag, f"attacks.{tag}"]) for key in f) for f in (test.treatment, test.control)
        )
        if not (asked and sides[0]["run"].equals(sides[-1]["run"])):
            first, second = (side[tag].iloc[0] for side in sides)
            raise Untestable(
                f"The treatment has {tag} = {first} and the control has {tag} = {second}, which are two threat models. "
                f"Attack both with the same `{tag}`, and pin it with `where`."
            )
