"""Having a job submitted again that Slurm has preempted or forgotten. Its Snakemake plug-in would wait for it for ever.

The plug-in finds `sbatch`, `squeue` and `sacct` on the PATH. Ours note the jobs that are submitted, and mend the answer
to its one question about their states. Every other call goes to Slurm as it is.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

_STATES = ["--format=%i|%T", "--states=all", "--noheader"]
_QUESTIONS = {"squeue": _STATES[0], "sacct": "--format=JobIdRaw,State"}


@contextmanager
def noticing_lost_jobs() -> Iterator[None]:
    path = os.environ["PATH"]
    with TemporaryDirectory(prefix="slurm-", dir=Path(".snakemake").absolute()) as folder:
        for name in filter(shutil.which, ("sbatch", *_QUESTIONS)):
            command = shlex.join(["env", f"PATH={path}", sys.executable, "-I", "-S", __file__, folder, name])
            Path(folder, name).write_text(f'#!/bin/sh\nexec {command} "$@"\n', encoding="utf-8")
            Path(folder, name).chmod(0o755)
        os.environ["PATH"] = f"{folder}{os.pathsep}{path}"
        yield
    os.environ["PATH"] = path


def mended(submitted: list[str], *answers: str) -> str:
    """Later answers count more. The plug-in judges a job that is UNKNOWN by whether its outputs are there."""
    states = dict.fromkeys(submitted, "UNKNOWN")
    for answer in answers:
        states |= dict(re.findall(r"^\s*(\S+?)\|(\w+)", answer, re.MULTILINE))
    arrays = {job.partition("_")[0] for job in states if "_" in job}
    return "".join(
        f"{job}|{state.replace('PREEMPTED', 'FAILED')}\n" for job, state in states.items() if job not in arrays
    )


def _call(ledger: Path, name: str, words: list[str]) -> int:
    if name != "sbatch" and _QUESTIONS[name] not in words:
        return subprocess.call([name, *words])
    submitted = ledger.read_text().split() if ledger.exists() else []  # First, so that Slurm knows each of them.
    answer = subprocess.run([name, *words], stdout=subprocess.PIPE, text=True, check=False)
    if name == "sbatch":
        with ledger.open("a") as file:  # One on another cluster has its name behind the number, and squeue has no news.
            file.writelines(f"{job}\n" for job in re.findall(r"^\d+$", answer.stdout, re.MULTILINE))
        print(answer.stdout, end="")
        return answer.returncode
    # Where Slurm forgets soon the plug-in asks sacct, even if there is no accounting. The queue is more recent anyway.
    command = ["squeue", *_STATES, *words[words.index("--name") :][:2]]
    queue = answer if name == "squeue" else subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    print(mended(submitted, answer.stdout, queue.stdout), end="")
    return queue.returncode


if __name__ == "__main__":
    sys.exit(_call(Path(sys.argv[1], "submitted"), sys.argv[2], sys.argv[3:]))
