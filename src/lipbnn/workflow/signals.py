"""Telling Snakemake which stored results contradict the plan.

Snakemake judges a job by its `params` and inputs. But its records belong to one working directory and know nothing of a
file's content, so two small inputs stand for what they may miss. Each is `ancient` unless the job is due, and a job's
set of inputs never changes.
"""

import os
import time
from pathlib import Path

from lipbnn import layout
from lipbnn.workflow import triggers
from lipbnn.workflow.jobs import Jobs
from lipbnn.workflow.locks import WORKING
from lipbnn.workflow.review import Review, outdated_stages

PARAMS = WORKING / "params-changed"
"""Only ever touched. Snakemake passes over it if it has a record of the job, and then finds the change itself."""
OUTDATED = WORKING / "outdated.txt"
"""Written anew, for what no record shows: a plug-in's code, a damaged file, or another working directory's result."""
TRIED = WORKING / "fingerprints.txt"
"""Those with which a command has started here. Snakemake can have recorded no others."""

Job = str | Path
"""Runs, data sets and stages go by name, and evaluations by file."""


def due_jobs(jobs: Jobs, found: Review, as_stored: bool, is_forced: bool) -> dict[Job, str]:
    """Each with its new fingerprint, if only that differs."""
    due: dict[Job, str] = {name: "" for name in jobs.plan.runs if name not in found.kept and name not in found.runs}
    due |= dict.fromkeys(found.damaged, "")
    stages = outdated_stages(jobs.folder, jobs.stages)
    due |= {stage: planned for stage, planned in stages.items() if not (as_stored and planned)}
    if not as_stored:
        due.update([*dict.fromkeys(found.runs, "").items(), *found.evaluations.items()])
    # `collect` asks for missing data too, but the target may lie before it.
    trains = not due.keys().isdisjoint(jobs.plan.runs) and not is_forced
    for name, source in jobs.sources.items():
        file = layout.data_file(jobs.config.results, source)
        if file in (*found.damaged, *found.data) or (trains and not file.exists()):
            due[name] = ""
    return due


def send(due: dict[Job, str]) -> dict[Job, Path]:
    """Returns, for each job, the input that is now newer than its result."""
    tried = _tried()
    signals = {job: PARAMS if planned and planned not in tried else OUTDATED for job, planned in due.items()}
    WORKING.mkdir(parents=True, exist_ok=True)
    if PARAMS in signals.values() or not PARAMS.exists():
        PARAMS.touch()
    if OUTDATED in signals.values() or not OUTDATED.exists():
        names = "".join(f"{job}\n" for job in due)
        OUTDATED.write_bytes(os.fsencode(f"Not as the study asks for, at {time.time()}:\n{names}"))
    return signals


def note_tried(jobs: Jobs) -> None:
    planned = (triggers.evaluation(jobs.plan.runs[name], job) for (name, _), job in jobs.plan.evaluations.items())
    TRIED.write_text("\n".join(sorted({*_tried(), *planned, *jobs.stages.values()})))


def _tried() -> set[str]:
    return set(TRIED.read_text().splitlines() if TRIED.exists() else ())
