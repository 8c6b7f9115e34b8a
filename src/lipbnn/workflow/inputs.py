"""The rules' input functions.

Snakemake judges a job by its `params` and inputs. But its records belong to one working directory and know nothing of a
file's content, so two small inputs stand for what they may miss. Each is `ancient` unless a stored result contradicts
the plan, and a job's set of inputs never changes.
"""

import os
import re
import time
from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from snakemake.io import ancient, local

from lipbnn import layout
from lipbnn.settings.data import Source
from lipbnn.settings.run import RunSettings
from lipbnn.workflow import triggers
from lipbnn.workflow.command import Command
from lipbnn.workflow.fitness import family
from lipbnn.workflow.jobs import Jobs, Wildcards, quick

PARAMS = layout.WORKING / "params-changed"
"""Only ever touched. Snakemake passes over it if it has a record of the job, and then finds the change itself."""
OUTDATED = layout.WORKING / "outdated.txt"
"""Written anew, for what no record shows: a plug-in's code, a damaged file, or another working directory's result."""


class Inputs:
    def __init__(self, jobs: Jobs, command: Command) -> None:
        self._jobs, self._command, self._root = jobs, command, jobs.declared

    def signals(self, job: str | Path) -> list[Any]:
        return _signal_inputs(self._signals.get(job))

    def of_data(self, wildcards: Wildcards) -> list[Any]:
        return self.signals(wildcards.data)

    def of_fitness(self, wildcards: Wildcards) -> Any:
        return ancient(str(layout.data_file(self._root, self._jobs.tried(wildcards).run.source)))

    def of_passed(self, wildcards: Wildcards) -> list[Any]:
        names = (name for name, cells in self._jobs.fitness.items() if family(cells[0].run) == wildcards.family)
        return [ancient(str(layout.fitness_file(self._root, name))) for name in names]

    @quick
    def of_training(self, wildcards: Wildcards) -> list[Any]:
        run = self._jobs.run(wildcards)
        plugins = self._files(triggers.named_plugins(run), run.name)
        return [*plugins, *self._markers(run, [], run.name), *self.signals(run.name)]

    @quick
    def of_evaluation(self, wildcards: Wildcards) -> list[Any]:
        job = layout.evaluation_file(self._jobs.config.results, wildcards.run, wildcards.evaluation)
        others = self._jobs.evaluation(wildcards).other_data
        return [*self._markers(self._jobs.run(wildcards), others, job), *self.signals(job)]

    def notebooks(self, wildcards: Wildcards) -> list[Any]:
        return self._files(triggers.notebooks(self._jobs.plan), "report")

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
        self._signals  # noqa: B018 (a command looks at the results before Snakemake does)
        evaluations = (layout.evaluation_file(self._root, *names) for names in self._jobs.plan.evaluations)
        return [*map(str, evaluations), *(str(layout.fitness_file(self._root, name)) for name in self._jobs.fitness)]

    def _markers(self, run: RunSettings, others: Iterable[Source], job: str | Path) -> list[Any]:
        """Ancient, so that preparing data again reruns nothing. But not for a job that is due, which Snakemake would
        then pass over, as it looks for no reasons below a job that runs."""
        markers = [layout.marker_file(self._root, layout.data_name(source)) for source in (run.source, *others)]
        markers += [layout.passed_file(self._root, name) for name in [family(run)] if name]
        return [_input(str(marker), job in self._signals) for marker in markers]

    def _files(self, files: Iterable[Path], job: str) -> list[Any]:
        """They count by their fingerprint, and not by a time stamp alone. A module's `prefix` does not move them."""
        names = (name for name in map(str, files) if not re.search(r"[{}]|<\w+>", name))  # Or it would be a pattern.
        return [_input(local(name), job in self._signals) for name in names]

    @cached_property
    def _signals(self) -> dict[str | Path, Path]:
        """For each stored result that is outdated, the input that says so."""
        if not self._command.is_main:
            return {}
        due, tried = self._command.look()
        signals = {job: PARAMS if planned and planned not in tried else OUTDATED for job, planned in due.items()}
        layout.WORKING.mkdir(parents=True, exist_ok=True)
        if PARAMS in signals.values() or not PARAMS.exists():
            PARAMS.touch()
        if OUTDATED in signals.values() or not OUTDATED.exists():
            names = "".join(f"{job}\n" for job in due)
            OUTDATED.write_bytes(os.fsencode(f"Not as the study asks for, at {time.time()}:\n{names}"))
        return signals


@cache
def _signal_inputs(signal: Path | None) -> list[Any]:
    return [_input(local(str(file)), file == signal) for file in (PARAMS, OUTDATED)]


def _input(file: Any, counts: bool) -> Any:
    return file if counts else ancient(file)
