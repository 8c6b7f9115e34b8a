"""`docs/reference/settings.md` and the schema, from the settings' definition."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic.fields import FieldInfo

from lipbnn import shipped
from lipbnn.settings import inference
from lipbnn.settings.attack import METHODS, Attack, AttackSettings
from lipbnn.settings.base import Settings
from lipbnn.settings.claims import Claim, Comparison
from lipbnn.settings.component import Component
from lipbnn.settings.model import MODELS, OPTIONS, ModelSettings
from lipbnn.settings.presentation import ColumnSettings, FigureSettings, TableSettings
from lipbnn.settings.study import SWITCHES, ExperimentSettings, StudySettings
from lipbnn.settings.training import DEFENCES, TrainingSettings
from lipbnn.study.authoring.schema import SCHEMA_FILE, schema_text
from lipbnn.study.reading.keys import sections_in
from lipbnn.study.reading.validation import allowed_range

_INTRODUCTION = f"""\
# Settings

<!-- Written by `python -m lipbnn.study.reference` from src/lipbnn/settings/. -->

Every key of a [study file](../guide/study-files.md).

- A single value stands for a list of one, and a name for a mapping with only that `name`, `method` or `metric`.
- Whatever has a `name` also takes `options`, the keyword arguments for its class or function.
- The names of data sets, models, priors, penalties and attacks ignore case, hyphens and underscores.
- A path starts from the folder of the file that contains it.
- Numbers are not negative unless their meaning allows it, and whole ones have [limits](limits.md).

[`{SCHEMA_FILE}`](../../studies/{SCHEMA_FILE}) has each key's exact type and range. For completion in an editor,
start your file with `# yaml-language-server: $schema=PATH`."""

_PRESETS: dict[type[Settings], tuple[str, dict[str, dict[str, Any]]]] = {
    ModelSettings: ("name", MODELS),
    TrainingSettings: ("adversarial_method", DEFENCES),
    AttackSettings: ("method", METHODS),
}
"""The key of a section that chooses other defaults, and those defaults."""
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
    on = " and ".join(f"`{name}`" for name in SWITCHES if ExperimentSettings.model_fields[name].default)
    switching = f"Each takes `true`, `false` or its keys. Only {on} is on by default."
    parts = [_INTRODUCTION, "## The study", _keys(StudySettings)]
    parts += ["## An experiment", "It takes these keys, and the sections below.", _keys(ExperimentSettings, sections)]
    parts += [part for name in sections if name not in SWITCHES for part in _section(name)]
    parts += ["## An experiment's further evaluations", switching]
    parts += [part for name in SWITCHES for part in _section(name)]
    parts += ["## Options of the built-in priors, penalties and inference methods", _options()]
    parts += ["## A claim", _keys(Claim), "### `tests`", _keys(Comparison)]
    parts += ["## A table", _keys(TableSettings), "### `columns`", _keys(ColumnSettings)]
    return "\n\n".join([*parts, "## `figures`", _keys(FigureSettings)]) + "\n"


def _section(name: str) -> Iterator[str]:
    field, section = ExperimentSettings.model_fields[name], sections_in(ExperimentSettings)[name]
    default = "" if name in SWITCHES else _default(field)
    yield from (f"### `{name}`", _meaning(field) + (default and f" The default is {default}."), _keys(section))
    if section in _PRESETS:
        key, presets = _PRESETS[section]
        takers = defaultdict(list)
        for choice, own in presets.items():
            if text := ", ".join(f"{k}: {_flow(value)}" for k, value in own.items() if k in section.model_fields):
                takers[f"`{text}`"].append(f"`{choice}`")
        yield _table([f"`{key}`", "Its own defaults"], ([", ".join(names), text] for text, names in takers.items()))


def _keys(section: type[Settings], without: Container[str] = ()) -> str:
    return _table(_HEAD, _rows(section, without))


def _rows(section: type[Settings], without: Container[str] = ()) -> Iterator[tuple[str, str, str]]:
    """A description that ends in "By default, all." has that word as its default."""
    properties = section.model_json_schema()["properties"]
    for name, field in section.model_fields.items():
        if name not in without and not (name == "options" and issubclass(section, Component)):
            # Of a union, the first choice is the usual one. The others are `null` and short forms.
            schema = properties[name].get("anyOf", [properties[name]])[0]
            meaning, _, in_words = _meaning(field).partition(" By default, ")
            filled = Attack.model_fields[name] if section is AttackSettings and field.default is None else field
            yield (
                f"`{name}`" + " (list)" * (schema.get("type") == "array"),
                in_words.removesuffix(".") or _default(filled),
                meaning + _allowed(schema.get("items", schema), meaning),
            )


def _options() -> str:
    """An option that several parts take alike has one row."""
    takers = defaultdict(list)
    for name, section in [*OPTIONS.items(), *((name, method.options) for name, method in inference.METHODS.items())]:
        for row in _rows(section) if section else ():
            takers[row].append(f"`{name}`")
    return _table(["Of", *_HEAD], ([", ".join(names), *row] for row, names in takers.items()))


def _meaning(field: FieldInfo) -> str:
    """A docstring's links start from the project's root."""
    return " ".join((field.description or "").split()).replace("](docs/", "](../")


def _default(field: FieldInfo) -> str:
    return "required" if field.is_required() else "" if field.default_factory else _value(field.default)


def _allowed(schema: dict[str, Any], meaning: str) -> str:
    """The choices or the range, unless the meaning leaves no doubt of them."""
    choices = [f"`{choice}`" for choice in schema.get("enum", ())]
    if not all(choice in meaning for choice in choices):
        return f" {', '.join(choices[:-1])} or {choices[-1]}."
    bounds = {short: schema[long] for long, short in _BOUNDS.items() if long in schema}
    if len(bounds) == 2:
        low, high = bounds.values()
        return f" In {'(' if 'gt' in bounds else '['}{low:g}, {high:g}{')' if 'lt' in bounds else ']'}."
    return "" if bounds in _EVIDENT else f" {allowed_range(bounds).capitalize()}."


def _value(value: Any) -> str:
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
