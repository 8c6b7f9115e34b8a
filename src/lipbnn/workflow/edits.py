"""Telling an edit to lipbnn's training code, about which the user must decide, from an upgrade, which keeps runs."""

import subprocess
import tomllib
from contextlib import suppress
from functools import cache
from pathlib import Path

from lipbnn import layout
from lipbnn.errors import LipbnnError
from lipbnn.results.provenance import counted
from lipbnn.shipped import ROOT, git
from lipbnn.study.plan import Plan
from lipbnn.workflow import triggers
from lipbnn.workflow.review import Review

SEEN = ".code"
"""Under the results folder. Each line has a code that trained runs, and a release or code that they were used with."""


def check_unedited(plan: Plan, results: Path, found: Review) -> None:
    if not found.other_code or ROOT.name == "_shipped":
        return
    seen, (release, changed) = _seen(results), _checkout()
    edited = [
        name
        for name, code in found.other_code.items()
        if f"{code} {triggers.training_code(plan.runs[name])}" not in seen
        and (f"{code} {release}" in seen or changed & triggers.training_files(plan.runs[name]))
    ]
    if edited:
        raise LipbnnError(
            f"lipbnn's training code in {ROOT} has been edited since it trained {counted(len(edited), 'run')} of this "
            "study. Add --retrain to train them again, or --keep if the edit changes no weight. With plain snakemake, "
            "that is --config earlier_runs=retrain or earlier_runs=keep."
        )


def settle(plan: Plan, results: Path, found: Review, answer: str | None) -> None:
    """Remember the release that has the code of today, and the earlier code that is kept for it."""
    release = _checkout()[0]
    lines = {f"{triggers.training_code(run)} {release}" for run in plan.runs.values()}
    for name, code in found.other_code.items():
        if answer == "retrain":
            (layout.run_folder(results, name) / layout.CHECKPOINT).unlink(missing_ok=True)
        elif answer:
            lines |= {f"{code} {release}", f"{code} {triggers.training_code(plan.runs[name])}"}
    if new := lines - _seen(results):
        with (results / SEEN).open("a") as file:  # Other commands may add theirs meanwhile.
            file.write("".join(f"{line}\n" for line in sorted(new)))


def _seen(results: Path) -> set[str]:
    return set((results / SEEN).read_text().splitlines()) if (results / SEEN).exists() else set()


@cache
def _checkout() -> tuple[str, set[Path]]:
    """The release, which is the version and the last commit that a remote has, and the files that differ from it."""
    version, commit, changed = "", "", []
    with suppress(OSError):
        version = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["version"]
    with suppress(OSError, subprocess.CalledProcessError):
        own = git("rev-list", "--boundary", "HEAD", "--not", "--remotes").split()
        commit = next((line[1:] for line in own if line[0] == "-"), "") if own else git("rev-parse", "HEAD")
        changed = git("diff", "--name-only", commit or "HEAD", "--", "src").splitlines()
    return f"{version}@{commit}", {ROOT / name for name in changed}
