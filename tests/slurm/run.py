"""Run a small study through the shipped Slurm profile, cancel a job on the way, and compare with a local run.

Needs root, slurm-wlm and munge, so pytest leaves it alone: python tests/slurm/run.py
"""

import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from node import ask, slurm_node, stop, wait_for

STUDY = """\
title: On a cluster
experiments:
  sweep:
    data: {train_size: 500, test_size: 50}
    training: {epochs: 300}
    prediction: {samples: 5}
    attacks: [{method: pgd_mean, steps: 2}]
    lipschitz: {samples: 5}
    grid: {seed: [1, 2]}
"""
RUN = [sys.executable, "-m", "lipbnn.cli", "run", "small.yaml", "--config", "device=cpu", "checkpoint_seconds=0.1"]
SLURM_LOGS = ".snakemake/slurm_logs/**/*.log"
POLL_OFTEN = ["--slurm-init-seconds-before-status-checks", "1", "--seconds-between-status-checks", "1"]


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
                submitted = run_on_cluster(cluster, environment)
            assert at_home.wait(600) == 0, "The local run failed."
        finally:
            stop(at_home)
        metrics = [(folder / "results/small/metrics.csv").read_text() for folder in (cluster, local)]
        assert "adversarial_accuracy" in metrics[0]
        assert metrics[0] == metrics[1], "The cluster's metrics differ from the local run's."
        assert (cluster / "results/small/report.html").exists()
    check_submissions(submitted)
    print(
        f"Slurm: {len(submitted)} jobs, one cancelled, the same metrics as locally. {time.monotonic() - started:.0f} s"
    )


def run_on_cluster(folder, environment):
    """Returns the state, CPUs, memory and minutes of every job, by the order of submission."""
    workflow = subprocess.Popen([*RUN, "--profile", "slurm", *POLL_OFTEN], cwd=folder, env=environment)

    def training():
        assert workflow.poll() is None, "The workflow ended before any training was seen."
        return next(folder.glob("results/runs/*/checkpoint.safetensors"), None)

    try:
        run = wait_for("a checkpoint", training, seconds=300).parent.name
        [job] = (log.stem for log in folder.glob(SLURM_LOGS) if run in log.read_text())
        ask(environment, "scancel", job)
        assert workflow.wait(600) == 0, "The workflow failed."
        assert "Resuming" in (folder / f"results/logs/runs/{run}/train.log").read_text()
    except BaseException:
        for log in folder.glob(SLURM_LOGS):
            print(f"{log}:\n{log.read_text()}", file=sys.stderr)
        raise
    finally:
        stop(workflow)
    jobs = ask(environment, "squeue", "-h", "--states=all", "--sort=i", "-o", "%T %c %m %l")
    print(*jobs, sep="\n")
    return [dict(zip(("state", "cpus", "memory", "time"), job.split(), strict=True)) for job in jobs]


def check_submissions(jobs):
    # One group per run, the second attempt, `collect`, and the group of the report. The data rule stays at home.
    assert sorted(job["state"] for job in jobs) == ["CANCELLED", *["COMPLETED"] * 4]
    cancelled = next(job for job in jobs if job["state"] == "CANCELLED")
    retried = jobs[2]
    assert cancelled["cpus"] == retried["cpus"] == "1"
    assert int(retried["memory"].rstrip("M")) == 2 * int(cancelled["memory"].rstrip("M"))
    assert retried["time"] != cancelled["time"]


if __name__ == "__main__":
    main()
