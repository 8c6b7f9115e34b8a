"""The sub-commands. Each imports what it needs when it is called, so that `--help` answers at once."""

import argparse
import shlex
import sys
from importlib.metadata import version
from pathlib import Path

from lipbnn.cli.options import add_config_options, configured, from_anywhere, read_run_options
from lipbnn.errors import LipbnnError

INTERRUPTED = 130


def main(argv: list[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    try:
        if words[:1] == ["run"]:
            given = read_run_options(words[1:])
            from lipbnn.cli.run import run

            run(*given)
        else:
            arguments = _parser().parse_args(words)
            arguments.command(arguments)
    except (LipbnnError, OSError) as error:
        if str(error):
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

    commands.add_parser("run", help="run a study")

    status = commands.add_parser("status", help="say what is done, running, failed and left, and what that will cost")
    status.add_argument("study", metavar="STUDY", nargs="?", help="the study's name or file (default: demo)")
    status.add_argument("--trial", action="store_true", help="of the study's trial")
    status.add_argument(
        "-c", "--cores", metavar="N", type=_cores, default="all", help="estimate for so many cores (default: all)"
    )
    status.add_argument("--table", action="store_true", help="show the main tables of the runs that are done")
    add_config_options(status)
    status.set_defaults(command=_status)

    clean = commands.add_parser("clean", help="list or delete the runs that none of some studies uses")
    clean.add_argument("--keep", metavar="STUDY", nargs="+", action="extend", help="the studies whose runs stay")
    clean.add_argument("--yes", action="store_true", help="delete the other runs, and not only list them")
    add_config_options(clean)
    clean.set_defaults(command=_clean)

    bundle = commands.add_parser("bundle", help="write a folder in which others can rerun and check a finished study")
    bundle.add_argument("study", metavar="STUDY", help="the study's name or file")
    bundle.add_argument("folder", metavar="DIR", type=Path, help="a new or empty folder")
    bundle.add_argument("--without-data", action="store_true", help="include no row or image of your own data")
    bundle.add_argument(
        "--also", metavar="PATH", type=Path, nargs="+", action="extend", default=[], help="more files that it needs"
    )
    add_config_options(bundle)
    bundle.set_defaults(command=_bundle)

    verify = commands.add_parser("verify", help="rerun a bundle, and compare the results with the original")
    verify.add_argument("folder", metavar="DIR", type=Path, help="the bundle")
    verify.add_argument("options", nargs=argparse.REMAINDER, help="options as for run, such as --cores 4")
    verify.set_defaults(command=_verify)

    commands.add_parser("list", help="list the shipped studies, with their size and cost").set_defaults(command=_list)

    new = commands.add_parser("new", help="write a starter study to edit")
    new.add_argument("folder", metavar="DIR", type=Path, help="a new or empty folder")
    new.set_defaults(command=_new)

    publish = commands.add_parser("publish", help="refresh RESULTS/reference/STUDY from a finished study")
    publish.add_argument("study", metavar="STUDY", help="the study's name or file")
    publish.add_argument("--results", type=Path, default=Path("results"), help="the results folder (default: results)")
    source = publish.add_mutually_exclusive_group()
    source.add_argument("--redraw", action="store_true", help="take no new results: redraw the reference from its own")
    source.add_argument("--part-of", metavar="WHOLE", help="publish STUDY as a partial reference of the study WHOLE")
    publish.add_argument("--add", action="store_true", help="with --part-of: keep the other experiments and seeds")
    publish.set_defaults(command=_publish)
    return parser


def _cores(text: str) -> int:
    from snakemake.utils import available_cpu_count

    return int(available_cpu_count()) if text == "all" else max(int(text), 1)


def _status(arguments: argparse.Namespace) -> None:
    from lipbnn.cli.status import describe_status

    with configured(arguments) as config:
        print(describe_status(config, arguments.cores, arguments.table))


def _clean(arguments: argparse.Namespace) -> None:
    from lipbnn.cli.clean import clean

    keep = list(map(from_anywhere, arguments.keep or ()))
    with configured(arguments) as config:
        clean(config, keep, arguments.yes)


def _bundle(arguments: argparse.Namespace) -> None:
    from lipbnn.workflow.bundle.writing import write_bundle

    target, also = arguments.folder.absolute(), [path.absolute() for path in arguments.also]
    with configured(arguments) as config:
        manifest = write_bundle(config, target, also, with_data=not arguments.without_data)
    for place in manifest["data_left_out"]:
        print(f"Left out {place}, which whoever checks the results must put there.")
    print(f"Wrote {arguments.folder}. In it, this runs the study again and compares the results:\n  bash reproduce")


def _verify(arguments: argparse.Namespace) -> None:
    from lipbnn.cli.verify import verify

    verify(arguments.folder, arguments.options)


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
    from lipbnn.report.publish import publish, rebuild
    from lipbnn.study.planning import make_plan

    if arguments.add and not arguments.part_of:
        raise LipbnnError("--add needs --part-of WHOLE, the study to whose reference the experiments are added.")
    study = Path(arguments.study)
    name = study.stem if study.suffix in (".yaml", ".yml") else study.name
    try:
        whole = make_plan(arguments.part_of or arguments.study)
    except LipbnnError as error:
        if arguments.part_of or arguments.redraw:
            raise
        whole = None
        print(f"Give the study's file to have it checked that no run is left out. {error}")
    target = arguments.results / "reference" / (whole.name if whole and arguments.part_of else name)
    if whole and arguments.redraw:
        lacks = rebuild(target, whole)
    else:
        lacks = publish(arguments.results / name, target, whole, arguments.add)
    print(f"Refreshed {target}" + f", as a partial reference. It lacks {'; '.join(lacks)}." * bool(lacks))
