"""One study meets every fault in turn, on the real workflow, and must end with an undisturbed run's metrics.

The faults share a folder because each job costs seconds. Files in that folder tell the study's own penalty and
chapter when to stall or diverge, so no signal depends on timing.
"""

import gzip
import hashlib
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import nbformat
import numpy as np
import psutil
import pytest

STEPS = 12
STUDY = f"""
title: Faults
chapters: [chapter.ipynb]
experiments:
  tiny:
    dataset: mnist
    model: {{name: mlp, widths: [4]}}
    penalty: penalty.py:shrink
    training: {{epochs: {STEPS // 2}, batch_size: 10}}
    prediction: {{samples: 2}}
    attacks: [{{method: fgsm, epsilon: 0.1}}]
    lipschitz: false
    grid: {{sebr_lambda: [0, 0.5]}}
claims: [{{id: learns, words: It learns., tests: [{{metric: nll, each: sebr_lambda, below: 100}}]}}]
"""

PENALTY = """
import time
from pathlib import Path

def shrink(layers, generator):
    with open("steps", "a") as steps:
        steps.write("x")
    if Path("stall-training").exists() and Path("steps").stat().st_size > 4:
        Path("stalled").touch()
        time.sleep(600)
    return sum(layer.mean.square().sum() for layer in layers) * (float("nan") if Path("diverge").exists() else 1)
"""

CHAPTER = """
import time
from pathlib import Path

if Path("stall-report").exists():
    Path("stalled").touch()
    time.sleep(600)
"""

# Every Python process of the test takes the mirror's few images for MNIST.
SMALL_MNIST = """
from dataclasses import replace
from lipbnn.data.catalogue import BUILT_IN, Extent
BUILT_IN["mnist"] = replace(BUILT_IN["mnist"], extent=Extent(20, 20, (1, 4, 4)), checksums={checksums}, mirrors=())
"""


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.astype(np.uint8).tobytes()


@pytest.fixture
def environment(tmp_path):
    """With a mirror on loopback, which stalls half-way while the file `stall-download` exists."""
    random, files, over = np.random.default_rng(0), {}, threading.Event()
    for part in ("train", "t10k"):
        files[f"{part}-images-idx3-ubyte"] = idx(random.integers(256, size=(20, 4, 4)))
        files[f"{part}-labels-idx1-ubyte"] = idx(np.arange(20) % 10)
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    (tmp_path / "sitecustomize.py").write_text(SMALL_MNIST.format(checksums=checksums))

    class Mirror(BaseHTTPRequestHandler):
        def do_GET(self):
            content = gzip.compress(files[Path(self.path).stem])
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content[:20])
            if switch := next(tmp_path.glob("*/stall-download"), None):
                switch.with_name("stalled").touch()
                over.wait()
            else:
                self.wfile.write(content[20:])

    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        mirror = f"http://127.0.0.1:{server.server_port}"
        path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
        ours = {"LIPBNN_MIRRORS": mirror, "LIPBNN_DATA": "", "PYTHONPATH": path, "no_proxy": "127.0.0.1"}
        yield {**os.environ, **ours}
        over.set()
        server.shutdown()


class Folder:
    """A folder with the study, in which the same command is given again and again."""

    def __init__(self, path, environment):
        self.path, self.environment, self.started = path, environment, []
        self.study = path / "results" / "mon étude"
        path.mkdir()
        (path / "mon étude.yaml").write_text(STUDY)
        (path / "penalty.py").write_text(PENALTY)
        nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(CHAPTER)]), path / "chapter.ipynb")

    def start(self, *words):
        command = [sys.executable, "-m", "lipbnn.cli", "run", "mon étude.yaml", *words]
        process = subprocess.Popen(
            [*command, "--config", "checkpoint_seconds=0"],
            cwd=self.path,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        self.started.append(process)
        return process

    def run(self, *words, status=0):
        return self.finish(self.start(*words), status)

    def finish(self, process, status):
        output = process.communicate(timeout=500)[0]
        assert process.returncode == status, output
        assert "Traceback" not in output
        return output

    def stall(self, stage):
        switch, stalled = self.path / f"stall-{stage}", self.path / "stalled"
        switch.touch()
        process = self.start()
        while not stalled.exists():
            assert process.poll() is None, process.stdout.read()
            time.sleep(0.05)
        switch.unlink()
        stalled.unlink()
        return process

    def ctrl_c(self, process):
        os.killpg(process.pid, signal.SIGINT)
        output = self.finish(process, 130)
        assert "Interrupted" in output
        assert "Error" not in output
        return output

    def kill(self, process):
        os.killpg(process.pid, signal.SIGKILL)
        self.finish(process, -signal.SIGKILL)

    def steps(self):
        """The penalised steps of the last job. Training calls the penalty once more, before it starts."""
        count = (self.path / "steps").stat().st_size - 1
        (self.path / "steps").unlink()
        return count

    def penalised_run(self):
        return next(self.path.glob("results/runs/*/checkpoint.safetensors")).parent


@pytest.fixture
def folders(tmp_path, environment):
    made = [Folder(tmp_path / name, environment) for name in ("calm", "l'été & co")]
    yield made
    for process in (process for folder in made for process in folder.started if process.poll() is None):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def test_the_same_command_finishes_the_study_after_every_fault(folders):
    calm, folder = folders
    calm.run("collect")
    assert calm.steps() == STEPS

    stop_the_download(folder)
    stop_the_training_and_start_a_rival(folder)
    run = diverge(folder)
    fill_the_disk(folder, run)
    stop_the_report(folder)
    assert (folder.study / "metrics.csv").read_bytes() == (calm.study / "metrics.csv").read_bytes()

    weights = run / "posterior.safetensors"
    whole = weights.read_bytes()
    weights.write_bytes(whole[:-8])
    output = folder.run()
    assert f"{weights.relative_to(folder.path)} is cut off" in output
    assert weights.read_bytes() == whole
    assert (folder.study / "metrics.csv").read_bytes() == (calm.study / "metrics.csv").read_bytes()
    assert "Clean accuracy" in output
    assert "It learns." in output.split(f"Report: {folder.study / 'report.html'}\n")[1], "the verdicts come last"
    assert (folder.study / "report.html").exists()


def stop_the_download(folder):
    folder.kill(folder.stall("download"))
    assert "Cleared the lock" in folder.ctrl_c(folder.stall("download"))
    assert not list(folder.path.glob("results/downloads/*/*.gz"))


def stop_the_training_and_start_a_rival(folder):
    process = folder.stall("training")
    assert "Another command" in folder.run(status=1)
    assert process.poll() is None
    assert "Error" not in folder.run("-n")
    jobs = psutil.Process(process.pid).children(recursive=True)
    process.terminate()
    assert "Interrupted" in folder.finish(process, 143)
    while any(map(is_alive, jobs)):
        time.sleep(0.05)
    assert folder.steps() == 4

    process = folder.stall("training")
    jobs = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    process.wait()
    assert "Another command" in folder.run(status=1), "the launcher is dead, but its job is not"
    folder.kill(process)
    while any(map(is_alive, jobs)):
        time.sleep(0.05)
    assert folder.steps() == 4


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def diverge(folder):
    (folder.path / "diverge").touch()
    output = folder.run(status=1)
    (folder.path / "diverge").unlink()
    folder.steps()
    run = folder.penalised_run()
    assert output.count(f"Error: training {run.name}") == 1
    assert f"Log: results/logs/runs/{run.name}/train.log" in output
    assert len(output.splitlines()) < 15
    assert len(list(folder.path.glob("results/runs/*/evaluations/attack-*.json"))) == 1, "the other run finishes"
    assert not (folder.study / "metrics.csv").exists()
    return run


def fill_the_disk(folder, run):
    scratch = run / ".posterior.safetensors.partial"
    if Path("/dev/full").exists():
        scratch.symlink_to("/dev/full")
        output = folder.run(status=1)
        assert f"{run.name}/posterior.safetensors: No space left on device" in output
        assert not (run / "posterior.safetensors").exists()
        assert folder.steps() == STEPS - 4, "each of the two interruptions left one more epoch in the checkpoint"


def stop_the_report(folder):
    folder.kill(folder.stall("report"))
    folder.ctrl_c(folder.stall("report"))
    assert not (folder.study / "report.html").exists()
