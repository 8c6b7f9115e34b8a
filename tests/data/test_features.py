"""Tables of measurements, held against scikit-learn's scaler."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.preprocessing import MinMaxScaler

from lipbnn.data import own
from lipbnn.data.prepare import summarize
from lipbnn.data.shuffle import stratified_split
from lipbnn.errors import LipbnnError
from lipbnn.settings.data import Reading
from lipbnn.study.planning import make_plan

CANCER = load_breast_cancer(as_frame=True)
X, Y = CANCER.data.to_numpy(), CANCER.target.to_numpy()


@pytest.fixture
def folder(tmp_path):
    CANCER.frame.to_csv(tmp_path / "cancer.csv", index=False)
    np.savez(tmp_path / "cancer.npz", x=X, y=Y)
    return tmp_path


@pytest.mark.parametrize("file", ["cancer.csv", "cancer.npz"])
def test_each_feature_is_scaled_by_its_training_range(folder, file):
    dataset, test = own.load(folder / file, Reading(features=True)), stratified_split(Y, 0.2, 0)
    scaler = MinMaxScaler().fit(X[~test])
    unclipped = scaler.transform(X[test])
    assert dataset.features and dataset.x_train.shape == (455, 1, 1, 30)
    assert dataset.x_train[:, 0, 0] == pytest.approx(scaler.transform(X[~test]), abs=1e-6)
    assert dataset.x_test[:, 0, 0] == pytest.approx(unclipped.clip(0, 1), abs=1e-6)
    assert dataset.notes[0].startswith(f"{(np.abs(unclipped - 0.5) > 0.5 + 1e-9).sum()} of the 3,420 test values")


@pytest.mark.parametrize("file", ["cancer.csv", "cancer.npz"])
@pytest.mark.parametrize("reading", [{}, {"image_shape": (5, 6), "value_range": (0, 4254)}])
def test_features_are_not_taken_for_pixels(folder, file, reading):
    with pytest.raises(LipbnnError, match="`features: true`"):
        own.load(folder / file, Reading(**reading))


def test_a_regression_table_is_refused_at_planning(tmp_path):
    load_diabetes(as_frame=True).frame.to_csv(tmp_path / "diabetes.csv", index=False)
    (tmp_path / "study.yaml").write_text("experiments: {e: {dataset: diabetes.csv, data: {features: true}}}")
    with pytest.raises(LipbnnError, match=r"214 different labels.*classifies only"):
        make_plan(tmp_path / "study.yaml")


@pytest.mark.parametrize(
    ("labels", "is_doubted"),
    [
        (np.arange(3000) % 60 + 18, True),
        (np.repeat(np.arange(40), 90 // np.arange(1, 41)), True),
        (np.arange(15) % 13 * 7, True),
        (np.array([f"patient {number}" for number in range(30)] + ["patient 0"] * 20), True),
        (np.arange(500) % 100, False),
        (np.arange(60) % 12 * 5, False),
    ],
    ids=["ages", "counts", "few rows", "identifiers", "100 classes", "gaps"],
)
def test_labels_like_a_quantity_need_confirming(tmp_path, labels, is_doubted):
    np.savez(tmp_path / "d.npz", x=np.arange(len(labels))[:, None], y=labels)
    reading = {"features": True, "test_fraction": 0.1}
    if is_doubted:
        with pytest.raises(LipbnnError, match="`many_classes: true`"):
            own.survey(tmp_path / "d.npz", Reading(**reading))
    assert len(own.load(tmp_path / "d.npz", Reading(**reading, many_classes=is_doubted)).classes) == len(set(labels))


def test_a_few_whole_numbers_are_classes_and_are_said_to_be(tmp_path):
    (tmp_path / "wine.csv").write_text("acid,target\n" + "".join(f"{row},{row % 3 * 4 + 3}\n" for row in range(15)))
    summary = summarize(own.load(tmp_path / "wine.csv", Reading(features=True)))
    assert "3 classes" in summary and "3 (4), 7 (4), 11 (4)" in summary


def test_no_column_is_dropped_for_its_name_and_no_digit_for_its_size(tmp_path):
    for part in ("train", "test"):
        (tmp_path / f"{part}.csv").write_text("V1,V2,Time,class\n1.125,7,1700000001,a\n2.125,7,1700000002,b\n")
    dataset = own.load(tmp_path, Reading(features=True))
    assert dataset.x_test.reshape(2, 3).tolist() == [[0, 0, 0], [1, 0, 1]]
    assert [("constant" in note, note.rpartition(": ")[2]) for note in dataset.notes] == [(True, "'V2'.")]
    (tmp_path / "test.csv").write_text("V1,V3,Time,class\n1,7,1,a\n")
    with pytest.raises(LipbnnError, match="only one file has 'v2', 'v3'"):
        own.load(tmp_path, Reading(features=True))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("data: {features: true}, model: vgg16", "model: vgg16 has convolutions, but cancer is a table"),
        ("data: {features: true}, training: {augment: true}", "augment: shifts and mirrors images"),
        ("data: {features: true, value_range: [0, 9]}", "`value_range` is for pixels"),
    ],
)
def test_what_needs_pixels_is_refused_at_planning(folder, keys, message):
    (folder / "study.yaml").write_text(f"experiments: {{e: {{dataset: cancer.csv, {keys}}}}}")
    with pytest.raises(LipbnnError, match=message):
        make_plan(folder / "study.yaml")
