"""The data rule: from any source to the one file that the other jobs read."""

from pathlib import Path

from lipbnn.data.built_in import load_built_in
from lipbnn.data.prepared import write_dataset
from lipbnn.settings.data import Source


def prepare(source: Source, output: Path, data_dir: Path | None, downloads: Path) -> None:
    """Write `source` to `output`. Built-in data is sought in `data_dir`, then in `downloads`, then on its mirrors."""
    if source.path is None:
        dataset = load_built_in(source.name, data_dir, downloads)
    else:
        from lipbnn.data import own

        dataset = own.load(Path(source.path), source.reading)
    write_dataset(output, dataset, source)
