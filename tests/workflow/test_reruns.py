"""A finished study reruns what a change affects, and nothing else."""

import json
import os
import shutil
import subprocess

REPORTING = {"collect": 1, "tables": 1, "figures": 1, "report": 1}


def test_nothing_reruns_for_what_changes_no_result(site):
    site.edit_code("inference/job.py", addition='# A comment.\n"""A docstring."""')
    site.edit_code("settings/training.py", "errors.py")
    for file in [*site.project.rglob("*"), *site.work.glob("*.*")]:
        os.utime(file)
    shutil.rmtree(site.work / "results/data")
    output = site.snakemake(config=["threads=2", "device=cpu", "data_dir=elsewhere", "checkpoint_seconds=5", "gpus=1"])
    assert "Nothing to be done" in output


def test_a_new_seed_trains_only_its_own_runs_even_without_the_data_and_snakemakes_records(site):
    shutil.rmtree(site.work / "results/data")
    shutil.rmtree(site.work / ".snakemake")
    jobs, trained = site.pending(config=["seeds=[1,2]"])
    assert jobs == {"data": 2, "train": 2, "attack": 2, "lipschitz": 1, **REPORTING}
    assert all("_seed2_" in run for run in trained)


def test_a_changed_attack_retrains_nothing(site):
    site.edit_study("steps: 2", "steps: 3")
    site.append("mischief.py", "EDITED = True")
    assert site.pending()[0] == {"attack": 2, **REPORTING}
    assert "Forced" not in str(site.reasons())


def test_changed_attack_code_attacks_again_and_names_the_adversarial_training(site):
    site.edit_code("attacks/projected.py")
    output = site.snakemake("--dry-run", config=["earlier_runs=keep"])
    assert (output.count("rule train:"), output.count("rule attack:")) == (0, 2)
    assert "Note on 1 run: These runs were trained by earlier code" in output


def test_a_changed_figure_reruns_only_figures_and_report(site):
    site.edit_code("report/figures/__init__.py")
    assert site.pending()[0] == {"figures": 1, "report": 1}


def test_a_changed_published_table_collects_nothing(site):
    site.append("paper.csv", "Table 1,train_accuracy,0.5,")
    assert site.pending()[0] == {"tables": 1, "report": 1}


def test_an_edited_notebook_reruns_only_the_report(site):
    site.append(site.project / "notebooks/findings.ipynb", "")
    reasons = site.reasons()
    assert reasons.keys() == {"report", "all"} and "notebooks/findings.ipynb" in reasons["report"]


def test_a_new_title_trains_and_evaluates_nothing(site):
    site.edit_study("title: Tiny", "title: Small")
    reasons = site.reasons()
    assert reasons.keys() == {*REPORTING, "all"} and "Params have changed" in reasons["collect"]


def test_edited_training_code_asks_and_the_answer_is_remembered(site):
    site.edit_code("inference/job.py")
    assert "--retrain to train them again, or --keep" in site.snakemake(succeeds=False)
    assert site.pending(["earlier_runs=retrain"])[0]["train"] == 2
    site.snakemake("collect", config=["earlier_runs=keep"])
    [note] = json.loads((site.work / "results/tiny/provenance.json").read_text())["notes"]
    assert note["about"] == "2 runs" and "earlier code" in note["text"]
    assert site.pending()[0] == {"tables": 1, "figures": 1, "report": 1}
    site.edit_code("inference/job.py", addition="AGAIN = True")
    assert "--keep" in site.snakemake("--dry-run", succeeds=False)


def test_training_code_that_is_pulled_keeps_the_runs_and_a_commit_of_ones_own_asks(site):
    def commit(*more):
        for words in (["add", "src"], ["-c", "user.name=A", "-c", "user.email=a@b", "commit", "-m", "Edit"], *more):
            subprocess.run(["git", *words], cwd=site.project, check=True, capture_output=True)

    subprocess.run(["git", "init"], cwd=site.project, check=True, capture_output=True)
    site.edit_code("inference/job.py")
    commit(["update-ref", "refs/remotes/origin/main", "HEAD"])
    assert site.pending()[0] == REPORTING
    site.edit_code("inference/job.py", addition="AGAIN = True")
    commit()
    assert "--keep" in site.snakemake("--dry-run", succeeds=False)


def test_the_user_can_keep_a_run_whose_plugin_has_changed(site):
    site.append("method.py", "EDITED = True")
    assert "rule train:" not in site.snakemake("--dry-run", "--rerun-triggers", "mtime", "input")
    assert "Updated input files" in (reason := site.reasons()["train"]) and "method.py" in reason
    site.snakemake("--touch", "--until", "train")
    assert "train" not in site.pending()[0]


def test_what_is_cut_off_or_lost_is_made_again(site):
    folder = site.work / "results/tiny"
    (folder / "report.html").write_text("")
    assert site.pending()[0] == {"report": 1}
    next(folder.glob("tables/*.tex")).unlink()
    assert site.pending()[0] == {"tables": 1, "report": 1}
    next(site.work.glob("results/runs/*/evaluations/lipschitz-*")).write_text('{"format": 1, "ki')
    assert site.pending()[0] == {"lipschitz": 1, **REPORTING}


def test_edited_data_reruns_what_depends_on_it(site):
    site.save_images("other.npz", seed=2)
    jobs, trained = site.pending()
    assert jobs == {"data": 1, "train": 1, "attack": 1, **REPORTING}
    assert trained[0].startswith("other_")
