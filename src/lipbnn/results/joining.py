"""Joining stored results whose runs are no longer at hand, as when a long study is run on many machines."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial, reduce
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lipbnn import columns
from lipbnn.errors import LipbnnError
from lipbnn.files import write_json
from lipbnn.machine import checkout
from lipbnn.results.csv_files import read_csv, write_csv
from lipbnn.results.reading import Results, read_outcomes, read_within
from lipbnn.results.verdicts import JUDGED, judge_claims
from lipbnn.settings.base import suggest
from lipbnn.settings.claims import Claim, Comparison
from lipbnn.settings.metrics import BRACKETS
from lipbnn.study.plan import Plan, with_seeds
from lipbnn.study.reading.keys import MAIN_AXES

_WORDS = ("title", "description", "report", "origins")
"""The settings of an experiment that bear on no number."""
_FREE = {*_WORDS, "extends", *MAIN_AXES}
"""The settings in which a part may differ from its study. The names of its runs vouch for the main axes."""
Row = dict[Any, Any]


class _Stored(NamedTuple):
    study: dict[str, Any]
    provenance: dict[str, Any]
    rows: pd.DataFrame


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


def claimed(results: Results, claims: Sequence[Claim], unfinished: Collection[str]) -> tuple[pd.Series, pd.Series]:
    """For each row, whether a claim may read it, and whether its outcomes are behind an interval or may come to be."""
    rows, read = results.metrics, set()

    class Watched(dict[int, Any]):
        def __getitem__(self, row: int) -> Any:
            read.add(row)
            return super().__getitem__(row)

    def of(metrics: Iterable[str], experiments: Collection[str]) -> pd.Series:
        names = set(metrics)
        names |= {name for pair, looser in BRACKETS.items() if names & {*pair, *looser} for name in pair}
        return rows["metric"].isin(names) & rows["experiment"].isin(experiments or rows["experiment"])

    def named_by(test: Comparison) -> pd.Series:
        return of((name for _, name in test.named_metrics), test.experiments)

    def is_waiting(test: Comparison) -> bool:
        return any(name in test.experiments or not test.experiments for name in unfinished)

    # Of a claim that only the results know, we know only the metric and the experiments.
    cells = results.claim_cells[~results.claim_cells["claim"].isin([claim.id for claim in claims])].dropna(
        subset="experiment"
    )
    unknown = [of([cell.metric], cell.experiment.split(", ")) for cell in cells.itertuples()]
    waiting = [
        named_by(test)
        for claim in claims
        for test in claim.tests
        if any(is_waiting(other) for other in claim.tests if other.protocol == test.protocol)
    ]
    judge_claims(claims, rows, Watched(read_outcomes(results)))
    needed = reduce(pd.Series.__or__, [*unknown, *waiting], pd.Series(rows.index.isin(read)))
    return reduce(pd.Series.__or__, (named_by(test) for claim in claims for test in claim.tests), needed), needed


def lacks(results: Results, whole: Plan) -> Iterator[tuple[str, str]]:
    """Runs are told by their names, so one that was trained with other settings does not count."""
    for name, experiment in whole.experiments.items():
        done = _runs_of(results.metrics, name)
        had, absent = ([cell for cell in experiment.cells if (cell.run.name in done) == it] for it in (True, False))
        if absent and not had:
            yield name, "every run"
        elif absent:
            places = [place for cell in absent for place in cell.coordinates.items()]
            known = {place for cell in had for place in cell.coordinates.items()}
            unseen = ", ".join(dict.fromkeys(f"{axis} {value}" for axis, value in places if (axis, value) not in known))
            yield name, f"{len(absent)} of {len(experiment.cells)} runs" + f" ({unseen})" * bool(unseen)


def check_addable(part: Results, whole: Plan) -> None:
    for name, stored in part.study["experiments"].items():
        if not (planned := whole.experiments.get(name)):
            raise LipbnnError(f"{whole.name} has no experiment {name}. {suggest(name, whole.experiments)}")
        differing = _differing(stored["settings"], planned.settings)
        if differing or not _runs_of(part.metrics, name) <= {cell.run.name for cell in planned.cells}:
            raise LipbnnError(
                f"The experiment {name} of {part.folder} differs from that of {whole.name} in its "
                f"{differing or 'runs'}. Run it in this release, with `extends: {whole.name}.{name}` and no other "
                "settings."
            )


def check_current(reference: Results, whole: Plan) -> None:
    """The words and claims of `whole` are about its own runs. Evaluations may differ, since their rows say so."""
    for name in reference.study["experiments"]:
        planned = {cell.run.name for cell in whole.experiments[name].cells} if name in whole.experiments else set()
        if others := _runs_of(reference.metrics, name) - planned:
            raise LipbnnError(
                f"The experiment {name} of {reference.folder} has runs that the study {whole.name} no longer asks for, "
                f"such as {min(others)}. Run the study, and publish its results."
            )


def _differing(first: dict[str, Any], second: dict[str, Any]) -> str:
    """An earlier release lacks some settings. Its evaluations also differ in ways that no setting records."""

    def decisive(settings: dict[str, Any]) -> dict[str, Any]:
        grid = {axis: values for axis, values in settings["grid"].items() if axis not in MAIN_AXES}
        return {key: value for key, value in (settings | {"grid": grid}).items() if key not in _FREE}

    first, second = decisive(first), decisive(second)
    return ", ".join(key for key in first | second if first.get(key) != second.get(key))


def _runs_of(rows: pd.DataFrame, experiment: str) -> set[str]:
    return set(rows.loc[rows["experiment"] == experiment, "run"])


def join(parts: Sequence[Results], whole: Plan, folder: Path) -> Results:
    """Write the numbers of all parts to `folder`, with the words of `whole` and the verdicts that they allow.

    Where an experiment has the same run in two parts, the later one counts.
    """
    stored = (_Stored(part.study, part.provenance, stored_rows(part)) for part in parts)
    study, provenance, rows = reduce(partial(_joined, whole=whole), stored)
    order = [*(name for name in whole.experiments if name in study["experiments"]), *study["experiments"]]
    experiments = {name: _described(name, study["experiments"][name], rows, whole) for name in order}
    unused = [axis for axis in study["coordinates"] if axis in rows and rows[axis].isna().all()]
    rows = rows.drop(columns=[axis for axis in unused if axis not in columns.COORDINATES])
    rows = rows[["experiment", *columns.coordinates(rows.drop(columns="~outcomes")), *columns.METRICS, "~outcomes"]]
    write_rows(folder, pd.concat(rows[rows["experiment"] == name] for name in experiments))
    tables = whole.presentation["tables"]
    study = study | {
        **{key: getattr(whole, key) for key in ("name", "title", "description")},
        "statistics": "joint",
        "tables": {name: table for name, table in tables.items() if set(table["experiment"]) <= set(experiments)},
        "figures": whole.presentation["figures"],
        "coordinates": {
            axis: kind for axis, kind in study["coordinates"].items() if axis in rows or axis not in unused
        },
        "experiments": experiments,
        "runs": {run: study["runs"][run] for name in experiments for run in rows["run"][rows["experiment"] == name]},
    }
    write_json(folder / "study.json", study)
    settings = {name: with_seeds(provenance["settings"][name], entry["seeds"]) for name, entry in experiments.items()}
    write_json(folder / "provenance.json", provenance | {"settings": settings})

    joined = read_within(folder)
    claims, cells = _verdicts(joined, parts, whole)
    write_csv(folder / "claims.csv", claims)
    write_csv(folder / "claim_cells.csv", cells)
    write_csv(folder / "reference.csv", parts[-1].reference[:0])
    return joined


def _joined(old: _Stored, new: _Stored, whole: Plan) -> _Stored:
    keys = ["experiment", "run"]
    kept = old.rows[~old.rows.set_index(keys).index.isin(new.rows.set_index(keys).index)]
    grown = [name for name in new.study["experiments"] if _runs_of(kept, name)]
    for name in grown:
        _check_joinable(name, old, new, whole)
    axes = old.study["coordinates"]
    study = new.study | {key: old.study[key] | new.study[key] for key in ("plugins", "experiments", "runs")}
    study["coordinates"] = axes | {k: v if axes.get(k, v) == v else "text" for k, v in new.study["coordinates"].items()}
    for name in grown:
        sizes = [size for part in (old, new) for size in part.study["experiments"][name]["data"]]
        study["experiments"][name] = study["experiments"][name] | {"data": list({str(s): s for s in sizes}.values())}
    return _Stored(study, _provenance(old.provenance, new.provenance, grown), pd.concat([kept, new.rows]))


def _check_joinable(name: str, old: _Stored, new: _Stored, whole: Plan) -> None:
    if differing := _differing(*(part.study["experiments"][name]["settings"] for part in (old, new))):
        raise LipbnnError(
            f"The stored runs of {name} differ from the new ones in their {differing}. "
            "Run all of them, with the same settings and release."
        )
    runs, planned = _runs_of(old.rows, name) | _runs_of(new.rows, name), whole.experiments[name].cells
    seeds = {cell.run.seed for cell in planned if cell.run.name in runs}
    if runs != {cell.run.name for cell in planned if cell.run.seed in seeds}:
        raise LipbnnError(f"Parts of {name} can be joined only if each seed then has all its runs, and no others.")


def _described(name: str, stored: dict[str, Any], rows: pd.DataFrame, whole: Plan) -> dict[str, Any]:
    """An experiment's entry in `study.json`, for the runs that it has now."""
    if not (planned := whole.experiments.get(name)):
        return stored
    runs, settings = _runs_of(rows, name), stored["settings"] | {key: planned.settings[key] for key in _WORDS}
    cells = [cell for cell in planned.cells if cell.run.name in runs]
    if {cell.run.name for cell in cells} != runs or len(runs) == stored["runs"]:
        return stored | {"settings": settings}
    seeds = list(dict.fromkeys(cell.run.seed for cell in cells))
    settings |= {key: planned.settings[key] for key in ("grid", "labelled", *MAIN_AXES) if key in planned.settings}
    return stored | {"axes": planned.axes, "seeds": seeds, "runs": len(runs), "settings": with_seeds(settings, seeds)}


def _provenance(old: dict[str, Any], new: dict[str, Any], grown: Collection[str]) -> dict[str, Any]:
    def both(key: str) -> list[Any]:
        return [*old.get(key, []), *(entry for entry in new.get(key, []) if entry not in old.get(key, []))]

    def last(of: dict[str, Any]) -> list[str]:
        named = {name for part in of.get("earlier", []) for name in part["experiments"]}
        return of.get("joined", {}).get("experiments") or [name for name in of["settings"] if name not in named]

    own = {key: old[key] for key in ("commit", "dirty", "versions", "hardware", "config")} | {"experiments": last(old)}
    replaced = new["settings"].keys() - set(grown)
    parts = [
        p | {"experiments": [n for n in p["experiments"] if n not in replaced]} for p in [*old.get("earlier", []), own]
    ]
    return new | {
        "earlier": [part for part in [*parts, *new.get("earlier", [])] if part["experiments"]],
        "joined": dict(zip(("commit", "dirty"), checkout(), strict=True), experiments=last(new)),
        **{key: both(key) for key in ("notes", "data")},
        "environments": old["environments"] + new["environments"],
        "seconds": round(old["seconds"] + new["seconds"], 3),
        "settings": old["settings"] | new["settings"],
    }


def _verdicts(joined: Results, parts: Sequence[Results], whole: Plan) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A published verdict stays if it rests on the same numbers and rules, and on outcomes that were not kept."""

    def has_run(test: Comparison) -> bool:
        return test.experiments <= set(joined.study["experiments"])

    claims = [c.model_copy(update={"tests": tuple(filter(has_run, c.tests))}) for c in whole.claims]
    judged = judge_claims(claims, joined.metrics, read_outcomes(joined))
    fresh = _by_verdict(*judged)
    published = [pair for part in parts for pair in _by_verdict(part.claims, part.claim_cells)]
    for (claim, cells), (old_claim, old_cells) in product(fresh, published):
        images, old_images = (sum(cell.get("images", 0) > 0 for cell in own) for own in (cells, old_cells))
        if images < old_images and sorted(map(_test, cells)) == sorted(map(_test, old_cells)):
            for cell, old in zip(sorted(cells, key=_test), sorted(old_cells, key=_test), strict=True):
                cell |= _measured(old, cell)
            claim |= next(cell for cell in cells if cell["decides"])
            claim |= _measured(old_claim, claim)
    return (
        pd.DataFrame([claim for claim, _ in fresh], columns=judged[0].columns),
        pd.DataFrame([cell for _, cells in fresh for cell in cells], columns=judged[1].columns),
    )


def _by_verdict(claims: pd.DataFrame, cells: pd.DataFrame) -> list[tuple[Row, list[Row]]]:
    return [
        (claim, cells[(cells["claim"] == claim["claim"]) & (cells["protocol"] == claim["protocol"])].to_dict("records"))
        for claim in claims.to_dict("records")
    ]


def _test(cell: Row) -> str:
    """What a cell compares and asks, whatever its claim and its experiments are called."""
    numbers = np.array([cell[key] for key in ("above", "below", "treatment", "control")], dtype=float)
    return " ".join([cell["metric"], cell["measure"], *(f"{number:.9g}" for number in numbers)])


def _measured(old: Row, new: Row) -> Row:
    """Whether a failure is called one is for the claim to say, as it stands now."""
    own = {"verdict": new["verdict"]} if {old["verdict"], new["verdict"]} <= {"fails", "not reproduced"} else {}
    return {key: old[key] for key in {*JUDGED, "seeds", "images"} & old.keys()} | own
