"""Outliers need neither labels nor a training part."""

import struct

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from lipbnn.data.extent import Extent
from lipbnn.data.prepare import prepare
from lipbnn.data.prepared import read_dataset
from lipbnn.data.sources import extent, identify
from lipbnn.errors import LipbnnError
from lipbnn.settings.data import DataSettings, Reading, Source
from lipbnn.study.planning import make_plan

X = np.random.default_rng(0).integers(0, 256, (6, 3, 3), np.uint8)
PIXELS = pd.DataFrame(X.reshape(6, 9)).add_prefix("pixel")


def save_images(folder, images=X):
    folder.mkdir(parents=True, exist_ok=True)
    for index, image in enumerate(images):
        Image.fromarray(image).save(folder / f"{index}.png")


FORMS = {
    "test.npz": lambda path: np.savez(path, x_test=X, y_test=np.arange(6) % 2),
    "unlabelled.npz": lambda path: np.savez(path, x_train=255 - X, x_test=X),
    "one-class.npz": lambda path: np.savez(path, x=X, y=np.zeros(6)),
    "unnamed.npz": lambda path: np.savez(path, X),
    "loose": save_images,
    "test-classes": lambda path: (save_images(path / "test/a", X[:3]), save_images(path / "test/b", X[3:])),
    "parts": lambda path: (save_images(path / "train", 255 - X), save_images(path / "test")),
    "header.csv": lambda path: PIXELS.to_csv(path, index=False),
    "bare.csv": lambda path: PIXELS.to_csv(path, index=False, header=False),
    "table": lambda path: (path.mkdir(), PIXELS.assign(label=3).to_csv(path / "test.csv", index=False)),
    "idx": lambda path: (
        path.mkdir(),
        (path / "t10k-images-idx3-ubyte").write_bytes(struct.pack(">4I", 0x803, *X.shape) + X.tobytes()),
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_test_images_alone_serve_as_outliers_but_not_for_training(tmp_path, name):
    FORMS[name](tmp_path / name)
    with pytest.raises(LipbnnError):
        identify(name, tmp_path, Reading())
    source = Source.model_validate_json(identify(name, tmp_path, Reading(), outliers=True).model_dump_json())
    assert extent(source) == Extent(0, 6, (1, 3, 3))
    prepare(source, tmp_path / "prepared", None, tmp_path)
    assert np.array_equal(read_dataset(tmp_path / "prepared").x_test[:, 0], X)
    assert len(read_dataset(tmp_path / "prepared", DataSettings(train_size=1, test_size=4)).x_test) == 4


def test_a_whole_data_set_is_the_same_source_as_outliers(tmp_path):
    np.savez(tmp_path / "d.npz", x=X, y=np.arange(6) % 2)
    assert identify("d.npz", tmp_path, Reading(), outliers=True) == identify("d.npz", tmp_path, Reading())


def test_a_study_takes_loose_images_as_outliers(tmp_path):
    np.savez(tmp_path / "d.npz", x=X, y=np.arange(6) % 2)
    save_images(tmp_path / "odd")
    (tmp_path / "study.yaml").write_text("experiments: {e: {dataset: d.npz, detection: {outliers: odd}}}")
    sources = make_plan(tmp_path / "study.yaml").sources.values()
    assert {source.name: extent(source).test for source in sources} == {"d": 1, "odd": 6}
