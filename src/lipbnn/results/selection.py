"""Which rows of `metrics.csv` are the seeds of one quantity. Tables, figures, claims and the reference all ask here.

A quantity has a mean only if every seed that was run has a finite value for it. The seeds that overflow or diverge
are no random sample, so a mean of the others would flatter. Whoever shows no mean says why, in the words of `gap`.
A mean that has a run whose sampler did not converge is shown with a mark, and supports no verdict.
"""

import math
from collections.abc import Iterable

import numpy as np
import pandas as pd

from lipbnn import columns

_DETAILS = {"steps": "{:.0f} steps", "gradient": "{} gradient", "samples": "T = {:.0f}", "average": "mean {}"}
"""What may tell two uses of one attack apart."""


def gap(values: Iterable[tuple[int, float]]) -> str:
    """Why these seeds and their values have no mean. Empty if they have one."""
    seeds = [str(seed) for seed, value in values if not math.isfinite(value)]
    return f"no finite value for seed{'s' * (len(seeds) > 1)} {', '.join(seeds)}" if seeds else ""


def unconverged(metrics: pd.DataFrame) -> pd.Series:
    """Whether each row is of a run whose sampler did not converge."""
    return metrics["run"].isin(metrics.loc[(metrics["metric"] == "converged") & (metrics["value"] != 1), "run"])


def identity(metrics: pd.DataFrame) -> pd.DataFrame:
    """Where each row was measured and what it measures, in a form that is the same for all seeds."""
    what = metrics[[*_cell(metrics), *columns.MEASUREMENT]]
    winners = ("gradient", "steps", "variant")  # Which attack is the strongest differs between seeds.
    return what.assign(**{tag: what[tag].mask(what["attack"] == "strongest") for tag in winners})


def quantities(metrics: pd.DataFrame) -> pd.Series:
    """A number for each row, which it shares with its other seeds."""
    what = identity(metrics)
    return what.groupby(list(what), dropna=False, sort=False).ngroup()


def with_every_seed(metrics: pd.DataFrame) -> pd.DataFrame:
    """`metrics`, and a row without a value wherever a run lacks what another seed of its cell has."""
    rows, keys = metrics.assign(**{"~quantity": quantities(metrics)}), ["~quantity", "seed"]
    runs = metrics[[*_cell(metrics), "seed", "run"]].drop_duplicates()
    expected = rows.drop_duplicates("~quantity").drop(columns=["seed", "run"]).merge(runs).assign(value=np.nan)
    absent = expected[~expected.set_index(keys).index.isin(rows.set_index(keys).index)]
    return pd.concat([rows, absent], ignore_index=True).drop(columns="~quantity")


def select(metrics: pd.DataFrame) -> pd.DataFrame:
    """The rows to show, with their `~quantity`, its `~gap`, and the `~detail` that follows their attack's name.

    `~winner` is the attack behind `strongest`, and `~unconverged` is true for the rows of such a run.
    """
    rows = with_every_seed(metrics)
    what, numbers = identity(rows), quantities(rows)
    broken = rows[~np.isfinite(rows["value"])].groupby(numbers)
    gaps = {number: gap(zip(part["seed"], part["value"], strict=True)) for number, part in broken}
    added = {"~quantity": numbers, "~gap": [gaps.get(number, "") for number in numbers], "~winner": rows["variant"]}
    added["~unconverged"] = unconverged(rows)
    return what.join(rows[["seed", "run", "value"]]).assign(**added, **{"~detail": _details(what, _cell(metrics))})


def _details(what: pd.DataFrame, cell: list[str]) -> list[str]:
    """An attack is named with each setting in which its uses differ anywhere in the experiment."""
    attacked = what[what["metric"].isin(["adversarial_accuracy", "fooled"])]
    differs = attacked.groupby([*cell, "attack", "clip", *columns.THREAT], dropna=False)[list(_DETAILS)].nunique() > 1
    telling = differs.groupby(["experiment", "attack"]).any().to_dict("index")
    details = []
    for row in what[["experiment", "attack", *_DETAILS]].to_dict("records"):
        shown = telling.get((row["experiment"], row["attack"]), {})
        parts = [text.format(row[tag]) for tag, text in _DETAILS.items() if shown.get(tag) and pd.notna(row[tag])]
        details.append(", ".join(parts).replace("_", " "))
    return details


def _cell(metrics: pd.DataFrame) -> list[str]:
    return ["experiment", *(axis for axis in columns.coordinates(metrics) if axis != "seed")]
