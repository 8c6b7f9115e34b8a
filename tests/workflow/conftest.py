"""The real workflow on a tiny study.

It runs from a private copy of the project, so that the tests can edit its code. Every test gets the finished study and
that copy at a new path, which shows in passing that moving either reruns nothing.
"""

import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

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
            self.append(self.project / "src/lipbnn" / module, addition)

    def edit_study(self, old, new, name="tiny.yaml"):
        study = self.work / name
        assert old in study.read_text()
        study.write_text(study.read_text().replace(old, new))

    def project_files(self):
        return {path for path in self.project.rglob("*") if "__pycache__" not in path.parts}

    def append(self, file, line):
        """`file` is absolute, or in the working directory."""
        path = self.work / file
        path.write_text(f"{path.read_text()}\n{line}\n")

    def copy_study(self, name):
        shutil.copy(self.work / "tiny.yaml", self.work / name)

    def save_images(self, name, seed):
        images = np.random.default_rng(seed).integers(0, 256, (30, 6, 6), dtype=np.uint8)
        labels = np.arange(30) % 2
        np.savez(self.work / name, x_train=images[:20], y_train=labels[:20], x_test=images[20:], y_test=labels[20:])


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
    site.save_images("d'été {1}.npz", seed=0)
    site.save_images("other.npz", seed=1)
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
