"""The estimates of `lipbnn status` against CPU time: python benchmarks/estimates.py [STUDY…]

The large studies take days, so their jobs are sampled. Like jobs form a group, and one of each group is cut down to
seconds and timed. The group then counts with its estimate, times the sample's time over the sample's estimate.
A study's smallest groups, which make up a twentieth of its estimate, are left out of both sums.
"""

import io
import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from lipbnn import layout
from lipbnn.data.prepare import prepare
from lipbnn.data.sources import extent
from lipbnn.data.standin import is_on_disk, stand_in
from lipbnn.evaluation.job import evaluate_run
from lipbnn.inference.job import train_run
from lipbnn.inference.vi import kernels
from lipbnn.settings.evaluation import Evaluation
from lipbnn.settings.run import RunSettings
from lipbnn.study.plan import Plan
from lipbnn.study.planning import make_plan
from lipbnn.study.reading.reader import STUDIES
from lipbnn.workflow.costs import evaluation_cost, training_cost

SECONDS = 4
COVERED = 0.95
DATA = Path(os.environ["LIPBNN_DATA"]) if os.environ.get("LIPBNN_DATA") else None

# Halved in this order, each down to its floor, until the estimate is short enough.
TRAINING_CUTS = {"epochs": 1, "draws": 4, "warmup": 2, "steps": 8, "train_size": 300, "samples": 2, "batch_size": 32}
EVALUATION_CUTS = {"epsilon": 1, "test_size": 200, "images": 10, "train_size": 200, "samples": 5, "steps": 4}


def halved(settings: Any, key: str, floor: int) -> Any:
    if isinstance(settings, list):
        return [halved(item, key, floor) for item in settings]
    if not isinstance(settings, dict):
        return settings
    found = {name: halved(value, key, floor) for name, value in settings.items()}
    if isinstance(value := found.get(key), list):
        found[key] = value[len(value) // 2 :][:floor]
    elif isinstance(value, int):
        found[key] = min(value, max(value // 2, floor))
    return found


def cut_down(settings: Any, cuts: dict[str, int], seconds: Callable[[Any], float]) -> Any:
    for key, floor in cuts.items():
        while seconds(settings) > SECONDS and (smaller := halved(settings, key, floor)) != settings:
            settings = smaller
    return settings


def cpu_seconds(job: Callable[[], None]) -> float:
    started = time.process_time()
    with redirect_stdout(io.StringIO()):
        job()
    return time.process_time() - started


@dataclass
class Sampler:
    folder: Path
    timed: dict[str, tuple[RunSettings, Evaluation | None, float]] = field(default_factory=dict)
    trained: dict[str, RunSettings] = field(default_factory=dict)

    def ratio(self, run: RunSettings, job: Evaluation | None) -> float:
        """Of measured to estimated time."""
        if (key := group(run, job)) not in self.timed:
            self.timed[key] = self._evaluate(run, job) if job else self._train(run)
        run, job, seconds = self.timed[key]
        return seconds / estimated(run, job)

    def _train(self, run: RunSettings) -> tuple[RunSettings, None, float]:
        is_there = is_on_disk(run.source.name, DATA, self.folder)
        source = run.source if is_there else stand_in(run.source.name)
        if not (data := layout.data_file(self.folder, source)).exists():
            prepare(source, data, DATA, self.folder)
        settings = run.model_dump(mode="json") | {"source": source}
        settings["data"] = {"train_size": min(run.data.train_size or sys.maxsize, extent(source).train)}
        settings["training"]["track_norms"] = False  # Once an epoch, so that it would outweigh a short one.
        settings["inference"]["options"] = run.inference.arguments
        small = RunSettings(**cut_down(settings, TRAINING_CUTS, lambda given: estimated(RunSettings(**given))))
        self.trained.setdefault(kind_of_posterior(run), small)
        return small, None, cpu_seconds(lambda: train_run(small, data, self.folder / small.name, "cpu"))

    def _evaluate(self, run: RunSettings, job: Evaluation) -> tuple[RunSettings, Evaluation, float]:
        if kind_of_posterior(run) not in self.trained:
            self._train(run)
        trained = self.trained[kind_of_posterior(run)]
        settings = job.model_dump(mode="json")
        settings["test_size"] = min(job.test_size or sys.maxsize, extent(trained.source).test)
        small = type(job)(**cut_down(settings, EVALUATION_CUTS, lambda given: estimated(trained, type(job)(**given))))
        places = self.folder / trained.name, layout.data_file(self.folder, trained.source), self.folder / "out.json"
        return trained, small, cpu_seconds(lambda: evaluate_run(small, *places, "cpu"))


def estimated(run: RunSettings, job: Evaluation | None = None) -> float:
    return (evaluation_cost(run, job) if job else training_cost(run)).seconds


def kind_of_posterior(run: RunSettings) -> str:
    return f"{run.model.name} {run.inference.name}"


def group(run: RunSettings, job: Evaluation | None) -> str:
    if job:
        settings = job.model_dump_json()
        marks = [word for word in ("masking", "bracket") if f'"{word}":true' in settings]
        return " ".join([kind_of_posterior(run), job.kind, *sorted(set(job.components())), *marks])
    training = run.training
    marks = [run.penalty.name] * bool(run.sebr_lambda) + ["adversarial"] * bool(training.adversarial_epsilon)
    return " ".join([kind_of_posterior(run), run.prior.name, f"{training.samples}×{training.sampling}", *marks])


def jobs(plan: Plan) -> Iterator[tuple[RunSettings, Evaluation | None]]:
    yield from ((run, None) for run in plan.runs.values())
    yield from ((plan.runs[name], job) for (name, _), job in plan.evaluations.items())


def compare(plan: Plan, sampler: Sampler) -> tuple[float, float]:
    """The estimate, and what the samples make of it, in seconds."""
    seconds: dict[str, float] = defaultdict(float)
    examples = {}
    for job in jobs(plan):
        seconds[group(*job)] += estimated(*job)
        examples.setdefault(group(*job), job)
    covered = measured = 0.0
    for key in sorted(seconds, key=seconds.__getitem__, reverse=True):
        if covered < COVERED * sum(seconds.values()):
            covered += seconds[key]
            measured += seconds[key] * sampler.ratio(*examples[key])
    return covered, measured


def main() -> None:
    kernels.available()  # A job finds them compiled.
    with TemporaryDirectory() as folder:
        sampler = Sampler(Path(folder))
        for study in sys.argv[1:] or sorted(path.stem for path in STUDIES.glob("*.yaml")):
            estimate, measured = compare(make_plan(study), sampler)
            print(f"{study:<20}{estimate / 60:10,.1f} min estimated, {measured / estimate:.2f}× that", flush=True)
    for key, (run, job, seconds) in sorted(sampler.timed.items()):
        print(f"{seconds:6.1f} s, {seconds / estimated(run, job):.2f}× the estimate: {key}")


if __name__ == "__main__":
    main()
