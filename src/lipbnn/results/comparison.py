"""Whether a study came out on this machine as it did for the reference that is shipped with it."""

from pathlib import Path

import numpy as np
import pandas as pd

from lipbnn import columns
from lipbnn.results.csv_files import read_csv

RULE = (
    "A mean over seeds agrees if it differs from the reference's mean over the same seeds by at most two of the "
    "reference's standard deviations over seeds, plus 0.01 or 1% of the reference's mean, whichever is larger."
)
OUTCOME = ("seeds", "ours", "reference", "difference", "tolerance", "agrees")


def compare_with_reference(metrics: pd.DataFrame, path: Path) -> pd.DataFrame:
    """One row per mean over seeds that `metrics` and the `metrics.csv` at `path` both have.

    Rows are matched by run, whose name hashes its settings and data, so a study of the same name does not match.
    """
    axes = [axis for axis in columns.coordinates(metrics) if axis != "seed"]
    shown = {axis: columns.axis_column(axis, OUTCOME) for axis in axes}
    header = ["experiment", *shown.values(), *columns.MEASUREMENT]
    if not path.exists():
        return pd.DataFrame(columns=[*header, *OUTCOME])

    # Times belong to a machine, not to a study.
    metrics = metrics[~metrics["metric"].str.startswith("seconds_")]
    ours = _keyed(metrics)
    theirs = _keyed(read_csv(path, columns.TEXT, ("experiment", "seed", *columns.METRICS)))
    theirs["spread"] = theirs.groupby("mean")["value"].transform("std").fillna(0)
    theirs = theirs.drop_duplicates("key").drop(columns="mean").rename(columns={"value": "reference"})
    pairs = ours.reset_index(names="row").merge(theirs, on="key").dropna(subset="reference")
    means = pairs.groupby("mean").agg(
        row=("row", "first"),
        seeds=("value", "size"),
        present=("value", "count"),
        ours=("value", "mean"),
        reference=("reference", "mean"),
        spread=("spread", "first"),
    )
    means["ours"] = means["ours"].where(means["present"] == means["seeds"])
    means["difference"] = (means["ours"] - means["reference"]).mask(means["ours"] == means["reference"], 0.0)
    size = means["reference"].abs().where(np.isfinite(means["reference"]), 0)
    means["tolerance"] = 2 * means["spread"] + 0.01 * size.clip(lower=1)
    means["agrees"] = means["difference"].abs() <= means["tolerance"]

    places = pd.concat([metrics[["experiment", *axes]].rename(columns=shown), columns.measurement(metrics)], axis=1)
    means = means.sort_values("row").set_index("row")
    return pd.concat([places.loc[means.index], means[list(OUTCOME)]], axis=1).reset_index(drop=True)


def _keyed(metrics: pd.DataFrame) -> pd.DataFrame:
    """Each row's `value`, the `key` that matches it across folders, and a number for the `mean` that it enters."""
    rows = pd.concat(
        [metrics[["experiment", "run", *columns.coordinates(metrics)]], columns.measurement(metrics)], axis=1
    )
    # Two attacks may differ only in a setting that has no column. Their order tells them apart.
    repeat = rows.groupby(list(rows), dropna=False, sort=False).cumcount()
    same_mean = [*(rows[column] for column in rows if column not in ("run", "seed")), repeat]
    identity = rows[["experiment", "run", *columns.MEASUREMENT]].astype(object).assign(repeat=repeat)
    keys = list(identity.where(identity.notna(), None).itertuples(index=False, name=None))
    mean = rows.groupby(same_mean, dropna=False, sort=False).ngroup()
    return pd.DataFrame({"value": metrics["value"], "mean": mean, "key": pd.Series(keys, rows.index, object)})
