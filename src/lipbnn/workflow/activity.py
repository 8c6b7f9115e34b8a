"""Who is at work. A command holds a lock in its results folder, and a job holds one on its log.

The system frees a lock when its holder ends in any way, so nothing that was killed seems to be running.
"""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from lipbnn.errors import LipbnnError

RUNNING = ".running"


def hold(file: IO[Any]) -> None:
    """For as long as the file is open. A cluster's file system may have no locks, and its jobs must still run."""
    with suppress(OSError):
        fcntl.flock(file, fcntl.LOCK_SH)


def announce(results: Path) -> IO[Any]:
    """Commands from several working directories may share the results folder."""
    results.mkdir(parents=True, exist_ok=True)
    file = (results / RUNNING).open("a+")
    hold(file)
    return file


def is_held(path: Path) -> bool:
    try:
        with path.open("r+") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


@contextmanager
def alone(results: Path) -> Iterator[None]:
    """Raises if a study is running in `results`. One that starts during the block waits for its end."""
    with (results / RUNNING).open("a+") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise LipbnnError(f"A study is running in {results}. Wait for it to end.") from None
        yield
