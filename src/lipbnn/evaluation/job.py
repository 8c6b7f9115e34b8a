"""An evaluation job: from a trained run to one file of measurements."""

import time
from collections.abc import Mapping
from dataclasses import asdict, replace
from importlib import import_module
from pathlib import Path

import torch

from lipbnn.data.prepared import describe_dataset, read_dataset
from lipbnn.evaluation.record import Subject
from lipbnn.files import read_json, write_json
from lipbnn.layout import SETTINGS, data_file
from lipbnn.model.device import as_images, describe_environment, prepare_device
from lipbnn.model.seeding import seeded_globally
from lipbnn.model.stored import load
from lipbnn.origin import taking_notes
from lipbnn.settings.data import DataSettings
from lipbnn.settings.evaluation import Evaluation
from lipbnn.settings.run import RunSettings


def evaluate_run(
    evaluation: Evaluation,
    folder: Path,
    data: Path,
    output: Path,
    device: str = "auto",
    threads: int = 1,
    made_from: Mapping[str, str] | None = None,
) -> None:
    started = time.monotonic()
    with taking_notes() as notes:
        hardware = prepare_device(device, threads)
        subject = load_subject(folder, data, evaluation.test_size, hardware)
        others = (data.with_name(data_file(Path(), source).name) for source in evaluation.other_data)
        subject = replace(subject, other_images=tuple(_test_images(other, subject) for other in others))
        with seeded_globally(subject.run.seed, evaluation.kind, device=hardware):
            record = import_module(f"lipbnn.evaluation.{evaluation.kind}").evaluate(subject, evaluation)
    made = {"environment": describe_environment(hardware), "seconds": round(time.monotonic() - started, 2)}
    made |= {"made_from": dict(made_from or {}), "notes": notes}
    content = {"kind": evaluation.kind, "settings": evaluation.model_dump(mode="json"), **made, **asdict(record)}
    write_json(output, content, indent=None)


def _test_images(data: Path, subject: Subject) -> torch.Tensor:
    """Of another data set, as many as the subject has, or else all."""
    size = min(len(subject.x_test), describe_dataset(data)["test"])
    chosen = DataSettings(train_size=1, test_size=size, subset_seed=subject.run.data.subset_seed)
    return as_images(read_dataset(data, chosen).x_test, subject.x_test.device)


def load_subject(folder: Path, data: Path, test_size: int | None, device: torch.device) -> Subject:
    run = RunSettings(**read_json(folder / SETTINGS)["run"])
    stored = load(folder).posterior
    dataset = read_dataset(data, run.data.model_copy(update={"test_size": test_size}))
    return Subject(
        run,
        stored.to(device),
        as_images(dataset.x_train, device),
        torch.from_numpy(dataset.y_train).to(device),
        as_images(dataset.x_test, device),
        torch.from_numpy(dataset.y_test).to(device),
    )
