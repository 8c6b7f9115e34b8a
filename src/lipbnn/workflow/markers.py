"""The empty files for which a run's jobs wait: its data has been prepared, and its module has been tried."""

import os
from collections.abc import Iterable
from pathlib import Path

from lipbnn import layout
from lipbnn.settings.data import Source
from lipbnn.settings.run import RunSettings
from lipbnn.study.plan import Plan
from lipbnn.workflow.fitness import family


def markers_of(results: Path, run: RunSettings, other_data: Iterable[Source] = ()) -> list[Path]:
    markers = [layout.marker_file(results, layout.data_name(source)) for source in (run.source, *other_data)]
    return [*markers, layout.passed_file(results, name)] if (name := family(run)) else markers


def restore_markers(plan: Plan, results: Path, stored: set[str]) -> None:
    """Without its markers, a `stored` run would be trained again when they are made."""
    markers = {marker for name in stored for marker in markers_of(results, plan.runs[name])}
    for (name, _), job in plan.evaluations.items():
        if name in stored and job.other_data:
            markers.update(markers_of(results, plan.runs[name], job.other_data))
    for marker in markers:
        if not marker.exists():
            marker.parent.mkdir(exist_ok=True)
            marker.touch()
            os.utime(marker, (1, 1))
