"""The jobs that write a study's folder. Each reads what was planned or fails, and replaces only its own files."""

import re
import sys
from pathlib import Path

from lipbnn import layout
from lipbnn.errors import LipbnnError
from lipbnn.files import read_json
from lipbnn.origin import read_fingerprint
from lipbnn.results import seals
from lipbnn.results.provenance import Note, counted
from lipbnn.study.plan import Plan
from lipbnn.workflow import triggers
from lipbnn.workflow.config import Config
from lipbnn.workflow.fitness import fitness_notes
from lipbnn.workflow.jobs import plan_study
from lipbnn.workflow.review import review

LAUNCHED = "LIPBNN_LAUNCHED"
"""Set by `lipbnn run`, which shows the result itself, below its progress bar."""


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


def link_exhibits(folder: Path, stage: str) -> None:
    """For `snakemake --report`."""
    (links := layout.exhibit_links(folder, stage)).mkdir(parents=True, exist_ok=True)
    written = seals.written(folder, stage)
    for name in captions(folder / stage / "index.json"):
        shown = next(f"{name}.{kind}" for kind in ("png", "html", "csv") if f"{stage}/{name}.{kind}" in written)
        (links / shown).unlink(missing_ok=True)
        (links / shown).symlink_to(Path("..", "..", stage, shown))


def captions(index: Path) -> dict[str, str]:
    """For `snakemake --report`: by the exhibit's name, as reStructuredText that shows no markup."""
    try:
        items = read_json(index)["items"]
    except LipbnnError:
        return {}
    texts = {item["name"]: " ".join(f"{item['title'].rstrip('.')}. {item['caption']}".split()) for item in items}
    return {name: re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", text) for name, text in texts.items()}


def heading(plan: Plan) -> str:
    return f"{plan.title} ({'trial of ' * plan.trial}{plan.name}): {counted(len(plan.runs), 'run')}"


def show_result(folder: Path) -> bool:
    """Print the main tables, the notes and the verdicts, and say whether there are any: the study must be finished."""
    from lipbnn.report.tables import main_table, verdict_lines

    if seals.is_outdated(folder) or any(seals.fault(folder, stage) for stage in seals.STAGES):
        return False
    print(f"\n{main_table(folder).rstrip()}\n", flush=True)
    for note in read_json(folder / "provenance.json").get("notes", ()):
        print(f"Note on {note['about']}: {note['text']}\n", file=sys.stderr, flush=True)
    print(f"Report: {folder / 'report.html'}\n\n{verdict_lines(folder)}".rstrip(), flush=True)
    return True
