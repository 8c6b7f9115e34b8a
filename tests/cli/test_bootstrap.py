"""The set-up behind ./reproduce and ./check, with real venv and pip, on a stand-in project that needs no network."""

import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

from lipbnn.shipped import ROOT

PYPROJECT = """
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
"""

# Counts the installs, stalls while the file `stall` exists, and fails if `fail` does.
BACKEND = """
import os, time, zipfile

def build_editable(wheel_directory, config_settings=None, metadata_directory=None):
    with open("installs", "a") as installs:
        installs.write("x")
    while os.path.exists("stall"):
        time.sleep(0.05)
    assert not os.path.exists("fail")
    with zipfile.ZipFile(f"{wheel_directory}/lipbnn-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("lipbnn.pth", os.getcwd())
        wheel.writestr("lipbnn-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: lipbnn\\nVersion: 1\\n")
        wheel.writestr("lipbnn-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr("lipbnn-1.dist-info/RECORD", "")
    return "lipbnn-1-py3-none-any.whl"

build_wheel = build_editable
"""


@pytest.fixture
def project(tmp_path):
    root = tmp_path / "my checkout"
    (root / "envs").mkdir(parents=True)
    (root / "lipbnn").mkdir()
    shutil.copy(ROOT / "reproduce", root)
    shutil.copy(ROOT / "envs" / "bootstrap.py", root / "envs")
    (root / "envs" / "constraints.txt").write_text("")
    (root / "pyproject.toml").write_text(PYPROJECT)
    (root / "backend.py").write_text(BACKEND)
    (root / "lipbnn" / "__init__.py").write_text("")
    (root / "lipbnn" / "cli.py").write_text("import sys; print(sys.argv[1:], __file__)")
    return root


def reproduce(root, *words, **variables):
    environment = {key: value for key, value in os.environ.items() if key not in ("LIPBNN_VENV", "PYTHONPATH")}
    return subprocess.Popen(
        [root / "reproduce", *words],
        env={**environment, "PYTHON": sys.executable, "PIP_NO_INDEX": "1", **variables},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )


def finish(process, status=0):
    output = process.communicate(timeout=600)[0]
    assert process.returncode == status, output
    return output


def installs(root):
    return len((root / "installs").read_text()) if (root / "installs").exists() else 0


def stalled_install(root):
    (root / "stall").touch()
    before, process = installs(root), reproduce(root)
    while installs(root) == before:
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.05)
    return process


def test_set_up_survives_a_kill_a_rival_a_failed_update_and_a_move(project):
    killed = stalled_install(project)
    os.killpg(killed.pid, signal.SIGKILL)
    finish(killed, -signal.SIGKILL)
    debris = project / ".venv" / "half-written"
    debris.touch()

    first = stalled_install(project)
    second = reproduce(project, "my study.yaml", "-n")
    assert "Waiting" in second.stdout.readline()
    assert "Setting up" in first.stdout.readline()
    assert " s: finding and downloading" in first.stdout.readline()
    (project / "stall").unlink()
    finish(first)
    assert "['run', 'my study.yaml', '-n']" in finish(second)
    assert not debris.exists()
    assert installs(project) == 2

    kept = project / ".venv" / "kept"
    kept.touch()
    (project / "envs" / "constraints.txt").write_text("rich==15.0.0")
    (project / "fail").touch()
    assert "pip could not install" in finish(reproduce(project), 1)
    (project / "fail").unlink()
    assert "Updating" in finish(reproduce(project))
    assert "Updating" not in finish(reproduce(project))
    assert kept.exists()

    moved = project.rename(project.with_name("déplacé"))
    assert str(moved / "lipbnn" / "cli.py") in finish(reproduce(moved))


def test_an_active_environment_is_rebuilt_by_its_own_python(project):
    venv = project / ".venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (venv / "lipbnn-stamp").write_text("unfinished")
    assert "['run']" in finish(reproduce(project, PYTHON=str(venv / "bin" / "python")))


def test_ctrl_c_during_set_up_shows_no_traceback(project):
    python = project / ".venv" / "bin" / "python"
    python.parent.mkdir(parents=True)
    python.write_text("#!/bin/sh\nprintf x >> installs\nexec sleep 600\n")
    python.chmod(0o755)
    process = stalled_install(project)
    os.killpg(process.pid, signal.SIGINT)
    output = finish(process, -signal.SIGINT)
    assert "Interrupted" in output
    assert "Traceback" not in output
    assert (project / ".venv" / "lipbnn-stamp").read_text() == "unfinished"


def test_a_folder_of_the_users_is_never_changed(project, tmp_path):
    theirs = tmp_path / "theirs"
    (theirs / "bin").mkdir(parents=True)
    assert "neither empty nor" in finish(reproduce(project, LIPBNN_VENV=str(theirs)), 1)
    (theirs / "bin" / "python").symlink_to(shutil.which("echo"))
    assert "lacks lipbnn" in finish(reproduce(project, LIPBNN_VENV=str(theirs)), 1)
    (theirs / "bin" / "lipbnn").touch()
    assert "lipbnn.cli run blaas" in finish(reproduce(project, "blaas", LIPBNN_VENV=str(theirs)))
    assert {path.name for path in theirs.rglob("*")} == {"bin", "python", "lipbnn"}
    assert not (project / ".venv").exists()


def test_an_old_python_is_named(project, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.version_info = (3, 9, 2); sys.version = '3.9.2'")
    output = finish(reproduce(project, PYTHONPATH=str(tmp_path)), 1)
    assert "need Python 3.11 to 3.14" in output
    assert "is 3.9.2" in output
