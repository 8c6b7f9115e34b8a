"""Adding results to a reference whose runs are no longer at hand, as when a long study is run on many machines."""

from collections.abc import Collection, Iterable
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


def verdicts_on(experiments: Collection[str], claims: Iterable[Claim]) -> set[tuple[str, str]]:
    """The claim and protocol of each verdict that a run of these may bear on."""
    return {
        (claim.id, test.protocol)
        for claim in claims
        for test in claim.tests
        if not test.named_experiments or any(name in experiments for _, name in test.named_experiments)
    }


def join(old: Results, new: Results, whole: Plan, folder: Path) -> Results:
    """Write the numbers of both to `folder`, with the verdicts on those claims of `whole` that they can test.

    Where an experiment has the same run in both, the new one counts.
    """
    _check_addable(new, new.study["experiments"], whole)
    kept, added = stored_rows(old), stored_rows(new)
    keys = ["experiment", "run"]
    kept = kept[~kept.set_index(keys).index.isin(added.set_index(keys).index)]
    grown = {name: _grown(name, old, new, whole) for name in new.study["experiments"] if runs_of(kept, name)}
    study = _study(old.study, new.study, grown, whole)
    rows = pd.concat([kept, added])
    rows = rows[["experiment", *columns.coordinates(rows.drop(columns="~outcomes")), *columns.METRICS, "~outcomes"]]
    write_rows(folder, pd.concat(rows[rows["experiment"] == name] for name in study["experiments"]))
    write_json(folder / "study.json", study)
    write_json(folder / "provenance.json", _provenance(old.provenance, new.provenance, grown))

    joined = read_within(folder)
    claims, cells = _verdicts(joined, old, new, whole)
    write_csv(folder / "claims.csv", claims)
    write_csv(folder / "claim_cells.csv", cells)
    write_csv(folder / "reference.csv", new.reference[:0])
    return joined


def _check_addable(part: Results, names: Iterable[str], whole: Plan) -> None:
    for name in names:
        if not (planned := whole.experiments.get(name)):
            raise LipbnnError(f"{whole.name} has no experiment {name}. {suggest(name, whole.experiments)}")
        ours, runs = part.study["experiments"][name]["settings"], runs_of(part.metrics, name)
        differing = [key for key, value in planned.settings.items() if key not in _FREE and ours.get(key) != value]
        if differing or not runs <= {cell.run.name for cell in planned.cells}:
            raise LipbnnError(
                f"The experiment {name} of {part.folder} differs from that of {whole.name} in its "
                f"{', '.join(differing) or 'runs'}. Run it with `extends: {whole.name}.{name}` and no other settings."
            )


def runs_of(rows: pd.DataFrame, experiment: str) -> set[str]:
    return set(rows.loc[rows["experiment"] == experiment, "run"])


def _grown(name: str, old: Results, new: Results, whole: Plan) -> dict[str, Any]:
    """The entry in `study.json` of an experiment whose seeds come from both."""
    _check_addable(old, [name], whole)
    runs, planned = runs_of(old.metrics, name) | runs_of(new.metrics, name), whole.experiments[name].cells
    seeds = list(dict.fromkeys(cell.run.seed for cell in planned if cell.run.name in runs))
    for part in (old, new):
        stored = part.study["experiments"][name]
        if runs_of(part.metrics, name) != {cell.run.name for cell in planned if cell.run.seed in stored["seeds"]}:
            raise LipbnnError(f"Seeds of {name} can be joined only if each has all its runs. {part.folder} lacks some.")
    entry = new.study["experiments"][name]
    settings = entry["settings"] | {"seed": seeds, "grid": entry["settings"]["grid"] | {"seed": seeds}}
    return entry | {"seeds": seeds, "runs": len(runs), "settings": settings}


def _study(old: dict[str, Any], new: dict[str, Any], grown: dict[str, Any], whole: Plan) -> dict[str, Any]:
    experiments, axes = old["experiments"] | new["experiments"] | grown, old["coordinates"] | new["coordinates"]
    for name in experiments.keys() & whole.experiments.keys():
        words = {"description": whole.experiments[name].settings["description"]}
        experiments[name] = experiments[name] | {"settings": experiments[name]["settings"] | words}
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


def _provenance(old: dict[str, Any], new: dict[str, Any], grown: dict[str, Any]) -> dict[str, Any]:
    def both(key: str) -> list[Any]:
        return [*old.get(key, []), *(entry for entry in new.get(key, []) if entry not in old.get(key, []))]

    earlier, replaced = old.get("earlier", []), new["settings"].keys() - grown.keys()
    named = {name for part in earlier for name in part["experiments"]}
    last = {key: old[key] for key in ("commit", "dirty", "versions", "hardware", "config")}
    last["experiments"] = old.get("joined", {}).get("experiments") or [n for n in old["settings"] if n not in named]
    parts = (part | {"experiments": [n for n in part["experiments"] if n not in replaced]} for part in [*earlier, last])
    seeds = {name: {key: entry["settings"][key] for key in ("seed", "grid")} for name, entry in grown.items()}
    return new | {
        "earlier": [part for part in parts if part["experiments"]],
        "joined": dict(zip(("commit", "dirty"), checkout(), strict=True), experiments=list(new["settings"])),
        **{key: both(key) for key in ("notes", "data")},
        "environments": old["environments"] + new["environments"],
        "seconds": round(old["seconds"] + new["seconds"], 3),
        "settings": old["settings"] | {name: own | seeds.get(name, {}) for name, own in new["settings"].items()},
    }


def _verdicts(joined: Results, old: Results, new: Results, whole: Plan) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One that no new run or rule bears on stays as published: it may rest on outcomes that were not kept."""

    def has_run(test: Comparison) -> bool:
        return all(name in joined.study["experiments"] for _, name in test.named_experiments)

    claims = [c.model_copy(update={"tests": tuple(filter(has_run, c.tests))}) for c in whole.claims]
    touched = verdicts_on(new.study["experiments"], claims)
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
