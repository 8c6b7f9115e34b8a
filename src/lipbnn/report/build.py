"""The report rule: choose the chapters that have data, run them with papermill, and write one page."""

import os
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpec, KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError
from nbformat import NotebookNode
from nbformat.v4.nbbase import new_notebook, random_cell_id
from papermill.exceptions import PapermillExecutionError

from lipbnn import shipped
from lipbnn.errors import LipbnnError
from lipbnn.files import write_text
from lipbnn.report import exhibits, labels
from lipbnn.report.page.render import render_page
from lipbnn.results.reading import Results, read_within

_LONGEST_SOCKET_FOLDER = 60
"""The path of a socket may have about 100 bytes."""


def write_report(folder: Path, threads: int = 1) -> None:
    """Write `report.html` from the result files and figures in `folder`."""
    folder = folder.resolve()
    results = read_within(folder)
    own = [(Path(path), _read(Path(path))) for path in results.study["chapters"]]
    # Starting a kernel costs more than running a chapter, so the shipped ones share one.
    parts = list(_shipped_chapters(results))
    pool = ThreadPoolExecutor(threads)
    try:
        joined = new_notebook(cells=[cell for part in parts for cell in part])
        common = pool.submit(execute, joined, str(shipped.ROOT / "notebooks"), None)
        users = [pool.submit(execute, book, str(path), path.parent, {"results": str(folder)}) for path, book in own]
        cells = iter(common.result().cells)
        findings, *questions, background, settings = ([next(cells) for _ in part] for part in parts)
        added = [(user.result().cells, path) for user, (path, _) in zip(users, own, strict=True)]
    finally:
        # After a failure or Ctrl-C, wait for no slow chapter: its kernel ends with this process.
        pool.shutdown(wait=False, cancel_futures=True)
    chapters = [*((part, None) for part in [findings, *questions]), *added]
    write_text(folder / "report.html", render_page(results, chapters, [background, settings]))


def _read(path: Path) -> NotebookNode:
    try:
        stored = nbformat.read(path, as_version=4)
        for cell in stored.cells:
            # Older files have no ids, and one shipped notebook is used for many chapters.
            cell["id"] = random_cell_id()
    except (OSError, ValueError, AttributeError, nbformat.ValidationError) as error:
        raise LipbnnError(f"Cannot read the chapter {path}: {str(error)[:200]}\nSave it as a notebook.") from error
    return new_notebook(cells=stored.cells)


def _shipped_chapters(results: Results) -> Iterator[list[NotebookNode]]:
    """The cells of the findings, of one chapter per section, and of the two appendices.

    A text with tags `needs:TOPIC` stays only if the study has one of those topics. A cell with the tag `by-hand` is
    for whoever opens the notebook.
    """
    topics = _topics(results)
    questions = [("question", section) for section in exhibits.sections(results.study)]
    for name, section in [("findings", None), *questions, ("background", None), ("settings", None)]:
        cells = []
        for cell in _read(shipped.ROOT / "notebooks" / f"{name}.ipynb").cells:
            tags = cell.metadata.get("tags", ())
            needs = {tag.removeprefix("needs:") for tag in tags if tag.startswith("needs:")}
            if "by-hand" in tags or (needs and not needs & topics):
                continue
            if "parameters" in tags:
                cell.source = f"results = {str(results.folder)!r}\nsection = {section!r}"
                cell.metadata["tags"] = ["injected-parameters"]
            cells.append(cell)
        yield cells


def _topics(results: Results) -> set[str]:
    """A study's metrics, attacks, threat models, methods and kinds of figures."""
    topics = {value for column in ("metric", "attack", "knows", "norm") for value in results.metrics[column].dropna()}
    topics |= {item["kind"] for item in exhibits.items(results.folder / "figures")}
    if not results.trial:
        topics |= {name for name in ("claims", "reference") if len(getattr(results, name))}
    for run in results.study["runs"].values():
        topics.add(f"inference:{labels.inference(run).name}")
        if labels.inference(run).name != "trained":
            topics |= {"prior", run["prior"]["name"]}
        if run["sebr_lambda"]:
            topics.add(run["penalty"]["name"])
        if run["training"]["adversarial_epsilon"]:
            topics.add(f"training:{run['training'].get('adversarial_method', 'fgsm')}")
    return topics


class _ThisInterpreter(KernelSpecManager):
    """Whatever kernels are registered, and whatever `python` means on the PATH."""

    def get_kernel_spec(self, kernel_name: str) -> KernelSpec:
        command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        return KernelSpec(argv=command, language="python")


def execute(
    notebook: NotebookNode, name: str, folder: Path | None, parameters: dict[str, Any] | None = None
) -> NotebookNode:
    """Run `notebook` in `folder`, and return it with its outputs. `name` is what an error calls it.

    Without a folder it runs in the working directory, where a study's paths start, and imports nothing from there.
    """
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
                extra_arguments=[
                    f"--ipython-dir={scratch}",
                    "--HistoryManager.enabled=False",
                    f"--InteractiveShellApp.ignore_cwd={folder is None}",
                ],
                # Papermill's own `cwd` changes this process's folder, which threads share.
                resources={"metadata": {"path": str(folder or Path.cwd())}},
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
