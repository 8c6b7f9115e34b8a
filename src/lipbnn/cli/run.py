"""`lipbnn run`: check the study, start Snakemake on the shipped workflow, and show the result."""

import os
import re
import subprocess
import sys
from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryFile

from lipbnn.cli.options import configured, entries
from lipbnn.cli.progress import follow
from lipbnn.errors import LipbnnError
from lipbnn.shipped import ROOT
from lipbnn.workflow import locks
from lipbnn.workflow.jobs import plan_study
from lipbnn.workflow.summary import LAUNCHED, heading, show_result

# With any of these, Snakemake answers a question or tidies up, and runs no job.
_QUERY = re.compile(
    r"-[fFkpq]*[nSDltz][fFkpq]*|--(dry|touch|lint|summary|detailed|print-comp|(d3)?dag|rulegraph|filegraph|archive"
    r"|containerize|generate|list|l[cip]+$|conda-c|(container-)?cleanup|delete|version).*"
)
_VERBOSE = re.compile(r"-[fFk]*p[fFk]*|--(verbose|printshellcmds|logger)(=.*)?")
_SAYS_CORES = re.compile(r"-[cj].*|--(cores|jobs)(=.*)?")
_SAYS_WHERE = re.compile(r"-e.*|--(executor|profile)(=.*)?")


def run(arguments: Namespace, words: list[str]) -> Path | None:
    """`words` go to Snakemake. Returns the study's folder, if that is finished and no question was asked."""
    folder = Path(arguments.directory or ".").absolute()
    folder.mkdir(parents=True, exist_ok=True)
    with configured(arguments) as config:
        if arguments.unlock:
            with locks.working_directory(unlock=True):
                print(f"Unlocked {folder}", file=sys.stderr)
            return None
        plan = plan_study(config)
    command = snakemake_command(arguments, words)
    environment = os.environ | _writable_caches(folder) | {LAUNCHED: "1"}
    if is_query(words):
        if subprocess.call(command, env=environment):
            raise LipbnnError  # Snakemake has said why.
        return None

    print(heading(plan), file=sys.stderr)
    earlier_logs = set(folder.glob(".snakemake/log/*.log"))
    verbose = any(map(_VERBOSE.fullmatch, words))
    if follow(command + ["--logger", "lipbnn"] * (not verbose), environment, verbose):
        for log in set(folder.glob(".snakemake/log/*.log")) - earlier_logs:
            print(f"  Snakemake's log: {log}", file=sys.stderr)
        raise LipbnnError
    study = folder / config.results / plan.name
    return study if show_result(study) else None


def is_query(words: list[str]) -> bool:
    return any(map(_QUERY.fullmatch, words))


def snakemake_command(arguments: Namespace, words: list[str]) -> list[str]:
    words = [part for word in words for part in (word.split("=", 1) if word.startswith("--profile=") else [word])]
    words = [
        _profile(word) if before == "--profile" else word for before, word in zip(["", *words], words, strict=False)
    ]
    if not (any(map(_SAYS_WHERE.fullmatch, words)) or "SNAKEMAKE_PROFILE" in os.environ):
        words += ["--cores", "all"] * (not any(map(_SAYS_CORES.fullmatch, words)))
    if "--report" in words and not is_query(words):
        words.append("--report-after-run")
    files = [str(Path(file).absolute()) for file in arguments.configfile]
    ours = {"--config": entries(arguments), "--configfile": files, "--directory": [arguments.directory or "."]}
    workflow = [f"--snakefile={ROOT / 'Snakefile'}", f"--workflow-profile={ROOT / 'profiles' / 'default'}"]
    options = [word for option, values in ours.items() if values for word in (option, *values)]
    return [sys.executable, "-P", "-m", "snakemake", *options, *workflow, *words]


def _profile(name: str) -> str:
    """The shipped one, unless the user has one of that name."""
    places = [".", f"{os.environ.get('XDG_CONFIG_HOME') or '~/.config'}/snakemake", "/etc/xdg/snakemake"]
    is_users = any(any(Path(place, name).expanduser().glob("*.yaml")) for place in places)
    return name if is_users or not (ROOT / "profiles" / name).is_dir() else str(ROOT / "profiles" / name)


def _writable_caches(folder: Path) -> dict[str, str]:
    """Snakemake, matplotlib and Jupyter keep files under the home folder, which may be read-only."""
    moved = {}
    for variable, usual in [("XDG_CACHE_HOME", "~/.cache"), ("XDG_DATA_HOME", "~/.local/share")]:
        try:
            place = Path(os.environ.get(variable) or usual).expanduser()
            place.mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=place).close()
        except (OSError, RuntimeError):
            moved[variable] = str(folder / locks.WORKING / variable.lower())
    return moved
