import os
import select
import signal
import subprocess
import sys

import pytest

from lipbnn.workflow import warm

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has warm starts")

SCRIPT = """
import os, sys, time
from lipbnn.workflow.warm import hand_over
hand_over()
print("colorsys" in sys.modules, os.getcwd(), os.environ["WORD"], sys.argv[2], flush=True)
if sys.argv[1] == "sleep":
    time.sleep(60)
if sys.argv[1] == "die":
    os.kill(os.getpid(), 9)
os._exit(3)
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    monkeypatch.delenv(warm.OPT_OUT, raising=False)
    (tmp_path / "job.py").write_text(SCRIPT)

    def job(action="end"):
        command = [sys.executable, "job.py", action, "a b"]
        return subprocess.Popen(
            command, cwd=tmp_path, env=os.environ | {"WORD": "é"}, stdout=subprocess.PIPE, text=True
        )

    return job


@pytest.mark.parametrize(("action", "status"), [("end", 3), ("die", 128 + 9)])
def test_a_fork_has_the_jobs_surroundings_and_lends_it_its_status(start, tmp_path, action, status):
    with warm.warm_starts(("colorsys",)), start(action) as job:
        assert job.communicate()[0] == f"True {tmp_path} é a b\n"
    assert job.returncode == status
    assert warm.ADDRESS not in os.environ


def test_killing_the_job_kills_its_fork(start):
    with warm.warm_starts(("colorsys",)), start("sleep") as job:
        assert job.stdout.readline().startswith("True")
        job.send_signal(signal.SIGKILL)
        # The pipe closes only once the fork is gone too.
        assert select.select([job.stdout], [], [], 30)[0] and job.stdout.read() == ""


@pytest.mark.parametrize("opted_out", [False, True])
def test_without_a_working_server_a_job_does_the_work_itself(start, monkeypatch, opted_out):
    if opted_out:
        monkeypatch.setenv(warm.OPT_OUT, "1")
    with warm.warm_starts(("colorsys",) if opted_out else ("colorsys", "no_such_module")), start() as job:
        assert job.communicate()[0].startswith("False")
    assert job.returncode == 3
