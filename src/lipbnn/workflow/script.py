"""What every script does around its one library call: threads, the log, a short cause of failure and a quick exit."""

import argparse
import gc
import logging
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import get_ident
from typing import NoReturn, TextIO

from lipbnn.workflow.failures import describe_failure
from lipbnn.workflow.locks import hold
from lipbnn.workflow.warm import THREAD_VARIABLES


def script_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--threads", type=int, default=1, help="threads to use (default: 1)")
    parser.add_argument("--log", type=Path, help="file for all output (default: the terminal)")
    return parser


def add_device_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    parser.add_argument("--needs-gpu", action="store_true", help="fail rather than fall back to the CPU")
    parser.add_argument("--jobs-per-gpu", type=int, help="share the GPUs with the other jobs of this folder")


@contextmanager
def job(name: str, arguments: argparse.Namespace) -> Iterator[None]:
    """Run the block as the whole of this process. Import the library inside it, once the threads are set."""
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(arguments.threads)))
    terminal = os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace")
    status = 0
    try:
        _start_log(arguments.log, terminal)
        with _no_silent_exit():
            yield
    except KeyboardInterrupt:
        status = 130
    except BaseException as error:  # A plug-in that calls sys.exit(0) has not done the job either.
        status = 1
        message = describe_failure(name, error, arguments.log)
        print(message, file=terminal)
        with suppress(OSError):  # The disk may be full.
            traceback.print_exc()
            if arguments.log and not os.path.sameopenfile(2, terminal.fileno()):
                print(f"\n{message}", file=sys.stderr)
    with suppress(OSError):
        sys.stdout.flush()
        sys.stderr.flush()
    # Every result is on disk, and unloading torch would add a noticeable share to a short job.
    os._exit(status)


@contextmanager
def quick_imports() -> Iterator[None]:
    """Importing torch makes very many lasting objects, which the garbage collector would search again and again."""
    gc.disable()
    yield
    gc.freeze()
    gc.enable()


@contextmanager
def _no_silent_exit() -> Iterator[None]:
    """A plug-in that calls `os._exit(0)` would pass for a job that is done. Its threads and forks may still call it."""
    leave, caller = os._exit, (os.getpid(), get_ident())

    def fail(status: int) -> NoReturn:
        if (os.getpid(), get_ident()) == caller:
            raise SystemExit(f"os._exit({status}) was called before the job was done")
        leave(status)

    os._exit = fail
    try:
        yield
    finally:
        os._exit = leave


def _start_log(log: Path | None, terminal: TextIO) -> None:
    logging.basicConfig(format="%(asctime)s %(message)s")
    logger = logging.getLogger("lipbnn")
    logger.setLevel(logging.INFO)
    if log is None:
        return
    log.parent.mkdir(parents=True, exist_ok=True)
    # The descriptors are replaced, so that what C libraries and child processes print is caught too.
    with log.open("w+") as file:
        hold(file)
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    warnings = logging.StreamHandler(terminal)
    warnings.setLevel(logging.WARNING)
    logger.addHandler(warnings)
