"""One job on a trained run: what it measures, and the file name that follows from it."""

from functools import cached_property
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from lipbnn.settings.attack import Attack, PredictionSettings
from lipbnn.settings.base import Count, Many, Settings, digest
from lipbnn.settings.bounds import CertificateSettings, LipschitzSettings
from lipbnn.settings.model import PenaltySettings


class TimingSettings(Settings):
    penalties: Many[PenaltySettings] = ("direct", "sebr_literal", "sebr")  # type: ignore[assignment]
    """The penalties whose training steps are timed, beside a step without any."""
    steps: Count = 20
    """Timed steps for each."""

    model_config = {**Settings.model_config, "validate_default": True}


class _Evaluation(Settings):
    kind: str
    test_size: int | None = None

    @cached_property
    def name(self) -> str:
        return f"{self.kind}-{digest(self.model_dump(mode='json', exclude_defaults=True))}"


class AttackEvaluation(_Evaluation):
    """Scores the clean images, then each attack."""

    kind: Literal["attack"] = "attack"
    prediction: PredictionSettings = PredictionSettings()
    attacks: tuple[Attack, ...] = ()


class LipschitzEvaluation(_Evaluation):
    kind: Literal["lipschitz"] = "lipschitz"
    lipschitz: LipschitzSettings = LipschitzSettings()


class CertificateEvaluation(_Evaluation):
    kind: Literal["certificate"] = "certificate"
    certificate: CertificateSettings = CertificateSettings()


class TimingEvaluation(_Evaluation):
    kind: Literal["timing"] = "timing"
    timing: TimingSettings = Field(default_factory=TimingSettings)


Evaluation = AttackEvaluation | LipschitzEvaluation | CertificateEvaluation | TimingEvaluation


def parse_evaluation(text: str) -> Evaluation:
    adapter: TypeAdapter[Evaluation] = TypeAdapter(Annotated[Evaluation, Field(discriminator="kind")])
    return adapter.validate_json(text)
