"""The collect rule: from the files of all runs to the study's folder, from which every table and figure is made."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lipbnn import columns, layout, shipped
from lipbnn.data.prepared import describe_dataset
from lipbnn.files import atomic_path, write_json
from lipbnn.outcomes import unpack
from lipbnn.results.comparison import compare_with_reference
from lipbnn.results.csv_files import write_csv
from lipbnn.results.job_files import Evaluated, History, Trained, read_stored
from lipbnn.results.provenance import Note, gather_notes, provenance
from lipbnn.results.reading import read_outcomes, read_within
from lipbnn.results.verdicts import JUDGED, judge_claims
from lipbnn.study.plan import Cell, Experiment, Plan


@dataclass(frozen=True)
class _Filled:
    """A cell of an experiment's grid, with what its jobs stored."""

    experiment: Experiment
    cell: Cell
    diagnostics: dict[str, float | None]
    history: History
    evaluations: list[Evaluated]


def collect(plan: Plan, results: Path, config: dict[str, Any], notes: Sequence[Note] = ()) -> None:
    """Write `columns.FILES` to the study's folder. Nothing is written unless every job's files are whole.

    `notes` come before those that the data sets and the jobs have stored.
    """
    data = {digest: describe_dataset(layout.data_file(results, source)) for digest, source in plan.sources.items()}
    folders = {run: layout.run_folder(results, run) for run in plan.runs}
    trainings = [read_stored(folder / layout.SETTINGS, Trained) for folder in folders.values()]
    histories = {run: read_stored(folder / layout.HISTORY, History) for run, folder in folders.items()}
    evaluations = {key: read_stored(layout.evaluation_file(results, *key), Evaluated) for key in plan.evaluations}
    diagnostics = {run: job.diagnostics for run, job in zip(folders, trainings, strict=True)}
    cells = [
        _Filled(
            experiment,
            cell,
            diagnostics[cell.run.name],
            histories[cell.run.name],
            [evaluations[cell.run.name, job.name] for job in cell.evaluations],
        )
        for experiment in plan.experiments.values()
        for cell in experiment.cells
    ]

    by_run = {run: list(job.notes) for run, job in zip(folders, trainings, strict=True)}
    for (run, _), job in evaluations.items():
        by_run[run] += job.notes
    notes = [*notes, *gather_notes(data, by_run)]

    folder = results / plan.name
    write_json(folder / "study.json", _study(plan, data))
    write_json(folder / "provenance.json", provenance(plan, config, data, trainings, list(evaluations.values()), notes))
    write_json(folder / "examples.json", {"examples": _examples(cells, data)}, indent=None)
    metrics = _table(cells, map(_metric_rows, cells), columns.METRICS)
    outcomes: dict[str, Any] = {str(row): unpack(text) for row, text in metrics.pop("~outcomes").items() if text}
    write_csv(folder / "metrics.csv", metrics)
    write_csv(folder / "history.csv", _table(cells, map(_history_rows, cells), columns.HISTORY))
    write_csv(folder / "per_image.csv", _table(cells, map(_image_rows, cells), columns.PER_IMAGE))
    with atomic_path(folder / "outcomes.npz") as scratch, scratch.open("wb") as file:
        np.savez_compressed(file, **outcomes)

    # Read back, so that verdicts follow from the numbers as they are published.
    written = read_within(folder)
    claims, claim_cells = judge_claims(plan.claims, written.metrics, read_outcomes(written))
    if plan.trial:  # What remains shows whether each claim finds its rows.
        claims, claim_cells = (table.assign(**dict.fromkeys(JUDGED & set(table))) for table in (claims, claim_cells))
    write_csv(folder / "claims.csv", claims)
    write_csv(folder / "claim_cells.csv", claim_cells)
    reference = shipped.reference_metrics(plan.name, plan.experiments)
    write_csv(folder / "reference.csv", compare_with_reference(written.metrics, reference))


Block = dict[str, list[Any]]
"""Some rows of a table, by column."""


def _metric_rows(filled: _Filled) -> list[Block]:
    rows = [row.model_dump() for evaluation in filled.evaluations for row in evaluation.metrics]
    rows += [{"metric": name, "value": value} for name, value in filled.diagnostics.items()]
    block = {column: [row.get(column) for row in rows] for column in columns.METRICS if column != "run"}
    return [block | {"~outcomes": [row.get("outcomes") for row in rows]}]


def _history_rows(filled: _Filled) -> list[Block]:
    epochs = filled.history.epochs
    names = dict.fromkeys(name for epoch in epochs for name in epoch)
    # `penalty` is the column of the axis of that name.
    block = {"penalty_term" if name == "penalty" else name: [epoch.get(name) for epoch in epochs] for name in names}
    return [block] if epochs else []


def _image_rows(filled: _Filled) -> list[Block]:
    blocks = []
    for evaluation in filled.evaluations:
        for entry in evaluation.per_image:
            images = list(range(_length(entry.columns)))
            tags = {"evaluation": evaluation.kind, **entry.model_dump(exclude={"columns"})}
            blocks.append({**{tag: [value] * len(images) for tag, value in tags.items()}, "image": images})
            blocks[-1].update(entry.columns)
    return blocks


def _length(block: Block) -> int:
    return len(next(iter(block.values())))


def _table(cells: list[_Filled], blocks: Iterable[list[Block]], first: tuple[str, ...]) -> pd.DataFrame:
    """Each cell's blocks, with the cell's experiment, coordinates and run in front."""
    parts = [(filled, block) for filled, own in zip(cells, blocks, strict=True) for block in own]
    names = dict.fromkeys([*first, *(name for _, block in parts for name in block)])
    axes = {axis: columns.axis_column(axis, names) for filled in cells for axis in filled.cell.coordinates}
    table: Block = {name: [] for name in ["experiment", *axes.values(), *names]}
    for filled, block in parts:
        place = {axes[axis]: value for axis, value in filled.cell.coordinates.items()}
        place |= {"experiment": filled.experiment.name, "run": filled.cell.run.name}
        for name, values in table.items():
            values.extend(block[name] if name in block else [place.get(name)] * _length(block))
    # As objects, because a gap would turn a column of whole numbers into floats.
    return pd.DataFrame(table, dtype=object).rename(columns=columns.as_written(table))


def _examples(cells: list[_Filled], data: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
    return [
        {
            "experiment": filled.experiment.name,
            "coordinates": filled.cell.coordinates,
            "run": filled.cell.run.name,
            "classes": data[filled.cell.run.source.digest]["classes"],
            **example,
        }
        for filled in cells
        if filled.cell.run.seed == filled.experiment.cells[0].run.seed
        for evaluation in filled.evaluations
        for example in evaluation.examples
    ]


def _study(plan: Plan, data: dict[str, dict[str, Any]]) -> dict[str, Any]:
    kinds: dict[str, set[str]] = {}
    for cell in plan.cells:
        for axis, value in cell.coordinates.items():
            kind = "boolean" if isinstance(value, bool) else "text" if isinstance(value, str) else "number"
            kinds.setdefault(axis, set()).add(kind)
    return {
        "name": plan.name,
        "title": plan.title,
        "description": plan.description,
        "trial": plan.trial,
        "statistics": "joint",
        **plan.presentation,
        "chapters": [os.path.relpath(chapter) for chapter in plan.chapters],
        "coordinates": {axis: found.pop() if len(found) == 1 else "text" for axis, found in kinds.items()},
        "experiments": {
            name: {
                "axes": experiment.axes,
                "seeds": list(dict.fromkeys(cell.run.seed for cell in experiment.cells)),
                "runs": len({cell.run.name for cell in experiment.cells}),
                "settings": experiment.settings,
                "data": list({str(sizes): sizes for sizes in (_sizes(c, data) for c in experiment.cells)}.values()),
            }
            for name, experiment in plan.experiments.items()
        },
        "runs": {name: run.model_dump(mode="json") for name, run in plan.runs.items()},
    }


def _sizes(cell: Cell, data: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """How many images the cell is trained and evaluated on."""
    whole, chosen = data[cell.run.source.digest], cell.run.data
    return {
        "dataset": cell.coordinates["dataset"],
        "train": chosen.train_size or whole["train"] - chosen.validation_size,
        "test": cell.evaluations[0].test_size or chosen.validation_size or whole["test"],
        "validation": chosen.validation_size > 0,
        "shape": whole["shape"],
        "classes": whole["classes"],
    }
