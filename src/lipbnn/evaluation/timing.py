"""What a training step costs with each penalty (Zhang et al., Table 1)."""

import time
from math import ceil
from statistics import median

import torch

from lipbnn.evaluation.record import Record, Subject
from lipbnn.inference.problem import Problem
from lipbnn.inference.vi.graph import Step, can_record, recorded_step
from lipbnn.inference.vi.trainer import Trainer
from lipbnn.model.device import allow_tf32
from lipbnn.settings.evaluation import TimingEvaluation
from lipbnn.settings.run import RunSettings, short_name

ANY_LAMBDA = 0.01
"""The cost of a penalty does not depend on its weight."""


def evaluate(subject: Subject, evaluation: TimingEvaluation) -> Record:
    """The median over single steps. The penalties take turns, so that other load on the machine slows all alike.

    The fused step is left out: it has a kernel for `sebr` alone, and would favour that.
    """
    run, settings = subject.run, evaluation.timing
    allow_tf32(subject.x_train.is_cuda)
    variants = {"none": run.model_copy(update={"sebr_lambda": 0})}
    for place, penalty in enumerate(settings.penalties, start=1):
        weighted = {"penalty": penalty, "sebr_lambda": run.sebr_lambda or ANY_LAMBDA}
        name = short_name(penalty.name)
        variants[f"{name} ({place})" if name in variants else name] = run.model_copy(update=weighted)
    steps = {name: _step(subject, variant) for name, variant in variants.items()}
    batch = torch.arange(min(run.training.batch_size, len(subject.y_train)), device=subject.y_train.device)
    rounds = [{name: _seconds(step, batch) for name, step in steps.items()} for _ in range(1 + settings.steps)]

    record = Record()
    for name in steps:
        seconds = median(times[name] for times in rounds[1:])  # The first round warms up.
        tags = {"variant": name, "steps": settings.steps, "samples": run.training.samples}
        record.add("seconds_per_step", seconds, **tags)
        record.add("seconds_per_epoch", seconds * ceil(len(subject.y_train) / len(batch)), **tags)
    return record


def _step(subject: Subject, run: RunSettings) -> Step:
    trainer = Trainer(Problem(run, subject.x_train, subject.y_train, subject.posterior.network.classes))
    trainer.network.train()
    return recorded_step(trainer) if can_record(trainer) else trainer.step


def _seconds(step: Step, batch: torch.Tensor) -> float:
    wait = torch.cuda.synchronize if batch.is_cuda else lambda: None
    wait()
    started = time.perf_counter()
    step(batch)
    wait()
    return time.perf_counter() - started
