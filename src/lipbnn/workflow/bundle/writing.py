"""Writing the folder. It appears whole or not at all, and only if the study can be planned from it alone."""

import platform
import shutil
from collections.abc import Sequence
from importlib import metadata, resources
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from jinja2 import Template

from lipbnn.data.catalogue import BUILT_IN
from lipbnn.errors import LipbnnError
from lipbnn.files import read_json, write_json
from lipbnn.report.tables.formats import escape_markdown
from lipbnn.results.seals import checksum
from lipbnn.study.plan import Plan
from lipbnn.workflow.bundle import software
from lipbnn.workflow.bundle.results import copy_results, copy_without_data
from lipbnn.workflow.bundle.sources import Arrangement, arrange, without_outputs
from lipbnn.workflow.config import Config
from lipbnn.workflow.jobs import plan_study
from lipbnn.workflow.review import review
from lipbnn.workflow.status import survey_tasks
from lipbnn.workflow.study_files import files_of

MANIFEST, STUDY, ORIGINAL = "bundle.json", "study", "original"


def write_bundle(config: Config, target: Path, also: Sequence[Path] = (), with_data: bool = True) -> dict[str, Any]:
    """Returns the manifest. `also` are further files and folders that the study needs."""
    if target.exists() and (target.is_file() or any(target.iterdir())):
        raise LipbnnError(f"{target} exists and is not empty. Name a new folder.")
    if absent := [path for path in also if not path.exists()]:
        raise LipbnnError(f"There is no file or folder {absent[0]}.")
    plan = plan_study(config)
    if any(task.state != "done" for task in survey_tasks(plan, config.results, review(plan, config.results))):
        raise LipbnnError(
            f"{config.results / plan.name} does not hold the finished results of the study as it is now. "
            "Run it first, with the same --config. `lipbnn status` says what is left."
        )
    inside = (file for path in also for file in path.rglob("*") if not file.is_symlink())
    extra = [file for file in (*also, *inside) if file.is_file()]
    arranged = arrange(plan, [*files_of([config]), *extra])
    if extra and not with_data:
        _check_no_data(arranged, extra, config.results_dir)
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=f".{target.name}.", dir=target.parent) as scratch:
        fresh = Path(scratch, "bundle").resolve()
        manifest = _write_study(config, plan, arranged, fresh / STUDY, with_data)
        (copy_results if with_data else copy_without_data)(config.results / plan.name, fresh / ORIGINAL)
        software.write_software(fresh / "software", arranged)
        (fresh / "constraints.txt").write_text(software.pins(), encoding="utf-8")
        write_json(fresh / MANIFEST, manifest)
        _write_guide(fresh, plan, manifest | {"with_data": with_data})
        fresh.replace(target)
    return manifest


def _write_study(config: Config, plan: Plan, arranged: Arrangement, folder: Path, with_data: bool) -> dict[str, Any]:
    folder.mkdir(parents=True)
    copies = {file: folder / arranged.place(file) for file in arranged.files}
    left_out = [] if with_data else list(filter(arranged.is_data, copies))
    for file, copy in copies.items():
        copy.parent.mkdir(parents=True, exist_ok=True)
        if not with_data and arranged.is_data(file):
            copy.symlink_to(file)  # Only for the check below.
        elif not with_data and file.suffix == ".ipynb":
            copy.write_bytes(without_outputs(file))
        elif text := arranged.rewritten(file):
            copy.write_bytes(text)
        else:
            shutil.copyfile(file, copy)

    study = config.study_file.absolute()
    study = study.parent.resolve() / study.name
    settings = {"study": f"./{arranged.place(study)}" if study in copies else plan.name, **config.overrides}
    _check_alone(config.model_copy(update=settings), folder)
    files = {copy.relative_to(folder).as_posix(): checksum(copy) for copy in copies.values()}
    for file in left_out:
        copies[file].unlink()
    return {
        "config": settings,
        "versions": {"python": platform.python_version(), "lipbnn": metadata.version("lipbnn")},
        "files": files,
        "data_left_out": [] if with_data else [f"{STUDY}/{place}" for place in arranged.data.values()],
        "built_in_data": {s.name: BUILT_IN[s.name].checksums for s in plan.sources.values() if s.path is None},
    }


def _check_no_data(arranged: Arrangement, extra: Sequence[Path], results: Path) -> None:
    """A folder that is added may hold the data under another name, or results that show it."""
    data = {checksum(file) for file in arranged.files if arranged.is_data(file) and file.stat().st_size}
    for file in extra:
        if not arranged.is_data(file) and (file.resolve().is_relative_to(results.resolve()) or checksum(file) in data):
            raise LipbnnError(
                f"--also would add {file}, which is a copy of your data or one of the results, and --without-data "
                "rules that out. Name only the files that the study needs."
            )


def _check_alone(config: Config, folder: Path) -> None:
    remedy = "Name each file by its path from the study file, with no link on the way, and run the study again."
    try:
        outside = [file for file in files_of([config], folder) if not file.is_relative_to(folder)]
    except LipbnnError as error:
        raise LipbnnError(f"The study would not run in another place: {error} {remedy}") from error
    if outside:
        raise LipbnnError(f"In another place the study would still read {outside[0]}. {remedy}")


def _write_guide(folder: Path, plan: Plan, manifest: dict[str, Any]) -> None:
    templates, provenance = resources.files(__package__), read_json(folder / ORIGINAL / "provenance.json")
    readme = Template((templates / "README.md.in").read_text(encoding="utf-8"), trim_blocks=True)
    text = readme.render(plan=plan, provenance=provenance, plain=escape_markdown, **manifest)
    (folder / "README.md").write_text(text + "\n", encoding="utf-8")
    (folder / "reproduce").write_bytes((templates / "reproduce.in").read_bytes())
    (folder / "reproduce").chmod(0o755)
