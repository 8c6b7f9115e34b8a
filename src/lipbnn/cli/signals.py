"""Stopping the command and all of its jobs, on Ctrl-C and on SIGTERM."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType

import psutil

GRACE_SECONDS = 5


class Stopped(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        self.status = 128 + number


class Stopper:
    """Snakemake swallows a KeyboardInterrupt, and after SIGTERM it waits for its jobs however long they take."""

    def __init__(self, local: bool) -> None:
        self._local = local
        self._signal = 0
        self._deadline = threading.Timer(GRACE_SECONDS, _signal_jobs, [signal.SIGKILL])
        self._on_stop: Callable[[], None] = lambda: None

    @contextmanager
    def listening(self, on_stop: Callable[[], None]) -> Iterator[None]:
        """Raises `Stopped` at the end of a block during which a signal came."""
        self._on_stop = on_stop
        before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
        if before[signal.SIGINT] != signal.SIG_IGN:
            signal.signal(signal.SIGINT, self._stop)
        self.reclaim()
        try:
            with suppress(KeyboardInterrupt):
                yield
        finally:
            self._deadline.cancel()
            for number, handler in before.items():
                signal.signal(number, handler)
        if self._signal:
            raise Stopped(self._signal)

    def reclaim(self) -> None:
        """Snakemake takes SIGTERM over when it starts its scheduler."""
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, self._stop)

    def _stop(self, number: int, frame: FrameType | None) -> None:
        first, self._signal = not self._signal, number
        self._on_stop()
        # Snakemake cancels a cluster's jobs itself, and the terminal hands Ctrl-C to local ones.
        if self._local and first:
            self._deadline.start()
            if number == signal.SIGTERM:
                _signal_jobs(number)
        raise KeyboardInterrupt


def _signal_jobs(number: int) -> None:
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            process.send_signal(number)
