"""The wheel carries the whole workflow, and runs away from the checkout."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from lipbnn.shipped import ROOT

FOLDERS = ("envs", "notebooks", "profiles", "results/reference", "rules", "scripts", "studies")


def files(folder):
    found = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {path for path in found if not any(part.startswith((".", "__pycache__")) for part in path.parts)}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "site packagés")
    return folder / "site packagés"


def test_the_wheel_has_the_library_and_the_workflow_and_no_more(site):
    shipped = [Path("Snakefile"), Path("config.yaml")]
    shipped += [folder / file for folder in map(Path, FOLDERS) for file in files(ROOT / folder)]
    assert files(site / "lipbnn") == files(ROOT / "src" / "lipbnn") | {"_shipped" / file for file in shipped}
    assert {path.name.partition("-")[0] for path in site.iterdir()} == {"lipbnn", "snakemake_logger_plugin_lipbnn"}


def test_a_dry_run_needs_no_checkout_and_leaves_the_installation_alone(site, tmp_path):
    before = sorted(site.rglob("*"))
    result = subprocess.run(
        [sys.executable, "-B", "-m", "lipbnn.cli", "run", "-n", "--printshellcmds"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(site)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert "results/demo/report.html" in result.stdout
    assert str(site / "lipbnn" / "_shipped" / "scripts" / "train.py") in result.stdout
    assert str(ROOT / "scripts") not in result.stdout
    assert sorted(site.rglob("*")) == before
