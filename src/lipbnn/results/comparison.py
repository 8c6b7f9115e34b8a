"""Whether a study came out on this machine as it did for the reference that is shipped with it."""

from pathlib import Path

import numpy as np
import pandas as pd

from lipbnn import columns
from lipbnn.results.csv_files import read_csv
from lipbnn.results.selection import identity, quantities, with_every_seed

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
    ours = _keyed(with_every_seed(metrics))
    theirs = _keyed(read_csv(path, columns.TEXT, ("seed", *columns.NO_AXES)))
    theirs["spread"] = theirs.groupby("~quantity")["value"].transform("std").fillna(0)
    theirs = theirs.drop_duplicates("~key")[["~key", "value", "spread"]].rename(columns={"value": "reference"})
    pairs = ours[["~key", "~quantity", "value"]].merge(theirs).dropna(subset="reference")
    means = pairs.groupby("~quantity").agg(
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

    places = ours.drop_duplicates("~quantity").set_index("~quantity").rename(columns=shown)
    return pd.concat([places.loc[means.index, header], means[list(OUTCOME)]], axis=1).reset_index(drop=True)


def _keyed(metrics: pd.DataFrame) -> pd.DataFrame:
    """The rows by quantity, each with the `~key` that matches it across folders."""
    rows = identity(metrics).join(metrics[["run", "value"]]).assign(**{"~quantity": quantities(metrics)})
    parts = rows[["experiment", "run", *columns.MEASUREMENT]].astype(object)
    return rows.assign(**{"~key": list(parts.where(parts.notna(), None).itertuples(index=False, name=None))})
