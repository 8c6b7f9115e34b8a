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
    """The rows to show, each with its `~quantity`, and `~unconverged` for those of such a run."""
    rows = with_every_seed(metrics)
    added = {"~quantity": quantities(rows), "~unconverged": unconverged(rows)}
    return identity(rows).join(rows[["seed", "run", "value"]]).assign(**added)


def _cell(metrics: pd.DataFrame) -> list[str]:
    return ["experiment", *(axis for axis in columns.coordinates(metrics) if axis != "seed")]
