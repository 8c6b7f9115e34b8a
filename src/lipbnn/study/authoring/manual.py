"""`docs/settings.md` and the schema, from the settings' definition."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from lipbnn import shipped
from lipbnn.files import write_text
from lipbnn.settings.attack import METHODS, AttackSettings
from lipbnn.settings.base import Settings
from lipbnn.settings.claims import Claim, Comparison
from lipbnn.settings.evaluation import SWITCHES
from lipbnn.settings.model import MODELS, ModelSettings
from lipbnn.settings.presentation import ColumnSettings, FigureSettings, TableSettings
from lipbnn.settings.study import OPTIONS, ExperimentSettings, StudySettings
from lipbnn.study.authoring.schema import SCHEMA_FILE, schema_text
from lipbnn.study.reading.keys import sections_in
from lipbnn.study.reading.validation import allowed_range

_INTRODUCTION = f"""\
# Settings

<!-- Written by `python -m lipbnn.study.reference` from src/lipbnn/settings/. Edit those files, not this one. -->

Every key of a study file. [Study files](study-files.md) shows how they work together.

- A single value stands for a list of one, and a name for a mapping with only that `name` or `method`.
- The names of data sets, models, priors, penalties and attacks ignore case, hyphens and underscores.
- `null` removes an inherited key. A path starts from the folder of the file that contains it.
- Whole numbers, grids and files have [limits](limits.md).

For completion and checks in an editor with a YAML language server, start the file with
`# yaml-language-server: $schema=PATH`, where `PATH` leads to [`{SCHEMA_FILE}`](../studies/{SCHEMA_FILE})."""

_TYPES = {"integer": "whole number", "number": "number", "string": "text", "boolean": "`true` or `false`"}
_BOUNDS = {"exclusiveMinimum": "gt", "minimum": "ge", "exclusiveMaximum": "lt", "maximum": "le"}


def generated_files() -> dict[Path, str]:
    return {shipped.ROOT / "docs/settings.md": settings_page(), shipped.ROOT / "studies" / SCHEMA_FILE: schema_text()}


def settings_page() -> str:
    parts = [_INTRODUCTION, "## The study", _keys(StudySettings), "## An experiment", _keys(ExperimentSettings)]
    for name, section in sections_in(ExperimentSettings).items():
        parts += [f"### `{name}`", _keys(section), *_presets(section)]
    parts.append("## Options of the built-in priors, penalties and inference methods")
    for section in dict.fromkeys(OPTIONS.values()):
        parts += ["### " + " and ".join(f"`{name}`" for name in OPTIONS if OPTIONS[name] is section), _keys(section)]
    parts += ["## A claim", _keys(Claim), "### `tests`", _keys(Comparison)]
    parts += ["## A table", _keys(TableSettings), "### `columns`", _keys(ColumnSettings)]
    return "\n\n".join([*parts, "## `figures`", _keys(FigureSettings)]) + "\n"


def _keys(section: type[Settings]) -> str:
    properties = section.model_json_schema()["properties"]
    rows = []
    for name, field in section.model_fields.items():
        default = "required" if field.is_required() else _value(field.default) if not field.default_factory else ""
        allowed = "`true`, `false` or mapping" if name in SWITCHES else _allowed(properties[name])
        rows.append([f"`{name}`", allowed, default, " ".join((field.description or "").split())])
    return _table(["Key", "Takes", "Default", "Meaning"], rows)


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
            "or in `adaptive` a first step of 2 ε."
        )
    else:
        return []
    rows = [[f"`{key}`", *(_value(getattr(preset, key)) for preset in presets.values())] for key in keys]
    return [lead, _table(["Key", *(f"`{name}`" for name in presets)], rows)]


def _allowed(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return " or ".join(_allowed(choice) for choice in schema["anyOf"] if choice.get("type") != "null")
    if "enum" in schema:
        return ", ".join(f"`{choice}`" for choice in schema["enum"])
    if schema.get("type") == "array":
        return f"list: {_allowed(schema['items'])}" if "items" in schema else "two numbers"
    bounds = {short: schema.get(long, schema.get(short)) for long, short in _BOUNDS.items()}
    limits = allowed_range({name: bound for name, bound in bounds.items() if bound is not None})
    return _TYPES.get(schema.get("type", ""), "mapping") + (f", {limits}" if limits else "")


def _value(value: Any) -> str:
    return "" if value in (None, "", (), {}) else f"`{_flow(value)}`"


def _flow(value: Any) -> str:
    if isinstance(value, BaseModel):
        value = value.model_dump()
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, tuple):
        return _flow(value[0]) if len(value) == 1 else "[" + ", ".join(map(_flow, value)) + "]"
    return f"{value:g}" if isinstance(value, float) else str(value).lower()


def _table(head: list[str], rows: Iterable[list[str]]) -> str:
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def write_generated_files() -> None:
    for path, text in generated_files().items():
        write_text(path, text)
