"""The real workflow on a tiny study: it finishes, and then reruns what a change affects and nothing else.

The workflow runs from a private copy of the project, so that the tests can edit its code. Every test gets the finished
study and that copy at a new path, which shows in passing that moving either reruns nothing.
"""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from lipbnn.results import seals
from lipbnn.shipped import ROOT

STUDY = """\
title: Tiny
experiments:
  plain:
    dataset: "d'été {1}.npz"
    model: {name: mlp, widths: [4]}
    training: {epochs: 1}
    prediction: {samples: 2}
    attacks: [{method: pgd_sign, steps: 2}]
    lipschitz: {samples: 2}
    report: {published: paper.csv}
    grid: {seed: [1]}
  own:
    dataset: other.npz
    model: {name: mlp, widths: [4]}
    penalty: method.py:decay
    sebr_lambda: 0.1
    training: {epochs: 1, adversarial_epsilon: 0.1}
    prediction: {samples: 2}
    attacks: [{method: "mischief.py:stay"}]
    lipschitz: false
    grid: {seed: [1]}
"""
PENALTY = "def decay(layers, generator):\n    return sum(layer.mean.square().sum() for layer in layers)\n"
ATTACK = "def stay(sampler, images, labels, epsilon, settings, generator):\n    return images\n"
PROJECT = ("src", "rules", "scripts", "notebooks", "studies", "profiles", "envs", "Snakefile", "config.yaml")
REPORTING = {"collect": 1, "tables": 1, "figures": 1, "report": 1}


@dataclass
class Site:
    root: Path

    @property
    def project(self):
        return self.root / "the project"

    @property
    def work(self):
        return self.root / "l'étude à faire"

    def snakemake(self, *options, config=(), succeeds=True):
        command = [sys.executable, "-P", "-m", "snakemake", *options, "--cores", "1", "-s", self.project / "Snakefile"]
        finished = subprocess.run(
            [*command, "--config", "study=tiny.yaml", *config],
            cwd=self.work,
            env={**os.environ, "PYTHONPATH": str(self.project / "src"), "XDG_CACHE_HOME": str(self.root / "cache")},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=900,
        )
        assert (finished.returncode == 0) == succeeds, finished.stdout
        return finished.stdout

    def pending(self, config=()):
        """How many jobs of each rule a dry run lists, and the runs that it would train."""
        output = self.snakemake("--dry-run", config=config)
        jobs = Counter(re.findall(r"^(?:local)?rule (?!all)(\w+):", output, re.MULTILINE))
        return jobs, re.findall(r"output: results/runs/(\S+)/posterior", output)

    def reasons(self):
        """Of a dry run, by rule."""
        return dict(re.findall(r"^(?:local)?rule (\w+):.*?reason: (.*?)$", self.snakemake("--dry-run"), re.M | re.S))

    def edit_code(self, *modules, addition="EDITED = True"):
        for module in modules:
            append(self.project / "src/lipbnn" / module, addition)

    def edit_study(self, old, new):
        study = self.work / "tiny.yaml"
        assert old in study.read_text()
        study.write_text(study.read_text().replace(old, new))

    def project_files(self):
        return {path for path in self.project.rglob("*") if "__pycache__" not in path.parts}


def append(path, line):
    path.write_text(f"{path.read_text()}\n{line}\n")


def save_images(path, seed):
    images = np.random.default_rng(seed).integers(0, 256, (30, 6, 6), dtype=np.uint8)
    labels = np.arange(30) % 2
    np.savez(path, x_train=images[:20], y_train=labels[:20], x_test=images[20:], y_test=labels[20:])


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("workflow"))
    site.project.mkdir()
    for name in PROJECT:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, site.project / name)
    site.work.mkdir()
    (site.work / "tiny.yaml").write_text(STUDY)
    (site.work / "method.py").write_text(PENALTY)
    (site.work / "mischief.py").write_text(ATTACK)
    (site.work / "seaborn.py").write_text("raise ImportError('The report must not import from here.')\n")
    (site.work / "paper.csv").write_text("source,metric,value,spread\nTable 1,clean_accuracy,0.5,\n")
    save_images(site.work / "d'été {1}.npz", seed=0)
    save_images(site.work / "other.npz", seed=1)
    (site.work / "results/tiny/figures").mkdir(parents=True)
    (site.work / "results/tiny/figures/mine.png").write_text("mine")
    before = site.project_files()
    assert "Clean accuracy" in site.snakemake()
    assert site.project_files() == before, "The workflow wrote into its installation."
    return site


@pytest.fixture
def site(finished, tmp_path):
    shutil.copytree(finished.root, tmp_path / "moved")
    return Site(tmp_path / "moved")


def test_the_study_reaches_its_report(finished):
    folder = finished.work / "results/tiny"
    with (folder / "metrics.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    values = {(row["experiment"], row["attack"], row["metric"]): float(row["value"]) for row in rows}
    assert values["plain", "", "posterior_lipschitz_l2"] > 0
    assert values["own", "strongest", "adversarial_accuracy"] == values["own", "", "clean_accuracy"]
    assert {row["run"] for row in rows} == {run.name for run in (finished.work / "results/runs").iterdir()}
    assert "Tiny" in (folder / "report.html").read_text()


def test_snakemakes_own_report_has_the_captions(site):
    site.snakemake("--report", "report.zip")
    with zipfile.ZipFile(site.work / "report.zip") as archive:
        page = archive.read("report/report.html").decode()
    for kind in ("tables", "figures"):
        item = json.loads((site.work / "results/tiny" / kind / "index.json").read_text())["items"][0]
        assert max(re.findall(r"[A-Za-z ]+", item["caption"]), key=len).strip() in page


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
    append(site.work / "mischief.py", "EDITED = True")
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
    append(site.work / "paper.csv", "Table 1,train_accuracy,0.5,")
    assert site.pending()[0] == {"tables": 1, "report": 1}


def test_an_edited_notebook_reruns_only_the_report(site):
    append(site.project / "notebooks/findings.ipynb", "")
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
    append(site.work / "method.py", "EDITED = True")
    assert "rule train:" not in site.snakemake("--dry-run", "--rerun-triggers", "mtime", "input")
    assert "Updated input files" in (reason := site.reasons()["train"]) and "method.py" in reason
    site.snakemake("--touch", "--until", "train")
    assert "train" not in site.pending()[0]


def test_deleting_one_study_leaves_the_other_runs_on_its_data(site):
    (site.work / "second.yaml").write_text(STUDY.replace("seed: [1]", "seed: [2]"))
    site.snakemake("--delete-all-output", config=["study=second.yaml"])
    assert not list((site.work / "results/.prepared").iterdir())
    assert site.pending(config=["seeds=[1,3]"])[0]["train"] == 2


def test_what_is_cut_off_or_lost_is_made_again(site):
    folder = site.work / "results/tiny"
    (folder / "report.html").write_text("")
    assert site.pending()[0] == {"report": 1}
    next(folder.glob("tables/*.tex")).unlink()
    assert site.pending()[0] == {"tables": 1, "report": 1}
    next(site.work.glob("results/runs/*/evaluations/lipschitz-*")).write_text('{"format": 1, "ki')
    assert site.pending()[0] == {"lipschitz": 1, **REPORTING}


def test_a_namesake_from_another_folder_gets_its_own_numbers(site):
    (site.work / "results").rename(site.root / "results")
    shutil.rmtree(site.work / ".snakemake")
    config = [f"results_dir={site.root / 'results'}"]
    assert "Nothing to be done" in site.snakemake("--dry-run", config=config)
    site.edit_study("title: Tiny", "title: Namesake")
    assert site.pending(config)[0] == REPORTING


def test_a_later_format_is_refused_and_not_replaced(site):
    path = next(site.work.glob("results/runs/*/settings.json"))
    path.write_text(path.read_text().replace('"format": 1', '"format": 2'))
    output = site.snakemake(succeeds=False)
    assert "upgrade lipbnn" in output and "Traceback" not in output


def test_edited_data_reruns_what_depends_on_it(site):
    save_images(site.work / "other.npz", seed=2)
    jobs, trained = site.pending()
    assert jobs == {"data": 1, "train": 1, "attack": 1, **REPORTING}
    assert trained[0].startswith("other_")


def test_an_edited_plugin_reruns_its_run_and_its_fault_is_named(site):
    (site.work / "method.py").write_text("def decay(layers, generator):\n    return 1 / 0\n")
    output = site.snakemake(succeeds=False)
    [run] = set(re.findall(r"output: results/runs/(\S+)/posterior", output))
    assert run.startswith("other_")
    message = (
        f"Error: training {run}: ZeroDivisionError in {site.work / 'method.py'}, line 2: division by zero\n"
        f"  Log: results/logs/runs/{run}/train.log\n"
    )
    assert message in output.partition("Exiting because")[2]
    assert "Traceback" not in output
    assert "Traceback" in (site.work / f"results/logs/runs/{run}/train.log").read_text()


def test_a_bad_study_gives_one_message(site):
    site.edit_study("epochs: 1}", "epoch: 1}")
    output = site.snakemake(succeeds=False)
    assert output.count("Did you mean 'epochs'?") == 1
    assert "Traceback" not in output
    assert "Snakefile" not in output


def test_a_users_files_outlive_a_rerun_and_the_deletion_of_all_output(site):
    (site.work / "results").symlink_to((site.work / "results").rename(site.root / "scratch"))
    folder = site.work / "results/tiny"
    (folder / "tables/mine.tex").write_text("mine")
    site.snakemake("--forcerun", "tables", "--until", "tables")
    site.snakemake("--delete-all-output")
    assert (folder / "figures/mine.png").read_text() == (folder / "tables/mine.tex").read_text() == "mine"


def test_neither_a_users_file_nor_a_namesakes_results_are_replaced(site):
    (site.work / "results/other").mkdir()
    (site.work / "results/other/report.html").write_text("mine")
    (site.work / "other.yaml").write_text(STUDY)
    assert "did not write results/other/report.html" in site.snakemake(config=["study=other.yaml"], succeeds=False)

    (site.work / "b").mkdir()
    (site.work / "b/tiny.yaml").write_text("experiments: {e: {dataset: ../other.npz}}")
    assert "would replace" in site.snakemake(config=["study=b/tiny.yaml"], succeeds=False)
    seals.check_whole(site.work / "results/tiny")


def test_results_are_outdated_until_a_new_seed_is_collected(site):
    site.snakemake("--until", "data", config=["seeds=[1,2]"])
    assert seals.is_outdated(site.work / "results/tiny")
    site.snakemake("collect")
    assert not seals.is_outdated(site.work / "results/tiny")


def test_numbers_that_another_working_directory_has_replaced_are_made_again(site):
    seals.amend(site.work / "results/tiny", "collect", fingerprint="study=another")
    assert site.pending()[0] == REPORTING


def test_two_working_directories_that_share_runs_both_finish_and_train_them_once(site):
    (site.work / "second.yaml").write_text(STUDY)
    (other := site.root / "other").mkdir()
    for file in site.work.glob("[!.]*"):
        (other / file.name).symlink_to(file)
    commands = [(site.work, "tiny.yaml"), (other, "second.yaml")]
    with ThreadPoolExecutor() as pool:
        outputs = pool.map(
            lambda given: site.snakemake("evaluations", "-d", given[0], config=[f"study={given[1]}", "seeds=[5]"]),
            commands,
        )
        assert sum(output.count("rule train:") for output in outputs) == 2
