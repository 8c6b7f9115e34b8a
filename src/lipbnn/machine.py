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
    try:
        if (shipped.ROOT / ".git").exists():
            changes = shipped.git("status", "--porcelain", "--untracked-files=no", "--", ".", ":!results")
            return shipped.git("rev-parse", "HEAD"), bool(changes)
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
