"""Users' .npz and IDX files, and what all formats share: axes, pixel values and labels."""

import gzip
import struct
import tracemalloc
from zipfile import ZipFile

import numpy as np
import pytest

from lipbnn.data import own
from lipbnn.data.extent import Extent
from lipbnn.data.shuffle import stratified_split
from lipbnn.errors import LipbnnError
from lipbnn.settings.data import Reading

X = np.random.default_rng(0).integers(0, 256, (9, 3, 5, 6), np.uint8)
Y = np.arange(9) % 3
LAST = X.transpose(0, 2, 3, 1)


@pytest.fixture
def load(tmp_path):
    def saved_and_loaded(x=X, y=Y, reading=None, **arrays):
        arrays = {"x_train": x[:6], "y_train": y[:6], "x_test": x[6:], "y_test": y[6:]} | arrays
        np.savez_compressed(tmp_path / "d.npz", **{name: array for name, array in arrays.items() if array is not None})
        dataset = own.load(tmp_path / "d.npz", Reading(**reading or {}))
        sizes = Extent(len(dataset.x_train), len(dataset.x_test), dataset.x_train.shape[1:])
        assert own.survey(tmp_path / "d.npz", Reading(**reading or {})).extent == sizes
        return dataset

    return saved_and_loaded


@pytest.mark.parametrize(
    ("x", "reading", "expected"),
    [
        (X, {}, X),
        (LAST, {}, X),
        (np.asfortranarray(LAST), {}, X),
        (X[:, 0], {}, X[:, :1]),
        (LAST[..., :1], {}, X[:, :1]),
        (X[..., :3], {"channels": "first"}, X[..., :3]),
        (LAST[:, :3], {"channels": "last"}, X[:, :, :3]),
        (X[:, 0, :, :5].reshape(9, 25), {}, X[:, :1, :, :5]),
        (X[:, 0].reshape(9, 30), {"image_shape": [5, 6]}, X[:, :1]),
        (X.reshape(9, 90), {"image_shape": [3, 5, 6], "channels": "first"}, X),
        (LAST.reshape(9, 90), {"image_shape": [3, 5, 6], "channels": "last"}, X),
        (X / 255, {}, X),
        (X.astype(np.float32) / 255, {}, X),
        (X.astype(">f4"), {}, X),
        (X.astype(np.int64), {}, X),
        (X / 127.5 - 1, {"value_range": [-1, 1]}, X),
        (X.astype(np.uint16) * 257, {"value_range": [0, 65535]}, X),
        (255 - X, {"value_range": [255, 0]}, X),
        (X > 99, {}, (X > 99) * 255),
    ],
)
def test_images_are_the_same_however_they_are_saved(load, x, reading, expected):
    dataset = load(x, reading=reading)
    assert dataset.x_train.dtype == np.uint8
    assert np.array_equal(np.concatenate([dataset.x_train, dataset.x_test]), expected)


def test_floats_between_the_steps_of_a_byte_are_not_rounded(load):
    dataset = load(X / 300)
    assert dataset.x_train.dtype == np.float32
    assert dataset.x_train == pytest.approx(X[:6] / 300)


@pytest.mark.parametrize(
    ("y", "listed", "classes"),
    [
        (Y[:, None], None, "0 1 2"),
        (Y + 1.0, None, "1 2 3"),
        (np.array([-1, 2, 10])[Y], None, "-1 2 10"),
        (np.array(["1", "2", "10"])[Y], None, "1 2 10"),
        (np.array([b"ant", b"Bee ", b"cat"])[Y], None, "ant Bee cat"),
        (Y, ["z", "y", "x"], "z y x"),
        (Y + 1, ["z", "y", "x"], "z y x"),
        (Y, ["z", "y", "x", "w"], "z y x w"),
        (np.array(["z", "y", "x"])[Y], ["z", "y", "x"], "z y x"),
    ],
)
def test_labels_are_the_same_however_they_are_saved(load, y, listed, classes):
    dataset = load(y=y, classes=listed)
    assert [*dataset.y_train, *dataset.y_test] == Y.tolist()
    assert dataset.classes == tuple(classes.split())


def test_arrays_may_have_other_usual_names(tmp_path):
    np.savez(tmp_path / "d.npz", X_train=X[:6], train_labels=Y[:6], test_images=X[6:], yTest=Y[6:], x_val=X)
    dataset = own.load(tmp_path / "d.npz", Reading())
    assert np.array_equal(dataset.x_test, X[6:])
    assert dataset.notes == ("These arrays are left out: x_val.",)


def test_floats_are_prepared_with_little_more_memory_than_they_take(tmp_path, monkeypatch):
    monkeypatch.setattr("lipbnn.data.shapes.BLOCK_VALUES", 2**14)
    images = np.random.default_rng(0).random((2000, 16, 16, 3), np.float32)
    np.savez(tmp_path / "d.npz", x=images, y=np.arange(2000) % 2)
    tracemalloc.start()
    dataset = own.load(tmp_path / "d.npz", Reading())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * images.nbytes
    test = stratified_split(np.arange(2000) % 2, 0.2, 0)
    assert np.array_equal(dataset.x_train, images[~test].transpose(0, 3, 1, 2))
    assert np.array_equal(dataset.x_test, images[test].transpose(0, 3, 1, 2))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"x": np.where(np.arange(9).reshape(9, 1, 1, 1) == 7, np.nan, X)}, "1 of the test images have NaN.*index 1"),
        ({"x": X / 100 - 1}, "range is unclear.*value_range"),
        ({"x": X / 2}, "range is unclear"),
        ({"x": X % 17}, "from 0 to 16, so their range is unclear"),
        ({"x": X.astype(int) % 101}, "range is unclear"),
        ({"x_test": X[6:] / 255}, "same scale"),
        ({"reading": {"value_range": [0, 1]}}, r"does not fit value_range \[0, 1\]"),
        ({"x": X.astype(str)}, "bytes or floats"),
        ({"x": X[..., :3]}, "which axis of 6×3×5×3 holds the channels"),
        ({"x": X.reshape(9, 90)}, "90 values.*image_shape"),
        ({"x": X.reshape(9, 90), "reading": {"image_shape": [3, 5, 6]}}, "order of the colours"),
        ({"x": X.reshape(9, 90), "reading": {"image_shape": [5, 6, 3]}}, r"Write it as \[3, 5, 6\]"),
        ({"x_test": X[6:, :, :4]}, "3×5×6, but the test images 3×4×6"),
        ({"x_test": X[:0], "y_test": Y[:0]}, "shape 0×3×5×6"),
        ({"y_test": None}, "no array y_test; the file has: x_train"),
        ({"x_test": None, "y_test": None, "test_data": X}, "no array x_test or y_test"),
        ({"x_test": None, "y_test": None, "reading": {"test_fraction": 0.7}}, "too few for test_fraction"),
        ({"y_train": Y}, "6 images, but y_train has the shape 9"),
        ({"y": np.eye(3)[Y]}, "argmax"),
        ({"y": Y / 2}, "0.5, which is no class"),
        ({"y": np.where(Y, Y, np.nan)}, "missing"),
        ({"y": Y * 0}, "two classes"),
        ({"y_test": Y[6:] + 1}, "'3' has test images but no training image"),
        ({"y": np.array(["cat", "Cat", "dog"])[Y]}, "'Cat' and 'cat' look like one class"),
        ({"y": np.array(["cat", "cat.", "dog"])[Y]}, "look like one class"),
        ({"y": Y % 2 + 1, "classes": ["a", "b", "c"]}, "more than one way"),
        ({"classes": ["0", "2", "1"]}, "more than one way"),
        ({"train_labels": Y[:6]}, "y_train and train_labels could each be y_train"),
        ({"x_test": None, "y_test": None, "x_val": X, "y_val": Y}, "x_val .*`random_split: true`"),
        ({"x_test": None, "y_test": None, "split": Y[:6]}, "`random_split: true`"),
        ({"x_train": None, "y_train": None, "images": X, "labels": Y}, "every test image is among the others"),
        ({"x": X.reshape(9, 90, 1)}, "flattened images.*`features: false`"),
        ({"classes": ["a", "b"]}, "`classes` has 2 names"),
        ({"y": Y.astype(object)}, "y_train holds Python objects.*pickle"),
        ({"classes": np.array(["a", "b", "c"], object)}, "classes holds Python objects"),
    ],
)
def test_what_is_wrong_or_unclear_is_named(load, given, message):
    with pytest.raises(LipbnnError, match=rf"d\.npz: .*{message}"):
        load(**given)


def test_too_much_data_is_refused_from_headers_with_nothing_behind_them(tmp_path):
    with ZipFile(tmp_path / "d.npz", "w") as archive:
        for name, shape in {"x_train": (10**6, 64, 64), "y_train": (10**6,)}.items():
            with archive.open(f"{name}.npy", "w") as file:
                np.lib.format.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": shape})
    (tmp_path / "images-idx3-ubyte").write_bytes(struct.pack(">4I", 0x803, 10**6, 64, 64))
    (tmp_path / "labels-idx1-ubyte").write_bytes(struct.pack(">2I", 0x801, 10**6))
    for path in (tmp_path / "d.npz", tmp_path):
        with pytest.raises(LipbnnError, match="1,000,000 images of 1×64×64 are more than the limit"):
            own.load(path, Reading())


@pytest.mark.parametrize(
    ("name", "message"),
    [("d.npz", "not a whole .npz"), ("d.pkl", "none of the forms"), ("images-idx3-ubyte", "Name the folder")],
)
def test_other_files(tmp_path, name, message):
    (tmp_path / name).write_bytes(b"PK\x03\x04 and no more")
    with pytest.raises(LipbnnError, match=message):
        own.load(tmp_path / name, Reading())


def write_idx(folder, part, x, y):
    folder.mkdir(exist_ok=True)
    images = struct.pack(">4I", 0xD03, *x.shape) + (x / 255).astype(">f4").tobytes()
    (folder / f"{part}-images-idx3-ubyte").write_bytes(images)
    (folder / f"{part}-images-idx3-ubyte.gz").write_bytes(gzip.compress(images))
    labels = struct.pack(">2I", 0x801, len(y)) + bytes(y.tolist())
    (folder / f"{part}-labels.idx1-ubyte.gz").write_bytes(gzip.compress(labels))


@pytest.mark.parametrize(("place", "test"), [(".", "t10k"), ("raw", "letters-test")])
def test_idx_files(tmp_path, place, test):
    write_idx(tmp_path / place, "train", X[:6, 0], Y[:6] + 1)
    assert own.survey(tmp_path, Reading()).extent == Extent(5, 1, (1, 5, 6))
    write_idx(tmp_path / place, test, X[6:, 0], Y[6:] + 1)
    dataset = own.load(tmp_path, Reading())
    assert np.array_equal(dataset.x_test, X[6:, :1])
    assert dataset.y_train.tolist() == Y[:6].tolist()


def test_a_cut_or_missing_idx_file_is_named(tmp_path):
    write_idx(tmp_path, "train", X[:, 0], Y)
    images = tmp_path / "train-images-idx3-ubyte"
    images.write_bytes(images.read_bytes()[:-8])
    with pytest.raises(LipbnnError, match="train-images-idx3-ubyte is not a whole IDX file"):
        own.load(tmp_path, Reading())
    (tmp_path / "train-labels.idx1-ubyte.gz").unlink()
    with pytest.raises(LipbnnError, match="one IDX file of training labels, but there are 0"):
        own.load(tmp_path, Reading())
