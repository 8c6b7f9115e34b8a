"""The workflow as a `module` of another, under Snakemake's default rerun triggers."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

HOST = """
from lipbnn.shipped import ROOT

rule all:
    input: "summary.txt"

module lipbnn:
    snakefile: ROOT / "Snakefile"
{options}

use rule * from lipbnn as lipbnn_*

onstart: lipbnn.onstart()

rule summary:
    input: "{metrics}"
    output: "summary.txt"
    params: lines=config.get("lines", 1)
    shell: "head -n {{params.lines}} {{input}} > {{output}}"
"""
STUDY = """
experiments:
  e: {dataset: images.npz, model: own.py:net, training: {epochs: 1}, attacks: [], lipschitz: false}
"""
MODEL = (
    "from torch import nn\ndef net(shape, classes):\n    return nn.Sequential(nn.Flatten(), nn.Linear(4, classes))\n"
)


@pytest.fixture(autouse=True)
def host_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    images = np.random.default_rng(0).integers(256, size=(20, 2, 2), dtype=np.uint8)
    np.savez("images.npz", x_train=images, y_train=np.arange(20) % 2)
    Path("s.yaml").write_text(STUDY)
    Path("own.py").write_text(MODEL)


def rules(*options):
    """Those that have a job, but the host's first."""
    done = subprocess.run([sys.executable, "-m", "snakemake", "-c1", *options], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return set(re.findall(r"^(?:local)?rule (?!all)(?:lipbnn_)?(\w+):", done.stdout + done.stderr, re.MULTILINE))


@pytest.mark.parametrize("prefix", ["", "sub/"])
@pytest.mark.parametrize("config", ["", "config"])
def test_each_workflow_reruns_what_it_should(config, prefix):
    options = f"    config: {config}\n" * bool(config) + f"    prefix: {prefix!r}" * bool(prefix)
    Path("Snakefile").write_text(HOST.format(options=options, metrics=f"{prefix}results/s/metrics.csv"))
    assert rules("--config", "study=s.yaml") == {"data", "fitness", "passed", "train", "attack", "collect", "summary"}
    assert Path("results").exists() != bool(prefix)
    assert rules("--config", "study=s.yaml", "lines=2") == {"summary"}
    header, _ = Path("summary.txt").read_text().splitlines()
    assert header.startswith("experiment,")

    if config and prefix:
        Path("s.yaml").write_text(STUDY.replace("attacks: []", "attacks: {method: fgsm}"))
        assert rules("-n", "--config", "study=s.yaml") == {"fitness", "passed", "attack", "collect", "summary"}
        Path("own.py").write_text(MODEL + "EDITED = True\n")
        assert "train" in rules("-n", "--config", "study=s.yaml")
