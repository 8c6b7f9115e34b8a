"""What happens once for each Snakemake command, around its jobs. `lipbnn run` adds only the progress bar."""

import atexit
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from snakemake.settings.types import RerunTrigger

from lipbnn import migrations
from lipbnn.errors import LipbnnError
from lipbnn.results.provenance import counted
from lipbnn.workflow import adoption, edits, locks, ownership, slurm
from lipbnn.workflow.failures import summarize_failures
from lipbnn.workflow.jobs import Jobs
from lipbnn.workflow.markers import restore_markers
from lipbnn.workflow.resources import Requests
from lipbnn.workflow.review import Review, review
from lipbnn.workflow.signals import Job, due_jobs, note_tried, send
from lipbnn.workflow.summary import LAUNCHED, show_result
from lipbnn.workflow.warm import warm_starts


@contextmanager
def exiting() -> Iterator[None]:
    """A fault ends the process, or Snakemake would add a traceback."""
    try:
        yield
    except (LipbnnError, OSError) as error:
        _say(f"Error: {error}")
        sys.exit(1)


class Command:
    def __init__(self, jobs: Jobs, workflow: Any) -> None:
        self._jobs, self._workflow, self._results = jobs, workflow, jobs.config.results
        self._started = time.time()
        self._held = ExitStack()
        atexit.register(self._held.close)

    @property
    def as_stored(self) -> bool:
        """Whether the user asked to ignore changes to code, by leaving `params` out of `--rerun-triggers`."""
        return RerunTrigger.PARAMS not in self._workflow.rerun_triggers

    @cached_property
    def signals(self) -> dict[Job, Path]:
        """For each job that is due, the input that says so. The results are looked at once, as the DAG is begun."""
        jobs, results, workflow = self._jobs, self._results, self._workflow
        if not workflow.is_main_process:
            return {}
        executes = workflow.executor_plugin is not None and not workflow.dryrun
        answer = None if self.as_stored or workflow.touch else jobs.config.earlier_runs
        with exiting():
            if executes:
                self._take_locks()
            study = ownership.check_folder(jobs)
            found = self._review(asks=answer == "ask")
            restore_markers(jobs.plan, results, {*found.kept, *found.runs})
            due = due_jobs(jobs, found, self.as_stored, is_forced=bool(workflow.dag_settings.forcerun))
            sent = send(due)
            if executes:
                migrations.record_made_from(found.kept, results)
                edits.settle(jobs.plan, results, found, answer)
                note_tried(jobs)
                is_outdated = bool(due.keys() - {"tables", "figures", "report", *jobs.sources})
                ownership.take_folder(jobs.folder, study, is_outdated)
        return sent

    def on_start(self) -> None:
        if self._workflow.non_local_exec:
            self._held.enter_context(slurm.noticing_lost_jobs())
            _say(Requests(self._jobs).longest())
        elif not (self._jobs.uses_conda or self._workflow.touch):
            self._held.enter_context(warm_starts())

    def on_success(self) -> None:
        if self._workflow.touch:
            adoption.accept_touched(self._jobs.plan, self._results, self._started)
        elif LAUNCHED not in os.environ:
            show_result(self._jobs.folder.absolute())

    def on_error(self) -> None:
        _say(summarize_failures(self._results / "logs", self._started))

    def _take_locks(self) -> None:
        workflow, plan = self._workflow, self._jobs.plan
        if not workflow.execution_settings.lock:
            self._held.enter_context(locks.working_directory(on_cluster=workflow.non_local_exec))
        self._held.enter_context(locks.announce(self._results))
        locks.claim(self._results, [plan.name, *plan.runs])

    def _review(self, asks: bool) -> Review:
        plan, results = self._jobs.plan, self._results
        if moved := adoption.follow_plugins(plan, results):
            _say(f"Kept {counted(moved, 'run')} whose plug-ins have moved, under new names.")
        found = review(plan, results, retrain=self._jobs.config.earlier_runs == "retrain")
        if asks:
            edits.check_unedited(plan, results, found)
        for remark in found.remarks(self.as_stored):
            _say(remark)
        return found


def _say(text: str) -> None:
    sys.stderr.write(f"{text}\n")  # In one piece, as the logger writes there too.
