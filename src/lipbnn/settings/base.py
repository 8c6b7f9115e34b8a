"""What all settings have in common: they are frozen, refuse unknown keys and forgive harmless spellings."""

import hashlib
import json
import re
from collections.abc import Iterable
from difflib import get_close_matches
from math import isclose
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo

from lipbnn.settings import limits

T = TypeVar("T")


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )


def as_list(value: Any) -> list[Any]:
    """A lone value stands for a list of one."""
    return list(value) if isinstance(value, list | tuple) else [value]


def _refuse_booleans(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def as_number(value: Any) -> Any:
    """The value of a fraction such as `8/255`, which YAML reads as text. Anything else stays as it is."""
    parts = re.fullmatch(r"(\d+\.?\d*) ?/ ?([1-9]\d*\.?\d*)", value) if isinstance(value, str) else None
    return float(parts[1]) / float(parts[2]) if parts else value


def spell_radius(value: float) -> str:
    """`0.1`, or `8/255` for a number of grey levels that has no short decimal form."""
    decimal, levels = f"{value:g}", round(255 * value, 2)
    return f"{levels:g}/255" if float(decimal) != value and isclose(levels / 255, value, rel_tol=1e-12) else decimal


def _real_number(value: Any) -> Any:
    return as_number(_refuse_booleans(value))


def _whole_number(value: Any) -> Any:
    """YAML reads `1e3` as text."""
    if isinstance(value, str) and re.fullmatch(r"[\d.]+[eE]\+?\d+", value):
        value = float(value)
    return int(value) if isinstance(value, float) and value.is_integer() else _refuse_booleans(value)


def _within_limit(value: int, info: ValidationInfo) -> int:
    if value > (limit := limits.largest(info.field_name or "")):
        shown = f"{limit:,}" if limit <= limits.WHOLE_NUMBER else f"{limit:.0e}"
        raise ValueError(f"should be at most {shown}, which is the limit (see docs/reference/limits.md)")
    return value


def _once_each(values: tuple[T, ...]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(values))


Many = Annotated[tuple[T, ...], BeforeValidator(as_list)]
Distinct = Annotated[
    tuple[T, ...],
    Field(min_length=1),
    BeforeValidator(as_list),
    AfterValidator(_once_each),
]
Rising = Annotated[Distinct[T], AfterValidator(lambda values: tuple(sorted(values)))]

# A range goes inside these two. Laid over them, it would not reach the schema.
Whole = Annotated[T, BeforeValidator(_whole_number), AfterValidator(_within_limit)]
Real = Annotated[T, BeforeValidator(_real_number)]
Natural = Whole[Annotated[int, Field(ge=0)]]
Count = Whole[Annotated[int, Field(ge=1)]]
Several = Whole[Annotated[int, Field(ge=2)]]
Positive = Real[Annotated[float, Field(gt=0)]]
NonNegative = Real[Annotated[float, Field(ge=0)]]
Share = Real[Annotated[float, Field(gt=0, lt=1)]]
Text = Annotated[str, Field(coerce_numbers_to_str=True)]


def respell(word: str, names: Iterable[str]) -> str | None:
    """The name that `word` spells, whatever its case, hyphens, spaces and underscores."""

    def letters(text: str) -> str:
        return re.sub(r"[-_ ]", "", text).lower()

    return next((name for name in names if letters(name) == letters(word)), None)


def suggest(word: str, names: Iterable[str]) -> str:
    """A sentence that offers the nearest of `names`, or else lists them."""
    names = list(names)
    nearest = get_close_matches(str(word).lower(), names, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(names)}."


def digest(content: Any, length: int = 8) -> str:
    """A short hash of JSON-like content that does not depend on the order of keys."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:length]
