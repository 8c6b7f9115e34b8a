"""Why a job failed, in a line or two: said by the job, and found again in its log when the workflow ends."""

import sysconfig
import traceback
from pathlib import Path

from lipbnn.errors import LipbnnError
from lipbnn.shipped import PACKAGE, ROOT

PREFIX = "Error: "
MOST_SHOWN = 10

_NOT_THE_USERS = (
    PACKAGE,
    ROOT / "scripts",
    *(Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib", "platlib")),
)


def describe_failure(job: str, error: BaseException, log: Path | None) -> str:
    if isinstance(error, LipbnnError):
        cause = str(error)
    else:
        first_line = next(iter(str(error).strip().splitlines()), "")
        cause = f"{type(error).__name__}{_place_in_plugin(error)}: {first_line[:300]}".removesuffix(": ")
    return f"{PREFIX}{job}: {cause}" + (f"\n  Log: {log}" if log else "")


def failure_in(log: Path) -> str:
    """Empty if its job has not failed, or has said nothing."""
    _, found, message = log.read_text(errors="replace").rpartition(f"\n\n{PREFIX}") if log.is_file() else ("", "", "")
    return found and PREFIX + message.rstrip()


def summarize_failures(logs: Path, since: float) -> str:
    """What the workflow prints last. The jobs' own words have scrolled away, or were said on another machine."""
    recent = (log for log in sorted(logs.rglob("*.log")) if log.stat().st_mtime >= since)
    failures = list(filter(None, map(failure_in, recent)))
    more = [f"{len(failures) - MOST_SHOWN} more jobs failed. See {logs}."] if len(failures) > MOST_SHOWN else []
    return "\n".join([*failures[:MOST_SHOWN], *more])


def _place_in_plugin(error: BaseException) -> str:
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        file = Path(frame.filename).resolve()
        if file.is_file() and "site-packages" not in file.parts and not any(map(file.is_relative_to, _NOT_THE_USERS)):
            return f" in {frame.filename}, line {frame.lineno}"
    return ""
