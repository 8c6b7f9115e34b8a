"""The report rule: choose the chapters that have data, run them, and write one page."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbformat
from nbformat import NotebookNode
from nbformat.v4.nbbase import new_notebook, random_cell_id

from lipbnn import shipped
from lipbnn.errors import LipbnnError
from lipbnn.files import write_text
from lipbnn.report.chapter import Chapter, sections
from lipbnn.report.kernel import execute
from lipbnn.report.page.render import render_page
from lipbnn.results.reading import Results, read_results


def write_report(folder: Path, threads: int = 1) -> None:
    """Write `report.html` from the result files, tables and figures in `folder`."""
    folder = folder.resolve()
    results = read_results(folder)
    own = [(Path(path), _read(Path(path))) for path in results.study["chapters"]]
    # Starting a kernel costs more than running a chapter, so the shipped ones share one.
    parts = list(_shipped_chapters(results))
    pool = ThreadPoolExecutor(threads)
    try:
        joined = new_notebook(cells=[cell for part in parts for cell in part])
        common = pool.submit(execute, joined, str(shipped.ROOT / "notebooks"), folder)
        users = [pool.submit(execute, book, str(path), path.parent, {"results": str(folder)}) for path, book in own]
        cells = iter(common.result().cells)
        findings, *questions, settings = ([next(cells) for _ in part] for part in parts)
        added = [(user.result().cells, path) for user, (path, _) in zip(users, own, strict=True)]
    finally:
        # After a failure or Ctrl-C, wait for no slow chapter: its kernel ends with this process.
        pool.shutdown(wait=False, cancel_futures=True)
    chapters = [*((part, None) for part in [findings, *questions]), *added, (settings, None)]
    write_text(folder / "report.html", render_page(results, chapters))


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
    """The cells of the findings, of one chapter per section, and of the settings.

    A cell with tags `needs:TOPIC` stays only if the chapter has one of those topics, and one tagged `once` only the
    first time that it does.
    """
    explained: set[str] = set()
    questions = [("question", section) for section in sections(results.study)]
    for name, section in [("findings", None), *questions, ("settings", None)]:
        topics = _topics(results, Chapter(results.folder, section))
        cells = []
        for cell in _read(shipped.ROOT / "notebooks" / f"{name}.ipynb").cells:
            tags = cell.metadata.get("tags", ())
            needs = {tag.removeprefix("needs:") for tag in tags if tag.startswith("needs:")}
            if (needs and not needs & topics) or cell.source in explained:
                continue
            if "once" in tags:
                explained.add(cell.source)
            if "parameters" in tags:
                cell.source = f"results = {str(results.folder)!r}\nsection = {section!r}"
                cell.metadata["tags"] = ["injected-parameters"]
            cells.append(cell)
        yield cells


def _topics(results: Results, chapter: Chapter) -> set[str]:
    """A chapter's metrics, attacks, priors and kinds of tables and figures, and what its training adds to the ELBO."""
    rows = results.metrics[results.metrics["experiment"].isin(list(chapter.experiments))]
    topics = {*rows["metric"], *rows["attack"].dropna(), *chapter.kinds}
    for run in (results.study["runs"][name] for name in rows["run"].unique()):
        topics.add(run["prior"]["name"])
        if run["sebr_lambda"]:
            topics.add(run["penalty"]["name"])
        if run["training"]["adversarial_epsilon"]:
            topics.add("adversarial_training")
    return topics
