"""The options by which a command finds a study and its results. They are spelled as Snakemake's are."""

import json
import os
import re
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lipbnn.errors import LipbnnError
from lipbnn.shipped import ROOT

if TYPE_CHECKING:
    from lipbnn.workflow.config import Config

RUN_EXAMPLES = """\
STUDY is a shipped study's name or a YAML file's path (default: demo).

Every other option goes to Snakemake (see snakemake --help), for example:
  -n                      show what would run
  --cores 4               use four cores instead of all
  --profile slurm         submit the jobs to Slurm
  --verbose               show all of Snakemake's output
"""


def read_run_options(words: list[str]) -> tuple[Namespace, list[str]]:
    """Our own, and the words that are left for Snakemake."""
    parser = ArgumentParser(
        "lipbnn run",
        usage="lipbnn run [STUDY] [options] [snakemake options]",
        epilog=RUN_EXAMPLES,
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--trial", action="store_true", help="run every job in small, under results/trial/")
    answers = parser.add_mutually_exclusive_group()
    for answer, what in {"retrain": "train again", "keep": "keep"}.items():
        text = f"{what} the stored runs that earlier code trained"
        answers.add_argument(f"--{answer}", dest="earlier_runs", action="store_const", const=answer, help=text)
    parser.add_argument("--unlock", action="store_true", help="clear the lock of a command that was killed")
    add_config_options(parser)
    arguments, rest = parser.parse_known_args(words)
    # STUDY comes first. After an option, it is the first word that can only be a study.
    first = next((word for word in words if word not in ("--trial", "--retrain", "--keep")), None)
    for place, (before, word) in enumerate(zip(["", *rest], rest, strict=False)):
        is_study = word == first or word.endswith((".yaml", ".yml")) or is_shipped(word)
        if is_study and not word.startswith("-") and not before.endswith("-profile"):
            arguments.study = rest.pop(place)
            break
    return arguments, rest


def add_config_options(parser: ArgumentParser) -> None:
    many: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
    parser.add_argument("-C", "--config", metavar="KEY=VALUE", help="change keys of config.yaml", **many)
    parser.add_argument("--configfile", "--configfiles", metavar="FILE", help="read such keys from a file", **many)
    parser.add_argument("-d", "--directory", metavar="DIR", help="work in DIR")


def entries(arguments: Namespace) -> list[str]:
    """What follows `--config`, with the keys that STUDY and our own options stand for."""
    given = vars(arguments)
    study = given.get("study")
    if study is not None and arguments.directory:
        study = from_anywhere(study)
    # Snakemake strips a value's outer quotes, then reads it as YAML. Spaces protect the quotes.
    quoted = study if re.fullmatch(r"[a-z./][\w./-]*", study or "") else f" {json.dumps(study, ensure_ascii=False)} "
    own = {
        "study": study is not None and quoted,
        "trial": given.get("trial"),
        "earlier_runs": given.get("earlier_runs"),
    }
    return [*arguments.config, *(f"{key}={value}" for key, value in own.items() if value)]


@contextmanager
def configured(arguments: Namespace) -> Iterator["Config"]:
    """Yield the checked config, in the working directory."""
    import yaml

    from lipbnn.workflow.config import read_config

    given: dict[str, Any] = {}
    try:
        for file in arguments.configfile:
            given |= yaml.safe_load(Path(file).read_bytes()) or {}
        for entry in entries(arguments):
            key, equals, value = entry.partition("=")
            if not equals:
                raise ValueError(f"'{entry}' should have the form name=value")
            given[key] = yaml.load(value.strip("'\""), yaml.BaseLoader) if value[:1] in "[ '\"" else value
    except (OSError, ValueError, TypeError, yaml.YAMLError) as error:
        raise LipbnnError(f"Cannot read --config or --configfile: {' '.join(str(error).split())}") from None
    if arguments.directory and (data_dir := os.environ.get("LIPBNN_DATA")):
        os.environ["LIPBNN_DATA"] = os.path.abspath(os.path.expanduser(data_dir))  # noqa: PTH100, PTH111
    with chdir(arguments.directory or "."):
        yield read_config(given)


def is_shipped(study: str) -> bool:
    return (ROOT / f"studies/{study}.yaml").exists()


def from_anywhere(study: str) -> str:
    """A study's path, such that --directory does not change what it names."""
    return str(Path(study).absolute()) if Path(study).exists() and not is_shipped(study) else study
