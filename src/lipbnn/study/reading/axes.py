"""The axes of a grid: what each one sets, its values and its column."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lipbnn.columns import NO_AXES
from lipbnn.settings.base import as_list
from lipbnn.settings.study import ExperimentSettings
from lipbnn.study.reading.keys import DESCRIPTIVE, MAIN_AXES, Key, assign, find_key, merge, spelled_out
from lipbnn.study.reading.places import Place, place_of
from lipbnn.study.reading.validation import mapping
from lipbnn.study.reading.yaml_file import scalar

OVERRIDES = {f"{axis}s": axis for axis in MAIN_AXES}


@dataclass(frozen=True)
class Axis:
    column: str
    key: Key
    """The setting that it varies. Empty if its values are labelled groups of settings."""
    values: tuple[Any, ...]
    place: Place
    labels: tuple[str, ...] = ()


def settings_at(settings: dict[str, Any], axes: Sequence[Axis], point: Sequence[int]) -> dict[str, Any]:
    """`point` has an index for each axis. A whole section is set before a setting within it."""
    for axis, index in sorted(zip(axes, point, strict=True), key=lambda pair: len(pair[0].key)):
        value = axis.values[index]
        settings = assign(settings, axis.key, value, axis.place) if axis.key else merge(settings, value)
    return settings


def points_along(axis: Axis, axes: Sequence[Axis]) -> list[list[int]]:
    """Each value of `axis`, with the first value of the others."""
    return [[index if other is axis else 0 for other in axes] for index in range(len(axis.values))]


def read_axis(name: str, values: Any, place: Place) -> Axis:
    if not isinstance(values, bool | int | float | str) and not values:
        raise place.error("needs at least one value.")
    is_setting = name in ExperimentSettings.model_fields and not _has_labels(name, values)
    if isinstance(values, dict) and not is_setting and ".options" not in name:
        groups = tuple(_group(group, place_of(label, place)) for label, group in values.items())
        return Axis(f"grid.{name}" if name in NO_AXES else str(name), (), groups, place, (*map(str, values),))
    key = find_key(name, place)
    if len(key) == 2 and key[1] == "name":
        key, name = key[:1], key[0]
    column = ".".join(key) if name in NO_AXES else str(name)
    return Axis(column, key, _distinct(as_list(values)), place)


def read_overrides(config: Mapping[str, Any]) -> list[Axis]:
    """The axes that the config replaces. The command line gives numbers, and sometimes whole lists, as text."""
    axes = []
    for name, axis in OVERRIDES.items():
        if (given := config.get(name)) is not None:
            place = Place(key=f"config key {name}")
            if isinstance(given, str):
                given = [item for item in re.split(r"\s*,\s*", given.strip("[] ")) if item]
            values = [scalar(value, place) if isinstance(value, str) else value for value in as_list(given)]
            axes.append(read_axis(axis, values, place))
    return axes


def _has_labels(name: str, values: Any) -> bool:
    """These are natural names for labelled groups too, and were so before they became settings."""
    later = ("inference", "detection", "epistemic", "metrics", "shift", "predictive", "rescaling")
    if name not in later or not isinstance(values, dict):
        return False
    return all(isinstance(group, dict | None) for group in values.values()) and set(values) != {"options"}


def _group(group: Any, place: Place) -> dict[str, Any]:
    settings = spelled_out(mapping(group, place, "{training: {optimizer: sgd}}"))
    for key, value in settings.items():
        if key in DESCRIPTIVE:
            raise place_of(key, place).error("belongs to the whole experiment, and cannot vary within it.")
        if key in MAIN_AXES and isinstance(value, list) and len(value) != 1:
            raise place_of(key, place).error("takes one value under a label. For several, make it an axis of its own.")
    return settings


def _distinct(values: list[Any]) -> tuple[Any, ...]:
    """Equal numbers count once here, before the grid's size is judged. Other spellings do once they are resolved."""
    first: dict[Any, Any] = {}
    for value in values:
        first.setdefault(repr(value) if isinstance(value, bool | list | dict) else (value,), value)
    return tuple(first.values())
