"""The training job: from a run's settings and data to its folder, by way of checkpoints."""

from pathlib import Path

import torch

from lipbnn.data.prepared import describe_dataset, read_dataset
from lipbnn.files import write_json
from lipbnn.inference import vi
from lipbnn.inference.problem import Problem
from lipbnn.inference.progress import Progress
from lipbnn.layout import CHECKPOINT, HISTORY, SETTINGS
from lipbnn.model.device import allow_tf32, as_images, describe_environment, prepare_device
from lipbnn.model.stored import save
from lipbnn.origin import read_fingerprint, taking_notes
from lipbnn.settings.run import RunSettings


def train_run(
    run: RunSettings,
    data: Path,
    folder: Path,
    device: str = "auto",
    threads: int = 1,
    checkpoint_seconds: float = 60,
    code: str = "",
) -> None:
    """Train, or go on from a checkpoint of the same run. `code` is the fingerprint that the run is stored with."""
    content, settings = describe_dataset(data)["sha256"], run.model_dump(mode="json", exclude={"source"})
    owner = {"run": run.name, "code": code, "data": content, "settings": settings}
    with taking_notes() as notes:
        progress = Progress(folder / CHECKPOINT, checkpoint_seconds, owner, notes)
        hardware = prepare_device(device, threads)
        allow_tf32(hardware.type == "cuda")
        dataset = read_dataset(data, run.data)
        images, labels = as_images(dataset.x_train, hardware), torch.from_numpy(dataset.y_train).to(hardware)
        problem = Problem(run, images, labels, len(dataset.classes), progress)
        save(folder, vi.fit(problem), run.model, dataset.classes)

    write_json(folder / HISTORY, {"epochs": progress.history})
    made = {"environment": describe_environment(hardware) | problem.environment, "seconds": round(progress.seconds, 2)}
    made |= {"made_from": read_fingerprint(progress.owner["code"]) | {"data": content}, "notes": notes}
    write_json(folder / SETTINGS, {"run": run.model_dump(mode="json"), **made})
    (folder / CHECKPOINT).unlink(missing_ok=True)
