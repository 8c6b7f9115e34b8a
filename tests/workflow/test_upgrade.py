"""What the first release stored is kept.

The archive is a working directory in which commit d6b31b0 ran `lipbnn run study/old.yaml collect`, with Snakemake's
records. The run of seed 1 was then trained again, and stopped after its first epoch.
"""

import json
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

import lipbnn
from lipbnn.study.planning import make_plan
from lipbnn.workflow.review import review


@pytest.fixture
def work(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("stored-by-d6b31b0.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="fully_trusted")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run(study, *options):
    command = [sys.executable, "-m", "lipbnn.cli", "run", study, *options]
    finished = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=900)
    assert finished.returncode == 0, finished.stdout
    return finished.stdout


def trainings(output):
    return sorted(line.split("/")[3].rpartition("_")[0] for line in output.splitlines() if "train.log" in line)


def test_an_upgrade_keeps_runs_and_checkpoints_and_says_so(work):
    weights = {path: path.read_bytes() for path in work.glob("results/runs/*/posterior.safetensors")}
    output = run("study/old.yaml", "collect")

    [corrected] = [path.parent.name for path, content in weights.items() if path.read_bytes() != content]
    assert "parametrized" in corrected
    assert "1 run will be trained again. Earlier code left layers with a parametrization out of the penalty" in output
    assert "Note on 3 runs: These runs were trained by earlier code" in output
    assert "Resuming after epoch 1." in next(work.glob("results/logs/runs/*seed1*/train.log")).read_text()
    earlier, doubt = json.loads((work / "results/old/provenance.json").read_text())["notes"][:2]
    assert earlier["about"] == "4 runs" and "--retrain" in earlier["text"]
    assert doubt["about"] == "1 run" and "frozen" in doubt["text"]
    assert len(trainings(run("study/old.yaml", "-n", "--retrain"))) == 4

    # From here on the runs need none of Snakemake's records, and neither a place nor a comment counts.
    shutil.rmtree(work / ".snakemake")
    (work / "study").rename(work / "renamed")
    (work / "renamed/penalty.py").write_text("# A comment.\n" + (work / "renamed/penalty.py").read_text())
    assert trainings(run("renamed/old.yaml", "-n")) == []
    assert lipbnn.load(next(work.glob("results/runs/images_linear_*"))).classes == ("0", "1")
    (work / "renamed/constants.py").write_text("POWER = 4\n")
    assert trainings(run("renamed/old.yaml", "-n")) == ["images_mlp_var1_lam0.1_seed0"]


def test_a_plugin_that_was_edited_before_the_upgrade_is_noticed(work):
    (work / "study/constants.py").write_text("POWER = 4\n")
    assert "images_mlp_var1_lam0.1_seed0" in trainings(run("study/old.yaml", "-n"))


def test_a_run_is_trained_again_if_it_had_another_default_or_other_images(work):
    plan = make_plan("study/old.yaml")
    name = plan.experiments["plain"].cells[0].run.name
    path = work / "results/runs" / name / "settings.json"
    stored = json.loads(path.read_text())

    def reason(**changes):
        path.write_text(json.dumps(stored | changes))
        return review(plan, Path("results")).runs.get(name, "")

    assert reason() == ""
    assert "other images" in reason(made_from={"code": "0", "data": "0"})
    assert "default" in reason(run=stored["run"] | {"training": stored["run"]["training"] | {"batch_size": 7}})
