"""Gathering a study's claims, and checking them against its experiments."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from lipbnn.columns import THREAT
from lipbnn.settings.base import as_list, respell
from lipbnn.settings.claims import FILTERS, Claim, Comparison
from lipbnn.study.grid.filters import checked_column, checked_experiment, checked_metric, planned_columns
from lipbnn.study.plan import Experiment
from lipbnn.study.reading.places import Place, Where, locate, where_in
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
                _check(test, experiments, partial(where_in(content, place), "tests", index), inline and file is study)
                if test.experiments <= experiments.keys():
                    test = test.model_copy(update={"experiment": test.experiment or (*map(str, scope),)})
                    kept += [] if test in kept else [test]
    claims = (declared[key][0].model_copy(update={"tests": tuple(kept)}) for key, kept in tests.items() if kept)
    return tuple(_with_axes_first(claim, experiments) for claim in claims)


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


def _check(test: Comparison, experiments: Mapping[str, Experiment], where: Where, is_own: bool) -> None:
    """A test from another file may be about experiments and axes that this study lacks."""
    for key, name in test.named_metrics:
        checked_metric(name, experiments.values(), where(key))
    if not is_own:
        return
    for key, name in test.named_experiments:
        checked_experiment(name, experiments, where(key))
    used = {key: getattr(test, key) for key in (*FILTERS, "each")}
    used |= {key: as_list(getattr(test, key) or []) for key in ("along", "across")}
    for key, names in used.items():
        for name in names:
            checked_column(name, experiments.values(), where(key, name))


def _with_axes_first(claim: Claim, experiments: Mapping[str, Experiment]) -> Claim:
    """In a claim, `norm` or `knows` means a user's axis of that name, as it does in `metrics.csv`.

    The tag is then `attack_norm` or `attack_knows`.
    """
    axes = planned_columns(experiments.values())
    meant: dict[str, str] = {}
    for tag in THREAT:
        if own := sorted(axis for axis in axes if axis.endswith(f".{tag}") and axis != f"attacks.{tag}"):
            meant |= {tag: f"grid.{tag}" if f"grid.{tag}" in own else own[0], f"attack_{tag}": tag}

    def column(name: str) -> str:
        return meant.get(respell(name, meant) or "", name)

    def renamed(test: Comparison) -> Comparison:
        given = test.model_dump(exclude_unset=True)
        for key in given.keys() & {"where", "treatment", "control"}:
            given[key] = {column(name): values for name, values in given[key].items()}
        given |= {key: column(given[key]) for key in ("along", "across") if given.get(key)}
        return Comparison(**given | {"each": [*map(column, test.each)]})

    return claim.model_copy(update={"tests": tuple(map(renamed, claim.tests))}) if meant else claim
