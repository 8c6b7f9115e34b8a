"""What a study's numbers were made from. It can be published: it holds no absolute path and no host name."""

import json
import os
import platform
from collections import Counter
from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import PurePath
from typing import Any, TypedDict

from lipbnn.machine import checkout, processor
from lipbnn.results.job_files import Job
from lipbnn.study.plan import Plan

PACKAGES = ("lipbnn", "torch", "torchvision", "numpy", "scipy", "pandas", "seaborn", "snakemake", "papermill")


class Note(TypedDict):
    """A warning that bears on the numbers."""

    text: str
    about: str


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def gather_notes(data: Mapping[str, dict[str, Any]], by_run: Mapping[str, Sequence[str]]) -> list[Note]:
    """Those of the data sets and of the runs' jobs, each once."""
    of_data = dict.fromkeys((text, header["name"]) for header in data.values() for text in header.get("notes", ()))
    of_runs = Counter(text for texts in by_run.values() for text in dict.fromkeys(texts))
    pairs = [*of_data, *((text, counted(count, "run")) for text, count in of_runs.items())]
    return [Note(text=text, about=about) for text, about in pairs]


def provenance(
    plan: Plan,
    config: dict[str, Any],
    data: dict[str, dict[str, Any]],
    trainings: Sequence[Job],
    evaluations: Sequence[Job],
    notes: Sequence[Note],
) -> dict[str, Any]:
    """Commit, versions and hardware are this process's. Runs outlive commits, so `environments` has the jobs' own."""
    commit, dirty = checkout()
    return {
        "commit": commit,
        "dirty": dirty,
        "notes": list(notes),
        "versions": {"python": platform.python_version(), **{name: _version(name) for name in PACKAGES}},
        "hardware": _hardware(),
        "data": [
            {"digest": digest, **{key: value for key, value in header.items() if key != "classes"}}
            for digest, header in data.items()
        ],
        "environments": _environments({"runs": trainings, "evaluations": evaluations}),
        "seconds": round(sum(job.seconds for job in [*trainings, *evaluations]), 3),
        "config": _without_paths(config),
        "settings": _without_paths({name: experiment.settings for name, experiment in plan.experiments.items()}),
    }


def _environments(jobs: dict[str, Sequence[Job]]) -> list[dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {}
    for kind, of_kind in jobs.items():
        for job in of_kind:
            unused = {**job.environment, **dict.fromkeys(jobs, 0), "seconds": 0.0}
            entry = found.setdefault(json.dumps(job.environment, sort_keys=True), unused)
            entry[kind] += 1
            entry["seconds"] += job.seconds
    return [{**entry, "seconds": round(entry["seconds"], 3)} for entry in found.values()]


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _hardware() -> dict[str, Any]:
    return {
        "system": platform.system(),
        "machine": platform.machine(),
        "cpu": processor(),
        "cores": len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count(),
        "memory_gb": round(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30, 1),
    }


def _without_paths(content: Any) -> Any:
    """Of an absolute path only the last part is kept."""
    if isinstance(content, dict):
        return {key: _without_paths(value) for key, value in content.items()}
    if isinstance(content, list | tuple):
        return [_without_paths(value) for value in content]
    if isinstance(content, str | PurePath):
        return PurePath(content).name if PurePath(content).is_absolute() else str(content)
    return content
