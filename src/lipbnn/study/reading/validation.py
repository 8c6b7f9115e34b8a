"""Pydantic's findings as sentences that name the file, the key and the remedy."""

import json
import re
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from lipbnn.errors import LipbnnError
from lipbnn.settings.base import Settings
from lipbnn.settings.study import ExperimentSettings, StudySettings
from lipbnn.study.reading.keys import nearest, section_of, sections_in, with_leaf
from lipbnn.study.reading.places import Place, locate

S = TypeVar("S", bound=Settings)

MAX_PROBLEMS = 5
_BOUNDS = {"gt": "above", "ge": "at least", "lt": "below", "le": "at most"}
_KINDS = {
    "int": "a whole number",
    "float": "a number",
    "finite": "a finite number",
    "bool": "true or false",
    "string": "text",
    "tuple": "a list",
    "dict": "a mapping of keys to values",
    "model": "a mapping of keys to values",
}


def validate(section: type[S], content: Any, place: Place) -> S:
    """`content` as settings. `place` is blamed for what has no place of its own."""
    try:
        return section.model_validate(_without_nulls(content, section))
    except ValidationError as error:
        details = error.errors()
        # A list whose items are wrong is also reported as too short.
        details = [detail for detail in details if detail["type"] != "too_short"] or details
        lines = [f"{locate(content, detail['loc'], place)}: {_problem(section, detail)}" for detail in details]
        raise LipbnnError("\n".join(list(dict.fromkeys(lines))[:MAX_PROBLEMS])) from None


def mapping(content: Any, place: Place, example: str) -> dict[str, Any]:
    """`content` if it is a mapping, and an empty one if nothing was written."""
    if not isinstance(content, dict | None):
        raise place.error(f"should be a mapping such as `{example}`, not {shown(content)}.")
    return content or {}


def unknown_key(name: str, section: type[Settings]) -> str:
    names = list(section.model_fields)
    within = section is StudySettings or _in_experiment(section)
    if name not in names and within and (homes := with_leaf(name.rpartition(".")[2])):
        homes = [name] if name in homes else homes
        return "unknown key here. It belongs under " + " or ".join(f"`{home.split('.')[0]}:`" for home in homes) + "."
    if name not in names and within and name in ExperimentSettings.model_fields:
        return "unknown key here. It belongs directly under an experiment's name."
    if ":" in name:
        return "unknown key. Put a space after the colon."
    if name.isdigit():
        return "unknown key. Write numbers without commas, and lists in brackets."
    if guess := nearest(name, names):
        return f"unknown key. Did you mean '{guess}'?"
    return f"unknown key. Choose from: {', '.join(names)}."


def allowed_range(bounds: dict[str, Any]) -> str:
    return " and ".join(f"{words} {bounds[name]:g}" for name, words in _BOUNDS.items() if name in bounds)


def shown(value: Any) -> str:
    if isinstance(value, dict | list | tuple):
        return "a mapping" if isinstance(value, dict) else "a list"
    text = f"'{value}'" if isinstance(value, str) else json.dumps(value, default=str)
    return text if len(text) <= 60 else f"{text[:57]}..."


def _in_experiment(section: type[Settings]) -> bool:
    return section is ExperimentSettings or section in sections_in(ExperimentSettings).values()


def _without_nulls(content: Any, section: type[Settings] | None) -> Any:
    """`null` means the default. An unknown key stays, since `{epochs:3}` and `{epochs: 1,000}` make one."""
    if isinstance(content, list) and section:
        return [_without_nulls(item, section) for item in content]
    if not isinstance(content, dict):
        return content
    if section is None:
        return {key: _without_nulls(value, None) for key, value in content.items() if value is not None}
    inner = sections_in(section)
    return {
        key: _without_nulls(value, inner.get(key)) if key in inner or key in ("options", "origins") else value
        for key, value in content.items()
        if value is not None or key not in section.model_fields
    }


def _problem(root: type[Settings], detail: ErrorDetails) -> str:
    kind, context, value = detail["type"], detail.get("ctx", {}), detail["input"]
    section, field = _owner(root, detail["loc"])
    if kind == "extra_forbidden":
        return unknown_key(str(detail["loc"][-1]), section)
    if detail["loc"][-1:] in (("bool",), ("float",), ("str",)):  # One finding for each member of a union.
        return f"should be a value or a list of values, not {shown(value)}."
    if kind == "missing":
        last = detail["loc"][-1]
        return "needs another value." if isinstance(last, int) else f"the key '{last}' is missing."
    if kind == "value_error":
        return str(context["error"]).rstrip(".") + ("" if str(context["error"]).endswith("?") else ".")
    if kind == "too_short":
        return "should have at least one value."
    if kind == "too_long":
        return f"the list's length should be at most {context['max_length']}, not {context['actual_length']}."
    if kind == "literal_error":
        guess = nearest(str(value), context["expected"].split("'")[1::2])
        return f"should be {context['expected']}, not {shown(value)}." + (f" Did you mean '{guess}'?" if guess else "")
    if kind.startswith(("greater_than", "less_than")):
        for constraint in field.metadata if field else ():
            context = context | {name: getattr(constraint, name) for name in _BOUNDS if hasattr(constraint, name)}
        return f"should be {allowed_range(context)}, not {shown(value)}."
    if wanted := _KINDS.get(kind.split("_")[0]):
        return f"should be {wanted}, not {shown(value)}.{_advice(value, wanted, section)}"
    return f"{detail['msg'].removeprefix('Input ')}."


def _advice(value: Any, wanted: str, section: type[Settings]) -> str:
    if isinstance(value, list) and _in_experiment(section):
        return " To try several values, make it an axis under `grid:`."
    if isinstance(value, str) and (parts := re.fullmatch(r"(\d+) ?/ ?([1-9]\d*)", value)):
        return f" Write it as {int(parts[1]) / int(parts[2]):g}."
    if isinstance(value, str) and "," in value and "number" in wanted:
        return " Write decimals with a point, and lists in brackets: [0.1, 1]."
    return ""


def _owner(section: type[Settings], keys: tuple[str | int, ...]) -> tuple[type[Settings], FieldInfo | None]:
    """The class that the last name in `keys` belongs to, and its field there."""
    field = None
    for key in keys:
        if isinstance(key, str):
            if field is not None:
                if not (inner := section_of(field.annotation)):
                    break
                section = inner
            field = section.model_fields.get(key)
    return section, field
