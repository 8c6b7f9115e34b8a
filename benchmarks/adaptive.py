"""The adaptive attack beside the papers' attacks and pyautoattack's `rand` version, on one core.

    python benchmarks/adaptive.py                      # trains mlp-small on the embedded digits
    python benchmarks/adaptive.py --run FOLDER --data FILE

All attacks meet the same random predictor, images and threat model, and are scored on the same fresh samples.
pyautoattack stops at an image's first misclassification, which a fresh prediction may undo.
"""

import argparse
import contextlib
import io
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from pyautoattack import AutoAttack
from torch import Tensor, nn

from lipbnn.attacks.catalogue import run_attack
from lipbnn.data.prepare import prepare
from lipbnn.data.sources import identify
from lipbnn.evaluation.job import load_subject
from lipbnn.evaluation.record import Subject
from lipbnn.inference.job import train_run
from lipbnn.model.device import prepare_device
from lipbnn.model.predictive import log_predictive, sample_logits
from lipbnn.settings.attack import METHODS, AttackSettings, PredictionSettings
from lipbnn.settings.data import DataSettings, Reading
from lipbnn.settings.run import RunSettings

SCORING_SAMPLES = 1000


class RandomPredictor(nn.Module):
    """New samples in every call, drawn in the cheap way that `adaptive` uses too."""

    def __init__(self, subject: Subject, samples: int) -> None:
        super().__init__()
        self.posterior, self.samples, self.generator = subject.posterior, samples, subject.generator("peer")

    def forward(self, images: Tensor) -> Tensor:
        return log_predictive(self.posterior.logits(images, self.samples, self.generator, local=True))


def measure(
    run: Path | None = None, data: Path | None = None, images: int = 200, epsilon: float = 0.1, samples: int = 10
) -> dict[str, float]:
    """Each attack's `_accuracy` and CPU `_seconds`, and how `adaptive` compares. Lower is better for `adaptive`."""
    with tempfile.TemporaryDirectory() as scratch:
        if run is None or data is None:
            run, data = _train(Path(scratch))
        subject = load_subject(run, data, images, prepare_device("cpu", threads=1))
    posterior, x, y = subject.posterior, subject.x_test, subject.y_test

    # The methods of Zhang et al. do not clip by default, and pyautoattack always does.
    settings = AttackSettings(method=tuple(METHODS), clip=True).resolve(PredictionSettings(samples=samples))
    attacks: dict[str, Callable[[], Tensor]] = {
        attack.method: partial(run_attack, posterior, x, y, epsilon, attack, subject.generator(attack.method))
        for attack in settings
    }
    peer = AutoAttack(RandomPredictor(subject, samples), eps=epsilon, seed=0, version="rand")
    attacks["autoattack"] = lambda: peer.run_standard_evaluation(x, y)[0]

    results = {"clean_accuracy": _accuracy(subject, x, samples)}
    for name, attack in attacks.items():
        started = time.process_time()
        found = attack()
        results[f"{name}_seconds"] = time.process_time() - started
        results[f"{name}_accuracy"] = _accuracy(subject, found, samples)
    papers = min(results[f"{name}_accuracy"] for name in METHODS if name != "adaptive")
    return results | {
        "points_above_papers": 100 * (results["adaptive_accuracy"] - papers),
        "points_above_autoattack": 100 * (results["adaptive_accuracy"] - results["autoattack_accuracy"]),
        "time_over_autoattack": results["adaptive_seconds"] / results["autoattack_seconds"],
    }


def _train(folder: Path) -> tuple[Path, Path]:
    """A run that is evaluated on validation images."""
    source, data = identify("mnist-5k", folder, Reading()), folder / "data.safetensors"
    prepare(source, data, None, folder)
    with contextlib.redirect_stdout(io.StringIO()):
        train_run(RunSettings(source=source, data=DataSettings(validation_size=1000)), data, folder, "cpu")
    return folder, data


def _accuracy(subject: Subject, images: Tensor, samples: int) -> float:
    """The mean over many fresh predictions."""
    generator = subject.generator("score")
    predictions = [
        log_predictive(sample_logits(subject.posterior, images, samples, generator)).argmax(-1)
        for _ in range(max(1, SCORING_SAMPLES // samples))
    ]
    return (torch.stack(predictions) == subject.y_test).float().mean().item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--run", type=Path, help="a trained run's folder")
    parser.add_argument("--data", type=Path, help="the prepared data set of that run")
    parser.add_argument("--images", type=int, default=200, help="number of images to attack")
    parser.add_argument("--epsilon", type=float, default=0.1, help="radius of the L∞ ball")
    parser.add_argument("--samples", type=int, default=10, help="T, the samples behind a prediction")
    arguments = parser.parse_args()
    if (arguments.run is None) != (arguments.data is None):
        parser.error("--run and --data go together: give both or neither")
    results = measure(**vars(arguments))

    print(f"{'attack':<14}{'accuracy':>9}{'CPU time':>11}\n{'none':<14}{results['clean_accuracy']:>9.1%}")
    for name in (*METHODS, "autoattack"):
        print(f"{name:<14}{results[f'{name}_accuracy']:>9.1%}{results[f'{name}_seconds']:>9.2f} s")
    print(f"\nadaptive − strongest paper attack: {results['points_above_papers']:+.1f} points (target: at most 0)")
    print(f"adaptive − autoattack: {results['points_above_autoattack']:+.1f} points (target: at most 1)")
    print(f"adaptive's time / autoattack's: {results['time_over_autoattack']:.2f} (target: at most 0.5)")


if __name__ == "__main__":
    main()
