"""The jobs that write a study's folder. Each reads what was planned or fails, and replaces only its own files."""

from pathlib import Path

from lipbnn import layout
from lipbnn.errors import LipbnnError
from lipbnn.origin import read_fingerprint
from lipbnn.results import seals
from lipbnn.results.provenance import Note, counted
from lipbnn.workflow import triggers
from lipbnn.workflow.config import Config
from lipbnn.workflow.fitness import fitness_notes
from lipbnn.workflow.jobs import plan_study
from lipbnn.workflow.review import review


def collect_study(config: Config, planned: str) -> None:
    """Without a `planned` fingerprint, results of other code are taken as they are, with a note."""
    from lipbnn.results.collect import collect

    plan, results = plan_study(config), config.results
    folder, fingerprint = results / plan.name, triggers.collection(plan)
    if planned and read_fingerprint(planned)["study"] != read_fingerprint(fingerprint)["study"]:
        raise LipbnnError(
            "The study, its data, its plug-ins or the training code were changed after the command started. "
            "Give the command again."
        )
    found = review(plan, results)
    notes = [*found.notes, *fitness_notes(plan, results)]
    if outdated := [*(layout.run_folder(results, name) for name in found.runs), *found.evaluations]:
        if planned:
            reason = next(iter(found.runs.values()), "Its code or its run has changed.")
            raise LipbnnError(f"{outdated[0]} is not what the study asks for. {reason} Give the command again.")
        text = "Changes to plug-ins or code were ignored on request, so these do not show them."
        notes.append(Note(text=text, about=counted(len(outdated), "stored result")))
    seals.reserve(folder, "collect", seals.STAGES["collect"])
    collect(plan, results, config.model_dump(mode="json"), notes)
    seals.seal(folder, "collect", "" if outdated else fingerprint)
    seals.amend(folder, seals.COMMAND, outdated=False)


def present(folder: Path, stage: str, fingerprint: str = "", threads: int = 1) -> None:
    """Write the `tables`, the `figures` or the `report`."""
    seals.check_whole(folder, before=stage)
    if stage == "report":
        from lipbnn.report.build import write_report

        seals.reserve(folder, stage, seals.STAGES[stage])
        write_report(folder, threads)
        seals.seal(folder, stage, fingerprint)
        return
    with seals.writing(folder, stage, fingerprint) as fresh:
        for name in seals.written(folder, "collect"):
            (fresh / name).symlink_to((folder / name).absolute())
        if stage == "tables":
            from lipbnn.report.tables.writing import write_tables as write
        else:
            from lipbnn.report.figures import write_figures as write
        write(fresh)
