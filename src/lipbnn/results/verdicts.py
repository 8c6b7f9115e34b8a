"""From declared claims and `metrics.csv` to verdicts.

A comparison that the results do not allow is inconclusive and says why. It raises nothing, because a slip in a
filter must not cost the report of a long study.
"""

from collections.abc import Iterable
from itertools import chain, product
from typing import Any

import numpy as np
import pandas as pd

from lipbnn.results.contrasts import Untestable, contrasts, describe
from lipbnn.results.effects import Outcomes, measure, pooled
from lipbnn.results.intervals import CONFIDENCE, Interval
from lipbnn.results.selection import unconverged, with_every_seed
from lipbnn.settings.claims import Claim, Comparison, spell_rule
from lipbnn.settings.metrics import BRACKETS

_VERDICT = ["claim", "protocol", "effect", "low", "high", "verdict"]
_TEST = ["note", "rule", "metric", "measure", "above", "below", "experiment", "cell", "treatment", "control", "seeds"]
_LATER = ["treated", "controlled", "conditions", "upper", "images", "seeds_needed"]
_COUNTS = ["across", "agreeing", "holding", "failing", "pooled", "pooled_low", "pooled_high"]
CLAIMS = [*_VERDICT, "words", "source", *_TEST, "cells", "problem", *_LATER, *_COUNTS]
CELLS = [*_VERDICT, *_TEST, "decides", "problem", *_LATER]
JUDGED = {"verdict", "effect", "low", "high", "treatment", "control", "decides", "seeds_needed", *_COUNTS[1:]}
"""The columns that depend on the measured values."""

Row = dict[str, Any]
MORE_SEEDS = (*range(3, 11), 12, 15, 20, 30, 50, 100, 200, 500, 1000)
POWER = 0.84
"""Standard errors by which an effect must clear its interval to be found four times in five."""


def verdict(interval: Interval, above: float | None, below: float | None) -> str:
    """`holds` if all of the interval lies between the thresholds, and `fails` if all lies beyond one. A tie is open."""
    above, below = -np.inf if above is None else above, np.inf if below is None else below
    if above < interval.low and interval.high < below:
        return "holds"
    return "fails" if interval.high < above or interval.low > below else "inconclusive"


def judge_claims(
    claims: Iterable[Claim], metrics: pd.DataFrame, outcomes: Outcomes
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One row per claim and protocol, and one for every cell."""
    metrics = with_every_seed(metrics)
    doubtful = set(metrics.loc[unconverged(metrics), "run"])
    decided, tested = [], []
    for claim in claims:
        for protocol in dict.fromkeys(test.protocol for test in claim.tests):
            cells = [
                {"claim": claim.id, "protocol": protocol, **cell}
                for test in claim.tests
                if test.protocol == protocol
                for cell in _cells(_with_both_bounds(test), metrics, doubtful, outcomes)
            ]
            groups = _by_setting(cells)
            for group in groups:
                for cell in filter(lambda cell: not cell["problem"], group):
                    cell |= _judged(cell, len(group))
            worst = _decider(groups)
            rows = [worst | {"words": claim.words, "source": claim.source} | _summary(cells, groups, worst)]
            rows += [cell | {"decides": cell is worst} for cell in cells]
            for row in rows:
                if row["~guessed"] and row["verdict"] == "fails":
                    row["verdict"] = "not reproduced"
            decided.append(rows[0])
            tested += rows[1:]
    return pd.DataFrame(decided, columns=CLAIMS), pd.DataFrame(tested, columns=CELLS)


def _by_setting(cells: list[Row]) -> list[list[Row]]:
    """The cells that must hold under each value of `across`. Those of a test without it count under every value."""
    axes: dict[str | None, dict[str, list[Row]]] = {}
    for cell in cells:
        axes.setdefault(cell["across"], {}).setdefault(cell["~group"], []).append(cell)
    return [[*chain(*parts)] for parts in product(*(groups.values() for groups in axes.values()))]


def _with_both_bounds(test: Comparison) -> Comparison:
    for (lower, upper), looser in BRACKETS.items():
        if test.metric in (lower, upper, *looser) and not test.upper and not test.replaces_metric:
            return test.model_copy(update={"metric": lower, "upper": upper})
    return test


def _cells(test: Comparison, metrics: pd.DataFrame, doubtful: set[str], outcomes: Outcomes) -> list[Row]:
    kind = test.effect if test.control or test.along else "value"
    declared = {
        **test.model_dump(include={"note", "metric", "upper", "above", "below", "across"}),
        "rule": spell_rule(kind, test.above, test.below),
        "measure": kind,
        "experiment": ", ".join(test.experiment),
        "verdict": "inconclusive",
        "seeds": 0,
        "problem": "",
        "~guessed": test.guessed,
        "~group": "",
    }
    try:
        found = contrasts(test, metrics)
        uppers = contrasts(test.model_copy(update={"metric": test.upper}), metrics) if test.upper else found
        if [one.cell for one in found] != [one.cell for one in uppers]:
            raise Untestable(f"{test.metric} and {test.upper} are measured in different cells. Pin them with `where`.")
    except Untestable as error:
        return [declared | {"cell": "", "problem": str(error)}]
    cells = [declared | {"cell": one.cell} | describe(test, one) for one in found]
    for cell, lower, upper in zip(cells, found, uppers, strict=True):
        try:
            cell["~effect"], described = measure(test, lower, upper, doubtful, outcomes)
            cell |= described
        except Untestable as error:
            cell["problem"] = str(error)
    return cells


def _judged(cell: Row, chances: int) -> Row:
    """A claim with many cells has as many `chances` to fail by luck, so a failure needs a wider interval."""
    effect, rule = cell["~effect"], (cell["above"], cell["below"])

    def decide(**options: Any) -> str:
        found = verdict(effect.interval(**options), *rule)
        if found != "fails":
            return found
        return verdict(effect.interval(confidence=1 - (1 - CONFIDENCE) / chances, **options), *rule)

    agrees = verdict(effect.without_error(), *rule) == "holds"
    row = effect.interval()._asdict() | {"verdict": decide(), "~agrees": agrees}
    if row["verdict"] == "inconclusive" and cell["seeds"] > 1:
        enough = (n for n in MORE_SEEDS if n > cell["seeds"] and decide(seeds=n, errors=POWER) != "inconclusive")
        row["seeds_needed"] = next(enough, np.inf)
    return row


def _decider(groups: list[list[Row]]) -> Row:
    """The least favourable cell. Settings that fail do not settle a claim while others are open and none holds."""
    worst = [min(group, key=_favour) for group in groups]
    if all(cell["verdict"] != "holds" for cell in worst):
        worst = [cell for cell in worst if cell["verdict"] == "inconclusive"] or worst
    return min(worst, key=_favour)


def _summary(cells: list[Row], groups: list[list[Row]], worst: Row) -> Row:
    """What is counted are the cells, or with `across` its values, each of which its own worst cell decides."""
    across = next((cell["across"] for cell in cells if cell["across"]), None)
    counted = groups if across else [[cell] for cell in cells]
    verdicts = [min(group, key=_favour)["verdict"] for group in counted]
    summary = {
        "problem": worst["problem"] or next((cell["problem"] for cell in cells if cell["problem"]), ""),
        "across": across,
        "cells": len(counted),
        "agreeing": sum(all(cell.get("~agrees") for cell in group) for group in counted),
        "holding": verdicts.count("holds"),
        "failing": verdicts.count("fails"),
        "seeds_needed": None,
    }
    if across and {"holds", "fails"} <= set(verdicts):
        summary["verdict"] = "mixed"
    elif worst["verdict"] == "inconclusive" and not summary["problem"] and worst["seeds"] > 1:
        # One cell is enough to fail, but all are needed to hold.
        beside = next(group for group in groups if any(cell is worst for cell in group))
        needed = [(cell["seeds_needed"], cell["~agrees"]) for cell in beside if "seeds_needed" in cell]
        against = [seeds for seeds, agrees in needed if not agrees]
        summary["seeds_needed"] = min(against) if against else max(needed)[0]
    alike = len({tuple(cell[key] for key in ("metric", "rule")) for cell in cells}) == 1
    if len(cells) > 1 and alike and not summary["problem"]:
        summary |= dict(zip(_COUNTS[-3:], pooled([cell["~effect"] for cell in cells]).interval(), strict=True))
    return summary


def _favour(cell: Row) -> tuple[int, float, float]:
    """Orders cells from the least favourable: by verdict, then by the effect's lead over the threshold.

    The lead counts in half-widths of the interval, because one protocol may test metrics of different units.
    """
    rank = 2 * ("fails", "inconclusive", "holds").index(cell["verdict"])
    rank += cell["verdict"] == "fails" and cell["~guessed"]
    if cell["problem"]:
        return rank, -np.inf, -np.inf
    sides = [(sign, cell[key]) for sign, key in ((1, "above"), (-1, "below")) if cell[key] is not None]
    lead = min(sign * (cell["effect"] - threshold) for sign, threshold in sides)
    half_width = (cell["high"] - cell["low"]) / 2
    return rank, lead / half_width if half_width > 0 else np.inf if lead > 0 else -np.inf, lead
