"""Laying settings over other settings, for `extends` and for the grid."""

from typing import Any

from lipbnn.settings.base import as_list, respell
from lipbnn.settings.evaluation import SWITCHES
from lipbnn.settings.study import DEFAULT_ATTACKS
from lipbnn.study.reading.keys import COMPONENTS, Key
from lipbnn.study.reading.places import Place, place_of


def spelled_out(settings: dict[str, Any]) -> dict[str, Any]:
    """`settings` with the short forms, such as `model: lenet` and `timing: true`, as mappings and lists."""

    def named(value: Any, key: str) -> Any:
        return {place_of(value, Place()).word(key): value} if isinstance(value, str) else value

    def long_form(key: str, value: Any) -> Any:
        if key in COMPONENTS:
            return named(value, "name")
        if key == "attacks" and value is not None:
            return [named(entry, "method") for entry in as_list(value)]
        return {} if key in SWITCHES and value is True else value

    return {key: long_form(key, value) for key, value in settings.items()}


def merge(base: dict[str, Any], change: dict[str, Any]) -> dict[str, Any]:
    """Mappings merge deeply, and anything else replaces. A None stays until `validate` has checked its key."""
    keys = {key: key for key in change}  # The change's own keys know where they were written.
    merged = {keys.get(key, key): value for key, value in base.items()}
    for key, value in change.items():
        old = merged.get(key)
        if isinstance(value, dict):
            keep = isinstance(old, dict) and not (key in COMPONENTS and renames(old.get("name"), value))
            merged[key] = merge(merged[key] if keep else {}, value)
        else:
            merged[key] = value
    return merged


def renames(name: Any, change: dict[str, Any]) -> bool:
    """Whether `change` picks another model, prior or penalty, to which the old one's settings do not apply."""
    return name is not None and change.get("name") is not None and not respell(str(name), [str(change["name"])])


def assign(settings: dict[str, Any], key: Key, value: Any, place: Place) -> dict[str, Any]:
    """`settings` with one setting changed. A setting of `attacks` changes in each entry."""
    for name in reversed(key[1:]):
        value = {place.word(name): value}
    if key[0] == "attacks" and key[1:]:
        entries = DEFAULT_ATTACKS if settings.get("attacks") is None else settings["attacks"]
        return {**settings, "attacks": [merge(entry, value) if isinstance(entry, dict) else entry for entry in entries]}
    return merge(settings, spelled_out({place.word(key[0]): value}))


def sets(settings: Any, key: Key) -> bool:
    """Whether `settings` has a value for `key`. A model, prior or penalty is set by its name."""
    for name in (*key, "name") if len(key) == 1 and key[0] in COMPONENTS else key:
        if not isinstance(settings, dict) or name not in settings:
            return False
        settings = settings[name]
    return True
