"""Snakemake's log records, cut down to progress and the causes of failures."""

import logging
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn
from snakemake_interface_logger_plugins.common import LogEvent

from lipbnn.cli.chatter import Relay
from lipbnn.workflow.failures import PREFIX, recent_failures

SECONDS_BETWEEN_LINES = 15.0
FULL_DISK_BYTES = 2**16


class Watcher(logging.Handler):
    """Shows a bar on a terminal, and occasional lines elsewhere."""

    def __init__(self, on_record: Callable[[], None], verbose: bool, retries: int) -> None:
        super().__init__()
        self.failed: set[int] = set()
        """The ids of the jobs that have failed, and not succeeded on a retry."""
        self._interrupted = False
        # A descriptor of its own, because the relay takes over standard error.
        terminal = os.fdopen(os.dup(2), "w", encoding=sys.stderr.encoding, errors="backslashreplace")
        self._console = Console(file=terminal, markup=False, emoji=False, highlight=False, soft_wrap=True)
        self._relay = Relay(self._console.print)
        self._verbose = verbose
        self._retries = retries
        self._total = 0
        self._complaints: list[str] = []
        self._told: set[str] = set()
        self._on_record = on_record
        self._start = self._last_line = time.monotonic()
        columns = BarColumn(), MofNCompleteColumn(), "jobs", TimeElapsedColumn()
        plain = verbose or not self._console.is_interactive
        self._bar = Progress(*columns, console=self._console, disable=plain, refresh_per_second=1)
        self._task = self._bar.add_task("", total=None, visible=False)

    @contextmanager
    def watching(self) -> Iterator[None]:
        # Snakemake strips its own logger of handlers, but not that logger's parent.
        logger = logging.getLogger("snakemake")
        logger.addHandler(self)
        try:
            with (
                nullcontext() if self._bar.disable else self._bar,
                nullcontext() if self._verbose else self._relay.listening(),
            ):
                yield
        finally:
            logger.removeHandler(self)

    def interrupt(self) -> None:
        self._interrupted = True

    def emit(self, record: logging.LogRecord) -> None:
        self._on_record()
        if self._interrupted or self._verbose:  # After Ctrl-C every job fails, and that is no news.
            return
        fields = vars(record)
        match fields.get("event"):
            case LogEvent.RUN_INFO if "stats" in fields:
                self._total = fields["stats"]["total"]
                self._advance(0, self._total)
            case LogEvent.PROGRESS:  # Its own total includes the jobs that --until leaves out.
                self._advance(fields["done"], self._total or fields["total"])
            case LogEvent.JOB_FINISHED:
                self.failed.discard(fields["job_id"])
            case LogEvent.GROUP_ERROR:
                self._fail(fields["job_error_info"], fields["aux_logs"])
            case LogEvent.JOB_ERROR if not fields["indent"]:  # Indented ones repeat the members of a group.
                self._fail([fields], [])
            case LogEvent.ERROR | None if record.levelno >= logging.ERROR:
                text = record.getMessage().strip()
                self._complaints.append(text.splitlines()[-1] if "Traceback (most recent call" in text else text)
            case None if record.getMessage().startswith("Creating conda environment"):
                self._console.print("Creating the conda environment. This takes a few minutes, once.")

    def verdict(self, folder: Path) -> str:
        """Why the workflow in `folder` did not finish."""
        if self.failed:
            return f"{len(self.failed)} of the jobs failed. The same command runs only what is missing."
        if _is_full(folder / ".snakemake"):
            return f"Cannot write in {folder / '.snakemake'}: the disk is full."
        return "\n".join(dict.fromkeys(self._complaints)) or "Snakemake did not finish."

    def _advance(self, done: int, total: int) -> None:
        self._bar.update(self._task, completed=done, total=total, visible=True)
        now = time.monotonic()
        if self._bar.disable and (done in (0, total) or now - self._last_line >= SECONDS_BETWEEN_LINES):
            self._last_line = now
            self._console.print(f"{done} of {total} jobs done after {timedelta(seconds=round(now - self._start))}")

    def _fail(self, jobs: list[dict[str, Any]], cluster_logs: list[str]) -> None:
        """A job on this machine says why it failed. Speak for those that ran elsewhere, or had no time to."""
        self.failed.update(job["jobid"] for job in jobs)
        logs = [log for job in jobs for log in job["log"]]
        if not logs or any(self._relay.has_heard(f"Log: {log}") for log in logs):
            return
        said = [text for log in logs for text in recent_failures(Path(log).parent, since=0) if text.endswith(log)]
        if not said:
            silent = "It ended without a word, as a job does that is cancelled, or killed for memory or time."
            cause = "The disk is full." if _is_full(Path(logs[0])) else silent
            what = f"{jobs[0]['rule_name']} for {jobs[0]['output'][0]}{' and its group' if jobs[1:] else ''}"
            said = [f"{PREFIX}{what}: {cause}" + "".join(f"\n  Log: {log}" for log in jobs[0]["log"] + cluster_logs)]
        for text in said:
            if text not in self._told:
                self._told.add(text)
                self._console.print(
                    text + (f"\n  A job gets up to {self._retries} more tries." if self._retries else "")
                )


def _is_full(path: Path) -> bool:
    folder = next(folder for folder in path.absolute().parents if folder.exists())
    return shutil.disk_usage(folder).free < FULL_DISK_BYTES
