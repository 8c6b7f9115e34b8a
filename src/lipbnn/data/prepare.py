"""The data rule: from any source to the one file that the other jobs read."""

import logging
from pathlib import Path

from lipbnn.data.built_in import load_built_in, load_stand_in
from lipbnn.data.prepared import write_dataset
from lipbnn.data.standin import is_stand_in
from lipbnn.settings.data import Source


def prepare(source: Source, output: Path, data_dir: Path | None, downloads: Path) -> None:
    """Write `source` to `output`. Built-in data is sought in `data_dir`, then in `downloads`, then on its mirrors."""
    if is_stand_in(source):
        dataset = load_stand_in(source.name)
    elif source.path is None:
        dataset = load_built_in(source.name, data_dir, downloads)
    else:
        from lipbnn.data import own

        dataset = own.load(Path(source.path), source.reading)
    for note in dataset.notes:
        logging.getLogger(__name__).warning("%s: %s", source.name, note)
    write_dataset(output, dataset, source)
