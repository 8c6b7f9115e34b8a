"""From a study's `dataset:` to the identity and size of a data set, without loading it.

The Snakefile imports this at every start, so the readers, which need NumPy, are imported only for a user's data.
"""

import os
from difflib import get_close_matches
from pathlib import Path

from lipbnn.data.catalogue import BUILT_IN
from lipbnn.data.extent import Extent
from lipbnn.data.standin import is_stand_in, stand_in_extent
from lipbnn.errors import LipbnnError
from lipbnn.settings.base import digest, respell
from lipbnn.settings.data import DIGEST_LENGTH, Reading, Source

_extents: dict[str, Extent] = {}
"""By digest. Surveying a user's data means reading all of it."""


def identify(dataset: str, folder: Path, reading: Reading, outliers: bool = False) -> Source:
    """The built-in data set that `dataset` spells, or else the user's data at that path from `folder`.

    `outliers` need no labels and no training part.
    """
    if name := respell(dataset, BUILT_IN):
        return Source(name=name, digest=digest(BUILT_IN[name].checksums, DIGEST_LENGTH))

    from lipbnn.data import own

    path = (folder / os.path.expanduser(dataset)).absolute()  # noqa: PTH111 (pathlib's raises for an unknown user)
    if not dataset.strip() or not os.path.exists(path):  # noqa: PTH110 (pathlib's raises for an overlong name)
        nearest = get_close_matches(dataset.lower(), BUILT_IN, n=1) if not path.suffix else []
        advice = (
            f"Did you mean '{nearest[0]}'?"
            if nearest
            else f"Give a path relative to the study file, or one of: {', '.join(BUILT_IN)}."
        )
        raise LipbnnError(f"The data set '{dataset}' is not built in, and '{path}' is no file or folder. {advice}")
    name = path.resolve().name if path.name == ".." else path.name if path.is_dir() else path.stem
    # The folder is resolved first, because `link/..` is not the folder that holds the link.
    path = Path(os.path.relpath(path.parent.resolve() / path.name))
    # A subclass's fields, such as the subset sizes, are no part of the data's identity.
    reading = Reading(**reading.model_dump(include=set(Reading.model_fields)))
    try:
        findings = own.survey(path, reading)
    except LipbnnError:
        if not outliers:
            raise
        findings = own.survey(path, reading, test_only=True)
    _extents[findings.digest] = findings.extent
    return Source(
        name=name,
        digest=findings.digest,
        path=str(path),
        reading=reading,
        test_only=not findings.extent.train,
        survey=findings.survey,
    )


def extent(source: Source) -> Extent:
    """The sizes that the prepared data set will have."""
    if source.path is None:
        return stand_in_extent(source.name) if is_stand_in(source) else BUILT_IN[source.name].extent

    from lipbnn.data import own

    return _extents.get(source.digest) or own.survey(Path(source.path), source.reading, source.test_only).extent
