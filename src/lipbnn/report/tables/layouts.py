"""An experiment's main table in either paper's layout, and the same beside the published numbers."""

import math
from collections.abc import Callable, Iterator

from lipbnn.report import labels
from lipbnn.report.tables.describing import (
    Labels,
    Measurements,
    attack_names,
    condition_labels,
    heading,
    listed,
    plain_label,
    radius,
    tabulate,
    titled,
)
from lipbnn.report.tables.measurements import Experiment, Measurement, grouped
from lipbnn.report.tables.papers import RULE, counterparts, marked, sources
from lipbnn.report.tables.table import Cell, Column, Entry, Stub, Table
from lipbnn.settings.metrics import listed_in

MAX_COLUMNS = 6
"""A second axis groups the columns as long as there are no more than this. Otherwise it gives more tables."""

Columns = Callable[[Measurement], Column]


def metrics_tables(experiment: Experiment) -> Iterator[Table]:
    """Blaas & Roberts' layout: a row per metric, a column per value of one axis, and a table per data set."""
    found = [one for one in experiment.select(*listed_in("metrics")) if one.tags["attack"] in (None, "strongest")]
    for title, part, column in _parts(experiment, found):
        row = _metric_labels(part)
        radii = [radius(one) for one in part if one.tags["attack"]]
        sentences = (
            "Lipschitz constants are estimated on the mean logits, over pairs of test images."
            * any("lipschitz" in one.metric for one in part),
            f"The adversarial rows are those of each run's strongest attack at ε = {listed(radii)}; net accuracy "
            "compares with the prediction on the clean image, not with the label."
            if radii
            else "",
            "The adaptive attack leaves an image once it is broken, so the loss and the net accuracy are those of the "
            "strongest other attack, where there is one."
            * any(attack["method"] == "adaptive" for attack in experiment.settings["attacks"]),
        )
        yield from tabulate("metrics", title, part, ((row(one), column(one), one.cell()) for one in part), *sentences)


def _parts(experiment: Experiment, found: Measurements) -> Iterator[tuple[str, Measurements, Columns]]:
    """Deal the axes out to columns, groups of columns and tables."""
    axes = sorted((axis for axis in experiment.axes if axis != "dataset"), key=lambda axis: axis != "prior_variance")
    sizes = [len({one.at[axis] for one in found}) for axis in axes]
    across = axes[: 2 if math.prod(sizes[:2]) <= MAX_COLUMNS else 1]
    apart = [axis for axis in experiment.axes if axis not in across]

    def column(one: Measurement) -> Column:
        title, *group = [plain_label(one, axis, alone=True) for axis in across] or ["Value"]
        return Column(title, "".join(group))

    for values, part in grouped(found, lambda one: tuple(one.at[axis] for axis in apart)).items():
        place = ", ".join(map(labels.coordinate_label, apart, values))
        groups = grouped(part, lambda one: column(one).group).values()
        ordered = [one for group in groups for one in group]
        yield titled(experiment.title, place) if place else experiment.title, ordered, column


def _metric_labels(found: Measurements) -> Labels:
    attack = attack_names(found)
    several = len({(attack(one), radius(one)) for one in found if one.tags["attack"]}) > 1

    def of(one: Measurement) -> Stub:
        name = one.definition.heading
        if several and one.tags["attack"]:
            return {"Metric": f"{name}{attack(one).removeprefix('Strongest')}, ε = {radius(one)}"}
        return {"Metric": name}

    return of


def attacks_tables(experiments: list[Experiment], section: str) -> Iterator[Table]:
    """Zhang et al.'s layout: a row per attack and ε. Experiments with the same columns share a table."""
    columns = {experiment: _attack_columns(experiment) for experiment in experiments}
    alike = grouped(experiments, lambda e: tuple(dict.fromkeys(map(columns[e], _accuracies(e)))))
    for titles, members in alike.items():
        found = [one for experiment in members for one in _accuracies(experiment)]
        across = _across(members[0])
        row = _attack_labels(found, across)
        entries: list[Entry] = [(row(one), columns[one.experiment](one), one.cell()) for one in found]
        if len(titles) == 2:
            entries += _changes(found, row)
        sentences = (
            "Accuracy (%) on clean images and under each attack of radius ε.",
            "Δ is the second column less the first, in points." * (len(titles) == 2),
            _strengths(members),
        )
        title = members[0].title if len(members) == 1 else section
        yield from tabulate("attacks", title, found, entries, *sentences)


def _changes(found: Measurements, row: Labels) -> Iterator[Entry]:
    for first, *second in grouped(found, lambda one: tuple(row(one).values())).values():
        change = second[0].mean - first.mean if second else math.nan
        cell = Cell(labels.number(first.definition, change, signed=True))
        yield row(first), Column("Δ"), cell.doubted(any(one.unconverged for one in [first, *second]))


def _accuracies(experiment: Experiment) -> list[Measurement]:
    found = experiment.select("clean_accuracy", "adversarial_accuracy")
    if _strength(experiment):
        found.sort(key=lambda one: one.at["sebr_lambda"])
    return [one for one in found if one.tags["attack"] != "strongest"]


def _across(experiment: Experiment) -> str | None:
    """The axis whose values are the columns."""
    axes = [axis for axis in experiment.axes if axis not in ("model", "dataset")]
    return "sebr_lambda" if "sebr_lambda" in axes else axes[-1] if axes else None


def _strength(experiment: Experiment) -> float | None:
    """λ, if the columns are the runs without a penalty and with it."""
    strengths = {at["sebr_lambda"] for at, _ in experiment.runs}
    return max(strengths) if _across(experiment) == "sebr_lambda" and len(strengths) == 2 and 0 in strengths else None


def _strengths(experiments: list[Experiment]) -> str:
    users = grouped(filter(_strength, experiments), _strength)
    parts = [
        labels.coordinate_label("sebr_lambda", strength)
        + f" ({'; '.join(experiment.title for experiment in using)})" * (len(users) > 1)
        for strength, using in users.items()
    ]
    return f"The penalty has {listed(parts, 'and')}." if parts else ""


def _attack_columns(experiment: Experiment) -> Columns:
    axis, paired = _across(experiment), _strength(experiment)
    penalties = {run["penalty"]["name"] for at, run in experiment.runs if at["sebr_lambda"]}
    penalty = "SEBR" if penalties <= {"sebr", "sebr_literal"} else "penalty"

    def of(one: Measurement) -> Column:
        if axis is None:
            return Column("Accuracy (%)")
        if paired:
            return Column(f"{'With' if one.at[axis] else 'Without'} {penalty}")
        return Column(labels.value_label(axis, one.at[axis]), group=heading(axis))

    return of


def _attack_labels(found: Measurements, across: str | None) -> Labels:
    condition, attack = condition_labels(found, without=[across]), attack_names(found)
    return lambda one: condition(one) | {"Attack": attack(one), "ε": radius(one)}


def published_tables(experiment: Experiment) -> Iterator[Table]:
    """Paper, ours and the difference, for every cell that the paper has. Times and norms have tables of their own."""
    published = counterparts(experiment)
    found = [one for one in published if not one.metric.startswith(("seconds_", "norm_", "bound_"))]
    parts: list[tuple[str, Measurements, Columns, Labels]]
    if experiment.report["layout"] == "attacks" and set(found) <= set(_accuracies(experiment)):
        found = [one for one in _accuracies(experiment) if one in published]
        parts = [(experiment.title, found, _attack_columns(experiment), _attack_labels(found, _across(experiment)))]
        unit = "Accuracy (%). "
    else:
        found.sort(key=lambda one: list(experiment.metric_table).index(one.metric))
        parts = [(title, part, column, _metric_labels(part)) for title, part, column in _parts(experiment, found)]
        unit = ""
    for title, part, column, row in parts:
        side_by_side = len(set(map(column, part))) <= 2
        entries: list[Entry] = []
        for one in part:
            theirs = published[one]
            value = float(theirs.value)
            difference = labels.number(one.definition, one.mean - value, max(abs(one.mean), abs(value)), signed=True)
            judged = marked(one, Cell(difference).doubted(one.unconverged), theirs.missed_by(one.mean))
            cells = {"Paper": theirs.cell(), "Ours": one.cell(), "Difference": judged}
            for whose, cell in cells.items():
                if side_by_side:
                    entries.append((row(one), Column(whose, group=str(column(one))), cell))
                else:
                    entries.append((row(one) | {"Source": whose}, column(one), cell))
        whence = unit + sources(published[one] for one in part)
        yield from tabulate("published", titled(title, "beside the paper"), part, entries, whence, rule=RULE)
