"""The verifier on a fully connected MNIST network of VNN-COMP, on one core: python benchmarks/verifier.py FOLDER

FOLDER has the state dict of a ReLU `Sequential` as a .safetensors file, and an answers.csv with the columns test_image,
label, epsilon and answer, which is safe or broken.
"""

import argparse
import os
import resource
import time
from pathlib import Path

import pandas as pd
import torch
from safetensors.torch import load_file

from lipbnn.data.built_in import load_built_in
from lipbnn.model.build import build_network
from lipbnn.model.device import as_images, prepare_device
from lipbnn.model.posterior import Ensemble
from lipbnn.settings.bounds import CertificateSettings
from lipbnn.settings.model import ModelSettings
from lipbnn.verification.exact import decide


def measure(folder: Path, nodes: int) -> dict[str, float]:
    device = prepare_device("cpu", 1)
    (file,) = folder.glob("*.safetensors")
    state = load_file(file)
    layers = sorted({int(name.split(".")[0]) for name in state})
    *widths, classes = (len(state[f"{layer}.bias"]) for layer in layers)
    network = build_network(ModelSettings(widths=widths), (1, 28, 28), classes)
    weights = torch.cat([state[f"{layer}.{part}"].flatten() for layer in layers for part in ("weight", "bias")])
    data_dir = os.environ.get("LIPBNN_DATA")
    mnist = load_built_in("mnist", Path(data_dir) if data_dir else None, Path("results/downloads"), ())
    images, properties = as_images(mnist.x_test, device), pd.read_csv(folder / "answers.csv")

    started, decided, wrong = time.process_time(), 0, 0
    for row in properties.itertuples():
        image, label = images[row.test_image], torch.tensor(row.label)
        answer, used, _ = decide(Ensemble(network, weights[None]), image, label, row.epsilon, nodes)
        print(
            f"image {row.test_image} at {row.epsilon}: {answer} after {used} nodes; known as {row.answer}", flush=True
        )
        decided += answer != "undecided"
        wrong += {answer, row.answer} == {"safe", "broken"}
    minutes, peak = (time.process_time() - started) / 60, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return {"properties": len(properties), "decided": decided, "wrong": wrong, "minutes": minutes, "gigabytes": peak}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--nodes", type=int, default=CertificateSettings().nodes, help="the budget of each property")
    for name, value in measure(**vars(parser.parse_args())).items():
        print(f"{name:<24}{value:8.2f}")
