"""The training job: from a run's settings and data to its folder, by way of checkpoints."""

import sys
import time
from pathlib import Path
from typing import Any

import torch

from lipbnn.data.prepared import describe_dataset, read_dataset, select
from lipbnn.errors import LipbnnError
from lipbnn.files import write_json
from lipbnn.inference.vi.loop import train
from lipbnn.inference.vi.trainer import Trainer
from lipbnn.layout import CHECKPOINT, HISTORY, SETTINGS
from lipbnn.model.device import allow_tf32, as_images, describe_environment, prepare_device
from lipbnn.model.stored import save
from lipbnn.model.tensors import read_tensors, write_tensors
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
    with taking_notes() as notes:
        _train(run, data, folder, device, threads, checkpoint_seconds, code, notes)


def _train(
    run: RunSettings,
    data: Path,
    folder: Path,
    device: str,
    threads: int,
    checkpoint_seconds: float,
    code: str,
    notes: list[str],
) -> None:
    started = saved = time.monotonic()
    hardware = prepare_device(device, threads)
    allow_tf32(hardware.type == "cuda")
    dataset = select(read_dataset(data), run.data)
    labels = torch.from_numpy(dataset.y_train).to(hardware)
    trainer = Trainer(run, as_images(dataset.x_train, hardware), labels, len(dataset.classes))

    content = describe_dataset(data)["sha256"]
    fresh = {
        "run": run.name,
        "code": code,
        "data": content,
        "settings": run.model_dump(mode="json", exclude={"source"}),
    }
    earlier = _resume(trainer, folder / CHECKPOINT, fresh)
    owner, history = earlier.get("owner", fresh), earlier.get("history", [])
    started -= earlier.get("seconds", 0)
    notes += [note for note in earlier.get("notes", []) if note not in notes]
    for row in train(trainer, finished=int(history[-1]["epoch"]) if history else 0):
        history.append(row)
        print(" ".join(f"{name} {value:.5g}" for name, value in row.items()), flush=True)
        if 0 < row["epoch"] < run.training.epochs and time.monotonic() - saved >= checkpoint_seconds:
            progress = {"owner": owner, "history": history, "seconds": time.monotonic() - started, "notes": notes}
            write_tensors(folder / CHECKPOINT, trainer.state(), progress)
            saved = time.monotonic()

    with torch.no_grad():
        save(folder, trainer.posterior(), run.model, dataset.classes)
    write_json(folder / HISTORY, {"epochs": history})
    environment = {**describe_environment(hardware), "step": trainer.path}
    made = {"environment": environment, "seconds": round(time.monotonic() - started, 2)}
    made |= {"made_from": read_fingerprint(owner["code"]) | {"data": content}, "notes": notes}
    write_json(folder / SETTINGS, {"run": run.model_dump(mode="json"), **made})
    (folder / CHECKPOINT).unlink(missing_ok=True)


def _resume(trainer: Trainer, checkpoint: Path, owner: dict[str, Any]) -> dict[str, Any]:
    """The progress that the checkpoint holds, if it is of use. A run that earlier code began counts as that code's."""
    if not checkpoint.exists():
        return {}
    try:
        state, progress = read_tensors(checkpoint)
    except LipbnnError:
        print(f"{checkpoint} cannot be read, so training starts again.", file=sys.stderr)
        return {}
    if _task(owner | progress["owner"], trainer.run) != _task(owner, trainer.run):
        print(f"{checkpoint} comes from other plug-ins, data or settings, so training starts again.")
        return {}
    if _shapes(state) != _shapes(trainer.state()):
        print(f"{checkpoint} does not fit this version of the training code, so training starts again.")
        return {}
    trainer.restore(state)
    print(f"Resuming after epoch {progress['history'][-1]['epoch']}.")
    return progress


def _task(owner: dict[str, Any], run: RunSettings) -> list[Any]:
    """All that a checkpoint must share with the job that resumes it, which lipbnn's own code is not."""
    fingerprint = read_fingerprint(owner["code"])
    settings = RunSettings(source=run.source, **owner["settings"]).model_dump()
    return [owner["run"], owner["data"], settings, fingerprint.get("plugins"), fingerprint.get("corrections")]


def _shapes(state: dict[str, torch.Tensor]) -> dict[str, torch.Size]:
    """Without the penalty's memory, which may grow."""
    return {name: tensor.shape for name, tensor in state.items() if not name.startswith("memory.")}
