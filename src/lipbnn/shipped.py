"""Where the workflow's own files lie: at the top of a checkout, or inside an installed package."""

import json
import subprocess
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent

ROOT = PACKAGE / "_shipped" if (PACKAGE / "_shipped").is_dir() else PACKAGE.parents[1]
"""Holds the `PARTS` and results/reference/."""
PARTS = ("Snakefile", "config.yaml", "envs", "notebooks", "profiles", "rules", "scripts", "studies")


def git(*words: str) -> str:
    """Ask the checkout. Without one this fails, even if lipbnn is installed inside a user's repository."""
    command = ["git", "--no-optional-locks", "--git-dir=.git", *words]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout.strip()


def own_files() -> set[Path]:
    """Of the packages and the `PARTS`. In a checkout, any other than code must be known to git."""
    places = [PACKAGE, PACKAGE.with_name("snakemake_logger_plugin_lipbnn"), *(ROOT / part for part in PARTS)]
    found = (file for place in places for file in (place, *place.rglob("*")) if file.is_file())
    files = {file for file in found if not (file.is_symlink() or file.suffix == ".pyc" or file.name.startswith("."))}
    if (ROOT / ".git").exists():
        tracked = {ROOT / name for name in git("ls-files", "-z").split("\0")}
        files = {file for file in files if file in tracked or (file.suffix == ".py" and file.is_relative_to(PACKAGE))}
    return {file for file in files if not file.is_relative_to(ROOT / "results")}


def reference_metrics(study: str, experiments: Collection[str]) -> Path:
    """Of the study's own reference, or else of one that has all of its experiments. The file may not exist."""
    references = ROOT / "results" / "reference"
    if not (references / study).exists():
        for file in sorted(references.glob("[!.]*/study.json")):
            with suppress(OSError, ValueError, KeyError):  # A damaged reference must not stop another study.
                if set(experiments) <= set(json.loads(file.read_bytes())["experiments"]):
                    return file.with_name("metrics.csv")
    return references / study / "metrics.csv"
