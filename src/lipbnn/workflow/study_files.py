"""The user's files on which a study depends. They are those that lipbnn opens to plan and to fingerprint it.

So no list of the keys that may name a file is kept here. A new process does the opening, because its caches are empty
and because the hook that watches cannot be removed.
"""

import json
import os
import subprocess
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from lipbnn.errors import LipbnnError
from lipbnn.shipped import PACKAGE, ROOT, own_files
from lipbnn.workflow import triggers
from lipbnn.workflow.config import Config, read_config
from lipbnn.workflow.jobs import plan_study


def files_of(studies: Iterable[Config], folder: Path = Path()) -> list[Path]:
    """Absolute paths, for these studies as seen from `folder`."""
    command = [sys.executable, "-P", "-m", __name__, *(study.model_dump_json() for study in studies)]
    found = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if found.returncode:
        raise LipbnnError(found.stderr.strip())
    return [Path(name) for name in json.loads(found.stdout)]


def _opened_for(studies: list[str]) -> list[str]:
    opened: set[str] = set()

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int):
            callers = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(None))
            if not any("importlib" in caller for caller in callers):
                opened.add(os.path.abspath(os.fsdecode(arguments[0])))  # noqa: PTH100 (links stay as they are)

    sys.addaudithook(note)
    for study in studies:
        plan = plan_study(read_config(json.loads(study)))
        triggers.stages(plan)
        for (run, _), job in plan.evaluations.items():
            triggers.evaluation(plan.runs[run], job)
    files = {
        file for file in map(Path, opened) if file.is_file() and not file.is_relative_to(ROOT / "results/reference")
    }
    return sorted(str(file) for file in files - own_files() if not file.is_relative_to(PACKAGE))


if __name__ == "__main__":
    try:
        print(json.dumps(_opened_for(sys.argv[1:])))
    except LipbnnError as error:
        sys.exit(str(error))
