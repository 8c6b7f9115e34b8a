import csv
import json
import os
import subprocess
import sys

import pytest

from lipbnn.data.standin import is_stand_in
from lipbnn.errors import LipbnnError
from lipbnn.settings.evaluation import AttackEvaluation
from lipbnn.study.planning import make_plan
from lipbnn.study.trial import as_trial

STUDY = """
experiments:
  large:
    dataset: cifar10
    model: method.py:net
    penalty: method.py:decay
    training: {epochs: 5000, samples: 50}
    attacks: [{method: pgd_sign, steps: 500}, {method: pgd_sign, steps: 1000}]
    lipschitz: false
    grid: {sebr_lambda: [0.1], seed: [1, 2, 3]}
claims:
  - id: robust
    words: It is robust.
    tests: [{metric: adversarial_accuracy, where: {attack: pgd_sign, steps: 1000}, above: -1}]
"""
METHOD = """
import logging, math, os
from torch import nn

def net(shape, classes):
    if os.path.exists("vanish"):
        os._exit(0)
    return nn.Sequential(nn.Flatten(), nn.Linear(math.prod(shape), classes))

def decay(layers, generator):
    logging.getLogger("lipbnn").warning("The penalty is odd.")
    return layers[0].mean.square().sum()
"""


def test_a_trial_runs_to_its_report_apart_offline_and_without_a_home(tmp_path):
    (tmp_path / "large.yaml").write_text(STUDY)
    (tmp_path / "method.py").write_text(METHOD)
    # Nothing can be made under a file, not even by root.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
    environment |= {"HOME": str(tmp_path / "method.py"), "LIPBNN_DATA": ""}

    def run(status):
        command = [sys.executable, "-m", "lipbnn.cli", "run", "large.yaml", "--trial"]
        finished = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=900)
        assert finished.returncode == status, finished.stderr
        return finished.stderr

    (tmp_path / "vanish").touch()
    assert "method.py, line 7: os._exit(0)" in run(1)
    assert not (tmp_path / "results/trial/logs/runs").exists(), "the module is tried before any training"
    (tmp_path / "vanish").unlink()
    assert "Note on 2 runs: The penalty is odd." in run(0)

    assert [path.name for path in (tmp_path / "results").iterdir()] == ["trial"]
    folder = tmp_path / "results/trial/large"
    assert json.loads((folder / "study.json").read_text())["trial"] is True
    notes = json.loads((folder / "provenance.json").read_text())["notes"]
    assert any(note["about"] == "cifar10" and "random" in note["text"].lower() for note in notes)
    with (folder / "claims.csv").open(encoding="utf-8-sig") as file:
        [claim] = csv.DictReader(file)
    assert (claim["verdict"], claim["effect"], claim["problem"]) == ("", "", "")
    assert "The penalty is odd." in (folder / "report.html").read_text()


def test_a_trial_of_the_papers_keeps_every_cell_and_kind_of_job():
    real = make_plan("paper")
    trial = as_trial(real, is_on_disk=lambda name: name == "mnist")

    def cells(plan):
        return {
            (name, repr(cell.coordinates | {"seed": 0}), tuple(job.kind for job in cell.evaluations))
            for name, experiment in plan.experiments.items()
            for cell in experiment.cells
        }

    assert cells(trial) == cells(real)
    assert not set(trial.runs) & set(real.runs)
    assert all(is_stand_in(source) == (source.name != "mnist") for source in trial.sources.values())
    assert all(run.training.epochs * run.data.train_size * run.training.samples < 500 for run in trial.runs.values())
    attacks = [a for job in trial.evaluations.values() if isinstance(job, AttackEvaluation) for a in job.attacks]
    assert max(attack.steps * attack.gradient_samples for attack in attacks) < 10


def test_a_name_that_snakemake_would_fill_in_is_refused(tmp_path):
    (tmp_path / "a<b>.yaml").write_text("experiments: {one: {}}")
    with pytest.raises(LipbnnError, match="Choose another name"):
        make_plan(tmp_path / "a<b>.yaml")
