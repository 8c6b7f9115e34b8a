"""One command at a time in a folder, and Snakemake's lock cleared only when its owner is surely gone.

Snakemake's lock is a pair of plain files, which outlive a killed process and do not say whose they are. So the
launcher holds an operating-system lock as well, which cannot outlive its holders, and signs the pair.
"""

import fcntl
import json
import os
import shutil
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lipbnn.errors import LipbnnError
from lipbnn.files import write_text


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Hold the folder for as long as this process, or any job that it starts, lives."""
    path = folder / ".snakemake" / "lipbnn.lock"
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise LipbnnError(
                f"Another command, or a job that it started, is running in {folder}. "
                "Wait for it to end, or work in another folder with --directory."
            ) from None
        except OSError as error:
            raise LipbnnError(
                f"Cannot lock {path}: {error.strerror}. Work on a file system with locks, or use plain snakemake."
            ) from None
        # Snakemake closes every descriptor for its jobs but the standard three. The file is empty, so as standard
        # input it reads like /dev/null, and it keeps the lock alive in a job that outlives a killed launcher.
        keyboard = os.dup(0)
        os.dup2(lock.fileno(), 0)
        try:
            yield
        finally:
            os.dup2(keyboard, 0)
            os.close(keyboard)


class SnakemakeLock:
    """Snakemake's lock on a folder. Use it only while holding `exclusive`."""

    def __init__(self, folder: Path, local: bool) -> None:
        self._folder = folder
        self._locks = folder / ".snakemake" / "locks"
        self._signature = self._locks / "owner.json"  # Inside, so that any unlocking removes it too.
        self._local = local
        self._signed = False

    def clear_if_stale(self) -> bool:
        """Whether there was a dead command's lock to clear. Raises if its owner may still be at work."""
        files = self._files()
        if not files:
            return False
        owner = {}
        with suppress(OSError, ValueError):
            owner = json.loads(self._signature.read_bytes())
        if owner.get("files") != files:
            doubt = "a Snakemake process that may still be running"
        elif owner["host"] != socket.gethostname():  # Some shared file systems keep locks per host.
            doubt = f"a command on {owner['host']} that may still be running"
        elif not owner["local"]:
            doubt = "a killed command whose cluster jobs may still be running"
        else:
            self.clear()
            return True
        raise LipbnnError(
            f"{self._folder} is locked by {doubt}. "
            "Once you are sure that nothing runs there, give the same command with --unlock, then without."
        )

    def clear(self) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self._locks)

    def sign(self) -> None:
        """Put our name to the lock, if Snakemake has taken it by now."""
        if not self._signed and (files := self._files()):
            self._signed = True
            with suppress(LipbnnError):  # On a full disk the jobs have more to say.
                owner = {"host": socket.gethostname(), "local": self._local, "files": files}
                write_text(self._signature, json.dumps(owner))

    def _files(self) -> dict[str, int]:
        return {path.name: path.stat().st_mtime_ns for path in self._locks.glob("*.lock")}
