"""CPU time of a dry run and of aggregation, at 100 and at 1,000 runs: python benchmarks/scale.py"""

import resource
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from lipbnn import layout
from lipbnn.results.collect import collect
from lipbnn.shipped import ROOT
from lipbnn.study.planning import make_plan

SIZES = (100, 1000)
STUDY = """\
experiments:
  sweep:
    data: {{train_size: 100, test_size: 20}}
    training: {{epochs: 100}}
    prediction: {{samples: 2}}
    lipschitz: {{samples: 2}}
    grid: {grid}
"""


def measure() -> dict[str, float]:
    """Seconds, and `aggregation_growth`, which is 10 if aggregation is linear in the number of runs."""
    seconds = {}
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        _snakemake(_write_study("one", {"seed": [0]}), "evaluations", "--cores", "1")
        [trained] = Path("results/runs").iterdir()
        for runs in SIZES:
            grid = {"prior_variance": [0.01, 0.1, 2, 5, 10], "sebr_lambda": [0, 0.02], "seed": list(range(runs // 10))}
            study = _write_study(f"grid{runs}", grid)
            seconds[f"dry_run_{runs}"] = _snakemake(study, "--dry-run")
            seconds[f"aggregation_{runs}"] = _aggregate(study, trained)
    small, large = (seconds[f"aggregation_{runs}"] for runs in SIZES)
    return {**seconds, "aggregation_growth": large / small}


def _write_study(name: str, grid: dict[str, list]) -> str:
    Path(f"{name}.yaml").write_text(STUDY.format(grid=grid))
    return f"{name}.yaml"


def _snakemake(study: str, *options: str) -> float:
    command = [sys.executable, "-m", "snakemake", *options, "-s", str(ROOT / "Snakefile"), "--config", f"study={study}"]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    finished = subprocess.run(command, capture_output=True, text=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if finished.returncode:
        sys.exit(finished.stdout + finished.stderr)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def _aggregate(study: str, trained: Path) -> float:
    """Every run gets the files of the one that was trained: their numbers do not change the work."""
    plan, results = make_plan(study), Path("results")
    for run in plan.runs:
        folder = layout.run_folder(results, run)
        shutil.copytree(trained, folder, ignore=shutil.ignore_patterns(layout.POSTERIOR), dirs_exist_ok=True)
    started = time.process_time()
    collect(plan, results, {})
    return time.process_time() - started


def main() -> None:
    for name, value in measure().items():
        print(f"{name:20}{value:8.2f}")


if __name__ == "__main__":
    main()
