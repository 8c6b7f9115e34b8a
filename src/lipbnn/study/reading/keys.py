"""An experiment's settings by their dotted names: finding one, and laying some over others for `extends` and grids."""

from collections.abc import Iterator
from difflib import get_close_matches
from functools import cache
from typing import Any, get_args

from lipbnn.settings.base import Settings, as_list, respell
from lipbnn.settings.study import DEFAULT_ATTACKS, SWITCHES, ExperimentSettings
from lipbnn.study.reading.places import Place, place_of

Key = tuple[str, ...]

MAIN_AXES = ("dataset", "prior_variance", "sebr_lambda", "seed")
COMPONENTS = ("model", "prior", "penalty", "inference")
DESCRIPTIVE = ("title", "description", "extends", "grid", "report", "origins")
"""The keys that belong to a whole experiment, and so cannot vary within it."""

_SHORT = {"norm": "attacks.norm", "images": "certificate.images", "nodes": "certificate.nodes"}
"""Several settings have these names, and alone they stand for the usual one."""


def section_of(annotation: Any) -> type[Settings] | None:
    """The settings class inside a type such as `Many[AttackSettings] | None`."""
    if isinstance(annotation, type) and not get_args(annotation) and issubclass(annotation, Settings):
        return annotation
    return next(filter(None, map(section_of, get_args(annotation))), None)


@cache
def sections_in(section: type[Settings]) -> dict[str, type[Settings]]:
    """The keys of `section` that have keys of their own."""
    return {name: inner for name, field in section.model_fields.items() if (inner := section_of(field.annotation))}


def _walk(section: type[Settings], prefix: Key) -> Iterator[Key]:
    for name in section.model_fields:
        yield (*prefix, name)
        if inner := sections_in(section).get(name):
            yield from _walk(inner, (*prefix, name))


@cache
def setting_keys() -> dict[str, Key]:
    return {".".join(key): key for key in _walk(ExperimentSettings, ()) if key[0] not in DESCRIPTIVE}


def with_leaf(name: str) -> list[str]:
    """The dotted names of the sections' settings that are called `name`."""
    return [dotted for dotted, key in setting_keys().items() if key[1:] == (name,)]


def nearest(name: str, names: list[str]) -> str | None:
    """Another spelling, a slip of the keys, or a short form such as `eps`, `lambda` or `lr`."""
    word = name.lower()
    guesses = [
        *get_close_matches(word, names, n=1, cutoff=0.8),
        *(full for full in names if len(word) > 2 and any(part.startswith(word) for part in full.split("_"))),
        *(full for full in names if word == "".join(part[:1] for part in full.split("_"))),
        *get_close_matches(word, names, n=1),
    ]
    return respell(name, names) or next(iter(guesses), None)


def find_key(name: str, place: Place) -> Key:
    """The setting that a dotted name, or a last part that only one setting has, stands for."""
    known = setting_keys()
    section, options, option = name.partition(".options.")
    if name in known or name in _SHORT:
        return known[_SHORT.get(name, name)]
    if options and f"{section}.options" in known:
        return (*known[section], "options", *option.split("."))
    matches = with_leaf(name)
    if len(matches) == 1:
        return known[matches[0]]
    if matches:
        raise place.error(f"several settings have this name. Write one of: {', '.join(matches)}.")
    leaves = [key[-1] for key in known.values() if len(key) <= 2]
    if guess := nearest(name, list(known) if "." in name else leaves):
        raise place.error(f"there is no such setting. Did you mean '{guess}'?")
    raise place.error("there is no such setting. Name one such as prior_variance or training.learning_rate.")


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
