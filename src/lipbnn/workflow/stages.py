"""The checks around the jobs that write a study's folder: each reads what was planned, or fails."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lipbnn import layout
from lipbnn.errors import LipbnnError
from lipbnn.files import read_json
from lipbnn.origin import read_fingerprint
from lipbnn.results import seals
from lipbnn.results.provenance import Note, counted
from lipbnn.workflow import triggers
from lipbnn.workflow.config import Config
from lipbnn.workflow.fitness import fitness_notes
from lipbnn.workflow.jobs import plan_study
from lipbnn.workflow.review import review

_AGAIN = "after the command started. Give the command again."


def collect_study(config: Config, planned: str) -> None:
    """Without a `planned` fingerprint, results of other code are taken as they are, with a note."""
    from lipbnn.results.collect import collect

    plan, results = plan_study(config), config.results
    fingerprint = triggers.collection(plan)
    if planned and read_fingerprint(planned)["study"] != read_fingerprint(fingerprint)["study"]:
        raise LipbnnError(f"The study, its data, its plug-ins or the training code were changed {_AGAIN}")
    found = review(plan, results)
    notes = [*found.notes, *fitness_notes(plan, results)]
    if outdated := [*(layout.run_folder(results, name) for name in found.runs), *found.evaluations]:
        if planned:
            reason = next(iter(found.runs.values()), "Its code or its run has changed.")
            raise LipbnnError(f"{outdated[0]} is not what the study asks for. {reason} Give the command again.")
        text = "Changes to plug-ins or code were ignored on request, so these do not show them."
        notes.append(Note(text=text, about=counted(len(outdated), "stored result")))
    collect(plan, results, config.model_dump(mode="json"), notes)
    seals.seal(results / plan.name, "collect", "" if outdated else fingerprint)


@contextmanager
def sealing(folder: Path, stage: str) -> Iterator[None]:
    """Check what the block reads, and seal what it writes under the code and files that there are when it starts."""
    seals.check_whole(folder, before=stage)
    study = read_json(folder / "study.json")
    if stage == "tables":
        fingerprint = triggers.tables(experiment["settings"] for experiment in study["experiments"].values())
    else:
        fingerprint = triggers.figures() if stage == "figures" else triggers.report(map(Path, study["chapters"]))
    yield
    seals.seal(folder, stage, fingerprint)
