"""What the terminal shows for the records that Snakemake logs when jobs fail where nobody can hear them."""

import logging
from pathlib import Path
from types import SimpleNamespace

import pytest
from snakemake_interface_logger_plugins.common import LogEvent

from lipbnn.cli.progress import show
from lipbnn.errors import LipbnnError
from lipbnn.workflow.failures import describe_failure
from snakemake_logger_plugin_lipbnn import LogHandler

TRAIN = {"jobid": 1, "rule_name": "train", "output": ["weights"], "log": ["train.log"]}
ATTACK = {"jobid": 2, "rule_name": "attack", "output": ["scores"], "log": ["attack.log"]}
FAILED_GROUP = [
    {"event": LogEvent.GROUP_ERROR, "job_error_info": [TRAIN, ATTACK], "aux_logs": ["slurm.log"]},
    *({"event": LogEvent.JOB_ERROR, "indent": True, **job} for job in (TRAIN, ATTACK)),
]


@pytest.fixture
def shown(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def log(*records):
        handler = LogHandler(None, None)
        for fields in records:
            handler.handle(logging.makeLogRecord({"levelno": logging.ERROR, **fields}))
        handler.close()
        show(capsys.readouterr().err.splitlines())
        return capsys.readouterr().err

    return log


def test_a_remote_cause_is_read_from_its_log_and_shown_once(shown):
    Path("attack.log").write_text(f"noise\n\n{describe_failure('attack', LipbnnError('[b]No.'), Path('attack.log'))}\n")
    assert shown(*FAILED_GROUP, *FAILED_GROUP).startswith("Error: attack: [b]No.\n  Log: attack.log\nError: 2 of the")


def test_a_cancelled_group_is_one_fault_and_a_retry_mends_it(shown):
    text = shown(*FAILED_GROUP, *({"event": LogEvent.JOB_FINISHED, "job_id": job} for job in (1, 2)))
    assert text.count("ended without a word") == 1 and "Log: slurm.log" in text
    assert "jobs failed" not in text


def test_progress_counts_only_the_jobs_that_will_run(shown):
    records = {"event": LogEvent.RUN_INFO, "stats": {"total": 2}}, {"event": LogEvent.PROGRESS, "done": 2, "total": 9}
    assert "2 of 2 jobs done" in shown(*records)


def test_a_killed_job_is_named(shown):
    assert "train for weights: It ended without a word" in shown(
        {"event": LogEvent.JOB_ERROR, "indent": False, **TRAIN}
    )


def test_an_executors_warning_is_shown(shown):
    assert shown({"levelno": logging.WARNING, "msg": "A job was preempted."}) == "A job was preempted.\n"


def test_snakemakes_own_fault_loses_its_traceback(shown, monkeypatch):
    fault = {"event": LogEvent.ERROR, "msg": "Traceback (most recent call last):\n  File a, line 1\nOSError: no\n"}
    assert shown(fault) == "Error: OSError: no\n"
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=0))
    assert "the disk is full" in shown(fault)
