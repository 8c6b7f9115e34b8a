import hashlib
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from safetensors.numpy import save_file

from lipbnn.data import own
from lipbnn.data.extent import Extent
from lipbnn.data.prepare import prepare
from lipbnn.data.prepared import Dataset, describe_dataset, read_dataset, write_dataset
from lipbnn.data.shuffle import stratified_split
from lipbnn.data.sources import extent, identify
from lipbnn.errors import LipbnnError
from lipbnn.layout import POSTERIOR, data_file, run_folder
from lipbnn.settings.data import DataSettings, Reading, Source
from lipbnn.settings.run import RunSettings
from lipbnn.study.planning import make_plan
from lipbnn.workflow.review import review

IMAGES = np.arange(40 * 6, dtype=np.uint8).reshape(40, 2, 3)
NUMBERED = Dataset(IMAGES[:30, None], np.arange(30), IMAGES[30:, None], np.arange(30, 40), ())


@pytest.fixture
def folder(tmp_path):
    np.savez(tmp_path / "toy é.npz", x_train=IMAGES, y_train=np.arange(40) % 2)
    return tmp_path


@pytest.fixture
def select(tmp_path, monkeypatch):
    monkeypatch.setattr("lipbnn.data.prepared.BLOCK_VALUES", 7)
    write_dataset(tmp_path / "numbered", NUMBERED, Source(name="numbered", digest=""))
    return lambda settings: read_dataset(tmp_path / "numbered", settings)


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


@pytest.mark.parametrize(
    ("metadata", "lacks"),
    [
        (None, "lacks the metadata key `lipbnn`"),
        ({"lipbnn": "[]"}, "a JSON object"),
        ({"lipbnn": '{"format": 1}'}, "lacks `sha256`"),
        ({"lipbnn": '{"format": 1, "sha256": "", "train": 1}'}, "lacks shape, classes, test"),
    ],
)
def test_a_foreign_file_is_told_what_it_lacks(tmp_path, metadata, lacks):
    save_file({"x_train": IMAGES}, tmp_path / "mine", metadata)
    with pytest.raises(LipbnnError, match=lacks) as caught:
        read_dataset(tmp_path / "mine")
    assert "delete" not in str(caught.value).lower()


def test_what_was_understood_and_left_out_is_said_and_stored(folder, caplog):
    np.savez(folder / "toy é.npz", x_train=IMAGES, y_train=np.array(["ash", "oak"] * 20), weights=IMAGES)
    header = describe_dataset(prepared(folder))
    assert all(fact in header["summary"] for fact in ("32 training", "8 test", "1×2×3", "seed 0", "ash (16), oak (16)"))
    assert header["notes"] == ["These arrays are left out: weights."]
    assert caplog.messages == [f"toy é: {text}" for text in (header["summary"], *header["notes"])]
    assert (folder / "prepared").stat().st_mode == (folder / "toy é.npz").stat().st_mode


@pytest.mark.parametrize("while_it_is_read", [False, True])
def test_data_that_is_edited_after_planning_is_not_stored(folder, monkeypatch, while_it_is_read):
    source, load = identify("toy é.npz", folder, Reading()), own.load

    def edit():
        np.savez(folder / "toy é.npz", x_train=IMAGES + 1, y_train=np.arange(40) % 2)

    monkeypatch.setattr(own, "load", lambda *arguments: edit() or load(*arguments)) if while_it_is_read else edit()
    with pytest.raises(LipbnnError, match="was changed"):
        prepare(source, folder / "prepared", None, folder)
    assert not (folder / "prepared").exists()


@pytest.mark.parametrize(("orientation", "is_kept"), [(1, True), (3, False)])
def test_the_first_releases_digest_is_kept_unless_it_read_other_images(tmp_path, orientation, is_kept):
    exif, files = Image.Exif(), [f"{label}/{index}.png" for label in "ab" for index in range(3)]
    exif[274] = orientation
    for file, image in zip(files, IMAGES, strict=False):
        (tmp_path / file).parent.mkdir(exist_ok=True)
        Image.fromarray(image).save(tmp_path / file, exif=exif)
    identity = [[(file, hashlib.sha256((tmp_path / file).read_bytes()).hexdigest()) for file in files], {}]
    first = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16]
    assert (identify(".", tmp_path, Reading(features=False)).digest == first) == is_kept

    # A run that the first release stored under its digest is replaced, with the reason.
    (study := tmp_path / "study.yaml").write_text("experiments: {e: {dataset: ., seed: 1}}")
    (run,) = (plan := make_plan(str(study))).runs.values()
    results = tmp_path / ".results"
    assert not review(plan, results).reasons
    old = RunSettings(source={"name": run.source.name, "digest": first}, seed=1)
    (folder := run_folder(results, old.name)).mkdir(parents=True)
    (folder / POSTERIOR).touch()
    assert ["other images" in reason for reason in review(plan, results).reasons] == [True] * (not is_kept)


def test_a_file_that_is_newly_left_out_has_the_data_prepared_again_under_its_old_name(tmp_path):
    (tmp_path / "data").mkdir()
    rows = (",".join(map(str, [row % 2, *range(200, 209)])) for row in range(10))
    (tmp_path / "data/train.csv").write_text("\n".join(rows))
    (tmp_path / "study.yaml").write_text("experiments: {e: {dataset: data, data: {label_column: 1}}}")
    (source,) = make_plan(tmp_path / "study.yaml").sources.values()
    file = data_file(results := tmp_path / "results", source)
    prepare(Source.model_validate_json(source.model_dump_json()), file, None, tmp_path)
    assert review(make_plan(tmp_path / "study.yaml"), results).data == []
    (tmp_path / "data/more.csv").touch()
    assert review(make_plan(tmp_path / "study.yaml"), results).data == [file]


def test_subsets_are_nested_and_validation_images_are_not_trained_on(select):
    small, large = (select(DataSettings(train_size=size, test_size=size)) for size in (4, 8))
    assert small.y_train.tolist() == large.y_train[:4].tolist() != [0, 1, 2, 3]
    assert small.y_test.tolist() == large.y_test[:4].tolist()
    assert np.array_equal(large.x_train[:, 0], IMAGES[large.y_train])
    held = select(DataSettings(validation_size=7))
    assert len(held.y_test) == 7
    assert sorted([*held.y_train, *held.y_test]) == list(range(30))


@pytest.mark.parametrize("sizes", [{"train_size": 31}, {"test_size": 11}, {"validation_size": 30}])
def test_a_subset_cannot_be_larger_than_the_data(select, sizes):
    with pytest.raises(LipbnnError, match=next(iter(sizes))):
        select(DataSettings(**sizes))


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.integers(2, 60), min_size=2, max_size=5), st.floats(0.05, 0.45), st.integers(0, 9))
def test_each_class_gives_its_share_and_keeps_a_training_image(counts, fraction, seed):
    labels = np.repeat(np.arange(len(counts)), counts)
    tested = np.bincount(labels[stratified_split(labels, fraction, seed)], minlength=len(counts))
    assert tested.sum() == max(1, round(fraction * len(labels)))
    assert (np.abs(tested - fraction * np.array(counts)) <= 2).all()
    assert (tested < counts).all()
