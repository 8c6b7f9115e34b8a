"""`lipbnn run`: check the study, run Snakemake in this process, and show the result."""

import os
import sys
from contextlib import chdir, nullcontext
from pathlib import Path
from tempfile import TemporaryFile

from snakemake.cli import args_to_api
from snakemake.logging import logger as snakemake_logger

from lipbnn import layout
from lipbnn.cli.lock import SnakemakeLock, exclusive
from lipbnn.cli.options import Invocation, read_options
from lipbnn.cli.progress import Watcher
from lipbnn.cli.signals import Stopper
from lipbnn.errors import LipbnnError
from lipbnn.files import read_json
from lipbnn.results.seals import check_whole
from lipbnn.study.plan import Plan
from lipbnn.workflow.config import read_config
from lipbnn.workflow.jobs import plan_study
from lipbnn.workflow.review import review
from lipbnn.workflow.warm import warm_starts


def run(words: list[str]) -> Path | None:
    """Returns the study's folder, unless only a part of the study was asked for, or a question."""
    invocation = read_options(words)
    folder = Path(invocation.arguments.directory or ".").absolute()
    if invocation.arguments.directory and (data_dir := os.environ.get("LIPBNN_DATA")):
        os.environ["LIPBNN_DATA"] = os.path.abspath(os.path.expanduser(data_dir))  # noqa: PTH100, PTH111
    os.environ.setdefault("CONDA_CHANNELS", "conda-forge")  # Or conda adds its default channels to those in envs/.
    folder.mkdir(parents=True, exist_ok=True)
    _find_a_cache(folder)
    with chdir(folder):
        config = read_config(invocation.config)
        plan = plan_study(config)
        if invocation.retrain:
            earlier = review(plan, config.results).earlier
            files = (str(layout.run_folder(config.results, run) / layout.POSTERIOR) for run in earlier)
            invocation.arguments.forcerun = {*(invocation.arguments.forcerun or ()), *files}

    if invocation.arguments.unlock:
        with exclusive(folder):
            SnakemakeLock(folder, invocation.is_local).clear()
        print(f"Unlocked {folder}", file=sys.stderr)
        return None
    if invocation.arguments.touch:
        with exclusive(folder):
            SnakemakeLock(folder, local=True).clear_if_stale()
    if not invocation.runs_jobs:
        # A query needs no lock, and still gets its answer while the study runs.
        snakemake_logger.addFilter(lambda record: not str(record.msg).startswith("Error: Directory cannot be locked"))
        if not _snakemake(invocation):
            raise LipbnnError  # Snakemake has said why.
        return None

    with exclusive(folder):
        _run_jobs(invocation, plan, folder)
        if invocation.is_partial:
            return None
        _show_result(study := folder / config.results / plan.name)
    return study


def _run_jobs(invocation: Invocation, plan: Plan, folder: Path) -> None:
    arguments = invocation.arguments
    lock = SnakemakeLock(folder, invocation.is_local)
    if lock.clear_if_stale():
        print("Cleared the lock of a command that was killed.", file=sys.stderr)
    print(
        f"{plan.title} ({'trial of ' * plan.trial}{plan.name}): {len(plan.runs)} run{'s' * (len(plan.runs) != 1)}",
        file=sys.stderr,
    )

    earlier_logs = _logs(folder)
    stopper = Stopper(invocation.is_local)

    def on_record() -> None:
        lock.sign()
        stopper.reclaim()

    watcher = Watcher(on_record, verbose=arguments.verbose or arguments.printshellcmds, retries=arguments.retries)
    # On a cluster or under conda, a job has another machine or another Python.
    in_this_python = invocation.is_local and not (arguments.software_deployment_method or arguments.use_conda)
    with warm_starts() if in_this_python else nullcontext(), stopper.listening(watcher.interrupt), watcher.watching():
        succeeded = _snakemake(invocation)
    if not succeeded:
        logs = "".join(f"\n  Snakemake's log: {log}" for log in _logs(folder) - earlier_logs)
        raise LipbnnError(watcher.verdict(folder) + logs)


def _snakemake(invocation: Invocation) -> bool:
    try:
        return bool(args_to_api(invocation.arguments, invocation.parser))
    except Exception as error:  # Snakemake logs what goes wrong in a workflow, but raises what is wrong with options.
        raise LipbnnError(str(error)) from error


def _find_a_cache(folder: Path) -> None:
    """Snakemake, matplotlib and Jupyter keep files under the home folder, which may be read-only."""
    for variable, usual in [("XDG_CACHE_HOME", "~/.cache"), ("XDG_DATA_HOME", "~/.local/share")]:
        try:
            place = Path(os.environ.get(variable) or usual).expanduser()
            place.mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=place).close()
        except (OSError, RuntimeError):
            os.environ[variable] = str(folder / ".snakemake" / "lipbnn" / variable.lower())


def _show_result(study: Path) -> None:
    from lipbnn.report.tables import main_table, verdict_lines

    check_whole(study)
    print(f"\n{main_table(study).rstrip()}\n", flush=True)
    for note in read_json(study / "provenance.json").get("notes", ()):
        print(f"Note on {note['about']}: {note['text']}\n", file=sys.stderr, flush=True)
    print(f"Report: {study / 'report.html'}")
    if verdicts := verdict_lines(study):
        print(f"\n{verdicts.rstrip()}")


def _logs(folder: Path) -> set[Path]:
    return set((folder / ".snakemake" / "log").glob("*.snakemake.log"))
