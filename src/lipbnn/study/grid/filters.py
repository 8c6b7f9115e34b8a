"""How the names and values in a claim or a table find those of `metrics.csv`, and their check before any job."""

import math
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from lipbnn import columns
from lipbnn.settings.base import as_number as as_fraction
from lipbnn.settings.base import respell, spell_radius, suggest
from lipbnn.settings.metrics import metric_table
from lipbnn.settings.run import short_name
from lipbnn.study.plan import Experiment
from lipbnn.study.reading.places import Place


def column_named(name: str, known: Collection[str]) -> str | None:
    """The column that `name` spells. An axis may be named with or without its section."""
    leaves = [column for column in known if name.endswith(f".{column}") or column.endswith(f".{name}")]
    leaves = [column for column in leaves if column not in columns.METRICS]
    return name if name in known else respell(name, known) or (leaves[0] if len(leaves) == 1 else None)


def matches(wanted: Iterable[bool | float | str | None], present: Collection[Any]) -> list[Any]:
    """For each wanted value the exact text, or else the same number, or else the same name in another spelling."""
    return [match for value in wanted if value is not None for match in _matches(value, present)]


def _matches(wanted: bool | float | str, present: Collection[Any]) -> list[Any]:
    if exact := [value for value in present if isinstance(value, str) and value == wanted]:
        return exact
    if (number := as_number(wanted)) is not None:
        numbers = [(value, as_number(value)) for value in present]
        return [value for value, other in numbers if other is not None and math.isclose(number, other)]
    return [value for value in present if respell(short_name(str(wanted)), [short_name(str(value))])]


def as_number(value: Any) -> float | None:
    try:
        return float(as_fraction(str(value)))  # Through text, so that True is not 1.
    except ValueError:
        return None


def is_radius(column: str) -> bool:
    """Whether its values may have been written as `8/255`."""
    return column.endswith(("epsilon", "step_size"))


def spell(value: Any, column: str = "") -> str:
    """A value as a study file would have it."""
    if isinstance(value, str):
        return value
    number = math.nan if value is None else as_number(value)
    if number is None or math.isnan(number):
        return str(value).lower() if number is None else "null"
    return spell_radius(number) if is_radius(column) else f"{number:.12g}"


def planned_columns(experiments: Iterable[Experiment]) -> list[str]:
    axes = (axis for experiment in experiments for axis in experiment.cells[0].coordinates)
    return list(dict.fromkeys([*axes, *columns.NO_AXES]))


def planned_values(experiments: Iterable[Experiment], column: str) -> list[Any]:
    """All that a column will hold. Empty if only the jobs can tell."""
    if column == "epsilon":
        return list(dict.fromkeys(_radii([experiment.settings for experiment in experiments])))
    places = (cell.coordinates for experiment in experiments for cell in experiment.cells)
    return list(dict.fromkeys(place[column] for place in places if column in place))


def _radii(content: Any, key: str = "") -> Iterator[Any]:
    if isinstance(content, dict):
        yield from (radius for name, part in content.items() for radius in _radii(part, name))
    elif isinstance(content, list):
        yield from content if key == "epsilon" else (radius for part in content for radius in _radii(part))


def checked_experiment(name: str, experiments: Collection[str], place: Place) -> str:
    if name not in experiments:
        raise place.error(f"there is no experiment '{name}'. {suggest(name, experiments)}")
    return name


def checked_metric(name: str, experiments: Iterable[Experiment], place: Place) -> str:
    known = metric_table(experiment.settings for experiment in experiments)
    if not (found := respell(name, known)):
        raise place.error(f"there is no metric '{name}'. {suggest(name, known)}")
    return found


def checked_column(name: str, experiments: Iterable[Experiment], place: Place) -> str:
    known = planned_columns(experiments)
    if not (found := column_named(name, known)):
        raise place.error(f"metrics.csv has no column '{name}'. {suggest(name, known)}")
    return found
