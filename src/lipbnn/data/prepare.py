"""The data rule: from any source to the one file that the other jobs read."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lipbnn.data import own
from lipbnn.data.built_in import load_built_in, load_stand_in
from lipbnn.data.extent import spell
from lipbnn.data.formats import listed
from lipbnn.data.prepared import Dataset, write_dataset
from lipbnn.data.standin import is_stand_in
from lipbnn.errors import LipbnnError
from lipbnn.settings.data import Source

log = logging.getLogger(__name__)


def prepare(source: Source, output: Path, data_dir: Path | None, downloads: Path, mirrors: Sequence[str] = ()) -> None:
    """Write `source` to `output`. Built-in data is sought in `data_dir`, then in `downloads`, then on its mirrors."""
    if source.path is not None:
        dataset, source = _load_planned(Path(source.path), source)
    elif is_stand_in(source):
        dataset = load_stand_in(source.name)
    else:
        dataset = load_built_in(source.name, data_dir, downloads, mirrors)
    summary = summarize(dataset)
    # Only warnings reach the terminal, and nobody needs to be told what MNIST is.
    log.log(logging.WARNING if source.path else logging.INFO, "%s: %s", source.name, summary)
    for note in dataset.notes:
        log.warning("%s: %s", source.name, note)
    write_dataset(output, dataset, source, summary)


def summarize(dataset: Dataset) -> str:
    """What was understood: counts, shape, range and classes."""
    shape = dataset.x_train.shape[1:]
    kind = f"rows of {shape[-1]:,} features" if dataset.features else f"images of {spell(shape)}"
    if not dataset.classes:
        return f"{len(dataset.y_test):,} test {kind}, without labels. {dataset.understood}."
    split = "" if dataset.split_seed is None else f", split at random with seed {dataset.split_seed}"
    counts = np.bincount(dataset.y_train, minlength=len(dataset.classes))
    classes = listed([f"{name} ({count:,})" for name, count in zip(dataset.classes, counts, strict=True)])
    return (
        f"{len(dataset.y_train):,} training and {len(dataset.y_test):,} test {kind}{split}. {dataset.understood}. "
        f"The {len(counts):,} classes, with their training counts, are {classes}."
    )


def _load_planned(path: Path, source: Source) -> tuple[Dataset, Source]:
    """The images are stored for good under the planned digest, so the files must have it before and after reading."""

    def survey() -> own.Findings:
        findings = own.survey(path, source.reading, source.test_only)
        if findings.digest != source.digest:
            raise LipbnnError(f"{path} was changed after the command started. Give the command again.")
        return findings

    findings = survey()
    dataset = own.load(path, source.reading, findings)
    survey()
    return dataset, source.model_copy(update={"survey": findings.survey})
