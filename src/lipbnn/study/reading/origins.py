"""Where each setting comes from. A paper vouches for a value, so an origin is inherited only with its value."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from lipbnn.study.reading.axes import Axis
from lipbnn.study.reading.keys import DESCRIPTIVE, MAIN_AXES, find_key
from lipbnn.study.reading.places import Place, place_of

Values = dict[str, set[Any]]
"""For each dotted setting that is written, the values that it takes."""


def origin(origins: dict[str, str], key: str) -> str:
    """That of the setting itself, or else of the nearest section that holds it."""
    while key and key not in origins:
        key = key.rpartition(".")[0]
    return origins.get(key, "")


def still_true(origins: dict[str, str], before: Values, after: Values) -> dict[str, str]:
    """What has a new value is `assumed`. So is the rest of a section that names another model or attack."""
    changed = [key for key in before | after if not after.get(key, {None}) <= before.get(key, {None})]
    changed += [f"attacks.{key}" for key in changed if key.startswith("prediction.")]
    replaced = [key.rpartition(".")[0] for key in changed if key.endswith((".name", ".method"))]
    kept = {key: value for key, value in origins.items() if key in after or not _is_within(key, replaced)}
    return kept | {key: "assumed" for key in [*changed, *replaced] if origin(origins, key)}


def with_own(inherited: dict[str, str], own: dict[str, Any], axes: Sequence[Axis], place: Place) -> dict[str, str]:
    """By their full names. One for a section replaces those that its settings inherit."""

    def full_name(key: str) -> str:
        if key in inherited or any(key in axis.column.split("grid.") for axis in axes if not axis.key):
            return key
        where = place_of(key, place)
        return where.word(".".join(find_key(key, where)))

    own = {full_name(key): value for key, value in own.items()}
    kept = {key: value for key, value in inherited.items() if not _is_within(key, own)}
    return kept | {key: value for key, value in own.items() if value is not None}


def written_values(settings: dict[str, Any], axes: Sequence[Axis]) -> Values:
    first = {key: value for key, value in settings.items() if key not in DESCRIPTIVE}
    for axis in axes:
        first = axis.apply(first, 0)
    values: Values = {}
    for variant in [first, *(axis.apply(first, index) for axis in axes for index in range(len(axis.values)))]:
        for key, value in _leaves("", variant):
            values.setdefault(key, set()).add(value)
    return values


def _leaves(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Some of a paper's seeds or radii are still the paper's. Some of its widths are another network."""
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _leaves(f"{key}.{name}".removeprefix("."), inner)
    elif isinstance(value, list) and _is_within(key, ("attacks", *MAIN_AXES)):
        for item in value:
            yield from _leaves(key, item)
    else:
        yield key, str(value) if isinstance(value, list) else value


def _is_within(key: str, sections: Collection[str]) -> bool:
    return any(f"{key}.".startswith(f"{section}.") for section in sections)
