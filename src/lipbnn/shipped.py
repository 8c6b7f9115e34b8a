"""Where the workflow's own files lie: at the top of a checkout, or inside an installed package."""

import json
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent

ROOT = _PACKAGE / "_shipped" if (_PACKAGE / "_shipped").is_dir() else _PACKAGE.parents[1]
"""Holds the `PARTS` and results/reference/."""
PARTS = ("Snakefile", "config.yaml", "envs", "notebooks", "profiles", "rules", "scripts", "studies")


def reference_metrics(study: str, experiments: Collection[str]) -> Path:
    """Of the study's own reference, or else of one that has all of its experiments. The file may not exist."""
    references = ROOT / "results" / "reference"
    if not (references / study).exists():
        for file in sorted(references.glob("[!.]*/study.json")):
            with suppress(OSError, ValueError, KeyError):  # A damaged reference must not stop another study.
                if set(experiments) <= set(json.loads(file.read_bytes())["experiments"]):
                    return file.with_name("metrics.csv")
    return references / study / "metrics.csv"
