"""What a penalty costs in training, and what it does to each layer's norm."""

from dataclasses import replace

from lipbnn.report import labels
from lipbnn.report.tables.describing import condition_labels, counted, select, tabulate, titled
from lipbnn.report.tables.measurements import Experiment, Measurement
from lipbnn.report.tables.published import FACTOR, RULE, Published, beyond_factor, counterparts, marked, sources
from lipbnn.report.tables.table import Cell, Column, Entry, Table
from lipbnn.settings.metrics import Metric

_RATIO = Metric("Ratio", decimals=2)


def timing_tables(experiments: list[Experiment], section: str) -> list[Table]:
    found = select(experiments, "seconds_per_step", "seconds_per_epoch")
    if not found:
        return []
    published = _published(experiments, found)
    condition = condition_labels(found)
    epochs = {(one.condition, one.tags["variant"]): one for one in found if one.metric == "seconds_per_epoch"}

    def row(one: Measurement) -> dict[str, str]:
        return condition(one) | {"Penalty": labels.value_label("penalty", one.tags["variant"])}

    ours = "Ours" if published else ""
    entries: list[Entry] = [(row(one), Column(labels.metric(one.metric).heading, ours), one.cell()) for one in found]
    theirs: list[Entry] = []
    for (place, _), one in epochs.items():
        if one in published:
            theirs.append((row(one), Column(labels.metric(one.metric).heading, "Paper"), published[one].cell()))
        if plain := epochs.get((place, "none")):
            entries.append((row(one), Column("Time relative to no penalty", ours), _ratio(one, plain).cell(_RATIO)))
        if direct := epochs.get((place, "direct")):
            speed_up = _ratio(direct, one)
            cell = speed_up.cell(_RATIO)
            if one in published and direct in published:
                expected = float(published[direct].value / published[one].value)
                cell = cell if one is direct else marked(one, cell, beyond_factor(speed_up.mean, expected))
                theirs.append((row(one), Column("Speed-up over direct", "Paper"), Cell(f"{expected:.2f}")))
            entries.append((row(one), Column("Speed-up over direct", ours), cell))
    return tabulate(
        "timing",
        titled(section, "training time"),
        found,
        entries + theirs,
        f"Median of {counted((one.tags['steps'] for one in found), 'timed step')}; the time per epoch is that times "
        "the steps in an epoch. All are timed without the fused step, which speeds up some of them in training.",
        sources(published.values()),
        "Seconds depend on the machine, so only the speed-up compares with the paper." * bool(published),
        rule=f"† marks one that is off by more than a factor of {FACTOR}.",
    )


def _ratio(numerator: Measurement, denominator: Measurement) -> Measurement:
    values = {seed: value / denominator.values[seed] for seed, value in numerator.values.items()}
    return replace(numerator, values=values)


def norms_tables(experiments: list[Experiment], section: str) -> list[Table]:
    found = [one for e in experiments for one in e.measurements if one.metric.startswith(("norm_", "bound_"))]
    published = _published(experiments, found)
    condition = condition_labels(found)
    entries: list[Entry] = []
    for one in found:
        quantity, layer = one.metric.split("_")
        row = condition(one) | {"Layer": layer, "Quantity": labels.metric(quantity).label}
        moment, cell = one.tags["variant"].title(), one.cell(labels.metric(quantity))
        if published:
            theirs = published.get(one)
            entries.append((row, Column("Paper", moment), theirs.cell() if theirs else Cell()))
            entries.append(
                (row, Column("Ours", moment), marked(one, cell, theirs.missed_by(one.mean)) if theirs else cell)
            )
        else:
            entries.append((row, Column(moment), cell))
    return tabulate(
        "norms",
        titled(section, "spectral norm of each layer"),
        found,
        entries,
        "E‖W‖₂ by Monte Carlo and the bound of Zhang et al., Theorem 2, with c = 1: before training, at their "
        "largest, and after the last epoch.",
        sources(published.values()),
        rule=RULE,
    )


def _published(experiments: list[Experiment], found: list[Measurement]) -> dict[Measurement, Published]:
    known = {one: row for experiment in experiments for one, row in counterparts(experiment).items()} if found else {}
    return {one: known[one] for one in found if one in known}
