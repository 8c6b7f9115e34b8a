"""Make the checkout's virtual environment if it is missing or outdated, and print its path.

Runs before anything is installed, on whatever `python3` is: standard library only, and syntax that Python 3.6 reads.
"""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import IO, List  # noqa: UP035

ROOT = Path(__file__).resolve().parents[1]
CONSTRAINTS = ROOT / "envs" / "constraints.txt"
OLDEST_PYTHON, NEWEST_PYTHON = (3, 11), (3, 14)
"""For the pins: torch and numpy have no builds beyond."""
PROGRESS_SECONDS = 5

STAMP = "lipbnn-stamp"
"""A file in the environment, and the lock on it. It holds where the environment was made, then from which pins."""
UNFINISHED = "unfinished"


def main() -> None:
    chosen = os.environ.get("LIPBNN_VENV")
    venv = Path(chosen or ROOT / ".venv").expanduser().resolve()
    if chosen and not (venv / STAMP).exists() and any(venv.glob("*")):
        check_foreign(venv)
    else:
        venv.mkdir(parents=True, exist_ok=True)
        with (venv / STAMP).open("a+", encoding="utf-8", errors="surrogateescape") as stamp:
            wait_for_lock(stamp)
            bring_up_to_date(venv, stamp)
    sys.stdout.buffer.write(os.fsencode(venv) + b"\n")


def check_foreign(venv: Path) -> None:
    """An environment that the user made is theirs: it is used as it is, and never changed."""
    if not (venv / "bin" / "python").exists():
        sys.exit(f"LIPBNN_VENV names {venv}, which is neither empty nor a Python environment.")
    if not (venv / "bin" / "lipbnn").exists():
        sys.exit(f"LIPBNN_VENV names {venv}, which lacks lipbnn. Install it there, or name a new folder.")


def wait_for_lock(stamp: IO[str]) -> None:
    try:
        fcntl.flock(stamp, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        print("Another command is setting up the environment. Waiting for it.", file=sys.stderr)
        fcntl.flock(stamp, fcntl.LOCK_EX)


def bring_up_to_date(venv: Path, stamp: IO[str]) -> None:
    python = venv / "bin" / "python"
    place = f"{ROOT}\n{venv}\n"
    wanted = place + hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + CONSTRAINTS.read_bytes()).hexdigest()
    stamp.seek(0)
    found = stamp.read()
    if found == wanted and python.exists():
        return

    # pip takes a half-written package for installed, and scripts hold absolute paths: neither can be mended in place.
    sound = python.exists() and (not found or found.startswith(place))
    if not sound and not OLDEST_PYTHON <= sys.version_info[:2] <= NEWEST_PYTHON:
        sys.exit(
            f"The pinned versions need Python 3.11 to 3.14, but {sys.executable} is {sys.version.split()[0]}. "
            "Name another, as in: PYTHON=python3.12 ./reproduce"
        )
    print(f"{'Updating' if sound else 'Setting up'} {venv}. This can take a few minutes.", file=sys.stderr)
    rewrite(stamp, UNFINISHED)
    if not sound:
        interpreter = os.path.realpath(sys.executable)  # If the environment is active, this is a link inside it.
        empty(venv)
        if not succeeds([interpreter, "-m", "venv", str(venv)], stamp):
            sys.exit(f"Cannot make {venv}: see above. On Debian and Ubuntu, install python3-venv.")
    pip = [str(python), "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    if not succeeds([*pip, "--constraint", str(CONSTRAINTS), "--editable", ".[dev]"], stamp):
        if sound:
            rewrite(stamp, found)  # An update that fails for want of a network must not cost the environment.
        sys.exit(f"pip could not install into {venv}: see above. Mend the cause, and run the same command again.")
    rewrite(stamp, wanted)


def empty(venv: Path) -> None:
    for entry in venv.iterdir():
        if entry.is_dir() and not entry.is_symlink():
            shutil.rmtree(entry)
        elif entry.name != STAMP:
            entry.unlink()


def succeeds(command: List[str], stamp: IO[str]) -> bool:  # noqa: UP006
    """The child inherits the lock, so a pip that outlives this process still keeps a second one out."""
    started, status = time.monotonic(), None
    with subprocess.Popen(command, cwd=ROOT, stdout=sys.stderr, pass_fds=[stamp.fileno()]) as child:
        while status is None:
            try:
                status = child.wait(PROGRESS_SECONDS)
            except subprocess.TimeoutExpired:
                print(f"  {time.monotonic() - started:3.0f} s: {progress(Path(stamp.name).parent)}", file=sys.stderr)
    if status < 0:
        sys.exit(f"The set-up was killed by signal {-status}. The same command starts it again.")
    return status == 0


def progress(venv: Path) -> str:
    """pip's own account is thousands of lines while it resolves, and then nothing while it installs."""
    installed = len(list(venv.glob("lib/*/site-packages/*.dist-info")))
    if installed <= 2:  # pip and setuptools.
        return "finding and downloading packages; torch is the largest"
    return f"{installed} packages installed, of about {CONSTRAINTS.read_text(encoding='utf-8').count('==')}"


def rewrite(stamp: IO[str], text: str) -> None:
    stamp.truncate(0)
    stamp.write(text)
    stamp.flush()


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        print("\nInterrupted. The same command starts the set-up again.", file=sys.stderr)
        sys.exit(130)
    except OSError as error:
        sys.exit(f"Cannot set up the environment: {error}")
