"""From declared claims and `metrics.csv` to effects, intervals and verdicts.

A comparison that the results do not allow is inconclusive and says why. It raises nothing, because a slip in a
filter must not cost the report of a long study.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit  # The quantile of Student's t, without the second that scipy.stats takes to import.

from lipbnn.columns import THREAT
from lipbnn.results.contrasts import Contrast, Untestable, contrasts, describe, one_per_seed
from lipbnn.results.selection import gap, unconverged, with_every_seed
from lipbnn.settings.claims import Claim, Comparison
from lipbnn.settings.metrics import listed_in
from lipbnn.study.grid.filters import column_named

_VERDICT = ["claim", "protocol", "effect", "low", "high", "verdict"]
_TEST = ["note", "rule", "metric", "measure", "above", "below", "experiment", "cell", "treatment", "control", "seeds"]
_WORDS = ["treated", "controlled", "conditions"]
CLAIMS = [*_VERDICT, "words", "source", *_TEST, "cells", "problem", *_WORDS]
CELLS = [*_VERDICT, *_TEST, "decides", "problem", *_WORDS]

Row = dict[str, Any]
CONFIDENCE = 0.95


class Interval(NamedTuple):
    effect: float
    low: float
    high: float


def mean_interval(effects: np.ndarray) -> Interval:
    """The mean of one effect per seed, ± t · s / √n. One seed has no interval: its ends are NaN."""
    seeds, mean = len(effects), float(effects.mean())
    if seeds < 2:
        return Interval(mean, np.nan, np.nan)
    half_width = float(stdtrit(seeds - 1, (1 + CONFIDENCE) / 2) * effects.std(ddof=1) / np.sqrt(seeds))
    return Interval(mean, mean - half_width, mean + half_width)


def geometric_interval(ratios: np.ndarray) -> Interval:
    """The same on logarithms, so that a ratio and its inverse get the same verdict."""
    return Interval(*(float(np.exp(end)) for end in mean_interval(np.log(ratios))))


def verdict(interval: Interval, above: float | None, below: float | None) -> str:
    """`holds` if all of the interval lies on the claimed side of the threshold, and `fails` if none of it does."""
    claimed = [end > above if above is not None else below is not None and end < below for end in interval[1:]]
    if np.isnan(interval.low) or claimed[0] != claimed[1]:
        return "inconclusive"
    return "holds" if claimed[0] else "fails"


def judge_claims(claims: Iterable[Claim], metrics: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One row per claim and protocol, and one for every cell that was tested."""
    metrics = with_every_seed(metrics)
    doubtful = set(metrics.loc[unconverged(metrics), "run"])
    decided, tested = [], []
    for claim in claims:
        for protocol in dict.fromkeys(test.protocol for test in claim.tests):
            cells = [
                {"claim": claim.id, "protocol": protocol, **cell}
                for test in claim.tests
                if test.protocol == protocol
                for cell in _judge_comparison(test, metrics, doubtful)
            ]
            worst = min(cells, key=_favour)
            problem = worst["problem"] or next((cell["problem"] for cell in cells if cell["problem"]), "")
            decided.append(
                worst | {"words": claim.words, "source": claim.source, "cells": len(cells), "problem": problem}
            )
            tested += [cell | {"decides": cell is worst} for cell in cells]
    return pd.DataFrame(decided, columns=CLAIMS), pd.DataFrame(tested, columns=CELLS)


def _judge_comparison(test: Comparison, metrics: pd.DataFrame, doubtful: set[str]) -> list[Row]:
    measure = test.effect if test.control or test.along else "value"
    declared = {
        "note": test.note,
        "rule": f"{measure} > {test.above:g}" if test.above is not None else f"{measure} < {test.below:g}",
        "metric": test.metric,
        "measure": measure,
        "above": test.above,
        "below": test.below,
        "experiment": ", ".join(test.experiment),
        "verdict": "inconclusive",
        "seeds": 0,
    }
    try:
        found = contrasts(test, metrics)
        uppers = contrasts(test.model_copy(update={"metric": test.upper}), metrics) if test.upper else found
        if [one.cell for one in found] != [one.cell for one in uppers]:
            raise Untestable(f"{test.metric} and {test.upper} are measured in different cells. Pin them with `where`.")
    except Untestable as error:
        return [declared | {"cell": "", "problem": str(error)}]
    return [
        declared | {"cell": one.cell} | describe(test, one) | _judge_cell(test, one, upper, doubtful)
        for one, upper in zip(found, uppers, strict=True)
    ]


def _judge_cell(test: Comparison, contrast: Contrast, upper: Contrast, doubtful: set[str]) -> Row:
    try:
        sides = _paired_sides(test, contrast, doubtful)
        uppers = _upper_sides(test, upper, sides, doubtful) if test.upper else sides
    except Untestable as error:
        return {"problem": str(error)}
    lows, highs = (np.array([side["value"] for side in bounds], float) for bounds in (sides, uppers))
    treatment, *control = (lows + highs) / 2 if test.upper else lows
    least, most = _interval(test, lows[0], *highs[1:]), _interval(test, highs[0], *lows[1:])
    interval = Interval(_interval(test, treatment, *control).effect, least.low, most.high)
    return {
        **interval._asdict(),
        "verdict": verdict(interval, test.above, test.below),
        "metric": sides[0]["metric"].iloc[0],
        "experiment": ", ".join(dict.fromkeys(name for side in sides for name in side["experiment"])),
        "treatment": treatment.mean(),
        "control": control[0].mean() if control else np.nan,
        "seeds": len(treatment),
        "problem": "",
    }


def _interval(test: Comparison, treatment: np.ndarray, control: np.ndarray | None = None) -> Interval:
    if test.effect == "ratio":
        return geometric_interval(treatment if control is None else treatment / control)
    return mean_interval(treatment if control is None else treatment - control)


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


def _favour(cell: Row) -> tuple[int, float, float]:
    """Orders cells from the least favourable: by verdict, then by the effect's lead over the threshold.

    The lead counts in half-widths of the interval, because one protocol may test metrics of different units.
    """
    rank = ("fails", "inconclusive", "holds").index(cell["verdict"])
    if cell["problem"]:
        return rank, -np.inf, -np.inf
    lead = cell["effect"] - cell["above"] if cell["above"] is not None else cell["below"] - cell["effect"]
    half_width = (cell["high"] - cell["low"]) / 2
    return rank, lead / half_width if half_width > 0 else np.inf if lead > 0 else -np.inf, lead
