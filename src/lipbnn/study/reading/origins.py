"""Where each setting comes from. A paper vouches for a value, so an origin is inherited only with its value."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from lipbnn.study.reading.axes import Axis, points_along, settings_at
from lipbnn.study.reading.keys import DESCRIPTIVE, MAIN_AXES, find_key, with_leaf
from lipbnn.study.reading.places import Place, place_of

Values = dict[str, set[Any]]
"""For each dotted setting that is written, the values that it takes. None stands for its default."""


def origin(origins: dict[str, str], key: str) -> str:
    """That of the setting itself, or else of the nearest section that holds it."""
    while key and key not in origins:
        key = key.rpartition(".")[0]
    return origins.get(key, "")


def with_full_names(origins: dict[str, Any], axes: Sequence[Axis], place: Place) -> dict[str, Any]:
    """A `null` may name an axis that is gone."""

    def full_name(key: str) -> str:
        if any(key in axis.column.split("grid.") for axis in axes if not axis.key):
            return key
        where = place_of(key, place)
        return where.word(".".join(find_key(key, where)))

    removed = dict.fromkeys(name for key, value in origins.items() if value is None for name in (key, *with_leaf(key)))
    return removed | {full_name(key): value for key, value in origins.items() if value is not None}


def inherit(parents: dict[str, str], own: dict[str, Any], before: Values, after: Values) -> dict[str, str]:
    """What has a new value is `assumed`. So is the rest of a section that names another model or attack."""
    parents = {key: value for key, value in parents.items() if key not in own}
    own = {key: value for key, value in own.items() if value is not None}
    changed = [key for key in before | after if not after.get(key, {None}) <= before.get(key, {None})]
    changed += [f"attacks.{key}" for key in changed if key.startswith("prediction.")]
    replaced = [key.rpartition(".")[0] for key in changed if key.endswith((".name", ".method"))]
    lost = [key for key in parents if key in changed or (key not in after and _is_within(key, replaced))]
    assumed = [key for key in [*changed, *replaced] if origin(parents, key) and not _is_within(key, own)]
    return {key: value for key, value in parents.items() if key not in lost} | dict.fromkeys(assumed, "assumed") | own


def written_values(settings: dict[str, Any], axes: Sequence[Axis]) -> Values:
    settings = {key: value for key, value in settings.items() if key not in DESCRIPTIVE}
    points = [point for axis in axes for point in points_along(axis, axes)]
    found: list[Values] = []
    for variant in [settings_at(settings, axes, point) for point in points] or [settings]:
        for attack in variant.get("attacks") or [None]:
            found.append({})
            for key, value in _leaves("", variant | {"attacks": attack}):
                found[-1].setdefault(key, set()).add(value)
    keys = dict.fromkeys(key for values in found for key in values)
    labels: Values = {axis.column: set(axis.labels) for axis in axes if axis.labels}
    return {key: set().union(*(values.get(key, {None}) for values in found)) for key in keys} | labels


def _leaves(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Some of a paper's seeds or radii are still the paper's. Some of its widths are another network."""
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _leaves(f"{key}.{name}".removeprefix("."), inner)
    elif isinstance(value, list) and _is_within(key, ("attacks", *MAIN_AXES)):
        for item in value:
            yield from _leaves(key, item)
    elif value is not None:
        yield key, str(value) if isinstance(value, list) else value


def _is_within(key: str, sections: Collection[str]) -> bool:
    return any(f"{key}.".startswith(f"{section}.") for section in sections)
