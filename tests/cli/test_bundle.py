import json
import shutil
import tomllib
from contextlib import chdir
from pathlib import Path

import pytest

from lipbnn.cli import main
from lipbnn.cli.options import read_options
from lipbnn.results import seals


@pytest.fixture
def verify(finish, monkeypatch, capsys):
    def run(words):
        invocation = read_options(words)
        with chdir(invocation.arguments.directory):
            return finish(**invocation.config)

    def check(folder, status):
        capsys.readouterr()
        assert main(["verify", str(folder)]) == status
        return "".join(capsys.readouterr())

    monkeypatch.setattr("lipbnn.cli.verify.run", run)
    return check


def test_a_bundle_reruns_in_a_new_place_and_notices_every_difference(own_study, finish, verify, tmp_path, monkeypatch):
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
        seals.seal(original, stage, "")
    said = verify(bundle, 1)
    assert said.count("tiny nll: ") == 2 and "was 'fails', and is now 'holds'" in said


def test_a_study_that_would_read_outside_its_bundle_is_refused(own_study, finish, capsys):
    study = Path("mine/own.yaml")
    study.write_text(study.read_text().replace("method.py", str(own_study / "mine/method.py")))
    finish(study=str(study), seeds=[1])
    assert main(["bundle", str(study), "out", "--config", "seeds=[1]"]) == 1
    assert f"would still read {own_study}/mine/" in capsys.readouterr().err
    assert {path.name for path in own_study.iterdir()} == {"mine", "results"}
