"""Finding tensor files that were cut off after they were written, as by an unfinished copy.

Snakemake takes any file that exists for finished, so each job that reads such a file would fail again and again.
"""

from collections.abc import Iterator
from pathlib import Path

from safetensors import SafetensorError, safe_open

from lipbnn import layout
from lipbnn.study.plan import Plan


def damaged_files(plan: Plan, results: Path) -> Iterator[Path]:
    """Reads only the headers, which say how long each file must be."""
    data = [layout.data_file(results, source) for source in plan.sources.values()]
    weights = [layout.run_folder(results, run) / layout.POSTERIOR for run in plan.runs]
    for path in filter(Path.is_file, data + weights):
        try:
            safe_open(path, framework="numpy")
        except SafetensorError:
            yield path
