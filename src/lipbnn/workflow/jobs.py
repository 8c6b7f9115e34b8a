"""A study's plan, in the terms of the rules: paths, arguments and triggers, looked up by a job's wildcards."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from inspect import signature
from pathlib import Path
from typing import Any, TypeVar

from lipbnn import layout
from lipbnn.data.standin import is_on_disk
from lipbnn.errors import LipbnnError
from lipbnn.settings.data import Source
from lipbnn.settings.evaluation import Evaluation
from lipbnn.settings.run import RunSettings
from lipbnn.study.plan import Cell, Plan
from lipbnn.study.planning import make_plan
from lipbnn.study.trial import as_trial
from lipbnn.workflow.config import Config, read_config
from lipbnn.workflow.fitness import fitness_jobs
from lipbnn.workflow.interpreter import script_command

Wildcards = Any
T = TypeVar("T")


def untracked(value: Any) -> Callable[..., Any]:
    """A parameter, or a function of the wildcards that gives it, whose change reruns nothing.

    Snakemake keeps no record of a parameter whose function takes `output`.
    """

    def parameter(wildcards: Wildcards, output: Any) -> Any:
        return value(wildcards) if callable(value) else value

    # Snakemake asks for the signature three times per job.
    parameter.__dict__["__signature__"] = signature(parameter)
    return parameter


# Snakemake takes the repr of an input function, which would spell out the whole plan.
@dataclass(frozen=True, repr=False)
class Jobs:
    config: Config
    plan: Plan
    conda: bool = False

    def script(self, name: str) -> Callable[..., Any]:
        return untracked(script_command(name, self.conda))

    def source(self, wildcards: Wildcards) -> Source:
        return self._planned(self._sources, wildcards.data)

    def run(self, wildcards: Wildcards) -> RunSettings:
        return self._planned(self.plan.runs, wildcards.run)

    def evaluation(self, wildcards: Wildcards) -> Evaluation:
        return self._planned(self.plan.evaluations, (wildcards.run, wildcards.evaluation))

    def tried(self, wildcards: Wildcards) -> Cell:
        """The cell whose module a fitness job tries."""
        return self._planned(self._fitness, wildcards.module)[0]

    def tried_data(self, wildcards: Wildcards) -> str:
        return str(layout.data_file(self.config.results, self.tried(wildcards).run.source))

    def fitness_files(self, wildcards: Wildcards) -> list[str]:
        return [str(layout.fitness_file(self.config.results, name)) for name in self._fitness]

    def data_file(self, wildcards: Wildcards) -> str:
        return str(layout.data_file(self.config.results, self.run(wildcards).source))

    def marker(self, source: Source) -> Path:
        return self.config.results / ".prepared" / layout.data_name(source)

    def run_files(self, wildcards: Wildcards) -> list[str]:
        """Each run's posterior and evaluations."""
        root = self.config.results
        posteriors = [layout.run_folder(root, run) / layout.POSTERIOR for run in self.plan.runs]
        return [*map(str, posteriors), *self._evaluation_files]

    def results(self, wildcards: Wildcards) -> list[str]:
        """Every file that `collect` reads."""
        root = self.config.results
        folders = [layout.run_folder(root, run) for run in self.plan.runs]
        files = [
            *(layout.data_file(root, source) for source in self._sources.values()),
            *(folder / name for folder in folders for name in (layout.SETTINGS, layout.HISTORY)),
        ]
        return [*map(str, files), *self._evaluation_files]

    @cached_property
    def _evaluation_files(self) -> list[str]:
        return [str(layout.evaluation_file(self.config.results, *names)) for names in self.plan.evaluations]

    @cached_property
    def fitness_of_runs(self) -> dict[str, list[str]]:
        files: dict[str, list[str]] = {}
        for name, cells in self._fitness.items():
            for cell in cells:
                files.setdefault(cell.run.name, []).append(str(layout.fitness_file(self.config.results, name)))
        return files

    @cached_property
    def _fitness(self) -> dict[str, list[Cell]]:
        return fitness_jobs(self.plan)

    @cached_property
    def _sources(self) -> dict[str, Source]:
        others = [source for job in self.plan.evaluations.values() for source in job.other_data]
        return {layout.data_name(source): source for source in [*others, *(r.source for r in self.plan.runs.values())]}

    def _planned(self, jobs: Mapping[Any, T], key: Any) -> T:
        if key not in jobs:
            raise LipbnnError(f"{key} is no part of the study '{self.plan.name}'. Has the study changed meanwhile?")
        return jobs[key]


def plan_study(config: Config) -> Plan:
    plan = make_plan(config.study, config.overrides)
    if not config.trial:
        return plan
    return as_trial(plan, lambda name: is_on_disk(name, config.data_dir, config.results_dir / "downloads"))


def plan_jobs(given: Mapping[str, Any], conda: bool = False) -> Jobs:
    """The jobs that Snakemake's `config` asks for. A fault ends the process, or Snakemake would add a traceback."""
    try:
        config = read_config(given)
        return Jobs(config, plan_study(config), conda)
    except LipbnnError as error:
        sys.exit(f"Error: {error}")
