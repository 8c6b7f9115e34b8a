"""From a study's name or path to its checked plan."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from lipbnn.settings.base import respell
from lipbnn.settings.claims import Claim
from lipbnn.settings.evaluation import Evaluation, LipschitzEvaluation
from lipbnn.settings.metrics import OF_THE_PRIOR
from lipbnn.study.grid.cells import Resolver
from lipbnn.study.grid.claim_lists import gather_claims
from lipbnn.study.grid.expansion import check_size, expand
from lipbnn.study.grid.own_metrics import check_one_meaning
from lipbnn.study.grid.presentation import gather_chapters, gather_presentation
from lipbnn.study.grid.published import check_published
from lipbnn.study.plan import Experiment, Plan
from lipbnn.study.reading.axes import read_overrides
from lipbnn.study.reading.places import Place
from lipbnn.study.reading.reader import Reader

RESERVED_NAMES = ("runs", "data", "downloads", "logs", "reference")
"""The folders that lie beside the studies' under the results folder."""


def make_plan(study: str | Path, overrides: Mapping[str, Any] | None = None) -> Plan:
    """Read, check and expand a shipped study or a study file. Any mistake in it raises a `LipbnnError`.

    The keys `datasets`, `prior_variances`, `sebr_lambdas` and `seeds` of `overrides` replace that axis in every
    experiment. Paths in the plan start from the working directory.
    """
    reader = Reader()
    file = reader.study(str(study), Place())
    name = file.path.stem
    check_name(name, Place(file.path))
    replaced = read_overrides(overrides or {})
    drafts = {key: draft.overridden(replaced) for key, draft in reader.drafts(file).items()}
    check_size(drafts)
    resolver = Resolver()
    experiments = {key: expand(key, draft, resolver) for key, draft in drafts.items()}
    check_one_meaning(experiments, Place(file.path))
    check_published(experiments.values())
    claims = gather_claims(reader, file, experiments)
    presentation = gather_presentation(reader.with_included(file), experiments)
    for key in _asked_for_prior(claims, presentation["tables"], experiments):
        experiments[key] = _with_prior(experiments[key])
    return Plan(
        name=name,
        title=str(file.head.title or name),
        description=str(file.head.description),
        experiments=experiments,
        claims=claims,
        chapters=gather_chapters(reader.with_included(file)),
        presentation=presentation,
        cost=str(file.head.cost),
    )


def check_name(name: str, place: Place) -> None:
    """A study's name becomes a folder and a part of Snakemake's file patterns."""
    if name.lower() in RESERVED_NAMES:
        raise place.error(f"a study cannot be called '{name}': the workflow uses results/{name}. Choose another name.")
    if re.search(r"^\.|[{}]|<\w+>", name):
        raise place.error("a study's name cannot start with a dot or contain braces or a <word>. Choose another name.")


def _asked_for_prior(claims: Sequence[Claim], tables: Mapping[str, Any], everything: Collection[str]) -> Iterator[str]:
    """The experiments of which a claim or a table names a metric of the prior."""
    for test in (test for claim in claims for test in claim.tests):
        if any(respell(metric, OF_THE_PRIOR) for _, metric in test.named_metrics):
            yield from test.experiments or everything
    for table in tables.values():
        if any(column["metric"] in OF_THE_PRIOR for column in table["columns"]):
            yield from table["experiment"]


def _with_prior(experiment: Experiment) -> Experiment:
    def switched(job: Evaluation) -> Evaluation:
        if not isinstance(job, LipschitzEvaluation):
            return job
        return LipschitzEvaluation(**dict(job) | {"lipschitz": dict(job.lipschitz) | {"prior": True}})

    cells = tuple(replace(cell, evaluations=tuple(map(switched, cell.evaluations))) for cell in experiment.cells)
    described = experiment.settings["lipschitz"] and experiment.settings["lipschitz"] | {"prior": True}
    return replace(experiment, cells=cells, settings=experiment.settings | {"lipschitz": described})
