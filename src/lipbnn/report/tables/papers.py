"""Published numbers: which one answers to a measurement, the rule for a miss, and the tables beside them."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import truediv
from pathlib import Path

from lipbnn import shipped
from lipbnn.columns import THREAT
from lipbnn.report import labels
from lipbnn.report.measurements import Measurement
from lipbnn.report.selection import NORMS, Selection, grouped
from lipbnn.report.tables.layouts import accuracies, attacks_layout, metrics_layout
from lipbnn.report.tables.table import Cell, Table, mean_cell, tabulate
from lipbnn.settings.base import respell
from lipbnn.study.grid.filters import matches
from lipbnn.study.reading.published import WITH_PENALTY, Number, read_numbers

POINTS = 3
FACTOR = 1.5


class Published(Number):
    """A paper's number, as a table shows it and holds ours against it."""

    def cell(self) -> Cell:
        shift = 2 if labels.metric(self.metric).unit == "%" else 0
        value, spread = ("" if n is None else f"{n.scaleb(shift):f}" for n in (self.value, self.spread))
        return Cell(value.replace("-", labels.MINUS), spread)

    def is_near(self, ours: float) -> bool:
        value = float(self.value)
        if labels.metric(self.metric).unit == "%":
            return round(100 * abs(ours - value), 9) <= POINTS
        rounding = 10.0 ** int(self.value.as_tuple().exponent) / 2
        ends = [end * factor for end in (value - rounding, value + rounding) for factor in (FACTOR, 1 / FACTOR)]
        return min(ends) <= ours <= max(ends)

    def missed_by(self, ours: float) -> bool:
        """Whether ours is neither near, nor within the spread that the paper states."""
        is_covered = self.spread is not None and round(abs(ours - float(self.value)), 11) <= float(self.spread)
        return not (self.is_near(ours) or is_covered)


def read_published(name: str) -> list[Published]:
    """The rows of `studies/published/NAME.csv`, or of the CSV file at the path `name`."""
    path = Path(name) if Path(name).suffix else shipped.ROOT / "studies" / "published" / f"{name}.csv"
    return [Published(*number) for number in read_numbers(path)]


def _with_counterparts(found: Selection) -> Selection:
    """Each of one experiment with the published number that answers to it, or None, under the key `~paper`."""
    name = found.experiment.settings["report"]["published"]
    published = grouped(read_published(name) if name else [], lambda row: row.metric)
    penalised = found.whole.values("sebr_lambda") - {0}

    def agrees(row: Published, written: str, one: Measurement) -> bool:
        column = written if written in one.keys else respell(written, one.keys) or written
        column = f"grid.{column}" if column in THREAT and f"grid.{column}" in one.keys else column
        if (column, row.where[written]) == ("sebr_lambda", WITH_PENALTY):
            return penalised == {one[column]}
        return bool(matches(row.spellings(written), {one[column]} - {None}))

    def counterpart(one: Measurement) -> Published | None:
        rows = reversed(published.get(one.metric, []))
        return next((row for row in rows if all(agrees(row, column, one) for column in row.where)), None)

    return found.map(lambda one: one.but(**{"~paper": counterpart(one)}))


def _beside(found: Selection, *sources: str) -> Selection:
    """Each once for every one of `sources`, such as the paper's number and ours. Without a paper, as they are."""
    if not any(one["~paper"] for one in found):
        return found
    return Selection(
        replace(one.but(**{"~Source": source}), unconverged=one.unconverged and source != "Paper")
        for one in found
        for source in sources
        if one["~paper"] or source == "Ours"
    )


def _cell(one: Measurement, judged: str) -> Cell:
    """A miss is marked on the source that is `judged`. A trial is held against nothing."""
    theirs, source = one["~paper"], one["~Source"]
    if source == "Paper":
        return theirs.cell()
    cell = mean_cell(one)
    if source == "Difference":
        value = float(theirs.value)
        cell = Cell(labels.number(one.definition, one.mean - value, max(abs(one.mean), abs(value)), signed=True))
    if theirs and source == judged and theirs.missed_by(one.mean) and not one.experiment.results.trial:
        return replace(cell, note=f"{cell.note} †".strip(), mark="miss")
    return cell


def _account(found: Sequence[Measurement], judged: bool = True) -> Iterator[str]:
    """Where the paper's numbers are from, and how many of them ours match."""
    if not (pairs := [(one["~paper"], one.mean) for one in found if one["~paper"]]):
        return
    yield f"The paper's numbers are from {labels.listed(theirs.source for theirs, _ in pairs)}."
    if judged and not found[0].experiment.results.trial:
        near = sum(theirs.is_near(ours) for theirs, ours in pairs)
        matched = sum(not theirs.missed_by(ours) for theirs, ours in pairs)
        yield (
            f"{near} of {len(pairs)} cells match: an accuracy within {POINTS} points of the paper's, or any other "
            f"metric within a factor of {FACTOR}, allowing for the paper's rounding."
        )
        if any(theirs.spread is not None for theirs, _ in pairs):
            yield f"Counting also those within the paper's own stated spread, {matched} of {len(pairs)} match."
        yield "† marks a miss." * (matched < len(pairs))


def published_tables(section: Selection) -> Iterator[Table]:
    """Paper, ours and the difference, for every cell that the paper has. Times and norms have tables of their own."""
    order = list(section.experiment.results.metric_table)
    for own in section.by("experiment"):
        if not (name := own.experiment.settings["report"]["published"]):
            continue
        matched = _with_counterparts(Selection([*own, *_norms(own)])).keep(lambda one: one["~paper"])
        if not matched and not any(row.metric.startswith("norm_") for row in read_published(name)):
            message = "Nothing in the experiment %s matches a published number in %s, so nothing is compared with it."
            logging.getLogger(__name__).warning(message, own.experiment.name, name)
        if not (found := matched.of(*(metric for metric in order if not metric.startswith("seconds_")))):
            continue
        by_attack = own.experiment.layout == "attacks" and found.facts <= accuracies(own).facts
        found, rows, across, notes = (attacks_layout if by_attack else metrics_layout)(found)
        # Few columns leave room for the three sources side by side.
        is_narrow = len(found.by(*across)) <= 2 and (across or "metric" in rows)
        yield tabulate(
            _beside(found, "Paper", "Ours", "Difference"),
            *((rows, (*across, "~Source")) if is_narrow else ((*rows, "~Source"), across)),
            title=labels.titled(own.experiment.title, "beside the paper"),
            notes=[notes, *_account(found)],
            cell=lambda one: _cell(one, "Difference"),
        )


def _norms(experiment: Selection) -> Iterator[Measurement]:
    """Each layer's norm and bound at the start of training, at its peak and at the end."""
    for epochs in experiment.history(NORMS).split(lambda one: (one.cell, one.metric)):
        peak = replace(epochs[0], values={seed: max(e.values[seed] for e in epochs) for seed in epochs[0].values})
        for moment, one in {"start": epochs[0], "peak": peak, "end": epochs[-1]}.items():
            yield one.but(variant=moment, epoch=None)


def norms_tables(section: Selection) -> Iterator[Table]:
    def placed(one: Measurement) -> Measurement:
        quantity, layer = one.metric.split("_")
        return one.but(metric=quantity, variant=None, **{"~Layer": layer, "~when": one["variant"].title()})

    norms = Selection(one for own in section.by("experiment") for one in _norms(own))
    if found := Selection(placed(one) for own in norms.by("experiment") for one in _with_counterparts(own)):
        made = tabulate(
            _beside(found, "Paper", "Ours"),
            ["...", "~Layer", "metric"],
            ["~when", "~Source"],
            title=labels.titled(found.experiment.section, "spectral norm of each layer"),
            notes=[
                "E‖W‖₂ by Monte Carlo and the bound of Zhang et al., Theorem 2, with c = 1: before training, at their "
                "largest, and after the last epoch.",
                *_account(found),
            ],
            cell=lambda one: _cell(one, "Ours"),
        )
        yield replace(made, minor=True)


def timing_tables(section: Selection) -> Iterator[Table]:
    """Seconds depend on the machine, so only the speed-up over the direct penalty is held against the paper."""
    found = [
        one.but(**{"~Penalty": labels.value_label("penalty", one["variant"]), "~kind": one["variant"]}, variant=None)
        for own in section.of("seconds_per_step", "seconds_per_epoch").by("experiment")
        for one in _with_counterparts(own)
    ]
    epochs = {(one.cell, one["~kind"]): one for one in found if one.metric == "seconds_per_epoch"}
    ratios = []
    for (place, _), one in epochs.items():
        if plain := epochs.get((place, "none")):
            ratios.append(one.combined(plain, truediv).named("Relative to no penalty", **{"~paper": None}))
        if direct := epochs.get((place, "direct")):
            theirs = None
            if one["~paper"] and direct["~paper"] and one is not direct:
                theirs = one["~paper"]._replace(value=round(direct["~paper"].value / one["~paper"].value, 2))
            speed_up = one.combined(direct, lambda own, slow: slow / own)
            ratios.append(speed_up.named("Speed-up over direct", **{"~paper": theirs}))
    if found:
        steps = labels.counted((one["steps"] for one in found), "timed step")
        yield tabulate(
            _beside(Selection(one.but(samples=None) for one in [*found, *ratios]), "Ours", "Paper"),
            ["...", "~Penalty"],
            ["~Source", "metric"],
            title=labels.titled(section.experiment.section, "training time"),
            notes=[
                f"Median of {steps}; the time per epoch is that times the steps in an epoch. All are timed without the "
                "fused step, which speeds up some of them in training.",
                *(_account(ratios) if any(one["~paper"] for one in ratios) else _account(found, judged=False)),
            ],
            cell=lambda one: _cell(one, "Ours" if one["~name"] else ""),
        )
