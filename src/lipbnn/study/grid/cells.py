"""From the settings at one point of a grid to its run and its evaluations."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lipbnn.data.extent import Extent
from lipbnn.data.sources import extent, identify
from lipbnn.errors import LipbnnError
from lipbnn.settings.attack import Attack
from lipbnn.settings.data import DataSettings, Reading, Source
from lipbnn.settings.evaluation import EVASIVE, KINDS, AttackEvaluation, Evaluation, MetricsEvaluation
from lipbnn.settings.inference import InferenceSettings
from lipbnn.settings.model import PenaltySettings
from lipbnn.settings.run import RunSettings, short_name
from lipbnn.settings.study import SWITCHES, ExperimentSettings
from lipbnn.study.grid.checks import (
    check_attacks,
    check_features,
    check_model,
    check_other_data,
    check_shift,
    check_sizes,
    with_checked_options,
)
from lipbnn.study.grid.methods import applies, checked_inference, training_for
from lipbnn.study.grid.own_metrics import checked_measures
from lipbnn.study.reading.keys import MAIN_AXES
from lipbnn.study.reading.places import Place, Where, where_in
from lipbnn.study.reading.validation import validate

_TRAINING_IMAGES = {"train_size", "validation_size", "subset_seed"}


@dataclass(frozen=True)
class Variant:
    settings: ExperimentSettings
    run: RunSettings
    evaluations: tuple[Evaluation, ...]


class Resolver:
    """Checks and resolves settings. It remembers data sets, since identifying a user's means hashing it."""

    def __init__(self) -> None:
        self._sources: dict[tuple[str, Path, Reading, bool], tuple[Source, Extent]] = {}

    def resolve(self, content: dict[str, Any], place: Place) -> Variant:
        settings, where = validate(ExperimentSettings, content, place), where_in(content, place)
        for key in MAIN_AXES:
            if len(getattr(settings, key)) != 1:
                raise where(key).error("each value should be a single one, not a list.")
        source, size = self._source(settings.dataset[0], settings.data, where("dataset"))
        check_sizes(settings.data, size, source.name, where)
        if source.reading.features:
            check_features(settings, source.name, where)
        check_model(settings, size, source.name, where)
        check_shift(settings, source, size, where)
        penalty = with_checked_options(settings.penalty, where, "penalty")
        inference = checked_inference(settings, where)
        run = RunSettings(
            source=source,
            data=DataSettings(**settings.data.model_dump(include=_TRAINING_IMAGES)),
            model=with_checked_options(settings.model, where, "model"),
            prior=with_checked_options(settings.prior, where, "prior"),
            prior_variance=settings.prior_variance[0],
            penalty=penalty if settings.sebr_lambda[0] else PenaltySettings(),
            sebr_lambda=settings.sebr_lambda[0],
            inference=inference,
            training=training_for(inference, settings.training),
            seed=settings.seed[0],
        )
        jobs = _evaluations(settings, inference, size, where)
        return Variant(settings, run, tuple(self._with_data(job, settings.data, source, size, where) for job in jobs))

    def _with_data(self, job: Evaluation, data: DataSettings, own: Source, size: Extent, where: Where) -> Evaluation:
        sources = []
        for key, dataset in job.other_datasets().items():
            other, other_size = self._source(dataset, data, place := where(job.kind, key), outliers=True)
            check_other_data(other, other_size, own, size, place)
            sources.append(other)
        return job.model_copy(update={"other_data": tuple(sources)}) if sources else job

    def _source(self, dataset: str, data: DataSettings, place: Place, outliers: bool = False) -> tuple[Source, Extent]:
        reading = Reading(**{name: getattr(data, name) for name in Reading.model_fields})
        key = (str(dataset), place.folder, reading, outliers)
        if key not in self._sources:
            try:
                source = identify(*key)
                self._sources[key] = source, extent(source)
            except LipbnnError as error:
                raise place.error(str(error)) from None
        return self._sources[key]


def _evaluations(
    settings: ExperimentSettings, inference: InferenceSettings, data: Extent, where: Where
) -> tuple[Evaluation, ...]:
    shared: dict[str, Any] = {"test_size": settings.data.test_size, "prediction": settings.prediction}
    attacks, measures = _attacks(settings, inference, data, where), checked_measures(settings.metrics, where)
    attacked = [metric.measure for metric in settings.metrics if metric.under_attack and attacks]
    attack = AttackEvaluation(**shared, attacks=attacks, metrics=tuple(attacked))
    own = [MetricsEvaluation(**shared, metrics=tuple(measures))] if measures else []
    if settings.detection and any(short_name(one.method) == EVASIVE for one in attacks):
        raise where("attacks").error(f"'{EVASIVE}' names the attack that `detection` adds. Rename your function.")
    if timing := settings.timing:
        penalties = [with_checked_options(p, where, "timing", "penalties", i) for i, p in enumerate(timing.penalties)]
        settings = settings.model_copy(update={"timing": timing.model_copy(update={"penalties": tuple(penalties)})})
    return attack, *(_switched_on(kind, settings, attack) for kind in SWITCHES if getattr(settings, kind)), *own


def _switched_on(kind: str, settings: ExperimentSettings, attack: AttackEvaluation) -> Evaluation:
    shared = {key: getattr(attack, key) for key in ("test_size", *KINDS[kind].shares)}
    return KINDS[kind](kind=kind, **{kind: getattr(settings, kind)}, **shared)


def _attacks(
    settings: ExperimentSettings, inference: InferenceSettings, data: Extent, where: Where
) -> tuple[Attack, ...]:
    prediction = settings.prediction if settings.prediction.model_fields_set else None
    attacks: list[tuple[int, Attack]] = []
    for index, entry in enumerate(settings.attacks):
        possible = [new for new in entry.resolve(prediction) if applies(new, entry, inference, where, index)]
        attacks += [(index, new) for new in possible if all(new != old for _, old in attacks)]
    check_attacks(attacks, inference, data, where)
    return tuple(attack for _, attack in attacks)
