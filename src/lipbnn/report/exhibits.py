"""Tables and figures as files: their names, their index, and which of them a page shows."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from lipbnn.files import read_json
from lipbnn.settings.run import slug

Item = dict[str, Any]
"""An entry of `tables/index.json` or `figures/index.json`."""
LEADING = (
    *("measures", "frontier", "overview", "predictive", "shift", "roc", "draws", "prior-samples", "certificate"),
    *("histograms", "strongest", "epsilon", "bracket", "rivals", "norms"),
)
"""A section shows its first `MOST_FIGURES` in this order, besides the main figure. A report folds the others away."""
MOST_FIGURES = 2
MAIN_TABLES = ("metrics", "attacks")
"""The kinds of an experiment's main table."""


def new_name(experiment: str, kind: str, taken: set[str]) -> str:
    """Safe in a path, and distinct from those `taken` even where case is ignored."""
    name = f"{slug(experiment) if experiment else ''}-{kind}".lstrip("-").replace("_", "-").lower()
    name = next(new for n in range(1, len(taken) + 2) if (new := f"{name}-{n}" if n > 1 else name) not in taken)
    taken.add(name)
    return name


def items(folder: Path) -> list[Item]:
    return list(read_json(folder / "index.json")["items"])


def sections(study: Mapping[str, Any]) -> dict[str, list[dict[str, Any]]]:
    """The settings of the study's experiments, by their section."""
    found: dict[str, list[dict[str, Any]]] = {}
    for experiment in study["experiments"].values():
        found.setdefault(experiment["settings"]["report"]["section"], []).append(experiment["settings"])
    return found


def main_name(study: Mapping[str, Any]) -> str:
    return str(study["figures"].get("main") or "").lower()


def is_main(study: Mapping[str, Any], experiment: str, kind: str) -> bool:
    return main_name(study) == new_name(experiment, kind, set())


def shown_figures(figures: Iterable[Item], study: Mapping[str, Any]) -> list[Item]:
    """The main figure first, and then each section's, of different kinds if it can."""
    figures = list(figures)
    shown = [item for item in figures if item["name"] == main_name(study)]
    for section in dict.fromkeys(item["section"] for item in figures):
        own = [item for kind in LEADING for item in figures if (item["kind"], item["section"]) == (kind, section)]
        kinds = [item["kind"] for item in own]
        own = [item for _, item in sorted(enumerate(own), key=lambda pair: kinds[: pair[0]].count(kinds[pair[0]]))]
        shown += [item for item in own if item not in shown][: MOST_FIGURES + (not shown)]
    return shown
