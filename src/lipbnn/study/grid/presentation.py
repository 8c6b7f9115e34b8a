"""What the report needs of a study besides its results: tables, chapters, the figures' look, plug-ins' docstrings."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from lipbnn.settings.base import digest, suggest
from lipbnn.settings.claims import Filter
from lipbnn.settings.component import plugin_parts
from lipbnn.settings.presentation import FIGURES, TableSettings
from lipbnn.settings.run import slug
from lipbnn.study.grid.filters import checked_column, checked_experiment, checked_metric, matches, planned_values, spell
from lipbnn.study.plan import Experiment
from lipbnn.study.reading.places import Place, Where, is_file, locate, place_of, where_in
from lipbnn.study.reading.plugin_source import docstring
from lipbnn.study.reading.reader import StudyFile
from lipbnn.study.reading.validation import validate

Experiments = Mapping[str, Experiment]
_NO_LABELS = ("seed", "run", "metric", "value")


def gather_presentation(files: list[StudyFile], experiments: Experiments) -> dict[str, Any]:
    """As JSON, for `study.json`. `files` are those that the study includes, and then its own."""
    tables: dict[str, Any] = {}
    for file in [files[-1], *files[:-1]]:
        scope = experiments if file is files[-1] else {name: experiments[name] for name in file.experiments}
        for name, content in file.tables.items():
            table = validate(TableSettings, content, place := place_of(name, Place(file.path)))
            where = where_in(content, place)
            if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,59}", name):
                raise place.error("names a file and a LaTeX label, so use only letters, digits, `-` and `_`.")
            if name.lower() in map(str.lower, tables):
                raise place.error("another table of this study, or of one that it includes, has this name. Rename one.")
            for wanted in table.experiment:
                checked_experiment(wanted, experiments, where("experiment"))
            shown = {name: experiments[name] for name in table.experiment or scope or experiments}
            tables[str(name)] = _checked_table(table, shown, where)
    return {"tables": tables, "figures": _figures(files[-1], experiments), "plugins": dict(_plugins(experiments))}


def gather_chapters(files: list[StudyFile]) -> tuple[Path, ...]:
    paths = []
    for written, place in (entry for file in files for entry in file.entries("chapters")):
        path = place.path(str(written))
        if path.suffix != ".ipynb":
            raise place.error(f"a chapter is a Jupyter notebook, and its name ends in .ipynb, unlike '{written}'.")
        if not is_file(path):
            raise place.error(f"there is no notebook {path}. Give its path from the folder of the study file.")
        paths.append(path)
    return tuple(dict.fromkeys(paths))


def _checked_table(table: TableSettings, shown: Experiments, where: Where) -> dict[str, Any]:
    """With every metric and column as `metrics.csv` spells it."""

    def column_of(name: str, place: Place) -> str:
        """An axis of labels comes before a column of the same name, such as `variant`."""
        is_own = any(f"grid.{name}" in experiment.cells[0].coordinates for experiment in shown.values())
        return f"grid.{name}" if is_own else checked_column(name, shown.values(), place)

    def axes(key: str) -> list[str]:
        place = where(key)
        found = list(dict.fromkeys(column_of(name, place) for name in getattr(table, key)))
        if wrong := set(found) & set(_NO_LABELS):
            raise place.error(f"a table shows metrics as means over seeds, so '{wrong.pop()}' cannot label it.")
        return found

    def filters(given: Filter, *keys: str | int) -> Filter:
        checked = {}
        for name, wanted in given.items():
            place = where(*keys, "where", name)
            column = column_of(name, place)
            if column in _NO_LABELS:
                raise place.error(f"a table shows metrics as means over all seeds, so it cannot be cut by '{column}'.")
            present = planned_values(shown.values(), column)
            for value in wanted if present else ():
                if value is not None and not matches([value], present):
                    options = suggest(spell(value, column), (spell(one, column) for one in present))
                    raise place.error(f"no result of this table will have {column} = {spell(value, column)}. {options}")
            checked[column] = wanted
        return checked

    rows, across = axes("rows"), axes("across")
    if both := set(rows) & set(across):
        raise where("across").error(f"'{both.pop()}' is also in `rows`. Keep one of the two.")
    common = filters(table.where)
    columns = [
        {
            "metric": checked_metric(column.metric, shown.values(), where("columns", index)),
            "heading": column.heading,
            "where": common | filters(column.where, "columns", index),
        }
        for index, column in enumerate(table.columns)
    ]
    resolved = {"experiment": list(shown), "rows": rows, "across": across, "columns": columns}
    return table.model_dump(exclude={"where"}) | resolved


def _figures(study: StudyFile, experiments: Experiments) -> dict[str, Any]:
    """`sheets` changes with the text of the style files, so that editing one draws the figures again."""
    settings, styles, sheets = study.head.figures, [], []
    names = [f"{slug(experiment).lower()}-{kind}" for experiment in experiments for kind in FIGURES]
    if settings.main and settings.main.lower() not in names:
        place = locate(study.content, ["figures", "main"], Place(study.path))
        raise place.error(f"no figure is called '{settings.main}'. {suggest(settings.main, names)}")
    for index, name in enumerate(settings.style):
        import matplotlib.style  # Takes half a second, which only a study with a style pays.

        place = locate(study.content, ["figures", "style", index], Place(study.path))
        known = ["default", *matplotlib.style.available]
        if name in known:
            styles.append(str(name))
            continue
        if not is_file(path := place.path(name)):
            raise place.error(f"there is no style '{name}' and no file {path}. {suggest(name, known)}")
        try:
            rules = matplotlib.rc_params_from_file(path, fail_on_error=True, use_default_template=False)
        except (OSError, ValueError, KeyError) as error:
            raise place.error(f"{path} is no matplotlib style: {error}") from None
        styles.append(f"./{path}")
        sheets.append(repr(dict(rules)))
    return {"main": settings.main, "width": settings.width, "style": styles, "sheets": digest(sheets)}


def _plugins(experiments: Experiments) -> Iterator[tuple[str, str]]:
    cells = (cell for experiment in experiments.values() for cell in experiment.cells)
    names: dict[str, None] = {}
    for cell in cells:
        parts = (cell.run.model, cell.run.prior, cell.run.penalty, cell.run.inference)
        names |= dict.fromkeys(part.name for part in parts)
        names |= dict.fromkeys(name for job in cell.evaluations for name in job.components())
    for name in names:
        if found := plugin_parts(name):
            yield str(name), docstring(Path(found[0]), found[1])
