import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lipbnn.data.prepare import prepare
from lipbnn.data.prepared import Dataset, describe_dataset, read_dataset, select
from lipbnn.data.shuffle import stratified_split
from lipbnn.data.sources import Extent, extent, identify
from lipbnn.errors import LipbnnError
from lipbnn.settings.data import DataSettings, Reading

IMAGES = np.arange(40 * 6, dtype=np.uint8).reshape(40, 2, 3)
NUMBERED = Dataset(IMAGES[:30, None], np.arange(30), IMAGES[30:, None], np.arange(30, 40), ())


@pytest.fixture
def folder(tmp_path):
    np.savez(tmp_path / "toy é.npz", x_train=IMAGES, y_train=np.arange(40) % 2)
    return tmp_path


def prepared(folder, name="prepared", **reading):
    prepare(identify("toy é.npz", folder, Reading(**reading)), folder / name, None, folder)
    return folder / name


@pytest.mark.parametrize("spelling", ["FashionMNIST", "fashion_mnist", "Fashion-MNIST"])
def test_built_in_names_forgive_spelling(tmp_path, spelling):
    assert identify(spelling, tmp_path, Reading()).name == "fashion-mnist"


@pytest.mark.parametrize(("name", "advice"), [("mnsit", "Did you mean 'mnist'"), ("a.npz", "relative to the study")])
def test_an_unknown_data_set(tmp_path, name, advice):
    with pytest.raises(LipbnnError, match=advice):
        identify(name, tmp_path, Reading())


def test_identity_follows_content_and_reading_but_not_place_or_subset(folder):
    first = identify("toy é.npz", folder, Reading()).digest
    (folder / "toy é.npz").rename(folder / "moved.npz")
    assert identify("moved.npz", folder, DataSettings(train_size=5)).digest == first
    assert identify("moved.npz", folder, Reading(split_seed=1)).digest != first
    np.savez(folder / "moved.npz", x_train=IMAGES + 1, y_train=np.arange(40) % 2)
    assert identify("moved.npz", folder, Reading()).digest != first


def test_the_split_is_seeded_recorded_and_known_in_advance(folder):
    path = prepared(folder, split_seed=3, test_fraction=0.25)
    assert path.read_bytes() == prepared(folder, "again", split_seed=3, test_fraction=0.25).read_bytes()
    assert describe_dataset(path)["split_seed"] == 3
    assert extent(identify("toy é.npz", folder, Reading(test_fraction=0.25))) == Extent(30, 10, (1, 2, 3))
    dataset, other = read_dataset(path), read_dataset(prepared(folder, "other", test_fraction=0.25))
    assert np.bincount(dataset.y_test).tolist() == [5, 5]
    assert sorted(np.concatenate([dataset.x_train, dataset.x_test]).ravel()) == list(range(240))
    assert not np.array_equal(dataset.x_test, other.x_test)


@pytest.mark.parametrize("damage", [lambda whole: whole[:-9], lambda whole: whole[:-1] + b"\xff"])
def test_a_damaged_prepared_file_is_named(folder, damage):
    path = prepared(folder)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(LipbnnError, match="prepared is damaged"):
        read_dataset(path)


def test_subsets_are_nested_and_validation_images_are_not_trained_on():
    small, large = (select(NUMBERED, DataSettings(train_size=size, test_size=size)) for size in (4, 8))
    assert small.y_train.tolist() == large.y_train[:4].tolist() != [0, 1, 2, 3]
    assert small.y_test.tolist() == large.y_test[:4].tolist()
    assert np.array_equal(large.x_train[:, 0], IMAGES[large.y_train])
    held = select(NUMBERED, DataSettings(validation_size=7))
    assert len(held.y_test) == 7
    assert sorted([*held.y_train, *held.y_test]) == list(range(30))


@pytest.mark.parametrize("sizes", [{"train_size": 31}, {"test_size": 11}, {"validation_size": 30}])
def test_a_subset_cannot_be_larger_than_the_data(sizes):
    with pytest.raises(LipbnnError, match=next(iter(sizes))):
        select(NUMBERED, DataSettings(**sizes))


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.integers(2, 60), min_size=2, max_size=5), st.floats(0.05, 0.45), st.integers(0, 9))
def test_each_class_gives_its_share_and_keeps_a_training_image(counts, fraction, seed):
    labels = np.repeat(np.arange(len(counts)), counts)
    tested = np.bincount(labels[stratified_split(labels, fraction, seed)], minlength=len(counts))
    assert tested.sum() == max(1, round(fraction * len(labels)))
    assert (np.abs(tested - fraction * np.array(counts)) <= 2).all()
    assert (tested < counts).all()
