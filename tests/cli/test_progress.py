"""What the terminal shows for the records that Snakemake logs when jobs fail where the launcher cannot hear them."""

import logging
from pathlib import Path
from types import SimpleNamespace

import pytest
from snakemake_interface_logger_plugins.common import LogEvent

from lipbnn.cli.progress import Watcher
from lipbnn.errors import LipbnnError
from lipbnn.workflow.failures import describe_failure

TRAIN = {"jobid": 1, "rule_name": "train", "output": ["weights"], "log": ["train.log"]}
ATTACK = {"jobid": 2, "rule_name": "attack", "output": ["scores"], "log": ["attack.log"]}


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def log(watcher, event, **fields):
    watcher.handle(logging.makeLogRecord({"event": event, "levelno": logging.ERROR, **fields}))


def fail_group(watcher):
    log(watcher, LogEvent.GROUP_ERROR, job_error_info=[TRAIN, ATTACK], aux_logs=["slurm.log"])
    for job in (TRAIN, ATTACK):
        log(watcher, LogEvent.JOB_ERROR, indent=True, **job)


def test_a_remote_cause_is_read_from_its_log_and_shown_once(capfd):
    Path("attack.log").write_text(f"noise\n\n{describe_failure('attack', LipbnnError('[b]No.'), Path('attack.log'))}\n")
    watcher = Watcher(lambda: None, verbose=False, retries=0)
    fail_group(watcher)
    fail_group(watcher)
    assert capfd.readouterr().err == "Error: attack: [b]No.\n  Log: attack.log\n"


def test_a_cancelled_group_is_one_fault_and_a_retry_mends_it(capfd):
    watcher = Watcher(lambda: None, verbose=False, retries=2)
    fail_group(watcher)
    shown = capfd.readouterr().err
    assert shown.count("ended without a word") == 1
    assert "Log: slurm.log" in shown
    assert "2 more tries" in shown
    assert watcher.failed == {1, 2}
    for job in (1, 2):
        log(watcher, LogEvent.JOB_FINISHED, job_id=job)
    assert not watcher.failed


def test_progress_counts_only_the_jobs_that_will_run(capfd):
    watcher = Watcher(lambda: None, verbose=False, retries=0)
    log(watcher, LogEvent.RUN_INFO, stats={"total": 2})
    log(watcher, LogEvent.PROGRESS, done=2, total=9)
    assert "2 of 2 jobs done" in capfd.readouterr().err


def test_a_killed_job_is_named(capfd):
    log(Watcher(lambda: None, verbose=False, retries=0), LogEvent.JOB_ERROR, indent=False, **TRAIN)
    assert "train for weights: It ended without a word" in capfd.readouterr().err


def test_snakemakes_own_fault_loses_its_traceback(tmp_path, monkeypatch):
    watcher = Watcher(lambda: None, verbose=False, retries=0)
    log(watcher, LogEvent.ERROR, msg="Traceback (most recent call last):\n  File a, line 1\nOSError: no\n")
    assert watcher.verdict(tmp_path) == "OSError: no"
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=0))
    assert watcher.verdict(tmp_path) == f"Cannot write in {tmp_path / '.snakemake'}: the disk is full."
