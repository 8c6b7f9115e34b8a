"""The dotted names of an experiment's settings."""

from collections.abc import Iterator
from difflib import get_close_matches
from functools import cache
from typing import Any, get_args

from lipbnn.settings.base import Settings, respell
from lipbnn.settings.study import ExperimentSettings
from lipbnn.study.reading.places import Place

Key = tuple[str, ...]

MAIN_AXES = ("dataset", "prior_variance", "sebr_lambda", "seed")
COMPONENTS = ("model", "prior", "penalty", "inference")
DESCRIPTIVE = ("title", "description", "extends", "grid", "report", "origins")
"""The keys that belong to a whole experiment, and so cannot vary within it."""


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
    if name in known:
        return known[name]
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
