import os
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from lipbnn.shipped import ROOT
from lipbnn.workflow import warm

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has warm starts")

SCRIPT = """
import os, sys, time
from lipbnn.workflow.warm import hand_over
hand_over()
print("colorsys" in sys.modules, os.getcwd(), os.environ["WORD"], sys.argv[2], flush=True)
if sys.argv[1] == "sleep":
    time.sleep(60)
if sys.argv[1] == "wait":
    os.system("echo started; exec sleep 60")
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


LAUNCHER = """
import os, signal, subprocess, sys
from lipbnn.workflow import warm
signal.signal(signal.SIGINT, signal.default_int_handler)
with warm.warm_starts(("colorsys",)):
    print(os.environ[warm.ADDRESS], flush=True)
    subprocess.run([sys.executable, "job.py", sys.argv[1], ""], env=os.environ | {"WORD": ""})
    sys.stdin.read()
"""


def launch(folder, action):
    command = [sys.executable, "-c", LAUNCHER, action]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    return subprocess.Popen(command, cwd=folder, text=True, start_new_session=True, **pipes)


def test_ctrl_c_ends_what_a_fork_has_started(start, tmp_path):
    with launch(tmp_path, "wait") as launcher:
        _, surroundings, started = (launcher.stdout.readline() for _ in range(3))
        assert surroundings.startswith("True") and started == "started\n"
        os.killpg(launcher.pid, signal.SIGINT)
        assert select.select([launcher.stdout], [], [], 30)[0] and launcher.stdout.read() == ""


def test_a_killed_launcher_leaves_no_socket_behind(start, tmp_path):
    with launch(tmp_path, "end") as launcher:
        address, surroundings = (launcher.stdout.readline() for _ in range(2))
        assert surroundings.startswith("True")
        launcher.kill()
    deadline = time.monotonic() + 30
    while Path(address).parent.exists():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_the_server_imports_the_kernels_and_nothing_that_a_fork_would_break():
    code = f"import os, sys, torch, {', '.join(warm.MODULES)}\n"
    code += "print(len(os.listdir('/proc/self/task')), torch.cuda.is_initialized(), sys.argv[1] in sys.modules)"
    environment = os.environ | dict.fromkeys(warm.THREAD_VARIABLES, "1")
    command = [sys.executable, "-c", code, warm.KERNELS]
    assert subprocess.check_output(command, env=environment, text=True) == "1 False True\n"


@pytest.mark.parametrize("script", ["train", "evaluate", "try_module"])
def test_a_job_loads_no_library_before_it_hands_over(script):
    command = [sys.executable, "-P", "-X", "importtime", ROOT / "scripts" / f"{script}.py", "--help"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    loaded = {line.rpartition("|")[2].strip() for line in lines}
    assert "lipbnn.workflow.warm" in loaded
    assert not loaded & {"pydantic", "numpy", "torch", "yaml"}


@pytest.mark.parametrize("opted_out", [False, True])
def test_without_a_working_server_a_job_does_the_work_itself(start, monkeypatch, opted_out):
    if opted_out:
        monkeypatch.setenv(warm.OPT_OUT, "1")
    with warm.warm_starts(("colorsys",) if opted_out else ("colorsys", "no_such_module")), start() as job:
        assert job.communicate()[0].startswith("False")
    assert job.returncode == 3
