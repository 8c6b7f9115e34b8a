from pathlib import Path

import pytest
import yaml

from lipbnn.errors import LipbnnError
from lipbnn.shipped import ROOT
from lipbnn.workflow.config import Config, read_config


def test_the_shipped_file_has_every_key():
    assert set(yaml.safe_load((ROOT / "config.yaml").read_text())) == set(Config.model_fields)


def test_values_may_be_text():
    config = read_config({"study": 2024, "threads": "2", "checkpoint_seconds": "1e-1", "device": "CUDA:1"})
    assert (config.study, config.threads, config.checkpoint_seconds, config.device) == ("2024", 2, 0.1, "cuda:1")
    assert read_config({"seeds": 0, "datasets": "null", "sebr_lambdas": ["0"]}).overrides == {
        "seeds": 0,
        "sebr_lambdas": ["0"],
    }


def test_the_key_for_the_data_folder_beats_the_variable(monkeypatch):
    monkeypatch.setenv("LIPBNN_DATA", "from/variable")
    assert read_config({}).data_dir == Path("from/variable")
    assert read_config({"data_dir": "~/key"}).data_dir == Path.home() / "key"


@pytest.mark.parametrize("given", [["http://a/x", "https://me:secret@b"], "[http://a/x, https://me:secret@b]"])
def test_mirrors_are_listed_and_never_dumped(given):
    config = read_config({"mirrors": given})
    assert config.mirrors == ("http://a/x", "https://me:secret@b")
    assert "secret" not in config.model_dump_json()


def test_a_dumped_config_reads_back():
    config = read_config({"results_dir": "a b", "seeds": ["1"]})
    assert read_config(config.model_dump(mode="json")) == config


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"seed": 1}, "'seed' is no config key. Did you mean 'seeds'"),
        ({"threads": "0"}, "'threads' is '0', but it should be greater than or equal to 1"),
        ({"threads": "many"}, "'threads' is 'many', but it should be a valid integer.$"),
        ({"gpus": True}, "'gpus' is True, but it should be a number"),
        ({"device": "gpu"}, "should be auto, cpu, cuda or cuda:N"),
        ({"results_dir": "a{b}"}, "should have no braces"),
        ({"results_dir": None}, "should be the path of a folder"),
        ({"results_dir": f"{__file__}/results"}, "test_config.py is a file"),
        ({"mirrors": "example.org"}, "start with http://"),
        ({"study": ""}, "'study' is ''"),
    ],
)
def test_a_bad_key_or_value_is_named(given, message):
    with pytest.raises(LipbnnError, match=message):
        read_config(given)
