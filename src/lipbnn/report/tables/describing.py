"""What a table says about its measurements: each row's labels, and in the caption all that the rows have in common."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from lipbnn.report import labels, threats
from lipbnn.report.tables.measurements import Experiment, Measurement, grouped
from lipbnn.report.tables.table import Column, Entry, Stub, Table, pivot
from lipbnn.study.grid.filters import as_number

Measurements = Sequence[Measurement]
Labels = Callable[[Measurement], Stub]

_MAIN = ("inference", "model", "dataset", "prior_variance", "sebr_lambda")
_SPREADS = {"std": "standard deviation", "max_deviation": "maximum deviation"}


def select(experiments: Iterable[Experiment], *metrics: str) -> list[Measurement]:
    return [one for experiment in experiments for one in experiment.select(*metrics)]


def titled(subject: str, topic: str) -> str:
    """`Prior variance: every attack`, or after a question, `Is it robust? Every attack`."""
    if subject.endswith(labels.CLOSING_MARKS):
        return f"{subject} {topic[0].upper() if topic[0].isascii() else topic[0]}{topic[1:]}"
    return f"{subject}{',' if ': ' in subject or '? ' in subject else ':'} {topic}"


def heading(axis: str) -> str:
    return labels.SYMBOLS.get(axis) or labels.axis_label(axis)


def plain_label(one: Measurement, key: str, alone: bool = False) -> str:
    """Its value of an axis or a tag. With no heading above it, a number says what it is."""
    value = one.get(key)
    if key == "experiment" or (key == "attack" and value is None):
        return one.experiment.title if value else "None"
    is_label = key in one.experiment.settings.get("labelled", {}) and as_number(value) is None
    return labels.coordinate_label(key, value) if alone and not is_label else labels.value_label(key, value)


def condition_labels(found: Measurements, without: Iterable[str | None] = ()) -> Labels:
    """Labels by the axes that vary, and by experiment where those do not tell the rows apart."""
    conditions = list({one.condition: one for one in found}.values())
    candidates = dict.fromkeys(["model", "dataset", *(axis for one in conditions for axis in one.experiment.axes)])
    varying = [axis for axis in candidates if len({one.at[axis] for one in conditions}) > 1]
    axes = [axis for axis in varying if axis not in without]
    head = [Column(heading(axis), kind="word", axis=axis) for axis in axes]
    rows = grouped(conditions, lambda one: tuple(one.at[axis] for axis in axes))
    ambiguous = any(len({one.experiment for one in row}) > 1 for row in rows.values())
    titles = grouped({one.experiment for one in conditions}, lambda experiment: experiment.title)

    def of(one: Measurement) -> Stub:
        title = one.experiment.title if len(titles[one.experiment.title]) == 1 else one.experiment.name
        experiment: Stub = {"Experiment": title} if ambiguous else {}
        return experiment | {column: labels.value_label(column.axis, one.at[column.axis]) for column in head}

    return of


def attack_names(found: Measurements) -> Callable[[Measurement], str]:
    """Names with the parts of the threat model that differ within the table. The caption says the others."""
    mixed = threats.mixed(one.tags for one in found)

    def of(one: Measurement) -> str:
        if one.tags["attack"] is None:
            return "None"
        return labels.attack_label(one.tags["attack"], threats.label(one.tags, mixed), one.detail)

    return of


def radius(one: Measurement) -> str:
    return labels.value_label("epsilon", one.tags["epsilon"] or 0.0)


def listed(words: Iterable[Any], conjunction: str = "or") -> str:
    *others, last = dict.fromkeys(map(str, words))
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def counted(numbers: Iterable[float], noun: str) -> str:
    """`1 epoch`, or `10 or 2,000 epochs`."""
    distinct = sorted(set(numbers))
    return f"{listed(f'{number:,.0f}' for number in distinct)} {noun}{'' if distinct == [1] else 's'}"


def tabulate(
    kind: str,
    title: str,
    found: Measurements,
    entries: Iterable[Entry],
    *sentences: str,
    spread: bool = True,
    rule: str = "",
) -> list[Table]:
    """The table of `found`, if anything was. After the sentences, its caption gives threat, predictor and scale.

    If cells were held against published numbers, it also gives the `rule` for a miss, and counts the misses.
    """
    if not found:
        return []
    conditions = conditions_of(found, spread)

    def caption(table: Table) -> str:
        missed = [cell.mark == "miss" for row in table.rows for cell in row if cell.compared]
        count = f"{rule} Misses: {sum(missed)} of {len(missed)}." if missed else ""
        return " ".join(filter(None, [*sentences, count, conditions]))

    experiments = tuple(dict.fromkeys(one.experiment.name for one in found))
    section = found[0].experiment.report["section"]
    facts = frozenset(fact for one in found for fact in one.facts)
    tables = pivot(kind, title, "", entries)
    return [replace(t, caption=caption(t), section=section, experiments=experiments, facts=facts) for t in tables]


def by_condition(kind: str, title: str, found: Measurements, *sentences: str) -> list[Table]:
    """A row per point of the grid, and a column per metric."""
    row = condition_labels(found)
    entries = ((row(one), Column(one.definition.heading), one.cell()) for one in found)
    return tabulate(kind, title, found, entries, *sentences)


def conditions_of(found: Measurements, spread: bool) -> str:
    """The end of every caption."""
    doubt = f"{labels.UNCONVERGED} The sampler did not converge for at least one seed, so this supports no verdict."
    parts = [threats.sentences(one.tags for one in found), _predictor(found), scale(found, spread)]
    return " ".join(filter(None, [doubt * any(one.unconverged for one in found), *parts]))


def predictor(one: Measurement) -> str:
    return f"mean {one.tags['average']} of {counted([one.tags['samples']], 'sample')}"


def _predictor(found: Measurements) -> str:
    users = grouped((one for one in found if one.tags["average"] and one.tags["samples"]), predictor)
    if len(users) < 2:
        return "".join(f"Predictor: {name}." for name in users)

    mixed = threats.mixed(one.tags for one in found)

    def by_attack(one: Measurement) -> str:
        if one.tags["attack"] is None:
            return "clean images"
        return f"{threats.label(one.tags, mixed)} {labels.attack_label(one.tags['attack'])}".strip()

    # A finite pool has fewer draws than were asked for, so the predictor may follow the method, or both.
    by_axis: list[Callable[[Measurement], str]] = [
        partial(plain_label, key=axis, alone=True) for axis in found[0].experiment.axes
    ]
    for user in [by_attack, *by_axis]:
        names = {name: set(map(user, using)) for name, using in users.items()}
        if sum(map(len, names.values())) == len(set().union(*names.values())):
            parts = (f"{name} for {listed(map(user, using), 'and')}" for name, using in users.items())
            return f"Predictor: {'; '.join(parts)}."
    tags = [using[0].tags for using in users.values()]
    sizes = counted((tag["samples"] for tag in tags), "sample")
    return f"Predictor: mean {listed(tag['average'] for tag in tags)} of {sizes}; metrics.csv has each one's."


def scale(found: Measurements, spread: bool, coordinates: bool = True) -> str:
    conditions = list({one.condition: one for one in found}.values())
    experiments = list(dict.fromkeys(one.experiment for one in conditions))
    shared = {axis: {one.get(axis) for one in conditions} for axis in _MAIN if coordinates}
    shared = {axis: values for axis, values in shared.items() if axis != "inference" or values - {"vi", None}}
    fixed = [labels.coordinate_label(axis, *values) for axis, values in shared.items() if len(values) == 1]

    sizes = [size for one in conditions for size in _sizes(one)]
    held_out = listed("validation" if size["validation"] else "test" for size in sizes)
    tested = {one.tags["images"] for one in found if one.metric not in ("train_accuracy", "negative_elbo")} - {None}
    parts = [
        counted((size["train"] for size in sizes), "training image"),
        counted(tested or (size["test"] for size in sizes), f"{held_out} image"),
        _training(conditions, "epochs", "epoch"),
        (samples := _training(conditions, "samples", "sample")) and f"{samples} per step",
        counted((len(experiment.seeds) for experiment in experiments), "seed"),
    ]
    spreads = [_SPREADS[experiment.report["spread"]] for experiment in experiments if len(experiment.seeds) > 1]
    averaged = f" (mean ± {listed(spreads)})" if spread and spreads else ""
    return f"Scale: {'; '.join(filter(None, [', '.join(fixed), ', '.join(filter(None, parts))]))}{averaged}."


def _training(conditions: Measurements, setting: str, noun: str) -> str:
    """A training setting, with the model or other axis that each value belongs to if there are several."""
    conditions = [one for one in conditions if setting in labels.inference(one.run).method.training]
    if not conditions:
        return ""
    users = grouped(conditions, lambda one: one.run["training"][setting])
    for axis in ["model", "dataset", *conditions[0].experiment.axes] if len(users) > 1 else []:
        names = {value: dict.fromkeys(one.at[axis] for one in using) for value, using in users.items()}
        if sum(map(len, names.values())) == len({one.at[axis] for one in conditions}):
            owners = {value: ", ".join(labels.value_label(axis, name) for name in names[value]) for value in names}
            return f"{listed(f'{value:,} ({owner})' for value, owner in owners.items())} {noun}s"
    return counted(users, noun)


def _sizes(one: Measurement) -> list[dict[str, Any]]:
    sizes = [size for size in one.experiment.data if size["dataset"] == one.at["dataset"]] or one.experiment.data
    return [size for size in sizes if one.run["data"]["train_size"] in (None, size["train"])] or sizes
