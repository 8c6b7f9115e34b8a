import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import nbformat
import numpy as np
import pytest

from lipbnn.cli import main
from lipbnn.cli.options import configured
from lipbnn.results import seals
from lipbnn.workflow.bundle import software
from lipbnn.workflow.bundle.results import copy_results


@pytest.fixture
def verify(finish, monkeypatch, capsys):
    def run(arguments, words):
        with configured(arguments) as config:
            return finish(**config.model_dump())

    def check(folder, status):
        capsys.readouterr()
        assert main(["verify", str(folder)]) == status
        return "".join(capsys.readouterr())

    monkeypatch.setattr("lipbnn.cli.verify.run", run)
    return check


def test_a_bundle_reruns_in_a_new_place_and_notices_every_difference(own_study, finish, verify, tmp_path, monkeypatch):
    monkeypatch.setattr("lipbnn.workflow.bundle.writing.copy_without_data", copy_results)
    # From a folder beside the study's, so that the runs get other names in the bundle.
    (own_study / "beside").mkdir()
    monkeypatch.chdir(own_study / "beside")
    command = ["bundle", "../mine/own.yaml", "out", "--without-data", "--config", "seeds=[3,4]"]
    assert main(command) == 1 and not Path("out").exists()
    finish(study="../mine/own.yaml", seeds=["3", "4"])
    assert main(command) == 0
    assert main(command) == 1, "it replaces nothing"

    bundle = Path("out").rename(tmp_path / "l'été")
    monkeypatch.chdir(tmp_path)
    shutil.rmtree(own_study)
    files = {path.name for path in (bundle / "study").rglob("*") if not path.is_dir()}
    assert files == {"own.yaml", "claims.yaml", "method.py", "constants.py"}
    assert str(tmp_path) not in (text := (bundle / "study/own.yaml").read_text()) and "# Kept as typed." in text
    assert "PyYAML" in tomllib.loads((bundle / "software/pyproject.toml").read_text())["project"]["dependencies"]
    assert (bundle / "software/lipbnn/_shipped/rules/train.smk").exists()
    assert "\ntorch==" in (bundle / "constraints.txt").read_text()

    assert "far.npz is missing" in verify(bundle, 1)
    (place,) = json.loads((bundle / "bundle.json").read_text())["data_left_out"]
    Path("far.npz").rename(bundle / place)
    assert "So do all 1 verdicts" in verify(bundle, 0)

    original = bundle / "original"
    for name, old, new in [("metrics.csv", ",nll,", ",nll,9"), ("claims.csv", "holds", "fails")]:
        (original / name).write_text((original / name).read_text().replace(old, new))
    assert "metrics.csv was cut off or changed" in verify(bundle, 1)
    for stage in seals.STAGES:
        seals.seal(original, stage)
    said = verify(bundle, 1)
    assert said.count("tiny nll: ") == 2 and "was 'fails', and is now 'holds'" in said


def test_a_study_that_would_read_outside_its_bundle_is_refused(own_study, finish, capsys):
    study = Path("mine/own.yaml")
    study.write_text(study.read_text().replace("method.py", str(own_study / "mine/method.py")))
    finish(study=str(study), seeds=[1])
    assert main(["bundle", str(study), "out", "--config", "seeds=[1]"]) == 1
    assert f"would still read {own_study}/mine/" in capsys.readouterr().err
    assert {path.name for path in own_study.iterdir()} == {"mine", "results"}


def test_no_copy_of_the_data_and_no_notebooks_output_gets_in_by_a_side_door(own_study, finish, monkeypatch, capsys):
    monkeypatch.setattr("lipbnn.workflow.bundle.writing.copy_without_data", copy_results)
    data = (own_study.parent / "far.npz").read_bytes()
    for name in ("a/x.npz", "b/x.npz", "backup/x.bak", "checkout/studies/other.npz"):
        Path(name).parent.mkdir(parents=True)
        Path(name).write_bytes(data)
    tiny = "model: {name: mlp, widths: [2]}, training: {epochs: 1}, attacks: [], lipschitz: false"
    Path("s.yaml").write_text(f"experiments: {{a: {{dataset: a/x.npz, {tiny}}}, b: {{dataset: b/x.npz, {tiny}}}}}")
    finish(study="s.yaml")

    cell = nbformat.v4.new_code_cell("rows", outputs=[nbformat.v4.new_output("stream", text="a private row")])
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), "checkout/explore.ipynb")
    shutil.copy(software.ROOT / "config.yaml", "checkout")
    monkeypatch.setattr(software, "ROOT", own_study / "checkout")
    monkeypatch.setattr(software, "own_files", lambda: {*(own_study / "checkout").rglob("*.*")})

    command = ["bundle", "s.yaml", "out", "--without-data"]
    for folder in ("backup", "results/data"):
        assert main([*command, "--also", folder]) == 1 and f"{folder}/x" in capsys.readouterr().err
    assert main(command) == 0
    contents = [file.read_bytes() for file in Path("out").rglob("*") if file.is_file()]
    assert data not in contents and not any(b"a private row" in content for content in contents)
    assert Path("out/software/lipbnn/_shipped/explore.ipynb").exists()


PRIVATE = """
chapters: [look.ipynb]
experiments:
  e:
    dataset: patients.csv
    data: {features: false, value_range: [0, 255]}
    model: {name: mlp, widths: [2]}
    training: {epochs: 1}
    prediction: {samples: 2}
    attacks: {method: fgsm, per_image: true}
    lipschitz: false
"""
# Stands in for the Python that makes the bundle's environment. Its pip installs only the bundle's software, offline.
PYTHON = """#!/bin/sh
case "$2" in
venv) mkdir -p .venv/bin && cp "$0" .venv/bin/python ;;
pip) exec "{python}" -m pip install -q --no-deps --no-index --no-build-isolation --target .venv/site "$6" ;;
*) PYTHONPATH="$PWD/.venv/site" exec "{python}" "$@" ;;
esac
"""


def test_a_bundle_without_data_has_no_row_and_no_stray_file_and_its_own_script_reproduces_it(own_study, finish):
    rows = "".join(f"{101 + row},{row % 7},{250 - row},77,{row % 2}\n" for row in range(30))
    Path("patients.csv").write_text(f"a,b,c,d,label\n{rows}")
    Path("s.yaml").write_text(PRIVATE)
    cell = nbformat.v4.new_code_cell("print(open('patients.csv').read())")
    cell.outputs = [nbformat.v4.new_output("stream", text=rows)]
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), "look.ipynb")
    folder = finish(study="s.yaml")
    (folder / "notes.txt").write_text(rows)
    (folder / "figures/link.png").symlink_to(own_study / "patients.csv")
    shown = [example["clean"] for example in json.loads((folder / "examples.json").read_text())["examples"]]
    assert shown

    assert main(["bundle", "s.yaml", "with"]) == main(["bundle", "s.yaml", "out", "--without-data"]) == 0
    assert not [*Path("with").rglob("notes.txt"), *Path("with").rglob("link.png")]
    for file in (file for part in ("original", "study") for file in Path("out", part).rglob("*") if file.is_file()):
        for secret in ["102,1,249,77", *shown]:
            assert secret.encode() not in file.read_bytes(), file
    figures = json.loads(Path("out/original/figures/index.json").read_text())["items"]
    assert "examples" not in {figure["kind"] for figure in figures}
    assert len(Path("out/original/per_image.csv").read_text().splitlines()) == 1
    assert np.load("with/original/outcomes.npz").files and not np.load("out/original/outcomes.npz").files

    shutil.copy("patients.csv", "out/study")
    (python := Path("python").absolute()).write_text(PYTHON.format(python=sys.executable))
    python.chmod(0o755)
    environment = os.environ | {"PYTHON": str(python)}
    done = subprocess.run(["bash", "out/reproduce"], env=environment, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "/.venv/site/lipbnn/_shipped/Snakefile" in next(Path("out/study/.snakemake/log").iterdir()).read_text()
