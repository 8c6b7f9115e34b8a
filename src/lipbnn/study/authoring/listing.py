"""The shipped studies, for `lipbnn list`."""

from typing import Any

from lipbnn.study.planning import make_plan
from lipbnn.study.reading.places import Place
from lipbnn.study.reading.reader import STUDIES, Reader


def list_studies() -> list[dict[str, Any]]:
    """The `name`, `title`, number of `runs` and `cost` of each, the smallest first."""
    studies = []
    for path in sorted(STUDIES.glob("*.yaml")):
        plan, head = make_plan(path.stem), Reader().study(path.stem, Place()).head
        studies.append({"name": plan.name, "title": plan.title, "runs": len(plan.runs), "cost": head.cost})
    return sorted(studies, key=lambda study: study["runs"])
