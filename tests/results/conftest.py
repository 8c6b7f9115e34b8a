import numpy as np
import pytest

from lipbnn import layout, shipped
from lipbnn.data.prepared import Dataset, write_dataset
from lipbnn.files import write_json
from lipbnn.outcomes import pack
from lipbnn.settings.data import Source
from lipbnn.settings.evaluation import AttackEvaluation
from lipbnn.settings.run import RunSettings
from lipbnn.study.plan import Cell, Experiment, Plan

SOURCE = Source(name="toy", digest="0123456789abcdef")
ENVIRONMENT = {"commit": "abc", "python": "3.11", "torch": "2.14", "device": "cpu", "cpu": "Toy", "threads": 1}


def accuracy(run):
    return 0.5 + run.sebr_lambda + run.seed / 100


def write_run(results, run, evaluation, shift):
    folder = layout.run_folder(results, run.name)
    write_json(folder / layout.SETTINGS, {"run": run.model_dump(), "environment": ENVIRONMENT, "seconds": 2})
    epoch = {"epoch": 1, "loss": 3.0, "nll": 2.0, "kl": 0.75, "penalty": 0.25, "accuracy": 0.4, "norm_1": 6.0}
    write_json(folder / layout.HISTORY, {"epochs": [{"epoch": 0, "norm_1": 5.0}, epoch]})
    attacked = {"metric": "adversarial_accuracy", "value": accuracy(run) / 2, "epsilon": 0.1, "clip": True}
    winner = {"variant": "pgd_sign", "steps": 20} if run.seed % 2 else {"variant": "fgsm", "steps": 1}
    content = {
        "kind": "attack",
        "settings": evaluation.model_dump(),
        "environment": ENVIRONMENT | ({"device": "cuda"} if run.seed == 1 else {}),
        "seconds": 0.5,
        "metrics": [
            {"metric": "clean_accuracy", "value": accuracy(run) + shift, "samples": 100},
            {"attack": "strongest", **attacked, **winner},
            {
                "metric": "seconds_per_step",
                "value": 1 + shift,
                "outcomes": pack(1 + np.array([-1, 1]) * run.sebr_lambda),
            },
        ],
        "per_image": [
            {"attack": None, "epsilon": None, "clip": None, "columns": {"label": [0, 1], "prediction": [0, 0]}},
            {"attack": "fgsm", "epsilon": 0.1, "clip": False, "columns": {"label": [0, 1], "radius": [0.5, 0.25]}},
        ],
        "examples": [{"attack": "fgsm", "epsilon": 0.1, "label": [1]}],
    }
    write_json(layout.evaluation_file(results, run.name, evaluation.name), content)


@pytest.fixture
def finished(tmp_path, monkeypatch):
    """Makes a plan of λ × seed, and the files that its jobs would leave in `tmp_path`."""
    monkeypatch.setattr(shipped, "ROOT", tmp_path / "shipped")
    images, labels = np.zeros((6, 1, 2, 2), np.uint8), np.arange(6) % 2
    dataset = Dataset(images, labels, images[:4], labels[:4], ("cat", "dog"))
    write_dataset(layout.data_file(tmp_path, SOURCE), dataset, SOURCE)

    def make(seeds=(1, 2, 3), experiments=None, claims=(), shift=0.0, **settings):
        made = {}
        for name, axes in (experiments or {"sweep": {}}).items():
            cells = []
            for strength in (0.0, 0.25):
                for seed in seeds:
                    run = RunSettings(source=SOURCE, sebr_lambda=strength, seed=seed, **settings)
                    evaluation = AttackEvaluation(test_size=2)
                    write_run(tmp_path, run, evaluation, shift)
                    fixed = {"dataset": "toy", "model": "mlp-small", "prior_variance": 1.0, "sebr_lambda": strength}
                    cells.append(Cell(run, (evaluation,), {**fixed, "seed": seed, **axes}))
            made[name] = Experiment(name, tuple(cells), ("sebr_lambda",), {"dataset": str(tmp_path / "toy.npz")})
        return Plan("study", "Title", "", made, tuple(claims), ())

    return make
