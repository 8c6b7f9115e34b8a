"""The training job: from a run's settings and data to its folder, by way of checkpoints."""

import sys
import time
from pathlib import Path
from typing import Any

import torch

from lipbnn.data.prepared import read_dataset, select
from lipbnn.errors import LipbnnError
from lipbnn.files import write_json
from lipbnn.inference.vi.loop import train
from lipbnn.inference.vi.trainer import Trainer
from lipbnn.layout import CHECKPOINT, HISTORY, SETTINGS
from lipbnn.model.device import allow_tf32, as_images, describe_environment, prepare_device
from lipbnn.model.stored import save
from lipbnn.model.tensors import read_tensors, write_tensors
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
    """Train, or go on from a checkpoint that the same run and `code` (a fingerprint of the source) left."""
    started = saved = time.monotonic()
    hardware = prepare_device(device, threads)
    allow_tf32(hardware.type == "cuda")
    dataset = select(read_dataset(data), run.data)
    labels = torch.from_numpy(dataset.y_train).to(hardware)
    trainer = Trainer(run, as_images(dataset.x_train, hardware), labels, len(dataset.classes))

    owner = {"run": run.name, "code": code}
    history, earlier_seconds = _resume(trainer, folder / CHECKPOINT, owner)
    started -= earlier_seconds
    for row in train(trainer, finished=int(history[-1]["epoch"]) if history else 0):
        history.append(row)
        print(" ".join(f"{name} {value:.5g}" for name, value in row.items()), flush=True)
        if 0 < row["epoch"] < run.training.epochs and time.monotonic() - saved >= checkpoint_seconds:
            progress = {"owner": owner, "history": history, "seconds": time.monotonic() - started}
            write_tensors(folder / CHECKPOINT, trainer.state(), progress)
            saved = time.monotonic()

    with torch.no_grad():
        save(folder, trainer.posterior(), run.model, dataset.classes)
    write_json(folder / HISTORY, {"epochs": history})
    made = {"environment": describe_environment(hardware), "seconds": round(time.monotonic() - started, 2)}
    write_json(folder / SETTINGS, {"run": run.model_dump(mode="json"), **made})
    (folder / CHECKPOINT).unlink(missing_ok=True)


def _resume(trainer: Trainer, checkpoint: Path, owner: dict[str, str]) -> tuple[list[dict[str, Any]], float]:
    """The history so far and the seconds that it took."""
    if not checkpoint.exists():
        return [], 0
    try:
        state, progress = read_tensors(checkpoint)
    except LipbnnError:
        print(f"{checkpoint} cannot be read, so training starts again.", file=sys.stderr)
        return [], 0
    if progress["owner"] != owner:
        print(f"{checkpoint} comes from other code, so training starts again.")
        return [], 0
    trainer.restore(state)
    print(f"Resuming after epoch {progress['history'][-1]['epoch']}.")
    return progress["history"], progress["seconds"]
