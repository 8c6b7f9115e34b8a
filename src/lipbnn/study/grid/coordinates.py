"""How the value of an axis reads in `metrics.csv`."""

from collections import Counter
from typing import Any

from pydantic import BaseModel

from lipbnn.settings.component import Component
from lipbnn.settings.run import short_name
from lipbnn.study.grid.cells import Variant
from lipbnn.study.reading.axes import Axis

Label = str | float | int | bool

_ALL_BY_DEFAULT = ("train_size", "test_size", "layers")


def main_coordinates(variant: Variant) -> dict[str, Label]:
    run = variant.run
    return {
        "dataset": run.source.name,
        "model": short_name(run.model.name),
        "prior_variance": float(run.prior_variance),
        "sebr_lambda": float(run.sebr_lambda),
        "seed": run.seed,
        "inference": short_name(run.inference.name),
    }


def axis_labels(axis: Axis, variants: list[Variant]) -> list[Label | None]:
    """A label for each of the axis's values, given a variant that has it. None marks a value that came before."""
    if not axis.key:
        return list(axis.labels)
    resolved = [_resolved(axis, variant, written) for variant, written in zip(variants, axis.values, strict=True)]
    identities = [variant.run.source for variant in variants] if axis.key == ("dataset",) else resolved
    fresh = [index for index, identity in enumerate(identities) if identity not in identities[:index]]
    absent = "all" if axis.key[-1] in _ALL_BY_DEFAULT else "none"
    labels = {index: absent if resolved[index] is None else _short(resolved[index]) for index in fresh}
    for in_full in (False, True):  # Values of one name get their settings added, and then their files.
        uses = Counter(labels.values())
        labels |= {index: _spell(axis.values[index], in_full) for index, label in labels.items() if uses[label] > 1}
    return [labels.get(index) for index in range(len(variants))]


def _resolved(axis: Axis, variant: Variant, written: Any) -> Any:
    if axis.column in (main := main_coordinates(variant)) and axis.column not in ("model", "inference"):
        return main[axis.column]
    value: Any = variant.settings
    for name in axis.key:
        if isinstance(value, tuple):  # The entries of `attacks` all have the axis's value.
            if not value:
                return written
            value = value[0]
        value = value.get(name) if isinstance(value, dict) else getattr(value, name, None)
    return value


def _short(value: Any) -> Label:
    if isinstance(value, Component):
        return short_name(value.name)
    if isinstance(value, tuple) and len(value) == 1 and isinstance(value[0], float):
        return value[0]
    return value if isinstance(value, bool | int | float) else _spell(value)


def _spell(value: Any, in_full: bool = False) -> str:
    if isinstance(value, BaseModel):
        value = value.model_dump(exclude_unset=True)
    if isinstance(value, dict):
        parts = [
            _spell(item, in_full) if key in ("name", "method", "options") else f"{key}={_spell(item, in_full)}"
            for key, item in value.items()
        ]
        return " ".join(parts) or "default"
    if isinstance(value, list | tuple):
        separator = "-" if all(isinstance(item, int | float) and item >= 0 for item in value) else "+"
        return separator.join(_spell(item, in_full) for item in value) or "none"
    if isinstance(value, str):
        return str(value) if in_full else short_name(str(value))
    return f"{value:.12g}" if isinstance(value, float) else str(value).lower()
