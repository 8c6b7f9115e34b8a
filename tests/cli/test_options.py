"""Each command line is read back by Snakemake's own parser."""

from pathlib import Path
from unittest.mock import patch

import pytest
from snakemake.cli import parse_args, parse_config
from snakemake.utils import available_cpu_count

from lipbnn.cli.options import configured, read_run_options
from lipbnn.cli.run import is_query, snakemake_command
from lipbnn.shipped import ROOT
from lipbnn.workflow.config import read_config


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))


def handed_on(*words):
    command = snakemake_command(*read_run_options(list(words)))
    with patch("sys.argv", command[3:]):
        return parse_args(None)[1]


@pytest.mark.parametrize(
    ("words", "config", "targets"),
    [
        ([], {}, []),
        (["mine"], {"study": "mine"}, []),
        (["-n", "demo"], {"study": "demo"}, []),
        (["--cores", "1", "a.yaml", "evaluations"], {"study": "a.yaml"}, ["evaluations"]),
        (["-n", "evaluations"], {}, ["evaluations"]),
        (["-d", ".", "evaluations"], {}, ["evaluations"]),
        (["--trial", "mine", "--keep"], {"study": "mine", "trial": True, "earlier_runs": "keep"}, []),
        (["demo", "--touch", "evaluations"], {"study": "demo"}, ["evaluations"]),
        (["demo", "--config", "seeds=[10]", "threads=2"], {"study": "demo", "seeds": ["10"], "threads": 2}, []),
        (["--config", "study=blaas"], {"study": "blaas"}, []),
        (['[é]: "1" #.yaml'], {"study": '[é]: "1" #.yaml'}, []),
        (["2024"], {"study": "2024"}, []),
    ],
)
def test_the_study_is_told_from_targets_and_values(words, config, targets):
    given = handed_on(*words)
    assert (parse_config(given.config), list(given.targets)) == (config, targets)
    with configured(read_run_options(words)[0]) as ours:
        assert ours == read_config(config)


def test_config_overrides_a_config_file():
    Path("mine.yaml").write_text("threads: 2\ndevice: cuda\n")
    with configured(read_run_options(["--configfile", "mine.yaml", "--config", "device=cpu"])[0]) as config:
        assert (config.threads, config.device) == (2, "cpu")


def test_a_study_file_is_found_from_another_directory():
    Path("a.yaml").touch()
    assert parse_config(handed_on("a.yaml", "-d", "elsewhere").config)["study"] == str(Path.cwd() / "a.yaml")


@pytest.mark.parametrize(("words", "cores"), [([], available_cpu_count()), (["-c1"], 1), (["-j", "1"], None)])
def test_all_cores_unless_told(words, cores):
    assert handed_on(*words).cores == cores


def test_the_scheduler_wakes_once_a_minute_unless_the_user_has_a_limit(monkeypatch):
    def seconds(*words):
        return handed_on(*words).max_jobs_per_timespan.timespan

    Path("site").mkdir()
    Path("site/config.yaml").write_text("max-jobs-per-timespan: 3/2s\n")
    assert seconds() == seconds("--profile", "slurm") == 60
    assert seconds("--profile", "site") == seconds("--max-jobs-per-timespan", "3/2s") == 2
    monkeypatch.setenv("SNAKEMAKE_PROFILE", "site")
    assert seconds() == 2


@pytest.mark.parametrize("words", [["--profile", "slurm"], ["--profile=slurm"]])
def test_the_shipped_profile_yields_to_the_users(words):
    shipped = handed_on(*words)
    assert (shipped.profile, shipped.executor, shipped.cores) == ([str(ROOT / "profiles" / "slurm")], "slurm", None)
    Path("slurm").mkdir()
    Path("slurm/config.yaml").write_text("retries: 7\n")
    assert handed_on(*words).retries == 7


def test_a_question_is_told_from_work():
    assert all(is_query([word]) for word in ["-n", "-np", "--dry-run", "--dag", "--list-rules", "--delete-all-output"])
    assert not is_query(["-c1", "-F", "-p", "--report", "--latency-wait", "--default-resources", "--until", "lint"])
