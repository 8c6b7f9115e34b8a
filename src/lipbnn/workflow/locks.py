"""Who is at work. The system frees a lock when its holder ends in any way, so nothing that was killed seems to run."""

import fcntl
import os
import socket
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO, Any

from lipbnn.errors import LipbnnError

RUNNING = ".running"
WORKING = Path(".snakemake", "lipbnn")
"""Our own notes and locks, in the working directory."""
OWNER = WORKING / "owner"
"""Where the jobs of the command at work run. A killed command leaves it behind."""
_CLUSTER = "a cluster"


def hold(file: IO[Any]) -> None:
    """For as long as the file is open, which NFS wants to be for reading. Without locks, a job must still run."""
    with suppress(OSError):
        fcntl.flock(file, fcntl.LOCK_SH)


def is_held(path: Path) -> bool:
    try:
        with path.open("r+") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def announce(results: Path) -> IO[Any]:
    """Commands from several working directories may share the results folder."""
    results.mkdir(parents=True, exist_ok=True)
    file = (results / RUNNING).open("a+")
    hold(file)
    return file


@contextmanager
def alone(results: Path) -> Iterator[None]:
    """Raises if a study is running in `results`. One that starts during the block waits for its end."""
    with _exclusive(results / RUNNING, f"A study is running in {results}. Wait for it to end."):
        yield


def claim(results: Path, names: Iterable[str]) -> None:
    """Wait until no other process has one of these runs or files, and have them until this one ends.

    Each name is one byte of one file. All take them in the same order, so no two wait for each other.
    """
    file = _claims(results.resolve())
    for place, name in sorted((zlib.crc32(os.fsencode(name)) >> 1, name) for name in names):
        with suppress(OSError):
            try:
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, place)
            except (BlockingIOError, PermissionError):
                print(f"Waiting for another command, which is at work on {name} in {results}.", file=sys.stderr)
                fcntl.lockf(file, fcntl.LOCK_EX, 1, place)


@contextmanager
def working_directory(on_cluster: bool = False, unlock: bool = False) -> Iterator[None]:
    """Hold it for as long as this process, or any job that it starts here, lives.

    This stands in for Snakemake's lock, which outlives a killed process and does not say whose it is.
    """
    refusal = (
        f"Another command, or a job that it started, is running in {Path.cwd()}. "
        "Wait for it to end, or work in another folder with --directory."
    )
    OWNER.parent.mkdir(parents=True, exist_ok=True)
    with _exclusive(OWNER.with_name("lock"), refusal) as lock:
        if OWNER.exists() and not unlock:
            # Some shared file systems keep locks per host.
            if (place := OWNER.read_text()) not in (socket.gethostname(), ""):
                raise LipbnnError(
                    f"{Path.cwd()} is locked by a command whose jobs may still be running on {place}. Once you are "
                    f"sure that nothing runs there, give the same command with --unlock, or delete {OWNER}."
                )
            print("Cleared the lock of a command that was killed.", file=sys.stderr)
        OWNER.write_text(_CLUSTER if on_cluster else socket.gethostname())
        # Snakemake closes every descriptor for its jobs but the standard three. The file is empty, so as standard
        # input it reads like /dev/null, and it keeps the lock alive in a job that outlives a killed command.
        owner, keyboard = OWNER.absolute(), os.dup(0)
        os.dup2(lock.fileno(), 0)
        try:
            yield
        finally:
            owner.unlink(missing_ok=True)
            os.dup2(keyboard, 0)
            os.close(keyboard)


@contextmanager
def _exclusive(path: Path, refusal: str) -> Iterator[IO[Any]]:
    with path.open("a+") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise LipbnnError(refusal) from None
        except OSError as error:
            raise LipbnnError(
                f"Cannot lock {path}: {error.strerror}. Work on a file system with locks, or give "
                "--workflow-profile none, which leaves the locking to Snakemake."
            ) from None
        yield file


@cache
def _claims(results: Path) -> IO[Any]:
    """Never closed, as that would free every claim of the process."""
    results.mkdir(parents=True, exist_ok=True)
    return (results / ".claims").open("a+")
