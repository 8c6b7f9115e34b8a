"""Keeping Snakemake's output off the terminal, but not that of its jobs."""

import os
import select
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, suppress
from pathlib import Path


class Relay:
    """Hands what jobs write to standard error to `show`, which can print it above a progress bar."""

    def __init__(self, show: Callable[[str], None]) -> None:
        self._show = show
        self._heard = bytearray()
        self._shown: set[str] = set()
        self._lock = threading.Lock()
        self._pipe: int | None = None

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Snakemake writes through `sys.stderr`, and to a log of its own. Its jobs write to the descriptor."""
        pipe, mouth = os.pipe()
        os.set_blocking(pipe, False)
        self._pipe, terminal = pipe, os.dup(2)
        os.dup2(mouth, 2)
        os.close(mouth)
        threading.Thread(target=self._listen, args=[pipe], daemon=True).start()
        try:
            with Path(os.devnull).open("w", errors="replace") as nowhere, redirect_stderr(nowhere):
                yield
        finally:
            os.dup2(terminal, 2)
            os.close(terminal)
            self._drain()

    def has_heard(self, text: str) -> bool:
        self._drain()
        return os.fsencode(text) in self._heard

    def _listen(self, pipe: int) -> None:
        while self._drain():
            select.select([pipe], [], [])

    def _drain(self) -> bool:
        """Show all that is waiting, and say whether more can come."""
        with self._lock, suppress(BlockingIOError):
            while self._pipe is not None and (words := os.read(self._pipe, 2**16)):
                self._heard += words
                # Many jobs give the same warning.
                if (text := words.decode(errors="replace").strip("\n")) and text not in self._shown:
                    self._shown.add(text)
                    self._show(text)
            return False
        return True
