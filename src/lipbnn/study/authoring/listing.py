"""The shipped studies, for `lipbnn list`."""

from typing import Any

from lipbnn.study.planning import make_plan
from lipbnn.study.reading.reader import STUDIES


def list_studies() -> list[dict[str, Any]]:
    """The `name`, `title`, number of `runs` and `cost` of each, the smallest first."""
    plans = sorted((make_plan(path.stem) for path in sorted(STUDIES.glob("*.yaml"))), key=lambda plan: len(plan.runs))
    return [{"name": plan.name, "title": plan.title, "runs": len(plan.runs), "cost": plan.cost} for plan in plans]
