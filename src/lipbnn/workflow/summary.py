"""What the terminal shows of a study: a line before it runs, and its result afterwards."""

import sys
from pathlib import Path

from lipbnn.files import read_json
from lipbnn.results import seals
from lipbnn.results.provenance import counted
from lipbnn.study.plan import Plan

LAUNCHED = "LIPBNN_LAUNCHED"
"""Set by `lipbnn run`, which shows the result itself, below its progress bar."""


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
