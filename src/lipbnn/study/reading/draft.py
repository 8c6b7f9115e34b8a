"""An experiment as written: its settings, its axes, and what it inherits."""

from dataclasses import dataclass, replace
from typing import Any

from lipbnn.settings.study import ExperimentSettings
from lipbnn.study.reading.axes import Axis, read_axis
from lipbnn.study.reading.keys import COMPONENTS, MAIN_AXES, Key, find_key, merge, renames, sets, spelled_out
from lipbnn.study.reading.origins import inherit, with_full_names, written_values
from lipbnn.study.reading.places import Place, locate, place_of
from lipbnn.study.reading.plugin_source import with_plugins_found
from lipbnn.study.reading.validation import mapping

_NOT_INHERITED = {"title": None, "description": None, "extends": None, "report": {"published": None}}


@dataclass(frozen=True)
class Draft:
    place: Place
    settings: dict[str, Any]
    """Everything but the grid, not yet validated."""
    axes: tuple[Axis, ...]

    def overridden(self, overrides: list[Axis]) -> "Draft":
        axes = {axis.key or axis.column: axis for axis in (*self.axes, *overrides)}
        return replace(self, axes=tuple(axes.values())).with_origins(self, {})

    def with_origins(self, parent: "Draft | None", own: dict[str, Any]) -> "Draft":
        parents = parent.settings["origins"] if parent else {}
        before, after = (written_values(one.settings, one.axes) if one and parents else {} for one in (parent, self))
        origins = inherit(parents, with_full_names(own, self.axes, self.place), before, after)
        return replace(self, settings=self.settings | {"origins": origins})


def read_draft(content: dict[str, Any], place: Place, parent: Draft | None = None) -> Draft:
    own = spelled_out(with_plugins_found(content))
    grid = _take_grid(own, place)
    inherited = merge(parent.settings, _NOT_INHERITED) if parent else {}
    for part in COMPONENTS:
        old, new = inherited.get(part), own.get(part)
        default = ExperimentSettings.model_fields[part].get_default(call_default_factory=True).name
        if isinstance(old, dict) and isinstance(new, dict) and renames(old.get("name") or default, new):
            del inherited[part]
    # An inherited axis would silently win over a value that this experiment sets.
    kept = [axis for axis in parent.axes if not (axis.key and sets(own, axis.key))] if parent else []
    if "grid" in content and content["grid"] is None:
        kept = []
    origins = own.get("origins", {})
    return Draft(place, merge(inherited, own), _merge_axes(kept, grid, place)).with_origins(
        None if origins is None else parent, mapping(origins, locate(own, ["origins"], place), "{training: assumed}")
    )


def _take_grid(settings: dict[str, Any], place: Place) -> dict[str, Any]:
    """Remove the grid from `settings`, and with it the main axes that are listed outside it."""
    where = locate(settings, ["grid"], place)
    grid = mapping(settings.pop("grid", None), where, "seed: [1, 2, 3]")
    listed = {key: value for key, value in settings.items() if key in MAIN_AXES and isinstance(value, list)}
    for key in listed:
        if grid.get(key) is not None:
            raise place_of(key, place).error("is also an axis under `grid:`. Keep one of the two.")
        del settings[key]
    return listed | {key: values for key, values in grid.items() if key not in listed}


def _merge_axes(inherited: list[Axis], grid: dict[str, Any], experiment: Place) -> tuple[Axis, ...]:
    axes: dict[Key | str, Axis] = {axis.key or axis.column: axis for axis in inherited}
    written: dict[Key | str, str] = {}
    for name, values in grid.items():
        place = place_of(name, experiment)
        if values is None:
            if not (axes.pop(name, None) or axes.pop(f"grid.{name}", None)):
                axes.pop(find_key(name, place), None)
            continue
        axis = read_axis(name, values, place)
        identity = axis.key or axis.column
        if identity in written:
            raise place.error(f"is the same setting as the axis '{written[identity]}'. Keep one of the two.")
        written[identity] = name
        axes = {key: other for key, other in axes.items() if key == identity or other.column != axis.column}
        axes[identity] = axis
    _check_no_overlap(list(axes.values()))
    return tuple(axes.values())


def _check_no_overlap(axes: list[Axis]) -> None:
    for labelled in (axis for axis in axes if not axis.key):
        for axis in axes:
            varied = [axis.key] if axis.key else [key for group in axis.values for key in _leaves(group)]
            for key in varied if axis is not labelled else ():
                if any(sets(group, key) for group in labelled.values):
                    raise labelled.place.error(
                        f"sets {'.'.join(key)}, and so does another axis ({axis.place}). "
                        f"Keep one of the two; `{axis.column}: null` under `grid:` removes an inherited axis."
                    )


def _leaves(settings: Any) -> list[Key]:
    if not isinstance(settings, dict):
        return [()]
    return [(name, *rest) for name, value in settings.items() for rest in _leaves(value)]
