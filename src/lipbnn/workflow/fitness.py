"""Which jobs try the users' modules before they are trained, and what those jobs have found."""

from collections import Counter
from pathlib import Path

from lipbnn import layout
from lipbnn.files import read_json
from lipbnn.results.provenance import Note, counted
from lipbnn.settings.base import digest
from lipbnn.settings.component import plugin_parts
from lipbnn.settings.run import RunSettings
from lipbnn.study.plan import Cell, Plan
from lipbnn.workflow import triggers


def family(run: RunSettings) -> str:
    """The runs of a user's module that differ only in seed, prior variance and λ. Empty for a built-in model.

    As a run's name, it changes with no release and no move of the data.
    """
    if not plugin_parts(run.model.name):
        return ""
    left_out = {"source", "seed", "prior_variance", "sebr_lambda"}
    settings = run.model_dump(mode="json", exclude_defaults=True, exclude=left_out)
    return f"{layout.module_name(run)}_{digest([run.source.digest, settings, run.sebr_lambda > 0])}"


def fitness_jobs(plan: Plan) -> dict[str, list[Cell]]:
    """The cells that each job stands for. Its name is a hash of all that it depends on, so it is never outdated."""
    jobs: dict[str, list[Cell]] = {}
    for cell in plan.cells:
        if name := family(cell.run):
            identity = [name, [job.name for job in cell.evaluations], triggers.fitness(cell.run)]
            jobs.setdefault(f"{layout.module_name(cell.run)}_{digest(identity)}", []).append(cell)
    return jobs


def fitness_notes(plan: Plan, results: Path) -> list[Note]:
    pairs = dict.fromkeys(
        (text, cell.run.name)
        for name, cells in fitness_jobs(plan).items()
        for text in read_json(layout.fitness_file(results, name))["notes"]
        for cell in cells
    )
    return [Note(text=text, about=counted(runs, "run")) for text, runs in Counter(text for text, _ in pairs).items()]
