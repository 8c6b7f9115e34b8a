import pytest

from lipbnn.data.prepared import Dataset, write_dataset
from lipbnn.files import read_json
from lipbnn.inference import job
from lipbnn.inference.vi import loop
from lipbnn.layout import CHECKPOINT, HISTORY, POSTERIOR, SETTINGS
from lipbnn.settings.run import RunSettings

PLUGIN = """
from torch import nn

def net(shape, classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(16, 6), nn.BatchNorm1d(6), nn.Dropout(0.3), nn.Linear(6, classes))

def drift(layers, generator):
    mean, _, memory = layers[0]
    memory["average"] = 0.9 * memory.get("average", 0) + 0.1 * mean.detach()
    return (mean - memory["average"]).square().sum()
"""
BUILT_IN = {"model": {"widths": [6]}, "prior": "scale_mixture"}
OWN = {"model": "own.py:net", "penalty": "own.py:drift"}
RISING = {"training": {"epochs": 4, "batch_size": 20, "adversarial_method": "interval", "adversarial_epsilon": 0.1}}
RISING["training"]["adversarial_ramp"] = 0.9


@pytest.fixture
def train(blobs, tmp_path, monkeypatch):
    """Trains into a folder, and returns the bytes that it left. With `killed_after`, stops after that epoch."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text(PLUGIN)
    images, labels = (part.numpy() for part in blobs(41))
    training = {"epochs": 4, "batch_size": 20, "augment": True, "track_norms": True, "schedule": "cosine"}
    base = {"source": {"name": "blobs", "digest": "0"}, "sebr_lambda": 0.02, "training": training}
    write_dataset(
        tmp_path / "data", Dataset(images, labels, images, labels, ("a", "b", "c")), RunSettings(**base).source
    )
    epochs = loop.train

    def run(folder, settings=BUILT_IN, killed_after=None, code="", threads=1):
        def until_killed(*arguments, **keywords):
            for row in epochs(*arguments, **keywords):
                yield row
                if row["epoch"] == killed_after:
                    raise KeyboardInterrupt

        monkeypatch.setattr(loop, "train", until_killed)
        try:
            job.train_run(RunSettings(**base | settings), tmp_path / "data", tmp_path / folder, "cpu", threads, 0, code)
        except KeyboardInterrupt:
            return None
        return [(tmp_path / folder / name).read_bytes() for name in (POSTERIOR, HISTORY)]

    return run


@pytest.mark.parametrize("settings", [BUILT_IN, OWN, OWN | RISING])
def test_a_resumed_run_has_the_bytes_of_an_undisturbed_one(train, tmp_path, capsys, settings):
    train("cut", settings, killed_after=2)
    assert not (tmp_path / "cut" / POSTERIOR).exists()
    capsys.readouterr()
    resumed = train("cut", settings)
    assert capsys.readouterr().out.startswith("Resuming after epoch 2.\nepoch 3 ")
    assert resumed == train("whole", settings)
    assert not (tmp_path / "cut" / CHECKPOINT).exists()


def test_a_checkpoint_that_is_damaged_or_from_other_plugins_is_not_used(train, tmp_path, capsys):
    train("damaged", killed_after=2)
    checkpoint = tmp_path / "damaged" / CHECKPOINT
    checkpoint.write_bytes(checkpoint.read_bytes()[:-5])
    train("stale", killed_after=2, code="plugins=old")
    assert train("damaged") == train("stale") == train("whole")
    assert "Resuming" not in capsys.readouterr().out


def test_another_seed_gives_another_posterior(train):
    assert train("one")[0] != train("other", {**BUILT_IN, "seed": 1})[0]


def test_a_job_uses_the_threads_it_was_given(train, tmp_path):
    train("run", threads=2)
    assert read_json(tmp_path / "run" / SETTINGS)["environment"]["threads"] == 2
