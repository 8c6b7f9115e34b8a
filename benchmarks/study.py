"""The blaas study against a plain script on bayesian-torch layers, on two cores: python benchmarks/study.py

Our time includes Snakemake, preparing the data and the start of every job. The script starts once per core, and finds
the data prepared. Neither side writes a report or measures the Jacobian, which the paper does not.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CORES = 2
STUDY = "experiments: {blaas: {extends: blaas.blaas, lipschitz: {jacobian: false}}}"


def measure(seeds: int = 5) -> dict[str, float]:
    chosen = json.dumps([10 * (index + 1) for index in range(seeds)])
    with tempfile.TemporaryDirectory() as scratch:
        (study := Path(scratch, "timed.yaml")).write_text(STUDY)
        workflow = ["-m", "lipbnn.cli", "run", str(study), "evaluations", "--cores", str(CORES), "--directory", scratch]
        ours = _wall_seconds([[*workflow, "--config", f"seeds={chosen}", "device=cpu"]])
        gigabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
        script = [str(Path(__file__).with_name("baseline.py")), str(study), f"{scratch}/results", chosen]
        baseline = _wall_seconds([[*script, str(part), str(CORES)] for part in range(CORES)])
    return {"seconds": ours, "baseline_seconds": baseline, "speed_up": baseline / ours, "peak_gigabytes": gigabytes}


def _wall_seconds(commands: list[list[str]]) -> float:
    started = time.perf_counter()
    processes = [subprocess.Popen([sys.executable, *command], stdout=subprocess.DEVNULL) for command in commands]
    statuses = [process.wait() for process in processes]
    if any(statuses):
        sys.exit(f"{' '.join(commands[0])} failed.")
    return time.perf_counter() - started


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=5, help="how many of the study's five seeds to run")
    for name, value in measure(parser.parse_args().seeds).items():
        print(f"{name:<24}{value:8.2f}")
