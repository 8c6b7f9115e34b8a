"""A part of the method that is either built in or lives in a user's Python file."""

from collections.abc import Collection
from typing import Any

from pydantic import AfterValidator, JsonValue, model_validator

from lipbnn.settings.base import Settings, respell, suggest


def plugin_parts(name: str) -> tuple[str, str] | None:
    """The file and the object in `file.py:object`, or None for a built-in name."""
    file, _, attribute = name.rpartition(":")
    return (file, attribute) if file.endswith(".py") and attribute.isidentifier() else None


def one_of(built_in: Collection[str], kind: str) -> AfterValidator:
    """Turns a name into the built-in one that it spells, unless it points into a file."""

    def known(name: str) -> str:
        if spelled := name if plugin_parts(name) else respell(name, built_in):
            return spelled
        raise ValueError(f"'{name}' is no built-in {kind}. {suggest(name, built_in)} Name your own as file.py:object.")

    return AfterValidator(known)


class Component(Settings):
    name: str
    options: dict[str, JsonValue] = {}
    """Keyword arguments for the class or function."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value
