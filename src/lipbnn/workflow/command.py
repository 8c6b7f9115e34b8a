"""What happens once for each Snakemake command, around its jobs. `lipbnn run` adds only the progress bar."""

import atexit
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from snakemake.settings.types import RerunTrigger

from lipbnn import layout, migrations
from lipbnn.errors import LipbnnError
from lipbnn.origin import read_fingerprint
from lipbnn.results import seals
from lipbnn.results.provenance import counted
from lipbnn.study.reading.places import Place
from lipbnn.study.reading.reader import STUDIES, find_file
from lipbnn.workflow import adoption, edits, locks, slurm, triggers
from lipbnn.workflow.failures import summarize_failures
from lipbnn.workflow.fitness import family
from lipbnn.workflow.jobs import Jobs
from lipbnn.workflow.resources import Requests
from lipbnn.workflow.review import Review, outdated_stages, review
from lipbnn.workflow.stages import LAUNCHED, show_result
from lipbnn.workflow.warm import warm_starts

TRIED = layout.WORKING / "fingerprints.txt"
"""Those with which a command has started here. Snakemake can have recorded no others."""

Due = dict[str | Path, str]
"""Runs, data sets and stages by name, and evaluations by file. Each with its `fingerprint`, if only that differs."""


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
    def is_main(self) -> bool:
        return bool(self._workflow.is_main_process)

    @property
    def as_stored(self) -> bool:
        """Whether the user asked to ignore changes to code, by leaving `params` out of `--rerun-triggers`."""
        return RerunTrigger.PARAMS not in self._workflow.rerun_triggers

    def look(self) -> tuple[Due, set[str]]:
        """The stored results that contradict the plan, and `TRIED`. Called once, as Snakemake starts on its DAG."""
        jobs, results = self._jobs, self._results
        executes = self._workflow.executor_plugin is not None and not self._workflow.dryrun
        with exiting():
            if executes:
                self._take_locks()
            study = self._check_folder()
            if moved := adoption.follow_plugins(jobs.plan, results):
                _say(f"Kept {counted(moved, 'run')} whose plug-ins have moved, under new names.")
            found = review(jobs.plan, results, retrain=jobs.config.earlier_runs == "retrain")
            decides = not (self.as_stored or self._workflow.touch)
            if decides and jobs.config.earlier_runs == "ask":
                edits.check_unedited(jobs.plan, results, found)
            for remark in found.remarks(self.as_stored):
                _say(remark)
            self._restore_markers(found)
            due, tried = self._due(found), set(TRIED.read_text().splitlines() if TRIED.exists() else ())
            if executes:
                adoption.record_origins(found, results)
                edits.settle(jobs.plan, results, found, jobs.config.earlier_runs if decides else None)
                self._begin(study, due, tried)
        return due, tried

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

    def _check_folder(self) -> str:
        """Refuse a folder with another study's results, or with a user's file that Snakemake would take for an output.

        Returns the study file that the folder belongs to, from there. It is empty for a shipped study.
        """
        folder, ours = self._jobs.folder, find_file(self._jobs.config.study, Place(), STUDIES, "study").resolve()
        for stage, names in seals.STAGES.items():
            seals.check_free(folder, stage, names)
        named = seals.record(folder, seals.COMMAND).get("study")
        if named is None:
            named = migrations.unrecorded_study_file(folder)
        theirs = (folder / named if named else STUDIES / f"{folder.name}.yaml").resolve() if named is not None else ours
        if theirs == ours or not (theirs.is_file() and (folder / "study.json").exists()):
            return "" if ours.parent == STUDIES else os.path.relpath(ours, folder.resolve())
        sealed, planned = seals.record(folder, "collect").get("fingerprint", ""), self._jobs.stages["collect"]
        if read_fingerprint(sealed).get("study") != read_fingerprint(planned)["study"]:
            raise LipbnnError(
                f"{folder} holds the results of {theirs}, which those of {ours} would replace. Rename one of the two "
                "files, give another results_dir, or move that folder away."
            )
        return str(named)

    def _restore_markers(self, found: Review) -> None:
        """Without its markers, a stored run would be trained again when they are made."""
        plan, stored = self._jobs.plan, {*found.kept, *found.runs}
        sources = [plan.runs[name].source for name in stored]
        sources += [
            source for (name, _), job in plan.evaluations.items() if name in stored for source in job.other_data
        ]
        markers = {layout.marker_file(self._results, layout.data_name(source)) for source in sources}
        markers |= {layout.passed_file(self._results, name) for run in stored if (name := family(plan.runs[run]))}
        for marker in markers:
            if not marker.exists():
                marker.parent.mkdir(exist_ok=True)
                marker.touch()
                os.utime(marker, (1, 1))

    def _due(self, found: Review) -> Due:
        jobs = self._jobs
        due: Due = {name: "" for name in jobs.plan.runs if name not in found.kept and name not in found.runs}
        due |= dict.fromkeys(found.damaged, "")
        stages = outdated_stages(jobs.folder, jobs.stages)
        due |= {stage: planned for stage, planned in stages.items() if not (self.as_stored and planned)}
        if not self.as_stored:
            due.update([*dict.fromkeys(found.runs, "").items(), *found.evaluations.items()])
        # `collect` asks for missing data too, but the target may lie before it.
        trains = not due.keys().isdisjoint(jobs.plan.runs) and not self._workflow.dag_settings.forcerun
        for name, source in jobs.sources.items():
            file = layout.data_file(self._results, source)
            if file in (*found.damaged, *found.data) or (trains and not file.exists()):
                due[name] = ""
        return due

    def _begin(self, study: str, due: Due, tried: set[str]) -> None:
        plan, folder = self._jobs.plan, self._jobs.folder
        planned = (triggers.evaluation(plan.runs[name], job) for (name, _), job in plan.evaluations.items())
        TRIED.parent.mkdir(parents=True, exist_ok=True)
        TRIED.write_text("\n".join(sorted({*tried, *planned, *self._jobs.stages.values()})))
        for stage in seals.STAGES:  # Snakemake deletes the files by which those without a record are known.
            seals.amend(folder, stage, files=seals.written(folder, stage))
        is_outdated = bool(due.keys() - {"tables", "figures", "report", *self._jobs.sources})
        seals.amend(folder, seals.COMMAND, study=study, outdated=is_outdated)


def _say(text: str) -> None:
    sys.stderr.write(f"{text}\n")  # In one piece, as the logger writes there too.
