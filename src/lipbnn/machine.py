"""Which code runs on which processor, for the record that goes with every result."""

import json
import platform
import re
import subprocess
from importlib import metadata
from pathlib import Path

from lipbnn import shipped


def checkout() -> tuple[str | None, bool | None]:
    """The commit of the code and whether tracked files differ from it, as far as either is known."""

    def git(*arguments: str) -> str:
        command = ["git", "--no-optional-locks", *arguments]
        return subprocess.run(command, cwd=shipped.ROOT, capture_output=True, text=True, check=True).stdout.strip()

    try:
        # Without this test, an installation inside a user's repository would report that repository's commit.
        if (shipped.ROOT / ".git").exists():
            changes = git("status", "--porcelain", "--untracked-files=no", "--", ".", ":!results")
            return git("rev-parse", "HEAD"), bool(changes)
        origin = json.loads(metadata.distribution("lipbnn").read_text("direct_url.json") or "{}")
        return origin["vcs_info"]["commit_id"], False
    except (OSError, subprocess.CalledProcessError, metadata.PackageNotFoundError, KeyError):
        return None, None


def processor() -> str:
    return processor_field("model name") or platform.processor()


def processor_field(name: str) -> str | None:
    """What Linux says of the first core."""
    cpuinfo = Path("/proc/cpuinfo")
    found = re.search(rf"^{name}\s*: (.+)", cpuinfo.read_text(), re.MULTILINE) if cpuinfo.exists() else None
    return found[1] if found else None
