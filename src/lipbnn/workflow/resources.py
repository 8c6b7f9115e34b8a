"""What each job asks a cluster for, and which jobs are submitted together."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil, sqrt
from types import SimpleNamespace

from lipbnn.workflow.costs import Cost, duration, evaluation_cost, fitness_cost, stage_cost, training_cost
from lipbnn.workflow.jobs import Jobs, Wildcards, quick

MEMORY_MARGIN = 1.1
TIME_MARGIN = 3
SPARE_MINUTES = 5
SHORT_SECONDS = 300

# Assumed, not measured.
GPU_SPEEDUP = 20
CUDA_HOST_BYTES = 2e9


class Request:
    """The functions that a rule gives Snakemake. Every further attempt asks for twice as much."""

    def __init__(self, cost: Callable[[Wildcards], Cost], submits: Callable[[], bool] = bool) -> None:
        def mem_mb(wildcards: Wildcards, attempt: int) -> int:
            return ceil(MEMORY_MARGIN * cost(wildcards).memory_bytes / 1e8) * 100 << (attempt - 1)

        def runtime(wildcards: Wildcards, attempt: int) -> int:
            """In minutes."""
            return (SPARE_MINUTES + ceil(TIME_MARGIN * cost(wildcards).seconds / 60)) << (attempt - 1)

        def group(wildcards: Wildcards) -> str | None:
            """Snakemake joins a short training with its short evaluations.

            Runs are never joined: when one job fails, the results of its whole group are deleted.
            """
            return "run" if submits() and cost(wildcards).seconds < SHORT_SECONDS else None

        self.cost, self.mem_mb, self.runtime, self.group = cost, quick(mem_mb), quick(runtime), quick(group)


@dataclass(frozen=True)
class Requests:
    jobs: Jobs

    @property
    def gpu(self) -> dict[str, int | str]:
        """The same for all training and evaluation, or Snakemake could not join them in a group."""
        config = self.jobs.config
        partition = {"slurm_partition": config.gpu_partition} if config.gpu_partition else {}
        return {"gpu": config.gpus, **partition} if config.asks_for_gpus else {}

    @cached_property
    def training(self) -> Request:
        jobs = self.jobs
        return Request(lambda job: self._on_hardware(training_cost(jobs.run(job))), jobs.submits)

    @cached_property
    def evaluation(self) -> Request:
        jobs = self.jobs
        return Request(
            lambda job: self._on_hardware(evaluation_cost(jobs.run(job), jobs.evaluation(job))), jobs.submits
        )

    @cached_property
    def fitness(self) -> Request:
        return Request(lambda job: replace(fitness_cost(self.jobs.tried(job).run), seconds=60))

    @cached_property
    def reporting(self) -> Request:
        plan = self.jobs.plan
        return Request(lambda _: replace(stage_cost("collect", plan), seconds=60 + 0.2 * len(plan.evaluations)))

    def longest(self) -> str:
        """In words, before a cluster is asked: few partitions allow days."""
        jobs = [SimpleNamespace(run=run, evaluation=name) for run, name in self.jobs.plan.evaluations]
        minutes, run = max((part.runtime(job, 1), job.run) for job in jobs for part in (self.training, self.evaluation))
        advice = " If the partition allows less, set `runtime` under `resources` in the profile." * (minutes > 24 * 60)
        return f"The study's longest job, of {run}, asks for {duration(60 * minutes)}.{advice}"

    def _on_hardware(self, cost: Cost) -> Cost:
        if self.gpu:
            return Cost(cost.seconds / GPU_SPEEDUP, cost.memory_bytes + CUDA_HOST_BYTES)
        return Cost(cost.seconds / sqrt(self.jobs.config.threads), cost.memory_bytes)
