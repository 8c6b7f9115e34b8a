import numpy as np
import pytest

from lipbnn.data.extent import Extent
from lipbnn.data.prepare import prepare
from lipbnn.data.prepared import describe_dataset, read_dataset
from lipbnn.data.sources import extent, identify
from lipbnn.data.standin import is_on_disk, stand_in
from lipbnn.settings.data import Reading


@pytest.mark.parametrize(("name", "shape", "classes"), [("mnist", (1, 28, 28), 10), ("cifar100", (3, 32, 32), 100)])
def test_a_stand_in_has_the_shape_and_classes_and_says_what_it_is(tmp_path, name, shape, classes):
    source = stand_in(name)
    assert source.digest != identify(name, tmp_path, Reading()).digest
    prepare(source, tmp_path / "file", None, tmp_path / "downloads")
    dataset = read_dataset(tmp_path / "file")
    assert extent(source) == Extent(len(dataset.x_train), len(dataset.x_test), shape)
    assert dataset.x_test.shape[1:] == shape
    assert len(np.unique(dataset.y_test)) == len(dataset.classes) == classes
    assert "random images" in describe_dataset(tmp_path / "file")["notes"][0]


def test_a_data_set_is_on_disk_once_all_its_files_are(tmp_path):
    data, downloads = tmp_path / "data", tmp_path / "downloads"
    (data / "cifar-10-batches-py").mkdir(parents=True)
    (downloads / "mnist").mkdir(parents=True)
    for file in ("train-images-idx3-ubyte", "train-labels-idx1-ubyte", "t10k-images-idx3-ubyte"):
        (data / file).touch()
    names = ("mnist-5k", "cifar10", "cifar100", "mnist")
    assert [is_on_disk(name, data, downloads) for name in names] == [True, True, False, False]
    (downloads / "mnist/t10k-labels-idx1-ubyte.gz").touch()
    assert is_on_disk("mnist", data, downloads)
