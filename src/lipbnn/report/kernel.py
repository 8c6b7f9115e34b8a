"""Running a notebook with papermill, in the interpreter that runs the workflow."""

import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import papermill
from jupyter_client.kernelspec import KernelSpec, KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError
from nbformat import NotebookNode
from papermill.exceptions import PapermillExecutionError

from lipbnn.errors import LipbnnError

_LONGEST_SOCKET_FOLDER = 60
"""The path of a socket may have about 100 bytes."""


class _ThisInterpreter(KernelSpecManager):
    """Whatever kernels are registered, and whatever `python` means on the PATH."""

    def get_kernel_spec(self, kernel_name: str) -> KernelSpec:
        command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        return KernelSpec(argv=command, language="python")


def execute(notebook: NotebookNode, name: str, folder: Path, parameters: dict[str, Any] | None = None) -> NotebookNode:
    """Run `notebook` in `folder`, and return it with its outputs. `name` is what an error calls it."""
    short = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_SOCKET_FOLDER
    with tempfile.TemporaryDirectory(prefix="lipbnn-", dir=None if short else "/tmp") as scratch:

        class Manager(AsyncKernelManager):
            """Talks through sockets in a private folder, so that kernels cannot collide on a port."""

            def __init__(self, **options: Any) -> None:
                super().__init__(transport="ipc", kernel_spec_manager=_ThisInterpreter(), **options)
                self.ip, self.connection_file = f"{scratch}/kernel", f"{scratch}/kernel.json"

        notebook.metadata["kernelspec"] = {"name": "python3", "display_name": "Python 3", "language": "python"}
        try:
            return papermill.execute_notebook(
                notebook,
                None,
                parameters,
                progress_bar=False,
                start_timeout=300,
                request_save_on_cell_execute=False,
                kernel_manager_class=Manager,
                extra_arguments=[f"--ipython-dir={scratch}", "--HistoryManager.enabled=False"],
                # Papermill's own `cwd` changes this process's folder, which threads share.
                resources={"metadata": {"path": str(folder)}},
            )
        except PapermillExecutionError as error:
            cause = f"{error.ename}: {error.evalue}".splitlines()[0][:300]
            start = error.source.strip().splitlines()[0][:60]
            raise LipbnnError(
                f"The chapter {name} failed in the cell that starts with `{start}`. {cause}\n"
                "Mend that cell and run the same command again; nothing will be retrained."
            ) from error
        except DeadKernelError as error:
            raise LipbnnError(f"The kernel of the chapter {name} died. Did it run out of memory?") from error
