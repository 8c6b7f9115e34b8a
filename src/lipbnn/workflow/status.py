"""Where each job of a study stands, and how long the rest should take. Nothing here changes a file."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from safetensors import SafetensorError

from lipbnn import layout
from lipbnn.errors import LipbnnError
from lipbnn.files import read_json
from lipbnn.results import seals
from lipbnn.settings.run import RunSettings
from lipbnn.study.plan import Plan
from lipbnn.workflow import costs, triggers
from lipbnn.workflow.failures import failure_in
from lipbnn.workflow.fitness import fitness_jobs
from lipbnn.workflow.locks import is_held
from lipbnn.workflow.review import Review, outdated_stages, read_header

State = Literal["done", "running", "failed", "left"]

TELLING_SECONDS = 5
"""Finished jobs set the pace of their like once they have taken this long together."""


@dataclass(frozen=True)
class Task:
    rule: str
    name: str
    """Of its run, data set or module."""
    state: State
    cost: costs.Cost
    """Of the whole job, from its settings alone."""
    alike: tuple[str, ...] = ()
    """Jobs that share this run at one pace."""
    share_done: float = 0
    seconds_spent: float | None = None
    """On that share, if it is known."""
    failure: str = ""


@dataclass(frozen=True)
class Estimate:
    seconds: dict[str, float]
    """Of one core, by rule."""
    longest_run: float
    """Its training and then its longest evaluation, which more cores do not shorten."""
    measured_share: float
    """How much of it goes by the pace of finished jobs."""

    def elapsed(self, workers: int) -> float:
        last = sum(self.seconds.get(stage, 0) for stage in seals.STAGES)
        return max((sum(self.seconds.values()) - last) / workers, self.longest_run) + last


def survey_tasks(plan: Plan, results: Path, found: Review) -> list[Task]:
    jobs = [*_preparations(plan, results, found), *_runs(plan, results, found)]
    is_current = all(task.state == "done" for task in jobs)
    outdated = outdated_stages(results / plan.name, triggers.stages(plan))
    for stage in seals.STAGES:
        is_done = is_current and not outdated.keys() & {stage, *seals.READS[stage]}
        log = results / "logs" / plan.name / f"{stage}.log"
        jobs.append(_task(stage, plan.name, is_done, log, costs.stage_cost(stage, plan)))
    return jobs


def estimate(tasks: Iterable[Task]) -> Estimate:
    """Each estimate from the settings is scaled by how like jobs have kept to theirs, on whatever ran them."""
    tasks = list(tasks)
    spent: dict[tuple[str, ...], float] = defaultdict(float)
    expected: dict[tuple[str, ...], float] = defaultdict(float)
    for task in tasks:
        if task.seconds_spent is not None:
            spent[task.alike] += task.seconds_spent
            expected[task.alike] += task.share_done * task.cost.seconds
    pace = {key: spent[key] / expected[key] for key in spent if max(spent[key], expected[key]) >= TELLING_SECONDS}

    by_rule: dict[str, float] = defaultdict(float)
    by_run: dict[str, list[float]] = defaultdict(lambda: [0, 0])
    measured = 0.0
    for task in tasks:
        if task.state != "done":
            seconds = (1 - task.share_done) * task.cost.seconds * pace.get(task.alike, 1)
            by_rule[task.rule] += seconds
            measured += seconds * (task.alike in pace)
            if task.alike:
                chain, place = by_run[task.name], task.rule != "train"
                chain[place] = max(chain[place], seconds)
    longest = max(map(sum, by_run.values()), default=0)
    return Estimate(dict(by_rule), longest, measured and measured / sum(by_rule.values()))


def _preparations(plan: Plan, results: Path, found: Review) -> Iterator[Task]:
    for source in triggers.data_sets(plan).values():
        file = layout.data_file(results, source)
        is_done = file.is_file() and file not in (*found.damaged, *found.data)
        yield _task("data", source.name, is_done, results / "logs/data" / f"{file.stem}.log", costs.data_cost(source))
    for name, cells in fitness_jobs(plan).items():
        is_done, log = layout.fitness_file(results, name).is_file(), results / "logs/fitness" / f"{name}.log"
        yield _task("fitness", name, is_done, log, costs.fitness_cost(cells[0].run))


def _runs(plan: Plan, results: Path, found: Review) -> Iterator[Task]:
    logs, earlier, outdated = results / "logs/runs", set(found.earlier), {*found.evaluations, *found.damaged}
    for name, run in plan.runs.items():
        folder = layout.run_folder(results, name)
        task = _task("train", name, name in found.kept, logs / name / "train.log", costs.training_cost(run))
        task = replace(task, alike=_alike("train", run))
        share, seconds = (1, _seconds(folder / layout.SETTINGS)) if name in found.kept else _checkpointed(run, folder)
        yield replace(task, share_done=share, seconds_spent=None if name in earlier else seconds)
    for (name, evaluation), job in plan.evaluations.items():
        run, file = plan.runs[name], layout.evaluation_file(results, name, evaluation)
        is_done = name in found.kept and file.is_file() and file not in outdated
        task = _task(job.kind, name, is_done, logs / name / f"{evaluation}.log", costs.evaluation_cost(run, job))
        seconds = _seconds(file) if is_done else None
        yield replace(task, alike=_alike(evaluation, run), share_done=is_done, seconds_spent=seconds)


def _task(rule: str, name: str, is_done: bool, log: Path, cost: costs.Cost) -> Task:
    if is_held(log):
        return Task(rule, name, "running", cost)
    failure = "" if is_done else failure_in(log)
    return Task(rule, name, "done" if is_done else "failed" if failure else "left", cost, failure=failure)


def _alike(job: str, run: RunSettings) -> tuple[str, ...]:
    return job, run.model.model_dump_json(), run.inference.name, run.penalty.name


def _seconds(record: Path) -> float | None:
    """A job that is forced to run again takes its file away."""
    with suppress(LipbnnError, KeyError):
        return float(read_json(record)["seconds"])
    return None


def _checkpointed(run: RunSettings, folder: Path) -> tuple[float, float | None]:
    """Only in variational training do the epochs of the history measure the whole of a fit."""
    with suppress(OSError, SafetensorError, ValueError, LookupError, ZeroDivisionError):
        if run.inference.name == "vi":
            checkpoint = read_header(folder / layout.CHECKPOINT)
            return checkpoint["history"][-1]["epoch"] / run.training.epochs, checkpoint["seconds"]
    return 0, None
