"""`docs/reference/settings.md` and the schema, from the settings' definition."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from lipbnn import shipped
from lipbnn.files import write_text
from lipbnn.settings.attack import METHODS, AttackSettings
from lipbnn.settings.base import Settings
from lipbnn.settings.claims import Claim, Comparison
from lipbnn.settings.component import Component
from lipbnn.settings.model import MODELS, ModelSettings
from lipbnn.settings.presentation import ColumnSettings, FigureSettings, TableSettings
from lipbnn.settings.study import OPTIONS, SWITCHES, ExperimentSettings, StudySettings
from lipbnn.study.authoring.schema import SCHEMA_FILE, schema_text
from lipbnn.study.reading.keys import sections_in
from lipbnn.study.reading.validation import allowed_range

_INTRODUCTION = f"""\
# Settings

<!-- Written by `python -m lipbnn.study.reference` from src/lipbnn/settings/. Edit those files, not this one. -->

Every key of a study file. [Study files](../guide/study-files.md) shows how they work together.

- A single value stands for a list of one, and a name for a mapping with only that `name` or `method`.
- Whatever has a `name` also takes `options`, the keyword arguments for its class or function.
- The names of data sets, models, priors, penalties and attacks ignore case, hyphens and underscores.
- A path starts from the folder of the file that contains it.
- Numbers are not negative unless their meaning allows it, and whole ones have [limits](limits.md).

[`{SCHEMA_FILE}`](../../studies/{SCHEMA_FILE}) has each key's exact type and range. For completion in an editor,
start your file with `# yaml-language-server: $schema=PATH`."""

_SECTIONS = "It also takes the sections below. One that is on or off by default takes `true`, `false` or its keys."

_BOUNDS = {"exclusiveMinimum": "gt", "minimum": "ge", "exclusiveMaximum": "lt", "maximum": "le"}
_EVIDENT: tuple[dict[str, int], ...] = ({}, {"gt": 0}, {"ge": 0}, {"ge": 1})
"""The ranges of sizes and counts, which the page does not spell out."""
_HEAD = ["Key", "Default", "Meaning"]


def generated_files() -> dict[Path, str]:
    return {
        shipped.ROOT / "docs/reference/settings.md": settings_page(),
        shipped.ROOT / "studies" / SCHEMA_FILE: schema_text(),
    }


def settings_page() -> str:
    sections = sections_in(ExperimentSettings)
    parts = [_INTRODUCTION, "## The study", _keys(StudySettings)]
    parts += ["## An experiment", _keys(ExperimentSettings, without=sections), _SECTIONS]
    for name, section in sections.items():
        parts += [f"### `{name}`", _lead(name), _keys(section), *_presets(section)]
    parts += ["## Options of the built-in priors, penalties and inference methods", _options()]
    parts += ["## A claim", _keys(Claim), "### `tests`", _keys(Comparison)]
    parts += ["## A table", _keys(TableSettings), "### `columns`", _keys(ColumnSettings)]
    return "\n\n".join([*parts, "## `figures`", _keys(FigureSettings)]) + "\n"


def _keys(section: type[Settings], without: Container[str] = ()) -> str:
    return _table(_HEAD, _rows(section, without))


def _rows(section: type[Settings], without: Container[str] = ()) -> Iterator[tuple[str, str, str]]:
    properties = section.model_json_schema()["properties"]
    for name, field in section.model_fields.items():
        if name not in without and not (name == "options" and issubclass(section, Component)):
            # Of a union, the first choice is the usual one. The others are `null` and short forms.
            schema = properties[name].get("anyOf", [properties[name]])[0]
            meaning = _meaning(field)
            meaning += _allowed(schema.get("items", schema), meaning)
            yield f"`{name}`" + " (list)" * (schema.get("type") == "array"), _default(field), meaning


def _lead(name: str) -> str:
    field = ExperimentSettings.model_fields[name]
    if name in SWITCHES:
        return f"{_meaning(field)} It is {'on' if field.default else 'off'} by default."
    return _meaning(field) + (f" The default is {_default(field)}." if _default(field) else "")


def _options() -> str:
    """An option that several parts take alike has one row."""
    takers = defaultdict(list)
    for name, section in OPTIONS.items():
        for row in _rows(section):
            takers[row].append(f"`{name.removeprefix('inference: ')}`")
    return _table(["Of", *_HEAD], ([", ".join(names), *row] for row, names in takers.items()))


def _meaning(field: FieldInfo) -> str:
    """A docstring's links start from the project's root."""
    return " ".join((field.description or "").split()).replace("](docs/", "](../")


def _default(field: FieldInfo) -> str:
    return "required" if field.is_required() else "" if field.default_factory else _value(field.default)


def _presets(section: type[Settings]) -> list[str]:
    """What each built-in model or attack fills in."""
    presets: dict[str, BaseModel]
    if section is ModelSettings:
        presets, keys = {name: ModelSettings(name=name) for name in MODELS}, ["widths", "normalize"]
        lead = "Each built-in model has its own defaults:"
    elif section is AttackSettings:
        presets = {name: AttackSettings(method=(name,)).resolve()[0] for name in METHODS}
        keys = [key for key, field in section.model_fields.items() if field.default is None]
        lead = (
            "Each method has its own defaults, and yours has those of `pgd_sign`. No `step_size` means 2.5 ε / steps, "
            "or in `adaptive` a first step of 2 ε. No `prediction` means [the default one](#prediction)."
        )
    else:
        return []
    rows = [[f"`{key}`", *(_value(getattr(preset, key)) for preset in presets.values())] for key in keys]
    return [lead, _table(["Key", *(f"`{name}`" for name in presets)], rows)]


def _allowed(schema: dict[str, Any], meaning: str) -> str:
    """A sentence on the choices or the range, unless the meaning leaves no doubt of them."""
    choices = [f"`{choice}`" for choice in schema.get("enum", ())]
    if not all(choice in meaning for choice in choices):
        return f" It takes {', '.join(choices[:-1])} or {choices[-1]}."
    bounds = {short: schema.get(long, schema.get(short)) for long, short in _BOUNDS.items()}
    bounds = {name: bound for name, bound in bounds.items() if bound is not None}
    return "" if bounds in _EVIDENT else f" It is {allowed_range(bounds)}."


def _value(value: Any) -> str:
    if isinstance(value, BaseModel):
        value = value.model_dump(exclude_defaults=True)
    return "" if value in (None, "", (), {}) else f"`{_flow(value)}`"


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, tuple):
        return _flow(value[0]) if len(value) == 1 else "[" + ", ".join(map(_flow, value)) + "]"
    return f"{value:g}" if isinstance(value, float) else str(value).lower()


def _table(head: list[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def write_generated_files() -> None:
    for path, text in generated_files().items():
        write_text(path, text)
