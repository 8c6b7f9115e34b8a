"""`--logger lipbnn`: Snakemake's records, cut down to progress, warnings and the causes of failures.

Snakemake finds a logger by the name of its package, and imports it for every workflow. So lipbnn is imported late.
"""

import logging
import shutil
import sys
from pathlib import Path
from typing import Any

from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent

FULL_DISK_BYTES = 2**16


class LogHandler(LogHandlerBase):
    writes_to_stream = has_filter = has_formatter = True
    writes_to_file = needs_rulegraph = False

    def __post_init__(self) -> None:
        self._total = 0
        self._failed: set[int] = set()
        self._complaints: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        fields, text = vars(record), record.getMessage().strip()
        match fields.get("event"):
            case LogEvent.RUN_INFO if "stats" in fields:
                self._total = fields["stats"]["total"]
                _say(f"0 of {self._total} jobs done")
            case LogEvent.PROGRESS:  # Its own total includes the jobs that --until leaves out.
                _say(f"{fields['done']} of {self._total or fields['total']} jobs done")
                if fields["done"] == self._total:
                    self._complaints.clear()
            case LogEvent.JOB_FINISHED if fields["job_id"] in self._failed:
                self._failed.remove(fields["job_id"])
                _say("A job that failed has succeeded on a later try.")
            case LogEvent.GROUP_ERROR:
                self._fail(fields["job_error_info"], fields["aux_logs"])
            case LogEvent.JOB_ERROR if not fields["indent"]:  # Indented ones repeat the members of a group.
                self._fail([fields], [])
            case LogEvent.ERROR | None if record.levelno >= logging.ERROR:
                self._complaints.append(text.splitlines()[-1] if "Traceback (most recent call" in text else text)
            case None if record.levelno == logging.WARNING or text.startswith("Creating conda environment"):
                _say(text)

    def close(self) -> None:
        """Says why the workflow did not finish. What a later try has mended is no news."""
        failed, complaints, self._failed, self._complaints = self._failed, self._complaints, set(), []
        if failed:
            _say(f"Error: {len(failed)} of the jobs failed. The same command runs only what is missing.")
        elif complaints and _is_full(Path()):
            _say(f"Error: Cannot write in {Path.cwd()}: the disk is full.")
        elif complaints:
            _say("Error: " + "\n".join(dict.fromkeys(complaints)))
        super().close()

    def _fail(self, jobs: list[dict[str, Any]], cluster_logs: list[str]) -> None:
        from lipbnn.workflow.failures import failure_in

        self._failed.update(job["jobid"] for job in jobs)
        if said := [text for job in jobs for log in job["log"] if (text := failure_in(Path(log)))]:
            _say("\n".join(said))
            return
        silent = "It ended without a word, as a job does that is cancelled, preempted, or killed for memory or time."
        first = jobs[0]
        cause = "The disk is full." if _is_full(Path(first["output"][0])) else silent
        what = f"{first['rule_name']} for {first['output'][0]}{' and its group' if jobs[1:] else ''}"
        _say(f"Error: {what}: {cause}" + "".join(f"\n  Log: {log}" for log in [*first["log"], *cluster_logs]))


def _is_full(path: Path) -> bool:
    folder = next(folder for folder in (path.absolute(), *path.absolute().parents) if folder.exists())
    return shutil.disk_usage(folder).free < FULL_DISK_BYTES


def _say(text: str) -> None:
    sys.stderr.write(f"{text}\n")  # In one piece, as the jobs write there too.
