"""`lipbnn status`: a study's jobs in a screenful."""

from collections import Counter
from collections.abc import Iterator
from typing import get_args

from lipbnn.results.provenance import counted
from lipbnn.settings.component import plugin_parts
from lipbnn.study.plan import Plan
from lipbnn.workflow.adoption import follow_plugins
from lipbnn.workflow.config import Config
from lipbnn.workflow.costs import duration
from lipbnn.workflow.jobs import plan_study
from lipbnn.workflow.locks import RUNNING, is_held
from lipbnn.workflow.review import review
from lipbnn.workflow.status import Estimate, State, Task, estimate, survey_tasks
from lipbnn.workflow.summary import heading

MOST_SHOWN = 3
STATES = get_args(State)


def describe_status(config: Config, cores: int, table: bool = False) -> str:
    plan = plan_study(config)
    follow_plugins(plan, config.results)
    found = review(plan, config.results)
    tasks = survey_tasks(plan, config.results, found)
    if table:
        from lipbnn.report.tables.writing import partial_table

        return partial_table(
            plan, config.results, set(plan.runs) - {task.name for task in tasks if task.state != "done"}
        )
    rest = estimate(tasks)
    at_work = f". A command is at work in {config.results}." * is_held(config.results / RUNNING)
    finished = [f"Finished. Report: {config.results / plan.name / 'report.html'}"]
    ending = _forecast(plan, config, cores, tasks, rest) if rest.seconds else finished
    failed, remarks = _some([task.failure for task in tasks if task.failure], "failed"), found.remarks()
    parts = [[heading(plan) + at_work], _table(tasks, rest), _running(tasks), failed, remarks, ending]
    return "\n\n".join(filter(None, map("\n".join, parts)))


def _table(tasks: list[Task], rest: Estimate) -> Iterator[str]:
    def row(name: str, counts: Counter[str], seconds: float) -> str:
        numbers = "".join(f"{counts[state]:>9,}" for state in STATES)
        return f"{name:<12}{numbers}{duration(seconds) if seconds else '':>16}".rstrip()

    yield f"{'Job':<12}{''.join(f'{state.capitalize():>9}' for state in STATES)}{'Core time left':>16}"
    for rule in dict.fromkeys(task.rule for task in tasks):
        yield row(rule, Counter(task.state for task in tasks if task.rule == rule), rest.seconds.get(rule, 0))
    yield row("Total", Counter(task.state for task in tasks), sum(rest.seconds.values()))


def _running(tasks: list[Task]) -> list[str]:
    def line(task: Task) -> str:
        saved = f", {task.share_done:.0%} saved" if 0 < task.share_done < 1 else ""
        return f"Running: {task.rule} of {task.name}{saved}"

    return _some([line(task) for task in tasks if task.state == "running"], "running")


def _some(lines: list[str], state: str) -> list[str]:
    more = len(lines) - MOST_SHOWN
    return lines[:MOST_SHOWN] + [f"{more:,} more {state}."] * (more > 0)


def _forecast(plan: Plan, config: Config, cores: int, tasks: list[Task], rest: Estimate) -> Iterator[str]:
    memory = max(task.cost.memory_bytes for task in tasks if task.state != "done")
    elapsed = duration(rest.elapsed(max(1, cores // config.threads)))
    yield f"Left: about {elapsed} on {counted(cores, 'core')}. The largest job needs about {memory / 1e9:.1f} GB."
    if rest.measured_share < 0.5:
        guess = any(plugin_parts(part.name) for run in plan.runs.values() for part in (run.model, run.inference))
        yield (
            "Your own code's cost is a guess until some of its jobs have finished."
            if guess
            else "That is for a CPU, from the settings. It will follow the pace of the jobs that finish."
        )
    else:
        yield "That goes by the pace of the jobs that have run."
