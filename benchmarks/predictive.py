"""The exact predictive of other people's MNIST posteriors, on one core: python benchmarks/predictive.py PART FOLDER

Each is a mean-field posterior of a ReLU `Sequential`, as `mean.` and `std.` in FOLDER/NAME.safetensors.

wicker    The two of Wicker et al., "Adversarial Robustness Certification for Bayesian Neural Networks".
          FOLDER/published.csv says for each posterior and epsilon how many of the first images they have certified.
          They ask that the label's probability stay above ½, which is stricter than that it stay the largest.
bnn-dp    adams-1x128 of Adams et al., "BNN-DP: Robustness Certification of Bayesian Neural Networks via Dynamic
          Programming": the mean over 100 test images of the largest radius that is proved, in steps of 0.002.
"""

import argparse
import time
from pathlib import Path

import pandas as pd
import torch
from safetensors.torch import load_file
from torch import Tensor
from verifier import mnist_test_set

import lipbnn
from lipbnn.bounds.ball import Ball
from lipbnn.bounds.predictive.draws import Draws
from lipbnn.bounds.predictive.leads import least_probability
from lipbnn.bounds.predictive.proof import prove
from lipbnn.model.build import build_network
from lipbnn.model.posterior import MeanField
from lipbnn.model.stored import TrainedModel
from lipbnn.settings.bounds import PredictiveSettings
from lipbnn.settings.model import ModelSettings

DRAWS = 2000
ERROR = PredictiveSettings().error


def read_posterior(file: Path) -> MeanField:
    state = load_file(file)
    layers = sorted({int(name.split(".")[1]) for name in state})
    *widths, classes = (len(state[f"mean.{layer}.bias"]) for layer in layers)
    network = build_network(ModelSettings(widths=widths), (1, 28, 28), classes)
    names = [f"{layer}.{role}" for layer in layers for role in ("weight", "bias")]
    mean, std = (torch.cat([state[f"{part}.{name}"].flatten() for name in names]).float() for part in ("mean", "std"))
    return MeanField(network, mean, std)


def above_half(leads: Tensor, labels: Tensor) -> Tensor:
    return 2 * least_probability(leads, labels) - 1


def wicker(folder: Path) -> None:
    (images, labels), table = mnist_test_set(), pd.read_csv(folder / "published.csv")
    for row in table.itertuples():
        posterior = read_posterior(folder / f"{row.posterior}.safetensors")
        x, y = images[: row.images], labels[: row.images]
        answers = lipbnn.certify(TrainedModel(posterior, ()), x, y, row.epsilon, draws=DRAWS, progress=False)["answer"]
        draws = Draws(posterior, x, torch.Generator().manual_seed(0))
        strict = prove(draws, Ball.around(x, row.epsilon), y, ERROR, DRAWS, above_half)
        found = (answers == "safe").sum(), int(strict.sum()), (answers != "broken").sum()
        table.loc[row.Index, ["ours", "by their criterion", "unbroken"]] = found
    print(table.to_string(index=False))


def bnn_dp(folder: Path) -> None:
    """As in `certify`, a radius is tried only after all smaller ones are proved, so they share one error."""
    images, labels = (part[:100] for part in mnist_test_set())
    draws = Draws(read_posterior(folder / "adams-1x128.safetensors"), images, torch.Generator().manual_seed(0))
    radii, left, epsilon = torch.zeros(len(images)), torch.arange(len(images)), 0.0
    while len(left):
        epsilon += 0.002
        left = left[prove(draws, Ball.around(images[left], epsilon), labels[left], ERROR, DRAWS)]
        radii[left] = epsilon
    print(f"mean certified radius {radii.mean():.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["wicker", "bnn-dp"])
    parser.add_argument("folder", type=Path)
    arguments, started = parser.parse_args(), time.process_time()
    {"wicker": wicker, "bnn-dp": bnn_dp}[arguments.part](arguments.folder)
    print(f"{time.process_time() - started:.0f} s")
