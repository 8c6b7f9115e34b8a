"""Adding experiments to a reference whose runs are no longer at hand, as when a long study is run on many machines."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lipbnn import columns
from lipbnn.errors import LipbnnError
from lipbnn.files import write_json
from lipbnn.machine import checkout
from lipbnn.results.csv_files import read_csv, write_csv
from lipbnn.results.reading import Results, read_outcomes, read_within
from lipbnn.results.verdicts import judge_claims
from lipbnn.settings.base import suggest
from lipbnn.settings.claims import Claim, Comparison
from lipbnn.study.plan import Plan
from lipbnn.study.reading.keys import MAIN_AXES

_FREE = {"title", "description", "extends", "report", "origins", "grid", *MAIN_AXES}
"""The settings in which a part may differ from its study. The names of its runs vouch for the grid."""


def stored_rows(results: Results) -> pd.DataFrame:
    """`metrics.csv` as text, so that no digit changes, and each row's `~outcomes`."""
    path = results.folder / "metrics.csv"
    rows = read_csv(path, text=read_csv(path, rows=0).columns, required=columns.METRICS)
    rows["~outcomes"] = pd.Series({row: values for row, (_, values) in read_outcomes(results).items()}, dtype=object)
    return rows


def write_rows(folder: Path, rows: pd.DataFrame) -> None:
    """Outcomes go by the number of their row, so the two files are written together."""
    write_csv(folder / "metrics.csv", rows.drop(columns="~outcomes").rename(columns=columns.as_written(rows)))
    if arrays := rows["~outcomes"].reset_index(drop=True).dropna().rename(str).to_dict():
        np.savez_compressed(folder / "outcomes.npz", **arrays)


def claimed(rows: pd.DataFrame, claims: Iterable[Claim]) -> pd.Series:
    """Whether a claim may read the row."""
    found = pd.Series(False, index=rows.index)
    for test in (test for claim in claims for test in claim.tests):
        metrics = [name for _, name in test.named_metrics]
        experiments = [name for _, name in test.named_experiments] or rows["experiment"]
        found |= rows["metric"].isin(metrics) & rows["experiment"].isin(experiments)
    return found


def join(old: Results, new: Results, whole: Plan, folder: Path) -> Results:
    """Write the numbers of both to `folder`, with the verdicts on those claims of `whole` that they can test."""
    _check_addable(old, new, whole)
    study = _study(old.study, new.study, whole)
    rows = pd.concat([stored_rows(old), stored_rows(new)])
    rows = rows[["experiment", *columns.coordinates(rows.drop(columns="~outcomes")), *columns.METRICS, "~outcomes"]]
    write_rows(folder, pd.concat(rows[rows["experiment"] == name] for name in study["experiments"]))
    write_json(folder / "study.json", study)
    write_json(folder / "provenance.json", _provenance(old.provenance, new.provenance))

    joined = read_within(folder)
    claims, cells = _verdicts(joined, old, whole)
    write_csv(folder / "claims.csv", claims)
    write_csv(folder / "claim_cells.csv", cells)
    write_csv(folder / "reference.csv", new.reference[:0])
    return joined


def _check_addable(old: Results, new: Results, whole: Plan) -> None:
    for name, experiment in new.study["experiments"].items():
        if name in old.study["experiments"]:
            raise LipbnnError(
                f"The reference {old.folder} already has {name}. Only whole new experiments can be added: "
                "leave it out of the study that you publish, or publish without --add to replace the reference."
            )
        if not (planned := whole.experiments.get(name)):
            raise LipbnnError(f"{whole.name} has no experiment {name}. {suggest(name, whole.experiments)}")
        ours, runs = experiment["settings"], set(new.metrics.loc[new.metrics["experiment"] == name, "run"])
        differing = [key for key, value in planned.settings.items() if key not in _FREE and ours.get(key) != value]
        if differing or not runs <= {cell.run.name for cell in planned.cells}:
            raise LipbnnError(
                f"The experiment {name} differs from that of {whole.name} in its {', '.join(differing) or 'runs'}. "
                f"Run it with `extends: {whole.name}.{name}` and no other settings."
            )


def _study(old: dict[str, Any], new: dict[str, Any], whole: Plan) -> dict[str, Any]:
    experiments, axes = old["experiments"] | new["experiments"], old["coordinates"] | new["coordinates"]
    tables = whole.presentation["tables"]
    return new | {
        **{key: getattr(whole, key) for key in ("name", "title", "description", "statistics")},
        "tables": {name: table for name, table in tables.items() if set(table["experiment"]) <= set(experiments)},
        "plugins": old.get("plugins", {}) | new.get("plugins", {}),
        "coordinates": {
            key: kind if old["coordinates"].get(key, kind) == kind else "text" for key, kind in axes.items()
        },
        "experiments": {name: experiments[name] for name in whole.experiments if name in experiments} | experiments,
        "runs": old["runs"] | new["runs"],
    }


def _provenance(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    def both(key: str) -> list[Any]:
        return [*old.get(key, []), *(entry for entry in new.get(key, []) if entry not in old.get(key, []))]

    earlier = old.get("earlier", [])
    named = {name for part in earlier for name in part["experiments"]}
    last = {key: old[key] for key in ("commit", "dirty", "versions", "hardware", "config")}
    return new | {
        "earlier": [*earlier, last | {"experiments": [name for name in old["settings"] if name not in named]}],
        "joined": dict(zip(("commit", "dirty"), checkout(), strict=True)),
        **{key: both(key) for key in ("notes", "data")},
        "environments": old["environments"] + new["environments"],
        "seconds": round(old["seconds"] + new["seconds"], 3),
        "settings": old["settings"] | new["settings"],
    }


def _verdicts(joined: Results, old: Results, whole: Plan) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One that no new experiment or rule bears on stays as published: it may rest on outcomes that were not kept."""

    def within(test: Comparison, results: Results) -> bool:
        return all(name in results.study["experiments"] for _, name in test.named_experiments)

    claims = [c.model_copy(update={"tests": tuple(t for t in c.tests if within(t, joined))}) for c in whole.claims]
    touched = {(c.id, t.protocol) for c in claims for t in c.tests if not (t.named_experiments and within(t, old))}
    outcomes = read_outcomes(joined) if whole.statistics == "joint" else None
    verdicts, cells = judge_claims(claims, joined.metrics, outcomes)

    def declared(rows: pd.DataFrame, *keys: str) -> set[tuple[str, ...]]:
        return set(rows[["claim", "protocol", *keys]].fillna("").itertuples(index=False, name=None))

    test = ("note", "rule", "metric", "experiment", "cell")
    changed = declared(verdicts, "words", "source") ^ declared(old.claims, "words", "source")
    touched |= {(row[0], row[1]) for row in changed | declared(cells, *test) ^ declared(old.claim_cells, *test)}

    def merged(fresh: pd.DataFrame, earlier: pd.DataFrame) -> pd.DataFrame:
        kept = dict(iter(earlier.fillna({"protocol": ""}).groupby(["claim", "protocol"])))
        groups = fresh.groupby(["claim", "protocol"], sort=False)
        return pd.concat([fresh[:0], *(rows if key in touched else kept[key] for key, rows in groups)])

    return merged(verdicts, old.claims), merged(cells, old.claim_cells)
