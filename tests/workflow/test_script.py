import os
import subprocess
import sys
import time

import pytest

from lipbnn.workflow.failures import summarize_failures
from lipbnn.workflow.jobs import python_command

SCRIPT = """\
import logging, os, sys
from lipbnn.errors import LipbnnError
from lipbnn.workflow.script import job, script_parser
with job("the job", script_parser("").parse_args()):
    {}
"""


def run_job(statement, *options):
    command = [sys.executable, "-c", SCRIPT.format(statement), *options]
    return subprocess.run(command, capture_output=True, text=True)


def test_output_goes_to_the_log_and_warnings_to_the_terminal_too(tmp_path):
    statement = "os.system('echo $OMP_NUM_THREADS $MKL_NUM_THREADS'); logging.getLogger('lipbnn.x').warning('Mind')"
    done = run_job(f"{statement}; print('last')", "--threads", "3", "--log", tmp_path / "new/job.log")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "Mind\n")
    first, warning, last = (tmp_path / "new/job.log").read_text().splitlines()
    assert (first, warning[-4:], last) == ("3 3", "Mind", "last")


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("raise LipbnnError('Mend this.\\n  Like so.')", "Mend this.\n  Like so."),
        ("raise RuntimeError('first\\n' + 'more\\n' * 50)", "RuntimeError: first"),
        ("raise MemoryError", "MemoryError"),
        ("sys.exit(0)", "SystemExit: 0"),
    ],
)
def test_a_failure_is_told_briefly_and_found_again_in_the_log(tmp_path, statement, cause):
    log, before = tmp_path / "job.log", time.time() - 5
    done = run_job(statement, "--log", log)
    assert done.returncode == 1
    assert done.stderr == f"Error: the job: {cause}\n  Log: {log}\n"
    assert summarize_failures(tmp_path, since=before) == done.stderr.rstrip()
    assert summarize_failures(tmp_path, since=before + 3600) == ""


def test_the_log_is_open_for_reading_as_a_shared_lock_on_nfs_needs(tmp_path):
    statement = "import fcntl; assert fcntl.fcntl(1, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDWR"
    assert run_job(statement, "--log", tmp_path / "job.log").returncode == 0


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")  # noqa: PTH110
def test_the_cause_is_told_when_the_log_cannot_be_written():
    done = run_job("raise LipbnnError('No space.')", "--log", "/dev/full")
    assert (done.returncode, done.stderr.splitlines()[0]) == (1, "Error: the job: No space.")


def test_under_conda_the_environments_python_sees_lipbnn_and_nothing_else_of_ours(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    python = tmp_path / "python"
    python.write_text('#!/bin/sh\nls "$PYTHONPATH"; ls "$PYTHONPATH/lipbnn/errors.py" > /dev/null && echo "$2"\n')
    python.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    output = subprocess.check_output([*python_command(conda=True), "train.py"], text=True)
    assert output.splitlines() == ["lipbnn", "train.py"]
