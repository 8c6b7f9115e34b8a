"""Telling Snakemake, and the user, what the review of the stored results has found."""

import sys
import time
from pathlib import Path
from typing import Any

from snakemake.io import IOFile, ancient
from snakemake.settings.types import RerunTrigger

from lipbnn import layout
from lipbnn.errors import LipbnnError
from lipbnn.origin import read_fingerprint
from lipbnn.results import seals
from lipbnn.results.provenance import counted
from lipbnn.settings.data import Source
from lipbnn.workflow import activity, adoption, triggers
from lipbnn.workflow.jobs import Jobs, Wildcards
from lipbnn.workflow.review import Review, review


class Reruns:
    def __init__(self, jobs: Jobs, workflow: Any) -> None:
        self._jobs, self._workflow, self._results = jobs, workflow, jobs.config.results
        self._dag: Any = None
        self._found = Review()
        self._started = time.time()
        self._said: set[str] = set()
        self.as_stored = False
        """Whether the user asked to ignore changes to code, by leaving `params` out of `--rerun-triggers`."""

    def _decide(self) -> None:
        """Called by an input function, as no other hook runs after Snakemake has its DAG and before it judges it.

        Outdated files are forced, as with `--forcerun`, and of Snakemake's own reasons only time stamps remain.
        """
        workflow = self._workflow
        if workflow.is_main_process and self._dag is not workflow.dag:
            if self._dag is None:
                self.as_stored = RerunTrigger.PARAMS not in workflow.rerun_triggers
            self._dag = workflow.dag
            workflow.dag_settings.rerun_triggers = frozenset({RerunTrigger.MTIME})
            try:
                workflow.dag.forcefiles.update(map(str, self._outdated()))
            except (LipbnnError, OSError) as error:
                self._say(f"Error: {error}")
                sys.exit(1)

    def before_training(self, wildcards: Wildcards) -> list[str]:
        """The checks of its module that a training waits for. A stored run must not be trained again for their sake."""
        self._decide()
        is_stored = wildcards.run in self._found.kept or (self.as_stored and wildcards.run in self._found.runs)
        if is_stored or self._workflow.touch or not self._workflow.is_main_process:
            return []
        return self._jobs.fitness_of_runs.get(wildcards.run, [])

    def data_of_training(self, wildcards: Wildcards) -> list[Any]:
        output = layout.run_folder(self._results, wildcards.run) / layout.POSTERIOR
        return self._data("train", output, [self._jobs.run(wildcards).source])

    def data_of_evaluation(self, wildcards: Wildcards) -> list[Any]:
        job = self._jobs.evaluation(wildcards)
        output = layout.evaluation_file(self._results, wildcards.run, wildcards.evaluation)
        return self._data(job.kind, output, [self._jobs.run(wildcards).source, *job.other_data])

    def _data(self, rule: str, output: Path, sources: list[Source]) -> list[Any]:
        """The files, for a job that must run. For any other ancient markers, so that preparing data reruns nothing.

        Below a job that runs, Snakemake looks for no other reasons, so it would pass over a forced job with a marker.
        """
        self._decide()
        dag = self._workflow.dag
        is_forced = str(output) in dag.forcefiles or any(forced.name == rule for forced in dag.forcerules)
        if is_forced or not output.exists():
            return [str(layout.data_file(self._results, source)) for source in sources]
        return [ancient(str(self._jobs.marker(source))) for source in sources]

    def on_start(self) -> None:
        self._running = activity.announce(self._results)
        adoption.record_origins(self._found, self._results)

    def on_success(self) -> None:
        if self._workflow.touch:
            adoption.accept_touched(self._jobs.plan, self._results, self._started)

    def _outdated(self) -> list[Path]:
        plan, results = self._jobs.plan, self._results
        if moved := adoption.follow_plugins(plan, results, self._recorded):
            self._say(f"Kept {counted(moved, 'run')} whose plug-ins have moved, under new names.")
        found = self._found = review(plan, results, self._recorded)
        # Without its marker, preparing a data set again would train all of its runs again.
        stored = {*found.kept, *found.runs}
        sources = [plan.runs[name].source for name in stored]
        sources += [
            source for (name, _), job in plan.evaluations.items() if name in stored for source in job.other_data
        ]
        for marker in set(map(self._jobs.marker, sources)):
            if not marker.exists():
                marker.parent.mkdir(exist_ok=True)
                marker.touch()

        outdated = [*found.damaged, *found.data]
        for path in found.damaged:
            self._say(f"{path} is cut off or damaged, and will be made again.")
        if not self.as_stored:
            outdated += [*(layout.run_folder(results, name) / layout.POSTERIOR for name in found.runs)]
            outdated += found.evaluations
            for reason, count in found.reasons.items():
                self._say(f"{counted(count, 'run')} will be trained again. {reason}")
            if count := len(found.evaluations):
                self._say(f"{counted(count, 'evaluation')} will be made again, because their code or run has changed.")
        for note in found.notes:
            self._say(f"Note on {note['about']}: {note['text']}")

        study = results / plan.name
        for stage, fingerprint in triggers.stages(plan).items():
            output = study / Path(seals.STAGES[stage][0]).parts[0]
            if seals.fault(study, stage) or (
                not self.as_stored and seals.record(study, stage)["fingerprint"] != fingerprint
            ):
                outdated.append(output)
        return outdated

    def _recorded(self, path: Path) -> dict[str, str]:
        params = self._workflow.persistence.params(IOFile(str(path)))
        return read_fingerprint(params[0].strip("'")) if params else {}

    def _say(self, text: str) -> None:
        """To the descriptor, as a job does, since `lipbnn run` silences `sys.stderr`."""
        if text not in self._said:
            self._said.add(text)
            print(text, file=sys.__stderr__, flush=True)
