"""Following Snakemake's process: a progress bar, each message once, and an end to all jobs on Ctrl-C or SIGTERM."""

import re
import signal
import subprocess
import threading
import time
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from datetime import timedelta
from itertools import takewhile
from types import FrameType

import psutil
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

SECONDS_BETWEEN_LINES = 15.0
GRACE_SECONDS = 5
# Snakemake answers a wrong option with two hundred lines of usage, and then names the fault.
_NOISE = re.compile(r"Using .*profile|usage: | {8,}(\[|-|.*\]$)|$")


class Stopped(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        self.status = 128 + number


def follow(command: list[str], environment: dict[str, str], verbose: bool) -> int:
    """Returns the exit status, or raises `Stopped`."""
    signals: list[int] = []

    def stop(number: int, frame: FrameType | None) -> None:
        """After SIGTERM Snakemake would wait for its jobs. After SIGINT it cancels those on a cluster."""
        if signals:
            return
        signals.append(number)
        if number == signal.SIGTERM:
            process.send_signal(signal.SIGINT)
            _signal_local_jobs(process.pid, number)
        deadline = threading.Timer(GRACE_SECONDS, _signal_local_jobs, [process.pid, signal.SIGKILL])
        deadline.daemon = True
        deadline.start()

    before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    pipe = None if verbose else subprocess.PIPE
    try:
        with subprocess.Popen(command, env=environment, stderr=pipe, text=True, errors="backslashreplace") as process:
            if process.stderr:
                show(takewhile(lambda _: not signals, process.stderr))  # After Ctrl-C every job fails: no news.
                process.stderr.read()
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if signals:
        raise Stopped(signals[0])
    return process.returncode


def show(lines: Iterable[str]) -> None:
    """A bar on a terminal, and occasional lines elsewhere. Many jobs give the same warning."""
    console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
    bar = Progress(
        BarColumn(), MofNCompleteColumn(), "jobs", TimeElapsedColumn(), console=console, refresh_per_second=1
    )
    task, shown = bar.add_task("", total=None, visible=False), set()
    start = last = time.monotonic()
    with bar if console.is_interactive else nullcontext():
        for line in map(str.rstrip, lines):
            if count := re.fullmatch(r"(\d+) of (\d+) jobs done", line):
                done, total, now = int(count[1]), int(count[2]), time.monotonic()
                bar.update(task, completed=done, total=total, visible=True)
                if not console.is_interactive and (done in (0, total) or now - last >= SECONDS_BETWEEN_LINES):
                    console.print(f"{line} after {timedelta(seconds=round((last := now) - start))}")
            elif line not in shown and not _NOISE.match(line):
                shown.add(line)
                console.print(re.sub(r"^\S+: error: ", "Error: ", line))


def _signal_local_jobs(snakemake: int, number: int) -> None:
    with suppress(psutil.Error):
        for process in psutil.Process(snakemake).children(recursive=True):
            with suppress(psutil.Error):
                if process.name() != "scancel":
                    process.send_signal(number)
