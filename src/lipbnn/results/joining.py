"""Adding experiments to a reference whose runs are no longer at hand, as when a long study is run on many machines."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lipbnn import columns
from lipbnn.errors import LipbnnError
from lipbnn.files import write_json
from lipbnn.results.csv_files import read_csv, write_csv
from lipbnn.results.reading import Results, read_outcomes, read_within
from lipbnn.results.verdicts import judge_claims
from lipbnn.settings.claims import Comparison
from lipbnn.study.plan import Plan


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


def join(old: Results, new: Results, whole: Plan, folder: Path) -> Results:
    """Write the numbers of both to `folder`, with the verdicts on those claims of `whole` that they can test."""
    if twice := [name for name in new.study["experiments"] if name in old.study["experiments"]]:
        raise LipbnnError(
            f"The reference {old.folder} already has {', '.join(twice)}. Only whole new experiments can be added: "
            "leave the others out of the study that you publish, or publish without --add to replace the reference."
        )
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

    return new | {
        **{key: both(key) for key in ("notes", "data", "environments")},
        "seconds": round(old["seconds"] + new["seconds"], 3),
        "settings": old["settings"] | new["settings"],
    }


def _verdicts(joined: Results, old: Results, whole: Plan) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Those on which no new experiment bears stay as published: they may rest on outcomes that were not kept."""

    def within(test: Comparison, results: Results) -> bool:
        return all(name in results.study["experiments"] for _, name in test.named_experiments)

    claims = [c.model_copy(update={"tests": tuple(t for t in c.tests if within(t, joined))}) for c in whole.claims]
    touched = {(c.id, t.protocol) for c in claims for t in c.tests if not (t.named_experiments and within(t, old))}
    outcomes = read_outcomes(joined) if whole.statistics == "joint" else None
    verdicts, cells = judge_claims(claims, joined.metrics, outcomes)

    def merged(fresh: pd.DataFrame, earlier: pd.DataFrame) -> pd.DataFrame:
        kept = dict(iter(earlier.fillna({"protocol": ""}).groupby(["claim", "protocol"])))
        groups = fresh.groupby(["claim", "protocol"], sort=False)
        return pd.concat([fresh[:0], *(rows if key in touched else kept.get(key, rows) for key, rows in groups)])

    return merged(verdicts, old.claims), merged(cells, old.claim_cells)
