from pathlib import Path

import pytest
from snakemake.utils import available_cpu_count

from lipbnn.cli.options import read_options
from lipbnn.shipped import ROOT


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))


@pytest.mark.parametrize(
    ("words", "config", "targets"),
    [
        ([], {}, []),
        (["mine"], {"study": "mine"}, []),
        (["-n", "demo"], {"study": "demo"}, []),
        (["--cores", "1", "a.yaml", "evaluations"], {"study": "a.yaml"}, ["evaluations"]),
        (["-n", "evaluations"], {}, ["evaluations"]),
        (["demo", "--touch", "evaluations"], {"study": "demo"}, ["evaluations"]),
        (["demo", "--config", "seeds=[10]", "threads=2"], {"study": "demo", "seeds": ["10"], "threads": 2}, []),
        (["--config", "study=blaas"], {"study": "blaas"}, []),
        (['[é]: "1" #.yaml'], {"study": '[é]: "1" #.yaml'}, []),
        (["2024"], {"study": "2024"}, []),
    ],
)
def test_the_study_is_told_from_targets_and_values(words, config, targets):
    invocation = read_options(words)
    assert invocation.config == config
    assert list(invocation.arguments.targets) == targets
    assert invocation.is_partial == bool(targets)


def test_only_a_local_run_without_a_limit_of_its_own_has_no_rate_limit():
    def limit(*words):
        return read_options(list(words)).arguments.max_jobs_per_timespan

    assert limit() is None
    assert limit("--max-jobs-per-timespan", "3/1s").max_jobs == 3
    assert limit("--profile", "slurm") is not None


def test_config_overrides_a_config_file():
    Path("mine.yaml").write_text("threads: 2\ndevice: cuda\n")
    config = read_options(["--configfile", "mine.yaml", "--config", "device=cpu"]).config
    assert config == {"threads": 2, "device": "cpu"}


def test_a_study_file_is_found_from_another_directory():
    Path("a.yaml").touch()
    assert read_options(["a.yaml", "-d", "elsewhere"]).config["study"] == str(Path.cwd() / "a.yaml")


@pytest.mark.parametrize(("words", "cores"), [([], available_cpu_count()), (["-c1"], 1), (["-j", "1"], None)])
def test_all_cores_unless_told(words, cores):
    assert read_options(words).arguments.cores == cores


@pytest.mark.parametrize("words", [["--profile", "slurm"], ["--profile=slurm"]])
def test_the_shipped_profile_yields_to_the_users(words):
    shipped = read_options(words)
    assert shipped.arguments.profile == [str(ROOT / "profiles" / "slurm")]
    assert not shipped.is_local
    Path("slurm").mkdir()
    Path("slurm/config.yaml").write_text("retries: 7\n")
    assert read_options(words).arguments.retries == 7


def test_every_query_is_an_option_of_snakemakes():
    from lipbnn.cli.options import _QUERIES

    assert set(_QUERIES) <= set(vars(read_options([]).arguments))
    assert not read_options(["-n"]).runs_jobs
    assert read_options(["--report", "r.html"]).runs_jobs
