"""One experiment's results, with the part that each of its axes plays in a figure."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from lipbnn.report import labels, threats
from lipbnn.report.figures.axis import Axis, level, setting_axis
from lipbnn.results.reading import Results
from lipbnn.results.selection import select

_CONTEXT = ("dataset", "model")


@dataclass(frozen=True)
class Sweep:
    name: str
    title: str
    section: str
    scale: str
    """A sentence on how much data and training the experiment has."""
    axes: tuple[Axis, ...]
    """The axis that the experiment asks about comes first; the data set and the model come last."""
    metrics: pd.DataFrame
    history: pd.DataFrame
    per_image: pd.DataFrame
    examples: list[dict[str, Any]]
    named: tuple[str, ...]
    """The parts of a threat model that a panel's title names. The caption says the others."""
    left_out: list[str] = field(default_factory=list)
    """The points that were asked for and are not drawn. Each figure has its own list, for its caption."""
    attackers: list[Mapping[Any, Any]] = field(default_factory=list)
    """Likewise, the threat models that are drawn."""

    @property
    def main(self) -> Axis:
        return self.axes[0]

    @property
    def second(self) -> Axis | None:
        return self.axes[1] if len(self.axes) > 1 else None

    @property
    def varies(self) -> bool:
        """Whether a setting varies. Data sets alone give no trend to draw."""
        return len(self.main.names) > 1 and self.main.setting != "dataset"

    @property
    def methods(self) -> list[Axis]:
        """The axes whose values are names, other than the data set. The model counts only if there is no other."""
        named = [axis for axis in self.axes if axis.numbers is None and not axis.setting.startswith("attacks.")]
        own = [axis for axis in named if axis.setting not in _CONTEXT]
        return own or [axis for axis in named if axis is self.main and axis.setting == "model"]

    def by_method(self) -> "Sweep":
        """With an axis of methods as the main one, so that they meet in one panel."""
        return replace(self, axes=tuple(sorted(self.axes, key=lambda axis: axis not in self.methods[:1])))

    def places(self, rows: pd.DataFrame) -> list[str]:
        """The cells of the grid that these rows are in."""
        cells = rows[[axis.column for axis in self.axes]].drop_duplicates().itertuples(index=False)
        return [", ".join(map(labels.coordinate_label, [axis.setting for axis in self.axes], cell)) for cell in cells]

    def threat(self, row: Mapping[Any, Any]) -> str:
        """`ε = 0.1, L₂, clipped`."""
        self.attackers.append(row)
        return f"{labels.coordinate_label('epsilon', row['epsilon'])}, {threats.label(row, self.named)}"

    @property
    def runs(self) -> set[str]:
        return set(self.metrics["run"].unique())

    def rows(self, *metrics: str) -> pd.DataFrame:
        """The rows of these metrics, with values in the units that are shown."""
        return self._shown(self.metrics[self.metrics["metric"].isin(metrics)])

    def _shown(self, rows: pd.DataFrame) -> pd.DataFrame:
        for row in rows[rows["~gap"] != ""].drop_duplicates("~quantity").to_dict("records"):
            place = [labels.coordinate_label(axis.setting, row[axis.column]) for axis in self.axes]
            place += [labels.attack_label(row["attack"], row["~threat"], row["~detail"])] * pd.notna(row["attack"])
            place += [labels.coordinate_label("epsilon", row["epsilon"])] if pd.notna(row["epsilon"]) else []
            self.left_out.append(f"{labels.metric(row['metric']).label} at {', '.join(place)} ({row['~gap']})")
        rows = rows[rows["~gap"] == ""]
        self.attackers.extend(rows[list(threats.TAGS)].drop_duplicates().to_dict("records"))
        return rows.assign(value=rows["value"] * [labels.metric(name).scale for name in rows["metric"]])

    def facts(self, *metrics: str) -> set[tuple[Any, ...]]:
        """The numbers of these metrics, in a form that is the same in every experiment that shares their runs."""
        rows = self.metrics.loc[self.metrics["metric"].isin(metrics), ["run", "metric", "attack", "epsilon", "value"]]
        return set(rows.astype(object).where(rows.notna(), None).itertuples(index=False, name=None))

    @property
    def _keys(self) -> list[str]:
        return [*(axis.column for axis in self.axes), "seed"]

    def once(self, rows: pd.DataFrame) -> pd.DataFrame:
        """One row per cell and seed: where several predictors were scored, that with the most samples."""
        return rows.sort_values("samples", kind="stable").drop_duplicates(self._keys, keep="last").sort_index()

    def beside(self, rows: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
        """`rows`, with the value that `others` has for the same cell and seed as `~other`."""
        return rows.merge(self.once(others)[[*self._keys, "value"]].rename(columns={"value": "~other"}))

    def strongest(self, metric: str) -> tuple[pd.DataFrame, str]:
        """A metric under the strongest attack of one threat model, at its middle ε, and that threat's name.

        It is a clipped one if possible, then that which most cells have, then one in L∞.
        """
        rows = self.metrics[(self.metrics["metric"] == metric) & (self.metrics["attack"] == "strongest")]
        if rows.empty:
            return rows, ""
        kept = max(
            (part for _, part in rows.groupby("~threat")),
            key=lambda part: (bool(part["clip"].any()), len(self.places(part)), part["norm"].eq("inf").any()),
        )
        kept = kept[kept["epsilon"] == spaced(kept["epsilon"], 1)[0]]
        name, drawn = self.threat(kept.iloc[0].to_dict()), self.places(kept)
        self.left_out.extend(f"{place} (not attacked at {name})" for place in self.places(rows) if place not in drawn)
        return self._shown(self.once(kept)), name

    def groups(self, rows: pd.DataFrame, after: int) -> list[tuple[str, pd.DataFrame]]:
        """Split by the axes that are left when the first `after` are drawn, so that no two cells are averaged."""
        groups: list[tuple[list[str], pd.DataFrame]] = [([], rows)]
        for axis in reversed(self.axes[after:]):
            groups = [
                ([*names, labels.coordinate_label(axis.setting, value)], part)
                for names, group in groups
                for value in axis.names
                if len(part := group[group[axis.column] == value])
            ]
        return [(", ".join(names), group) for names, group in groups if len(group)]

    def across(self, each: int, after: int) -> int:
        """How many panels belong side by side, if each of `groups` has so many."""
        return len(self.axes[after].names) if each == 1 and len(self.axes) > after else each

    @property
    def spread(self) -> str:
        seeds = self.metrics["seed"].nunique()
        return f"Means over {seeds} seeds, with their range." if seeds > 1 else "One seed."


def read_sweeps(results: Results) -> list[Sweep]:
    rows = select(results.metrics)
    return [_sweep(results, rows, name, experiment) for name, experiment in results.study["experiments"].items()]


def _sweep(results: Results, everything: pd.DataFrame, name: str, experiment: dict[str, Any]) -> Sweep:
    cells = everything.loc[everything["experiment"] == name, ["run", *results.coordinates]].drop_duplicates()
    axes = [
        setting_axis(
            setting,
            _levels(cells[setting]),
            _levels(everything[setting].dropna().drop_duplicates()),
        )
        for setting in results.free_axes(name) or ["dataset"]
    ]
    axes.sort(key=lambda axis: (axis.setting in _CONTEXT, axis.setting != "prior_variance", axis.numbers is None))

    attacked = everything[(everything["experiment"] == name) & everything["attack"].notna()]
    mixed = threats.mixed(attacked[list(threats.TAGS)].drop_duplicates().to_dict("records"))
    named = tuple(tag for tag in threats.TAGS if tag in (*mixed, "clip"))

    def own(frame: pd.DataFrame) -> pd.DataFrame:
        frame = frame[frame["experiment"] == name]
        stored = {axis.column: frame.get(f"{axis.setting}_axis", frame[axis.setting]) for axis in axes}
        return frame.assign(**{column: _levels(values) for column, values in stored.items()})

    without_pixels = {part["digest"] for part in results.provenance["data"] if part.get("features")}
    pictured = {run for run in cells["run"] if results.study["runs"][run]["source"]["digest"] not in without_pixels}
    settings, metrics = experiment["settings"], own(everything)
    title = settings["title"] or name
    return Sweep(
        name=name,
        title=title,
        section=settings["report"]["section"] or title,
        scale=_scale(experiment, results.study["runs"], cells["run"]),
        axes=tuple(axes),
        named=named,
        metrics=metrics.assign(
            **{"~threat": [threats.label(row, named) for row in metrics[list(named)].to_dict("records")]}
        ),
        history=own(results.history),
        per_image=own(results.per_image),
        examples=[
            example for example in results.examples if example["experiment"] == name and example["run"] in pictured
        ],
    )


def _scale(experiment: dict[str, Any], runs: dict[str, Any], names: pd.Series) -> str:
    def span(counts: Iterable[int]) -> str:
        ordered = sorted(counts)
        return " to ".join(f"{count:,}" for count in dict.fromkeys([ordered[0], ordered[-1]]))

    data, trained = experiment["data"], (runs[name] for name in names.unique())
    epochs = [run["training"]["epochs"] for run in trained if "epochs" in labels.inference(run).method.training]
    return (
        f"Training images: {span(part['train'] for part in data)}; "
        f"{'validation' if data[0]['validation'] else 'test'} images: {span(part['test'] for part in data)}"
        + (f"; epochs: {span(epochs)}." if epochs else ".")
    )


def _levels(column: pd.Series) -> pd.Series:
    return column.astype(object).map(level)


def spaced(radii: Iterable[float], count: int) -> Sequence[float]:
    """At most `count` of the radii, from the middles of equal parts of their range. Zero only if it is alone."""
    distinct = sorted(set(radii))
    distinct = [radius for radius in distinct if radius > 0] or distinct
    if len(distinct) <= count:
        return distinct
    return [distinct[((2 * part + 1) * len(distinct) - 1) // (2 * count)] for part in range(count)]
