"""The training job: from a run's settings and data to its folder, by way of checkpoints."""

from importlib import import_module
from pathlib import Path

import torch
from torch import Tensor

from lipbnn.data.prepared import describe_dataset, read_dataset
from lipbnn.errors import LipbnnError
from lipbnn.files import write_json
from lipbnn.inference.problem import Problem
from lipbnn.inference.progress import Progress
from lipbnn.layout import CHECKPOINT, HISTORY, SETTINGS
from lipbnn.model.device import allow_tf32, as_images, describe_environment, prepare_device
from lipbnn.model.plugins import load_plugin
from lipbnn.model.posterior import Samples, Storable
from lipbnn.model.seeding import seeded_globally
from lipbnn.model.stored import save
from lipbnn.origin import read_fingerprint, taking_notes
from lipbnn.settings.inference import METHODS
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
        save(folder, fit(problem), run.model, dataset.classes)

    write_json(folder / HISTORY, {"epochs": progress.history})
    made = {"environment": describe_environment(hardware) | problem.environment, "seconds": round(progress.seconds, 2)}
    made |= {"made_from": read_fingerprint(progress.owner["code"]) | {"data": content}, "notes": notes}
    made["diagnostics"] = {str(name): float(value) for name, value in problem.diagnostics.items()}
    write_json(folder / SETTINGS, {"run": run.model_dump(mode="json"), **made})
    (folder / CHECKPOINT).unlink(missing_ok=True)


def fit(problem: Problem) -> Storable:
    """Run the run's method. Only its own module is imported, and so only its libraries."""
    name = problem.run.inference.name
    method = import_module(f"lipbnn.inference.{name}").fit if name in METHODS else load_plugin(name)
    with seeded_globally(problem.run.seed, "fit", device=problem.device):  # A user's `fit` may take no generator.
        found = method(problem, **problem.run.inference.arguments)
    problem.network.eval()
    size = problem.network.size
    if isinstance(found, Tensor) and found.dim() in (1, 2, 3) and found.numel() and found.shape[-1] == size:
        chains = len(found) if found.dim() == 3 else 1
        found = Samples(problem.network, found.detach().to(problem.images).reshape(-1, size), chains)
    if not isinstance(found, Storable):
        what = f"a tensor {list(found.shape)}" if isinstance(found, Tensor) else type(found).__name__
        raise LipbnnError(f"{name} should return weights [draws, {size}] or [chains, draws, {size}], not {what}.")
    if not all(tensor.isfinite().all() for tensor in found.tensors().values()):
        raise LipbnnError(f"The run {problem.run.name} diverged: {name} returned weights that are not finite.")
    return found
