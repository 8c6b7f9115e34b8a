"""The very images on which a study scored its runs, so that others can attack them too."""

import os
from pathlib import Path

import pandas as pd
import torch
from torch import Tensor

from lipbnn.data.prepared import read_dataset
from lipbnn.errors import LipbnnError
from lipbnn.files import read_json
from lipbnn.layout import data_file
from lipbnn.model.device import as_images
from lipbnn.settings.base import suggest
from lipbnn.settings.data import DataSettings, Source


def load_test_images(study_folder: str | os.PathLike[str], run: str | None = None) -> tuple[Tensor, Tensor]:
    """A study's test images, as floats N×C×H×W in [0, 1], and their labels, in the order of `per_image.csv`.

    Args:
        study_folder: `results/<study>`.
        run: A name from the column `run` of `metrics.csv`. It is needed only if the runs differ in their test images.
    """
    folder = Path(study_folder).resolve()
    if not (folder / "study.json").exists():
        raise LipbnnError(f"{folder} has no study.json. Name the folder of a study that has run, as `results/demo`.")
    runs = read_json(folder / "study.json")["runs"]
    if run is not None and run not in runs:
        raise LipbnnError(f"The study in {folder} has no run '{run}'. {suggest(str(run), runs)}")
    rows = pd.read_csv(folder / "metrics.csv", usecols=["run", "metric", "images"])
    counts = rows[rows["metric"] == "clean_accuracy"].groupby("run")["images"].max()
    sets = {_test_set(folder.parent, runs[name], int(n)) for name, n in counts.items() if run in (None, name)}
    if len(sets) != 1:
        raise LipbnnError(f"The runs in {folder} differ in their test images. Name one, as run='{next(iter(runs))}'.")
    ((data, chosen),) = sets
    if not data.exists():
        raise LipbnnError(f"{data} does not exist. A reference holds no images: run the study, which prepares them.")
    dataset = read_dataset(data, chosen)
    return as_images(dataset.x_test, torch.device("cpu")), torch.from_numpy(dataset.y_test)


def _test_set(results: Path, run: dict[str, dict], count: int) -> tuple[Path, DataSettings]:
    """No more of a run's settings than decide its test images."""
    deciding = DataSettings(**run["data"]).model_dump(include={"subset_seed", "validation_size"})
    return data_file(results, Source(**run["source"])), DataSettings(**deciding, train_size=1, test_size=count)
