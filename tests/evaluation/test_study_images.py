"""`lipbnn.load_test_images`, against the images that a study's jobs stored beside their results."""

import json
import shutil
import tarfile
from base64 import b64decode

import pandas as pd
import pytest
import torch

import lipbnn
from lipbnn.evaluation.job import load_subject
from lipbnn.shipped import ROOT


@pytest.fixture
def study(tmp_path):
    with tarfile.open(ROOT / "tests/workflow/stored-by-73c4628.tar.xz") as archive:
        archive.extractall(tmp_path, filter="fully_trusted")
    return tmp_path / "results/old"


def test_they_are_the_images_that_the_study_attacked(study):
    images, labels = lipbnn.load_test_images(str(study))
    example = lipbnn.read_results(study).examples[0]
    assert (list(images.shape), images.dtype, labels.tolist()) == (example["shape"], torch.float32, example["label"])
    assert (255 * images).round().flatten().tolist() == list(b64decode(example["clean"]))


@pytest.mark.parametrize("data", [{}, {"subset_seed": 5}, {"validation_size": 3}])
def test_a_run_with_other_images_must_be_named(study, data):
    run = lipbnn.read_results(study).metrics["run"][0]
    folder, rows = study.parent / "runs" / run, pd.read_csv(study / "metrics.csv")
    rows.assign(images=rows["images"].where(rows["run"] != run, 2)).to_csv(study / "metrics.csv", index=False)
    for file in (study / "study.json", folder / "settings.json"):
        content = json.loads(file.read_text())
        (content.get("run") or content["runs"][run])["data"].update(data)
        file.write_text(json.dumps(content))
    subject = load_subject(folder, next(study.parent.glob("data/*.safetensors")), 2, torch.device("cpu"))
    torch.testing.assert_close(lipbnn.load_test_images(study, run), (subject.x_test, subject.y_test))
    with pytest.raises(lipbnn.LipbnnError, match="differ in their test images"):
        lipbnn.load_test_images(study)


def test_what_is_missing_is_named(study):
    shutil.rmtree(study.parent / "data")
    for arguments, message in [([study.parent], "no study.json"), ([study, "x"], "no run 'x'"), ([study], "run the")]:
        with pytest.raises(lipbnn.LipbnnError, match=message):
            lipbnn.load_test_images(*arguments)
