"""Where the workflow's own files lie: at the top of a checkout, or inside an installed package."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent

ROOT = _PACKAGE / "_shipped" if (_PACKAGE / "_shipped").is_dir() else _PACKAGE.parents[1]
"""Holds the Snakefile, rules/, scripts/, notebooks/, studies/, profiles/, envs/ and results/reference/."""
