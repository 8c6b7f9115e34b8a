"""A study's plan in the terms of the rules: what a job's wildcards stand for, and how its script is started."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from inspect import signature
from pathlib import Path
from typing import Any, ParamSpec, Self, TypeVar

from lipbnn import layout
from lipbnn.data.standin import is_on_disk
from lipbnn.errors import LipbnnError
from lipbnn.settings.base import digest
from lipbnn.settings.data import Source
from lipbnn.settings.evaluation import Evaluation
from lipbnn.settings.run import RunSettings
from lipbnn.shipped import PACKAGE, ROOT
from lipbnn.study.plan import Cell, Plan
from lipbnn.study.planning import make_plan
from lipbnn.study.trial import as_trial
from lipbnn.workflow import triggers
from lipbnn.workflow.config import Config
from lipbnn.workflow.fitness import fitness_jobs
from lipbnn.workflow.locks import WORKING

Wildcards = Any
T = TypeVar("T")
P = ParamSpec("P")


def quick(function: Callable[P, T]) -> Callable[P, T]:
    """Snakemake asks for the signature of a rule's function several times per job, and it is slow to work out."""
    vars(function)["__signature__"] = signature(function)
    return function


def plan_study(config: Config) -> Plan:
    plan = make_plan(config.study, config.overrides)
    if not config.trial:
        return plan
    return as_trial(plan, lambda name: is_on_disk(name, config.data_dir, config.results_dir / "downloads"))


# Snakemake takes the repr of a rule's functions, which would spell out the whole plan.
@dataclass(frozen=True, repr=False)
class Jobs:
    """A script's words spell out what its output's name stands for, and say where and how it runs.

    None of that is a reason to run it again. Snakemake agrees, as for any parameter whose function takes `output`.
    """

    config: Config
    plan: Plan
    declared: Path
    """The results folder as the rules name it. Snakemake puts a module's `prefix` in front, which `config` has."""
    uses_conda: bool = False
    is_remote: bool = False
    submits: Callable[[], bool] = bool
    """Whether jobs go to a cluster. That is known only once the Snakefile has been read."""

    @classmethod
    def planned(cls, config: Config, marker: str | None = None, **how: Any) -> Self:
        """`marker` is that of the data rule, as Snakemake has placed it."""
        folder = Path(marker).parents[1 + config.trial] if marker else config.results_dir
        placed = config.model_copy(update={"results_dir": folder})
        return cls(placed, plan_study(placed), config.results, **how)

    @property
    def folder(self) -> Path:
        return self.config.results / self.plan.name

    @cached_property
    def stages(self) -> dict[str, str]:
        return triggers.stages(self.plan)

    @cached_property
    def fitness(self) -> dict[str, list[Cell]]:
        return fitness_jobs(self.plan)

    @cached_property
    def sources(self) -> dict[str, Source]:
        return triggers.data_sets(self.plan)

    def run(self, wildcards: Wildcards) -> RunSettings:
        return self._planned(self.plan.runs, wildcards.run)

    def evaluation(self, wildcards: Wildcards) -> Evaluation:
        return self._planned(self.plan.evaluations, (wildcards.run, wildcards.evaluation))

    def tried(self, wildcards: Wildcards) -> Cell:
        """The cell whose module a fitness job tries."""
        return self._planned(self.fitness, wildcards.module)[0]

    def data_script(self, wildcards: Wildcards) -> list[str]:
        config, source = self.config, self._planned(self.sources, wildcards.data).model_dump_json()
        places = {"downloads": config.results_dir / "downloads", "data_dir": config.data_dir}
        return self._script("prepare_data", source=source, mirrors=" ".join(config.mirrors), **places)

    def fitness_script(self, wildcards: Wildcards, output: Any) -> list[str]:
        cell = self.tried(wildcards)
        script = self._script("try_module", settings=cell.run.model_dump_json(), fingerprint=triggers.fitness(cell.run))
        return [*script, "--evaluations", *(job.model_dump_json() for job in cell.evaluations)]

    @quick
    def training_script(self, wildcards: Wildcards, output: Any) -> list[str]:
        run = self.run(wildcards)
        options = {"fingerprint": triggers.training(run), "checkpoint_seconds": self.config.checkpoint_seconds}
        return self._script("train", settings=run.model_dump_json(), **options, **self._at(run))

    @quick
    def evaluation_fingerprint(self, wildcards: Wildcards) -> str:
        return triggers.evaluation(self.run(wildcards), self.evaluation(wildcards))

    @quick
    def evaluation_script(self, wildcards: Wildcards, output: Any) -> list[str]:
        settings = self.evaluation(wildcards).model_dump_json()
        return self._script("evaluate", settings=settings, **self._at(self.run(wildcards)))

    def collection_script(self, as_stored: bool) -> list[str]:
        return self._script("collect", config=self.config.model_dump_json(), as_stored=as_stored)

    def stage_script(self, stage: str) -> list[str]:
        return [*self._script("present", folder=self.folder), stage]

    def _at(self, run: RunSettings) -> dict[str, Any]:
        """A cluster hands out the cards itself."""
        config = self.config
        return {
            "data": layout.data_file(config.results, run.source),
            "folder": layout.run_folder(config.results, run.name),
            "device": config.device,
            "needs_gpu": config.asks_for_gpus,
            "jobs_per_gpu": None if self.is_remote or self.submits() else config.jobs_per_gpu,
        }

    def _script(self, name: str, **options: Any) -> list[str]:
        given = {f"--{key.replace('_', '-')}": value for key, value in options.items()}
        flags = [key for key, value in given.items() if value is True]
        values = [f"{key}={value}" for key, value in given.items() if not isinstance(value, bool | None)]
        return [*python_command(self.uses_conda), str(ROOT / "scripts" / f"{name}.py"), *flags, *values]

    def _planned(self, jobs: Mapping[Any, T], key: Any) -> T:
        if key not in jobs:
            raise LipbnnError(f"{key} is no part of the study '{self.plan.name}'. Has the study changed meanwhile?")
        return jobs[key]


def python_command(conda: bool) -> list[str]:
    """-P keeps the scripts' folder off the import path, where `train` or `collect` might hide a user's module."""
    if not conda:
        return [sys.executable, "-P"]
    # The environment's Python gets a folder with only a link to lipbnn, whose parent may hold another Python's torch.
    link = (WORKING / digest(str(PACKAGE)) / "lipbnn").absolute()
    if not link.is_symlink():
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(PACKAGE)
    return ["env", f"PYTHONPATH={link.parent}", "PYTHONDONTWRITEBYTECODE=1", "python", "-P"]
