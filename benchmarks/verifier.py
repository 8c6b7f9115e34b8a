"""`lipbnn.certify` on other people's MNIST networks, on one core: python benchmarks/verifier.py PART FOLDER

Each network is the state dict of a `Sequential` of `NETWORKS`, in FOLDER/NAME.safetensors.

dense     VNN-COMP 2021's mnistfc network with two layers of 256 units
pooling   Its two verivital networks
cnn       CNN-A-Adv of α,β-CROWN's benchmarks, at ε = 0.3

The first two read their properties from FOLDER/answers.csv, with the columns test_image, epsilon, answer (safe, broken
or open) and, for pooling, network. The last reads the column test_image of FOLDER/cnn-a-adv-images.csv.
"""

import argparse
import os
import resource
import time
from pathlib import Path

import pandas as pd
import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import AvgPool2d, Conv2d, Flatten, Linear, MaxPool2d, ReLU, Sequential

import lipbnn
from lipbnn.data.built_in import load_built_in
from lipbnn.evaluation.certify import NODES
from lipbnn.model.device import as_images, prepare_device

NETWORKS = {
    "mnist-256x2": Sequential(Flatten(), Linear(784, 256), ReLU(), Linear(256, 256), ReLU(), Linear(256, 10)),
    "avgpool": Sequential(Conv2d(1, 32, 2), ReLU(), AvgPool2d(4), Flatten(), Linear(1152, 10)),
    "maxpool": Sequential(Conv2d(1, 32, 2), ReLU(), MaxPool2d(4), Flatten(), Linear(1152, 10)),
    "cnn-a-adv": Sequential(
        *(Conv2d(1, 16, 4, 2, 1), ReLU(), Conv2d(16, 32, 4, 2, 1), ReLU()),
        *(Flatten(), Linear(1568, 100), ReLU(), Linear(100, 10)),
    ),
}


def mnist_test_set() -> tuple[Tensor, Tensor]:
    """In the order of its file, on one core."""
    device, data_dir = prepare_device("cpu", 1), os.environ.get("LIPBNN_DATA")
    mnist = load_built_in("mnist", Path(data_dir) if data_dir else None, Path("results/downloads"), ())
    return as_images(mnist.x_test, device), torch.as_tensor(mnist.y_test).long()


def properties(part: str, folder: Path) -> pd.DataFrame:
    if part == "cnn":
        return pd.read_csv(folder / "cnn-a-adv-images.csv").assign(network="cnn-a-adv", epsilon=0.3, answer="open")
    table = pd.read_csv(folder / "answers.csv")
    return table.assign(network="mnist-256x2") if part == "dense" else table


def measure(part: str, folder: Path, nodes: int) -> dict[str, float]:
    (images, labels), table = mnist_test_set(), properties(part, folder)
    started = time.process_time()
    for (name, epsilon), own in table.groupby(["network", "epsilon"]):
        model, chosen = NETWORKS[name].eval(), own["test_image"].tolist()
        model.load_state_dict(load_file(folder / f"{name}.safetensors"))
        found = lipbnn.certify(model, images[chosen], labels[chosen], epsilon, nodes=nodes)
        table.loc[own.index, "ours"] = found["answer"].to_numpy()
    minutes, peak = (time.process_time() - started) / 60, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(table[table["ours"] == "undecided"].to_string(index=False))
    wrong = sum({*pair} == {"safe", "broken"} for pair in zip(table["answer"], table["ours"], strict=True))
    return {**table["ours"].value_counts().to_dict(), "wrong": wrong, "minutes": minutes, "gigabytes": peak}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["dense", "pooling", "cnn"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--nodes", type=int, default=NODES, help="the budget of each property")
    for name, value in measure(**vars(parser.parse_args())).items():
        print(f"{name:<24}{value:8.2f}")
