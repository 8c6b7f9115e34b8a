"""Whether a user's published numbers will find the results that they are meant for."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from lipbnn.settings.base import respell, suggest
from lipbnn.settings.evaluation import EVASIVE
from lipbnn.study.grid.filters import matches, planned_columns, planned_values, spell
from lipbnn.study.plan import Experiment
from lipbnn.study.reading.places import Place
from lipbnn.study.reading.published import WITH_PENALTY, Number, read_numbers


def check_published(experiments: Iterable[Experiment]) -> None:
    """One file may serve several experiments, and hold more of a paper than the study runs, which is no error."""
    users: dict[str, list[Experiment]] = {}
    for experiment in experiments:
        if Path(file := experiment.settings["report"]["published"] or "").suffix:
            users.setdefault(file, []).append(experiment)
    for file, served in users.items():
        numbers, place = read_numbers(Path(file)), Place(Path(file))
        planned = {column: planned_values(served, column) for column in planned_columns(served)}
        attacks = [attack["method"] for one in served for attack in one.settings["attacks"]]
        planned["attack"] = [*dict.fromkeys(attacks), "strongest", EVASIVE]
        problems = [found for number in numbers if (found := next(_problems(number, planned), ""))]
        if numbers and all(any(not respell(name, planned) for name in number.where) for number in numbers):
            raise place.error(problems[0])
        if problems:
            text = f"{len(problems)} of {len(numbers)} published numbers are left out."
            logging.getLogger(__name__).warning("%s: %s %s", place, text, " ".join([*dict.fromkeys(problems)][:5]))


def _problems(number: Number, planned: Mapping[str, list[Any]]) -> Iterator[str]:
    for name in (name for name in number.where if not respell(name, planned)):
        yield f"No result has a column '{name}'. {suggest(name, planned)} If it is free text, name it 'remarks'."
    for name, text in number.where.items():
        values = planned.get(f"grid.{name}") or planned[respell(name, planned) or name]
        if values and text != WITH_PENALTY and not matches(number.spellings(name), values):
            yield f"No result has {name} = '{text}'. {suggest(text, (spell(value, name) for value in values))}"
