"""The sub-commands. Each imports what it needs when it is called, so that `--help` answers at once."""

import argparse
import shlex
import sys
from importlib.metadata import version
from pathlib import Path

from lipbnn.errors import LipbnnError

INTERRUPTED = 130

RUN_EXAMPLES = """\
Every other option goes to Snakemake (see snakemake --help), for example:
  -n                      show what would run
  --cores 4               use four cores instead of all
  --config seeds=[10]     replace an axis: datasets, prior_variances, sebr_lambdas or seeds
  --config data_dir=DIR   look in DIR before downloading
  --directory DIR         work in DIR
  --profile slurm         submit the jobs to Slurm
  --verbose               show all of Snakemake's output
"""


def main(argv: list[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    try:
        # Only Snakemake's parser knows where the values of its options end.
        if words[:1] == ["run"] and not {"-h", "--help"} & set(words):
            from lipbnn.cli.run import run

            return run(words[1:])
        arguments = _parser().parse_args(words)
        arguments.command(arguments)
    except (LipbnnError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as stop:
        print("\nInterrupted. The same command carries on from here.", file=sys.stderr)
        return getattr(stop, "status", INTERRUPTED)
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("lipbnn", description="Robustness studies of Bayesian neural networks.")
    parser.add_argument("--version", action="version", version=f"lipbnn {version('lipbnn')}")
    parser.set_defaults(command=lambda _: parser.print_help())
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")

    run = commands.add_parser(
        "run",
        help="run a study",
        usage="lipbnn run [STUDY] [--trial] [--retrain] [snakemake options]",
        epilog=RUN_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    run.add_argument("STUDY", nargs="?", help="a shipped study's name or a YAML file's path (default: demo)")
    run.add_argument("--trial", action="store_true", help="run every job in small, under results/trial/")
    run.add_argument("--retrain", action="store_true", help="train again the stored runs that earlier code trained")

    commands.add_parser("list", help="list the shipped studies, with their size and cost").set_defaults(command=_list)

    new = commands.add_parser("new", help="write a starter study to edit")
    new.add_argument("folder", metavar="DIR", type=Path, help="a new or empty folder")
    new.set_defaults(command=_new)

    publish = commands.add_parser("publish", help="refresh RESULTS/reference/STUDY from a finished study")
    publish.add_argument("study", metavar="STUDY", help="the study's name or file")
    publish.add_argument("--results", type=Path, default=Path("results"), help="the results folder (default: results)")
    publish.add_argument("--part-of", metavar="WHOLE", help="publish STUDY as a partial reference of the study WHOLE")
    publish.set_defaults(command=_publish)
    return parser


def _list(_: argparse.Namespace) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    from lipbnn.study.authoring.listing import list_studies

    table = Table(Column("Study", no_wrap=True), Column("Runs", justify="right"), "Cost", "Title", box=None)
    for study in list_studies():
        table.add_row(study["name"], str(study["runs"]), study["cost"], study["title"])
    Console(markup=False, emoji=False).print(table)


def _new(arguments: argparse.Namespace) -> None:
    from lipbnn.study.authoring.starter import create

    study = create(arguments.folder)
    print(f"Wrote a starter study to {arguments.folder}. Run it with:\n  lipbnn run {shlex.quote(str(study))}")


def _publish(arguments: argparse.Namespace) -> None:
    from lipbnn.report.publish import publish
    from lipbnn.study.planning import make_plan

    study = Path(arguments.study)
    name = study.stem if study.suffix in (".yaml", ".yml") else study.name
    try:
        whole = make_plan(arguments.part_of or arguments.study)
    except LipbnnError as error:
        if arguments.part_of:
            raise
        whole = None
        print(f"Give the study's file to have it checked that no run is left out. {error}")
    target = arguments.results / "reference" / (whole.name if whole and arguments.part_of else name)
    lacks = publish(arguments.results / name, target, whole)
    print(f"Refreshed {target}" + f", as a partial reference. It lacks {'; '.join(lacks)}." * bool(lacks))
