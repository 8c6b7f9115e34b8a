"""Keeping stored runs that the user vouches for, or whose plug-ins have moved. No number changes here."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from lipbnn import layout, migrations
from lipbnn.errors import LipbnnError
from lipbnn.files import amend_json, read_json, same_time_stamp, write_bytes
from lipbnn.origin import read_fingerprint
from lipbnn.settings.component import plugin_parts
from lipbnn.settings.run import RunSettings
from lipbnn.study.plan import Plan
from lipbnn.workflow import triggers
from lipbnn.workflow.review import read_header


def accept_touched(plan: Plan, results: Path, since: float) -> None:
    """After `--touch`: the user vouches that the files which it has touched are what the plan would make."""

    def is_touched(path: Path) -> bool:
        return path.is_file() and path.stat().st_mtime >= since

    for name, run in plan.runs.items():
        if is_touched(path := layout.run_folder(results, name) / layout.SETTINGS):
            amend_json(path, run=run.model_dump(mode="json"), made_from=read_fingerprint(triggers.training(run)))
    for (name, evaluation), job in plan.evaluations.items():
        if is_touched(path := layout.evaluation_file(results, name, evaluation)):
            weights = read_header(layout.run_folder(results, name) / layout.POSTERIOR)["sha256"]
            amend_json(
                path, made_from=read_fingerprint(triggers.evaluation(plan.runs[name], job)) | {"weights": weights}
            )


def follow_plugins(plan: Plan, results: Path) -> int:
    """Hand runs over to plug-ins that have moved, and count them. A run's name has the paths of its plug-ins."""
    moved = 0
    for name, run in plan.runs.items():
        folder = layout.run_folder(results, name)
        if not triggers.training_plugins(run):
            continue
        if not folder.exists():
            alike = (old for old in former_folders(run, results) if old.name not in plan.runs)
            if old := next((old for old in alike if _has_same_plugins(run, old)), None):
                old.rename(folder)
                amend_json(folder / layout.SETTINGS, run=run.model_dump(mode="json"))
                moved += 1
        if plugin_parts(run.model.name):
            with suppress(OSError, SafetensorError, KeyError, ValueError):  # The review finds what is damaged.
                _point_to_module(folder / layout.POSTERIOR, run.model.name)
    return moved


def former_folders(run: RunSettings, results: Path) -> Iterator[Path]:
    """Those that have a run with these very settings, from plug-ins at a place where they are no longer."""
    for folder in layout.run_folder(results, run.name).parent.glob(f"{run.name.rpartition('_')[0]}_*"):
        try:
            old = RunSettings(**read_json(folder / layout.SETTINGS)["run"])
        except (LipbnnError, KeyError, ValueError):
            continue
        is_gone = not all(file.exists() for file in triggers.training_plugins(old))
        if is_gone and _without_places(old) == _without_places(run):
            yield folder


def _has_same_plugins(run: RunSettings, folder: Path) -> bool:
    plugins, record = read_fingerprint(triggers.training(run))["plugins"], read_json(folder / layout.SETTINGS)
    return migrations.made_from(record, folder, plugins, triggers.named_plugins(run)).get("plugins") == plugins


def _without_places(run: RunSettings) -> dict[str, Any]:
    settings = run.model_dump() | {"source": run.source.digest}
    for part in settings.values():
        if isinstance(part, dict) and (plugin := plugin_parts(part.get("name", ""))):
            part["name"] = (Path(plugin[0]).name, plugin[1])
    return settings


def _point_to_module(posterior: Path, module: str) -> None:
    """A posterior says where its module's file is. It must be the one that was planned, and not a namesake."""
    stored = read_header(posterior)
    workdir = os.path.relpath(Path.cwd(), posterior.parent.resolve())
    current = stored | {"model": stored["model"] | {"name": module}, "workdir": workdir}
    if current != stored:
        with same_time_stamp(posterior):
            write_bytes(posterior, save(load_file(posterior), metadata={"lipbnn": json.dumps(current)}))
