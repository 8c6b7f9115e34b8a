from pathlib import Path

import numpy as np
import pytest

from lipbnn import layout
from lipbnn.data.prepare import prepare
from lipbnn.evaluation.job import evaluate_run
from lipbnn.files import write_text
from lipbnn.inference.job import train_run
from lipbnn.origin import read_fingerprint
from lipbnn.results import seals
from lipbnn.workflow import fingerprints, plugin_data, triggers
from lipbnn.workflow.config import read_config
from lipbnn.workflow.jobs import plan_study
from lipbnn.workflow.review import read_header
from lipbnn.workflow.stages import collect_study

STUDY = """\
experiments:
  tiny:
    dataset: DATA  # Kept as typed.
    model: {name: mlp, widths: [4]}
    penalty: method.py:decay
    training: {epochs: 2}
    prediction: {samples: 2}
    attacks: []
    lipschitz: false
    grid: {sebr_lambda: [0, 0.1], seed: [1, 2]}
claims: [claims.yaml]
"""
CLAIMS = "- {id: learns, words: It learns., tests: [{metric: nll, along: sebr_lambda, below: 100}]}\n"
METHOD = """\
import yaml
from constants import POWER

def decay(layers, generator):
    return layers[0].mean.pow(POWER).sum()
"""


@pytest.fixture
def own_study(tmp_path, monkeypatch):
    """The working directory, with `mine/own.yaml`, whose data lies far away under an absolute path."""
    (tmp_path / "work/mine").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "work")
    images = np.random.default_rng(0).integers(256, size=(20, 2, 2), dtype=np.uint8)
    np.savez(tmp_path / "far.npz", x_train=images, y_train=np.arange(20) % 2)
    files = {"own.yaml": STUDY.replace("DATA", str(tmp_path / "far.npz")), "claims.yaml": CLAIMS, "method.py": METHOD}
    for name, text in (files | {"constants.py": "POWER = 2\n", "private.txt": ""}).items():
        Path("mine", name).write_text(text)
    return tmp_path / "work"


@pytest.fixture
def new_process():
    """Forgets what this process has read of users' files."""

    def forget():
        for cached in (*vars(fingerprints).values(), *vars(plugin_data).values()):
            if hasattr(cached, "cache_clear") and cached.__name__ not in ("code_fingerprint", "_module_file"):
                cached.cache_clear()

    return forget


@pytest.fixture
def finish(new_process):
    """Does a study's jobs in this process, in a fraction of the workflow's time. What follows `collect` is empty."""

    def run(**keys):
        new_process()
        config = read_config(keys)
        plan, results = plan_study(config), config.results
        (source,) = plan.sources.values()
        prepare(source, data := layout.data_file(results, source), None, results)
        for cell in plan.cells:
            folder = layout.run_folder(results, cell.run.name)
            train_run(cell.run, data, folder, "cpu", code=triggers.training(cell.run))
            for job in cell.evaluations:
                made_from = read_fingerprint(triggers.evaluation(cell.run, job))
                made_from["weights"] = read_header(folder / layout.POSTERIOR)["sha256"]
                output = layout.evaluation_file(results, cell.run.name, job.name)
                evaluate_run(job, folder, data, output, "cpu", made_from=made_from)
        collect_study(config, triggers.collection(plan))
        for stage, fingerprint in list(triggers.stages(plan).items())[1:]:
            with seals.writing(results / plan.name, stage, fingerprint) as fresh:
                write_text(fresh / seals.STAGES[stage][0], "")
        return (results / plan.name).absolute()

    return run
