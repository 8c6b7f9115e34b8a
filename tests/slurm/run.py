"""Run a small study through the shipped Slurm profile, lose jobs on the way, and compare with a local run.

Needs root, slurm-wlm and munge, so pytest leaves it alone: python tests/slurm/run.py
"""

import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
from node import ask, slurm_node, stop, wait_for

STUDY = """\
title: On a cluster
experiments:
  sweep:
    data: {train_size: 500, test_size: 50}
    training: {epochs: 1000}
    prediction: {samples: 5}
    attacks: [{method: pgd_mean, steps: 2}]
    lipschitz: {samples: 5}
    grid: {seed: [1, 2]}
"""
RUN = [sys.executable, "-m", "lipbnn.cli", "run", "small.yaml", "--config", "device=cpu", "checkpoint_seconds=0.1"]
SLURM_LOGS = ".snakemake/slurm_logs/**/*.log"
POLL_OFTEN = ["--slurm-init-seconds-before-status-checks", "1", "--seconds-between-status-checks", "1"]
ON_SLURM = ["--profile", "slurm", *POLL_OFTEN, "--latency-wait", "3"]


def main():
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # So that the daemons are stopped then, too.
    started = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="slurm") as scratch:
        cluster, local = Path(scratch, "étude on a cluster"), Path(scratch, "local")
        for folder in (cluster, local):
            folder.mkdir()
            (folder / "small.yaml").write_text(STUDY)
        at_home = subprocess.Popen([*RUN, "--until", "collect", "--cores", "1"], cwd=local)
        try:
            with slurm_node(Path(scratch)) as environment:
                submitted = preempt_a_job(cluster, environment)
                ask_for_gpus(cluster, environment)
                forget_a_job(cluster, environment)
            assert at_home.wait(600) == 0, "The local run failed."
        finally:
            stop(at_home)
        metrics = [(folder / "results/small/metrics.csv").read_text() for folder in (cluster, local)]
        assert "adversarial_accuracy" in metrics[0]
        assert metrics[0] == metrics[1], "The cluster's metrics differ from the local run's."
        assert (cluster / "results/small/report.html").exists()
    check_submissions(submitted)
    print(f"Slurm: one job preempted, one forgotten, the same metrics as locally. {time.monotonic() - started:.0f} s")


@contextmanager
def training(folder, environment, *words):
    """Yield the workflow and a job that is held after a checkpoint. The block must end the job, and its run resume."""
    workflow = subprocess.Popen([*RUN, *ON_SLURM, *words], cwd=folder, env=environment)

    def checkpoint():
        assert workflow.poll() is None, "The workflow ended before any training was seen."
        return next(folder.glob("results/runs/*/checkpoint.safetensors"), None)

    try:
        run = wait_for("a checkpoint", checkpoint, seconds=300).parent.name
        hold_training(folder, run)
        [job] = (log.stem for log in folder.glob(SLURM_LOGS) if run in log.read_text())
        yield workflow, job
        assert workflow.wait(600) == 0, "The workflow failed."
        assert "Resuming" in (folder / f"results/logs/runs/{run}/train.log").read_text()
    except BaseException:
        for log in folder.glob(SLURM_LOGS):
            print(f"{log}:\n{log.read_text()}", file=sys.stderr)
        raise
    finally:
        stop(workflow)


def hold_training(folder, run):
    """Slurm takes seconds to end a job, in which so short a training would finish."""
    here = (found for found in psutil.process_iter(["cmdline", "cwd"]) if found.info["cwd"] == str(folder))
    [process] = (found for found in here if any(word.endswith("/train.py") for word in found.info["cmdline"] or ()))
    process.suspend()
    assert not (folder / f"results/runs/{run}/posterior.safetensors").exists(), "Training ended before it was held."


def preempt_a_job(folder, environment):
    """Returns the state, CPUs, memory and minutes of every job, by the order of submission."""
    with training(folder, environment, "--jobs", "1"):
        ask(environment, "sbatch", "--partition=urgent", "--cpus-per-task=2", "--output=/dev/null", "--wrap=true")
    jobs = ask(environment, "squeue", "-h", "--states=all", "--partition=main", "--sort=i", "-o", "%T %c %m %l")
    print(*jobs, sep="\n")
    return [dict(zip(("state", "cpus", "memory", "time"), job.split(), strict=True)) for job in jobs]


def ask_for_gpus(folder, environment):
    """The node has none, so Slurm's refusal shows what a group with every kind of evaluation was submitted as."""
    kinds = "detection: true, epistemic: true, timing: true, certificate: true"
    (folder / "cards.yaml").write_text(f"experiments: {{e: {{data: {{train_size: 100, test_size: 10}}, {kinds}}}}}")
    config = ["--config", "gpus=1", "gpu_partition=urgent"]
    command = [*RUN[:4], "cards.yaml", "evaluations", *ON_SLURM, "--retries", "0", "--verbose", *config]
    said = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300).stderr
    calls = [line for line in said.splitlines() if "sbatch --parsable" in line]
    assert calls and all("-p urgent" in call and "--gpus=1" in call for call in calls), said


def forget_a_job(folder, environment):
    """Slurm drops a finished job from its queue while Snakemake is not looking, as on a busy login node."""
    with Path(environment["SLURM_CONF"]).open("a") as configuration:
        configuration.write("MinJobAge=2\n")
    ask(environment, "scontrol", "reconfigure")
    with training(folder, environment, "evaluations", "--config", "seeds=[3]") as (workflow, job):
        [snakemake] = psutil.Process(workflow.pid).children()
        snakemake.suspend()
        try:
            ask(environment, "scancel", job)
            wait_for("Slurm to forget", lambda: not ask(environment, "squeue", "-h", "--states=all", "-j", job), 180)
        finally:
            snakemake.resume()


def check_submissions(jobs):
    # One group per run, the second attempt, `collect`, and the group of the report. The data rule stays at home.
    assert sorted(job["state"] for job in jobs) == [*["COMPLETED"] * 4, "PREEMPTED"]
    preempted, *later = jobs
    assert preempted["cpus"] == "1"
    assert 2 * int(preempted["memory"].rstrip("M")) in [int(job["memory"].rstrip("M")) for job in later[:2]]


if __name__ == "__main__":
    main()
