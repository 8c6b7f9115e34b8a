"""The rules' input functions."""

import re
from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from snakemake.io import ancient, local

from lipbnn import layout
from lipbnn.workflow import triggers
from lipbnn.workflow.command import Command
from lipbnn.workflow.fitness import family
from lipbnn.workflow.jobs import Jobs, Wildcards, quick
from lipbnn.workflow.markers import markers_of
from lipbnn.workflow.signals import OUTDATED, PARAMS, Job


class Inputs:
    def __init__(self, jobs: Jobs, command: Command) -> None:
        self._jobs, self._command, self._root = jobs, command, jobs.declared

    def signals(self, job: Job) -> list[Any]:
        return _signal_inputs(self._command.signals.get(job))

    def of_fitness(self, wildcards: Wildcards) -> Any:
        return ancient(str(layout.data_file(self._root, self._jobs.tried(wildcards).run.source)))

    def of_passed(self, wildcards: Wildcards) -> list[Any]:
        names = (name for name, cells in self._jobs.fitness.items() if family(cells[0].run) == wildcards.family)
        return [ancient(str(layout.fitness_file(self._root, name))) for name in names]

    @quick
    def of_training(self, wildcards: Wildcards) -> list[Any]:
        run = self._jobs.run(wildcards)
        files = [*_outside(triggers.named_plugins(run)), *map(str, markers_of(self._root, run))]
        return [*self._if_due(run.name, files), *self.signals(run.name)]

    @quick
    def of_evaluation(self, wildcards: Wildcards) -> list[Any]:
        job = layout.evaluation_file(self._jobs.config.results, wildcards.run, wildcards.evaluation)
        markers = markers_of(self._root, self._jobs.run(wildcards), self._jobs.evaluation(wildcards).other_data)
        return [*self._if_due(job, map(str, markers)), *self.signals(job)]

    def notebooks(self, wildcards: Wildcards) -> list[Any]:
        return self._if_due("report", _outside(triggers.notebooks(self._jobs.plan)))

    def results(self, wildcards: Wildcards) -> list[str]:
        """Every file that `collect` reads."""
        root, plan = self._root, self._jobs.plan
        files = [
            *(layout.data_file(root, source) for source in self._jobs.sources.values()),
            *(layout.run_folder(root, run) / name for run in plan.runs for name in (layout.SETTINGS, layout.HISTORY)),
        ]
        return [*map(str, files), *self._answers]

    def of_study(self, wildcards: Wildcards) -> list[str]:
        posteriors = (layout.run_folder(self._root, run) / layout.POSTERIOR for run in self._jobs.plan.runs)
        return [*map(str, posteriors), *self._answers]

    @cached_property
    def _answers(self) -> list[str]:
        self._command.signals  # noqa: B018 (a command looks at the results before Snakemake does)
        evaluations = (layout.evaluation_file(self._root, *names) for names in self._jobs.plan.evaluations)
        return [*map(str, evaluations), *(str(layout.fitness_file(self._root, name)) for name in self._jobs.fitness)]

    def _if_due(self, job: Job, files: Iterable[Any]) -> list[Any]:
        """A new time stamp on a marker, a plug-in or a notebook reruns nothing. But they count for a job that is due:
        Snakemake looks for no reasons below a job that runs, and would pass it over while its data is prepared."""
        return list(files if job in self._command.signals else map(ancient, files))


@cache
def _signal_inputs(signal: Path | None) -> list[Any]:
    return [local(str(file)) if file == signal else ancient(local(str(file))) for file in (PARAMS, OUTDATED)]


def _outside(files: Iterable[Path]) -> list[Any]:
    """A module's `prefix` does not move them. One whose name would be taken for a pattern is left out."""
    return [local(name) for name in map(str, files) if not re.search(r"[{}]|<\w+>", name)]
