"""From the words after `lipbnn run` to Snakemake's arguments, read by Snakemake's own parser."""

import io
import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import chdir, contextmanager, redirect_stderr
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from snakemake import cli as snakemake_cli
from snakemake.exceptions import WorkflowError
from snakemake.settings.types import ConfigSettings
from snakemake.utils import available_cpu_count

from lipbnn.errors import LipbnnError
from lipbnn.shipped import ROOT
from lipbnn.workflow.config import Config, read_config

# With any of these, Snakemake answers a question or tidies up, and runs no job.
_QUERIES = (
    *("dryrun", "touch", "lint", "summary", "detailed_summary", "print_compilation"),
    *("dag", "rulegraph", "filegraph", "d3dag", "archive", "containerize", "generate_unit_tests"),
    *("list_rules", "list_target_rules", "list_changes", "list_input_changes", "list_params_changes"),
    *("list_untracked", "list_conda_envs", "conda_create_envs_only", "conda_cleanup_envs"),
    *("cleanup_metadata", "cleanup_shadow", "container_cleanup_images", "delete_all_output", "delete_temp_output"),
)


@dataclass(frozen=True)
class Invocation:
    parser: ArgumentParser
    arguments: Namespace
    config: dict[str, Any]
    """What `--configfile`, `--config` and STUDY change in the workflow's config."""
    retrain: bool

    @property
    def runs_jobs(self) -> bool:
        return not any(getattr(self.arguments, query, None) for query in _QUERIES)

    @property
    def cores(self) -> int:
        asked = self.arguments.cores
        return asked if isinstance(asked, int) else available_cpu_count()

    @contextmanager
    def in_directory(self) -> Iterator[Config]:
        with chdir(self.arguments.directory or "."):
            yield read_config(self.config)

    @property
    def is_local(self) -> bool:
        return self.arguments.executor in (None, "local")

    @property
    def is_partial(self) -> bool:
        """Whether the user asked for less than the whole study."""
        chosen = self.arguments
        return bool(set(chosen.targets) - {"all"} or chosen.until or chosen.omit_from or chosen.batch)


def read_options(words: list[str]) -> Invocation:
    retrain, trial = "--retrain" in words, "--trial" in words
    words = [word for word in words if word not in ("--retrain", "--trial")]
    # A leading STUDY is kept from Snakemake's parser, which would then refuse a target that follows an option.
    leading = bool(words) and not words[0].startswith("-")
    parser, arguments = _parse(_with_shipped_profiles(words[1:] if leading else words))
    study = words[0] if leading else _take_study(arguments)
    if study is not None:
        entry = _study_entry(from_anywhere(study) if arguments.directory else study)
        arguments.config = [*(arguments.config or []), entry]
    if trial:
        arguments.config = [*(arguments.config or []), "trial=True"]
    arguments.report_after_run = bool(arguments.report) and not arguments.dryrun
    invocation = Invocation(parser, arguments, _read_config(arguments), retrain)
    if invocation.is_local and arguments.cores is None and arguments.jobs is None:
        arguments.cores = available_cpu_count()
    if invocation.is_local and not any(word.startswith("--max-jobs-per") for word in words):
        # The limit protects a cluster's queue. It leaves a timer behind for every job, which in time take a core.
        arguments.max_jobs_per_timespan = None
    return invocation


def from_anywhere(study: str) -> str:
    """A study's path, such that --directory does not change what it names."""
    is_shipped = (ROOT / f"studies/{study}.yaml").exists()
    return str(Path(study).absolute()) if Path(study).exists() and not is_shipped else study


def _with_shipped_profiles(words: list[str]) -> list[str]:
    """A profile's name means the shipped one, unless Snakemake finds one of the user's under that name."""
    split = [part for word in words for part in (word.split("=", 1) if word.startswith("--profile=") else [word])]
    for position, name in enumerate(split[1:], start=1):
        shipped = ROOT / "profiles" / name
        if split[position - 1] == "--profile" and shipped.is_dir() and not snakemake_cli.get_profile_dir(name):
            split[position] = str(shipped)
    return split


def _parse(words: list[str]) -> tuple[ArgumentParser, Namespace]:
    ours = ["--snakefile", str(ROOT / "Snakefile"), "--workflow-profile", str(ROOT / "profiles" / "default")]
    try:
        with redirect_stderr(io.StringIO()) as complaint:
            return snakemake_cli.parse_args([*ours, *words])
    except SystemExit as stop:
        if not stop.code:
            raise
        # Its last line is the fault. The two hundred before it are the usage.
        fault = complaint.getvalue().strip().splitlines()[-1].split("rror: ", 1)[-1]
        raise LipbnnError(f"{fault.rstrip('.')}. See: lipbnn run --help") from None
    except (snakemake_cli.CliException, WorkflowError, ValueError) as error:
        raise LipbnnError(str(error)) from None


def _take_study(arguments: Namespace) -> str | None:
    """After an option, Snakemake takes STUDY for a target: the one that can only be a study."""
    targets = list(arguments.targets)
    for target in targets:
        if target.endswith((".yaml", ".yml")) or (ROOT / f"studies/{target}.yaml").exists():
            targets.remove(target)
            arguments.targets = targets
            return str(target)
    return None


def _study_entry(study: str) -> str:
    """Snakemake strips a value's outer quotes, then reads it as YAML. Spaces protect the quotes, where needed."""
    plain = f"study={study}"
    if snakemake_cli.parse_config([plain]) == {"study": study}:
        return plain
    return f"study= {json.dumps(study, ensure_ascii=False)} "


def _read_config(arguments: Namespace) -> dict[str, Any]:
    try:
        entries = snakemake_cli.parse_config(arguments.config)
        return dict(ConfigSettings(config=entries, configfiles=arguments.configfile or ()).overwrite_config)
    except (WorkflowError, ValueError) as error:
        raise LipbnnError(f"Cannot read --config or --configfile: {error}") from None
