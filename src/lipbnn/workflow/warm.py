"""Warm starts: local jobs are forked from one process that has imported torch, which takes longer than many jobs do.

The job that Snakemake starts hands over its arguments, environment and descriptors, waits, and ends with the fork's
status. If it is killed, so is the fork. Without a server, it simply does the work itself.
"""

import gc
import json
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import NoReturn

ADDRESS = "LIPBNN_WARM_SOCKET"
OPT_OUT = "LIPBNN_COLD_START"
THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
# Importing these starts no thread and does not touch CUDA, neither of which survives a fork.
MODULES = (
    *("lipbnn.inference.job", "lipbnn.evaluation.job", "lipbnn.evaluation.attack", "lipbnn.evaluation.lipschitz"),
    *("lipbnn.inference.vi", "lipbnn.workflow.review"),
)
KERNELS = "lipbnn.inference.vi.kernels"


@contextmanager
def warm_starts(modules: tuple[str, ...] = MODULES) -> Iterator[None]:
    """Serve the jobs that this process starts during the block. Only Linux forks such a process safely."""
    with ExitStack() as stack:
        if sys.platform == "linux" and not os.environ.get(OPT_OUT):
            with suppress(OSError):  # No room for a socket, or its path is too long: jobs then start cold.
                _start_server(stack, modules)
        yield


def hand_over() -> None:
    """Let the server run this script, and end with its status. Returns if there is no server."""
    address = os.environ.pop(ADDRESS, None)
    if address is None:
        return
    with socket.socket(socket.AF_UNIX) as server:
        try:
            server.connect(address)
            socket.send_fds(server, [b"?"], [0, 1, 2])
            server.sendall(json.dumps([sys.argv, os.getcwd(), dict(os.environ)]).encode() + b"\n")  # noqa: PTH109
            if not server.recv(1):
                return
        except OSError:
            return
        except KeyboardInterrupt:
            os._exit(130)
        with suppress(KeyboardInterrupt, OSError, IndexError):
            os._exit(server.recv(1)[0])
        os._exit(130)


def _start_server(stack: ExitStack, modules: tuple[str, ...]) -> None:
    # Only this user can enter the folder, and so only this user's jobs can connect.
    address = f"{stack.enter_context(tempfile.TemporaryDirectory(prefix='lipbnn-'))}/socket"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen(socket.SOMAXCONN)
        server = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(listener.fileno()), *modules],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
            env=os.environ | dict.fromkeys(THREAD_VARIABLES, "1"),
        )
    stack.enter_context(server)
    stack.callback(server.kill)
    os.environ[ADDRESS] = address
    stack.callback(os.environ.pop, ADDRESS)


def _serve(listener: socket.socket, modules: list[str]) -> None:
    """Until standard input closes, which it does when the launcher ends in any way."""
    # Forks inherit this, so Ctrl-C ends them, and what they have started, as it does a cold job.
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    gc.disable()
    for module in modules:
        import_module(module)
    if kernels := sys.modules.get(KERNELS):
        kernels.available()  # Compiles them once for all jobs.
    gc.freeze()
    gc.enable()
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as client:
            if not os.fork():
                listener.close()
                _supervise(client)
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
    # A launcher that is killed cannot tidy up.
    address = Path(listener.getsockname())
    address.unlink()
    address.parent.rmdir()


def _supervise(client: socket.socket) -> NoReturn:
    try:
        descriptors = socket.recv_fds(client, 1, 3)[1]
        request = json.loads(client.makefile("rb").readline())
        if not (worker := os.fork()):
            client.sendall(b"!")  # Only now, so that the client does the work itself if there is no room to fork.
            client.close()
            _work(descriptors, *request)
        for descriptor in descriptors:
            os.close(descriptor)

        def kill_when_the_client_is_gone() -> None:
            with suppress(OSError):
                client.recv(1)
            os.kill(worker, signal.SIGKILL)

        threading.Thread(target=kill_when_the_client_is_gone, daemon=True).start()
        status = os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])
        client.sendall(bytes([status if status >= 0 else 128 - status]))
    finally:
        os._exit(0)


def _work(descriptors: list[int], arguments: list[str], folder: str, environment: dict[str, str]) -> NoReturn:
    """A script that succeeds ends the process itself."""
    try:
        for standard, descriptor in enumerate(descriptors):
            os.dup2(descriptor, standard)
            os.close(descriptor)
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment)
        sys.argv = arguments
        runpy.run_path(arguments[0], run_name="__main__")
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])), sys.argv[2:])
