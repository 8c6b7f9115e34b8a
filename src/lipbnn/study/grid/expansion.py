"""Expanding an experiment's grid into cells."""

from collections.abc import Mapping, Sequence
from itertools import product
from math import prod
from typing import Any

from lipbnn.columns import COORDINATES
from lipbnn.settings import limits
from lipbnn.settings.evaluation import AttackEvaluation
from lipbnn.settings.study import SWITCHES, ExperimentSettings
from lipbnn.study.grid.cells import Resolver, Variant
from lipbnn.study.grid.coordinates import Label, axis_labels, main_coordinates
from lipbnn.study.plan import Cell, Experiment
from lipbnn.study.reading.axes import points_along, settings_at
from lipbnn.study.reading.draft import Draft
from lipbnn.study.reading.keys import MAIN_AXES
from lipbnn.study.reading.places import locate
from lipbnn.study.reading.reader import STUDIES, find_file

PUBLISHED = STUDIES / "published"


def check_size(drafts: Mapping[str, Draft]) -> None:
    sizes = {name: prod(len(axis.values) for axis in draft.axes) for name, draft in drafts.items()}
    if (total := sum(sizes.values())) > limits.GRID_POINTS:
        largest = drafts[max(sizes, key=sizes.__getitem__)]
        factors = " × ".join(f"{len(axis.values)} {axis.column}" for axis in largest.axes)
        raise largest.place.error(
            f"the study has {total:,} runs, and the limit is {limits.GRID_POINTS:,}. "
            f"This experiment has {factors}. Shorten an axis, or split the study."
        )


def expand(name: str, draft: Draft, resolver: Resolver) -> Experiment:
    axes = draft.axes

    def variant_at(point: Sequence[int]) -> Variant:
        return resolver.resolve(settings_at(draft.settings, axes, point), draft.place)

    choices, groups = [], {}
    for axis in axes:
        variants = [variant_at(point) for point in points_along(axis, axes)]
        labels = axis_labels(axis, variants)
        if not axis.key:  # What each label sets, which the report's table of settings shows.
            sections = {str(section) for group in axis.values for section in group}
            dumps = (variant.settings.model_dump(mode="json", include=sections) for variant in variants)
            groups[axis.column] = dict(zip(axis.labels, dumps, strict=True))
        choices.append({index: label for index, label in enumerate(labels) if label is not None})

    cells = []
    metrics: dict[str, Any] = {}
    for point in product(*choices):
        variant = variant_at(point)
        metrics |= {metric.model_dump_json(): metric.model_dump(mode="json") for metric in variant.settings.metrics}
        labelled = {axis.column: choice[index] for axis, choice, index in zip(axes, choices, point, strict=True)}
        cells.append(Cell(variant.run, variant.evaluations, main_coordinates(variant) | labelled))

    columns = dict.fromkeys([*(axis.column for axis in axes), *COORDINATES])
    values = {column: list(dict.fromkeys(cell.coordinates[column] for cell in cells)) for column in columns}
    varying = tuple(column for column in columns if column != "seed" and len(values[column]) > 1)
    first = variant_at([0] * len(axes)).settings
    described = _describe(name, draft, first, cells, values) | {"labelled": groups, "metrics": list(metrics.values())}
    return Experiment(name, tuple(cells), varying, described)


def _describe(
    name: str, draft: Draft, first: ExperimentSettings, cells: list[Cell], values: dict[str, list[Label]]
) -> dict[str, Any]:
    """The experiment as JSON. A setting that an axis varies has its first value here, and all of them in `grid`."""
    settings = first.model_dump(mode="json")
    settings["title"] = first.title or name
    settings["report"]["section"] = first.report.section or settings["title"]
    if published := first.report.published:
        place = locate(draft.settings, ["report", "published"], draft.place)
        file = find_file(published, place, PUBLISHED, "table of published numbers", (".csv",))
        settings["report"]["published"] = file.stem if file.parent == PUBLISHED else str(file)
    jobs = (job for cell in cells for job in cell.evaluations if isinstance(job, AttackEvaluation))
    attacks = {attack.model_dump_json(): attack for job in jobs for attack in job.attacks}
    columns = {axis.column for axis in draft.axes} | set(MAIN_AXES)
    return settings | {
        **{axis: values[axis] for axis in MAIN_AXES},
        **{switch: settings[switch] or False for switch in SWITCHES},
        "attacks": [attack.model_dump(mode="json") for attack in attacks.values()],
        "grid": {column: found for column, found in values.items() if column in columns or len(found) > 1},
    }
