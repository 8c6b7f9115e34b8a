"""The command that starts a script."""

import sys
from pathlib import Path

from lipbnn.settings.base import digest
from lipbnn.shipped import ROOT
from lipbnn.workflow.fingerprints import PACKAGE


def script_command(script: str, conda: bool) -> list[str]:
    """Run `scripts/<script>.py` with this Python, or with that of the job's conda environment."""
    path = str(ROOT / "scripts" / f"{script}.py")
    # -P keeps the scripts' folder off the import path, where `train` or `collect` might hide a user's module.
    if not conda:
        return [sys.executable, "-P", path]
    # Another Python version must leave no byte code in the installation.
    return ["env", f"PYTHONPATH={_package_alone()}", "PYTHONDONTWRITEBYTECODE=1", "python", "-P", path]


def _package_alone() -> Path:
    """A folder with only a link to lipbnn. The package's own parent may hold another Python's torch."""
    link = Path(".snakemake", "lipbnn", digest(str(PACKAGE)), "lipbnn").absolute()
    link.parent.mkdir(parents=True, exist_ok=True)
    if not link.is_symlink():
        link.symlink_to(PACKAGE)
    return link.parent
