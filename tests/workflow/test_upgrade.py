"""What earlier releases stored is kept.

Each archive is a working directory with Snakemake's records. Commit d6b31b0 ran `lipbnn run study/old.yaml collect`;
the run of seed 1 was then trained again, and stopped after its first epoch. Commit 73c4628 ran its study to the report.
"""

import json
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

import lipbnn
from lipbnn.errors import LipbnnError
from lipbnn.origin import read_fingerprint
from lipbnn.results import seals
from lipbnn.results.job_files import Evaluated, read_stored
from lipbnn.study.planning import make_plan
from lipbnn.workflow import corrections, triggers
from lipbnn.workflow.corrections import Correction
from lipbnn.workflow.review import review, trained_run


def unpack(commit, folder):
    with tarfile.open(Path(__file__).with_name(f"stored-by-{commit}.tar.xz")) as archive:
        archive.extractall(folder, filter="fully_trusted")


@pytest.fixture
def work(tmp_path, monkeypatch):
    unpack("d6b31b0", tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run(study, *options):
    # The checkout under test may have edits of its own, which are no part of an upgrade.
    command = [sys.executable, "-m", "lipbnn.cli", "run", study, *options, *["--keep"] * ("--retrain" not in options)]
    finished = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=900)
    assert finished.returncode == 0, finished.stdout
    return finished.stdout


def trainings(output):
    return sorted(line.split("/")[3].rpartition("_")[0] for line in output.splitlines() if "train.log" in line)


def test_an_upgrade_keeps_runs_and_checkpoints_and_says_so(work):
    weights = {path: path.read_bytes() for path in work.glob("results/runs/*/posterior.safetensors")}
    output = run("study/old.yaml", "collect")

    assert len(weights) == 4 and all(path.read_bytes() == content for path, content in weights.items())
    assert "Note on 4 runs: These runs were trained by earlier code" in output
    assert "Resuming after epoch 1." in next(work.glob("results/logs/runs/*seed1*/train.log")).read_text()
    earlier, *others = json.loads((work / "results/old/provenance.json").read_text())["notes"]
    assert earlier["about"] == "5 runs" and "--retrain" in earlier["text"]
    assert any("parametrized" in note["text"] and note["about"] == "1 run" for note in others)
    assert [note["about"] for note in others if "skipped the hooks" in note["text"]] == ["2 runs"]
    assert [note["about"] for note in others if "wrong version of a module" in note["text"]] == ["1 run"]
    shutil.rmtree(work / "results/data")  # Preparing it again must hide no forced job.
    assert len(trainings(run("study/old.yaml", "-n", "--retrain"))) == 5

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
    with pytest.raises(LipbnnError, match="other images"):
        trained_run(path.parent, next(work.glob("results/data/*")))
    assert "default" in reason(run=stored["run"] | {"training": stored["run"]["training"] | {"batch_size": 7}})


def test_a_correction_retrains_only_the_runs_that_are_surely_wrong(work, monkeypatch):
    sure = Correction("sure", "doubled λ", lambda run: run.sebr_lambda > 0, certain=True)
    perhaps = Correction("perhaps", "misread modules", lambda run: "linear" in run.model.name, certain=False)
    monkeypatch.setattr(corrections, "CORRECTIONS", (sure, perhaps))
    plan = make_plan("study/old.yaml")
    first, second = (plan.experiments[name].cells[0].run.name for name in ("penalised", "parametrized"))
    found = review(plan, Path("results"))
    assert found.runs == dict.fromkeys([first, second], "Earlier code doubled λ, which this release corrects.")
    assert [note["about"] for note in found.notes if "misread modules" in note["text"]] == ["1 run"]

    path = work / "results/runs" / first / "settings.json"
    made_from = read_fingerprint(triggers.training(plan.runs[first]))
    path.write_text(json.dumps(json.loads(path.read_text()) | {"made_from": made_from}))
    assert list(review(plan, Path("results")).runs) == [second]


@pytest.mark.parametrize("commit", ["d6b31b0", "73c4628"])
def test_stored_results_evaluations_and_runs_open(tmp_path, commit):
    unpack(commit, tmp_path)
    results = lipbnn.read_results(tmp_path / "results/old")
    seals.check_whole(results.folder)
    assert set(seals.written(results.folder, "collect")) >= {"metrics.csv", "study.json"}
    assert {"knows", "norm"} <= set(results.metrics)
    for file in tmp_path.glob("results/runs/*/evaluations/attack-*.json"):
        [stored] = (row.value for row in read_stored(file, Evaluated).metrics if row.metric == "nll")
        rows = results.metrics.query(f"run == '{file.parents[1].name}' and metric == 'nll'")
        assert rows["value"].tolist() == pytest.approx([stored])
        assert lipbnn.load(file.parents[1]).classes == ("0", "1")


def test_the_second_releases_runs_are_kept_under_every_trigger_and_its_folder_is_known_as_ours(tmp_path, monkeypatch):
    unpack("73c4628", tmp_path)
    monkeypatch.chdir(tmp_path)
    assert trainings(run("study/old.yaml", "-n", "--rerun-triggers", "mtime", "params", "input", "code")) == []
    Path("old.yaml").write_text("experiments: {other: {dataset: study/images.npz}}")
    with pytest.raises(AssertionError, match="would replace"):
        run("old.yaml", "-n")

    stored = set(Path("results/old/tables").glob("*.tex"))
    shutil.rmtree("results/old/.seals")  # As the first release left its tables.
    (mine := Path("results/old/tables/mine.tex")).touch()
    with seals.writing(Path("results/old"), "tables"):
        pass
    assert stored and list(Path("results/old/tables").glob("*.tex")) == [mine]
