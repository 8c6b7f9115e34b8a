"""Where things lie under the results folder."""

from functools import cache
from pathlib import Path

from lipbnn.settings.data import Source
from lipbnn.settings.run import RunSettings, short_name, slug

POSTERIOR = "posterior.safetensors"
SETTINGS = "settings.json"
HISTORY = "history.json"
CHECKPOINT = "checkpoint.safetensors"


def data_name(source: Source) -> str:
    return f"{slug(source.name)}_{source.digest[:8]}"


def data_file(results: Path, source: Source) -> Path:
    return results / "data" / f"{data_name(source)}.safetensors"


@cache  # Planning asks for each of these many times.
def marker_file(results: Path, data: str) -> Path:
    return results / ".prepared" / data


def module_name(run: RunSettings) -> str:
    return slug(short_name(run.model.name))


def fitness_file(results: Path, name: str) -> Path:
    return results / ".fitness" / f"{name}.json"


def passed_file(results: Path, family: str) -> Path:
    return results / ".fitness" / f"{family}.passed"


@cache
def run_folder(results: Path, run: str) -> Path:
    return results / "runs" / run


@cache
def evaluation_file(results: Path, run: str, evaluation: str) -> Path:
    return run_folder(results, run) / "evaluations" / f"{evaluation}.json"


def exhibit_links(study: Path, stage: str) -> Path:
    return study / ".links" / stage
