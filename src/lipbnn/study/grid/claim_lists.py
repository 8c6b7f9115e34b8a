"""Gathering a study's claims, and checking them against its experiments."""

from collections.abc import Iterator, Mapping
from typing import Any

from lipbnn.settings.base import as_list
from lipbnn.settings.claims import FILTERS, Claim, Comparison
from lipbnn.study.grid.filters import checked_column, checked_experiment, checked_metric
from lipbnn.study.plan import Experiment
from lipbnn.study.reading.places import Place, locate
from lipbnn.study.reading.reader import STUDIES, Reader, StudyFile, find_file
from lipbnn.study.reading.validation import validate
from lipbnn.study.reading.yaml_file import read_yaml


def gather_claims(reader: Reader, study: StudyFile, experiments: Mapping[str, Experiment]) -> tuple[Claim, ...]:
    """The claims of `study` and of those that it includes, with the tests that `experiments` allow."""
    declared: dict[str, tuple[Claim, Place]] = {}
    tests: dict[str, list[Comparison]] = {}
    for file in reader.with_included(study):
        # A test that names no experiment is about its own study, not about one that includes it.
        scope = () if file is study else [name for part in reader.with_included(file) for name in part.experiments]
        for content, place, inline in _entries(file):
            claim = validate(Claim, content, place)
            first, first_place = declared.setdefault(claim.id, (claim, place))
            if first != claim:
                raise place.error(f"another claim has the id '{claim.id}' ({first_place}). Rename one.")
            kept = tests.setdefault(claim.id, [])
            for index, test in enumerate(claim.tests):
                _check_metrics(test, experiments, content, index, place)
                if inline and file is study:
                    _check(test, experiments, content, index, place)
                if all(name in experiments for _, name in test.named_experiments):
                    test = test.model_copy(update={"experiment": test.experiment or (*map(str, scope),)})
                    kept += [] if test in kept else [test]
    return tuple(declared[key][0].model_copy(update={"tests": tuple(kept)}) for key, kept in tests.items() if kept)


def _entries(study: StudyFile) -> Iterator[tuple[Any, Place, bool]]:
    """Each claim as written, its place, and whether it stands in the study file itself."""
    for entry, place in study.entries("claims"):
        if not isinstance(entry, str):
            yield entry, place, True
            continue
        path = find_file(entry, place, STUDIES / "claims", "list of claims")
        claims = as_list(read_yaml(path) or [])
        for index, claim in enumerate(claims):
            yield claim, locate(claims, [index], Place(path)), False


def _check_metrics(
    test: Comparison, experiments: Mapping[str, Experiment], content: Any, index: int, place: Place
) -> None:
    for key, name in test.named_metrics:
        checked_metric(name, experiments.values(), locate(content, ["tests", index, key], place))


def _check(test: Comparison, experiments: Mapping[str, Experiment], content: Any, index: int, place: Place) -> None:
    for key, name in test.named_experiments:
        checked_experiment(name, experiments, locate(content, ["tests", index, key], place))
    used = {key: getattr(test, key) for key in (*FILTERS, "each")}
    used |= {key: as_list(getattr(test, key) or []) for key in ("along", "across")}
    for key, names in used.items():
        for name in names:
            checked_column(name, experiments.values(), locate(content, ["tests", index, key, name], place))
