"""Reading a study's folder, or a reference made from one."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lipbnn import columns, migrations
from lipbnn.files import read_json
from lipbnn.results.csv_files import read_csv
from lipbnn.results.effects import Outcomes
from lipbnn.results.seals import is_outdated
from lipbnn.settings.metrics import Metric, metric_table


@dataclass(frozen=True)
class Results:
    """What `collect` wrote. Each file is read when it is first asked for."""

    folder: Path
    study: dict[str, Any]
    as_written: bool = False
    """Whether the columns have the names that users know: see `columns.as_written`."""

    @property
    def coordinates(self) -> list[str]:
        """`dataset`, `model`, `prior_variance`, `sebr_lambda`, `seed`, then the study's other axes."""
        return self._named(self.study["coordinates"])

    @cached_property
    def metric_table(self) -> dict[str, Metric]:
        """The label, unit and better direction of each metric, built in or the study's own."""
        return metric_table(experiment["settings"] for experiment in self.study["experiments"].values())

    @property
    def trial(self) -> bool:
        """Whether the study was run in small, only to see that every job works."""
        return bool(self.study["trial"])

    @cached_property
    def metrics(self) -> pd.DataFrame:
        return self._table("metrics.csv", columns.NO_AXES)

    @cached_property
    def history(self) -> pd.DataFrame:
        return self._bulky_table("history.csv", ("run", "epoch"))

    @cached_property
    def per_image(self) -> pd.DataFrame:
        return self._bulky_table("per_image.csv", columns.PER_IMAGE)

    @cached_property
    def reference(self) -> pd.DataFrame:
        return self._table("reference.csv", ("ours", "reference", "agrees"))

    @cached_property
    def claims(self) -> pd.DataFrame:
        return read_csv(self.folder / "claims.csv", columns.CLAIM_TEXT, ("claim", "protocol", "verdict"))

    @cached_property
    def claim_cells(self) -> pd.DataFrame:
        return read_csv(self.folder / "claim_cells.csv", columns.CLAIM_TEXT, ("claim", "protocol", "verdict"))

    @cached_property
    def examples(self) -> list[dict[str, Any]]:
        """Empty if the folder is a reference that keeps only their figure."""
        path = self.folder / "examples.json"
        return list(read_json(path)["examples"]) if path.exists() else []

    @cached_property
    def provenance(self) -> dict[str, Any]:
        return read_json(self.folder / "provenance.json")

    def free_axes(self, experiment: str) -> list[str]:
        """The axes that vary, less those that only follow others, as λ may follow a labelled axis."""
        cells = self.metrics.loc[self.metrics["experiment"] == experiment, self.coordinates].drop_duplicates()
        kept = self._named(self.study["experiments"][experiment]["axes"])
        for axis in sorted(kept, key=self.coordinates.index):  # A study's own axes come last, and so they stay.
            others = [other for other in kept if other != axis]
            if others and len(cells[others].drop_duplicates()) == len(cells[kept].drop_duplicates()):
                kept = others
        return kept

    def _bulky_table(self, name: str, required: tuple[str, ...]) -> pd.DataFrame:
        """Has no rows if the folder is a reference, which leaves such files out."""
        if (self.folder / name).exists():
            return self._table(name, required)
        axes = [columns.axis_column(axis, required) for axis in self.coordinates]
        return pd.DataFrame(columns=list(dict.fromkeys(["experiment", *axes, *required])))

    def _table(self, name: str, required: tuple[str, ...]) -> pd.DataFrame:
        path = self.folder / name
        header = read_csv(path, rows=0).columns
        written = columns.as_written(self.study["coordinates"])
        axes = [written.get(axis, axis) for axis, kind in self.study["coordinates"].items() if kind == "text"]
        labels = [f"{axis}_axis" if f"{axis}_axis" in header else axis for axis in axes]
        table = read_csv(path, (*columns.TEXT, *labels), required)
        return table.rename(columns=columns.as_written(table)) if self.as_written else table

    def _named(self, axes: Collection[str]) -> list[str]:
        written = columns.as_written(axes) if self.as_written else {}
        return [written.get(axis, axis) for axis in axes]


def read_outcomes(results: Results) -> Outcomes:
    """Empty if the folder keeps none. Runs that agree in three settings are tested on the same sequence of images."""
    if not (path := results.folder / "outcomes.npz").exists():
        return {}
    images = {
        name: (run["source"]["digest"], run["data"]["subset_seed"], run["data"]["validation_size"])
        for name, run in results.study["runs"].items()
    }
    with np.load(path) as file:
        return {int(row): (images[results.metrics["run"][int(row)]], values) for row, values in file.items()}


def read_results(folder: Path | str) -> Results:
    """Open `results/<study>` or `results/reference/<study>`."""
    if is_outdated(Path(folder)):
        warnings.warn(
            f"The results in {folder} are outdated: the study has changed since, and has not been run to its end.",
            stacklevel=2,
        )
    return replace(read_within(folder), as_written=True)


def read_within(folder: Path | str) -> Results:
    """The same for lipbnn's own code, to which `norm` and `knows` are always the tags."""
    return Results(Path(folder), migrations.study_description(read_json(Path(folder) / "study.json")))
