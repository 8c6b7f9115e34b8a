"""The one table of the kinds of evaluation: what each measures, and what the workflow must know of it.

A new kind is a class here, a `Switch` of `ExperimentSettings`, and `evaluation/<kind>.py` with
`evaluate(subject, evaluation)`. That file may also have `check(network, model, evaluation)`, which refuses a user's
module before it is trained.
"""

import json
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, Self

from pydantic import Field

from lipbnn.errors import LipbnnError
from lipbnn.settings.attack import METHODS, Attack, AttackSettings, PredictionSettings
from lipbnn.settings.base import Settings, digest, suggest
from lipbnn.settings.bounds import CertificateSettings, LipschitzSettings, PredictiveSettings
from lipbnn.settings.data import Source
from lipbnn.settings.metrics import Measure
from lipbnn.settings.shift import ShiftSettings
from lipbnn.settings.switches import DetectionSettings, EpistemicSettings, RescalingSettings, TimingSettings

TRAIN_IMAGES = 5000
"""Training accuracy and the ELBO are estimated on at most this many training images."""
MASKING_IMAGES = 200
USUAL_CLASSES = 10
"""Work is estimated before the data is read."""
EVASIVE = "evasive"
"""The name of the attack that also evades the detector."""


class Work(NamedTuple):
    """Roughly what a job computes. A cluster is asked for time and memory by this."""

    passes: float = 0
    """Of one image through one sample."""
    attack_passes: float = 0
    """The same in an attack's loop, where a small network stays in the cache."""
    norms: float = 0
    """Samples whose exact spectral norms are taken."""
    pairs: float = 0
    """Of images, whose distance is taken."""
    steps: tuple[tuple[str, int], ...] = ()
    """Training steps, by their penalty's name."""


class Evaluation(Settings):
    """One job on a trained run."""

    kind: str
    """Also the name of its rule, its module, its study key, and the field that holds that key's settings."""
    test_size: int | None = None
    other_data: tuple[Source, ...] = ()
    """The data sets, besides the run's, whose test images it reads."""

    shares: ClassVar[tuple[str, ...]] = ()
    """Which of the experiment's `prediction` and `attacks` a switch hands it."""
    needs_device_alone: ClassVar[bool] = False
    needs_fixed_function: ClassVar[bool] = True
    """Whether a module's own noise would make its numbers wrong."""

    @cached_property
    def name(self) -> str:
        return f"{self.kind}-{digest(self.model_dump(mode='json', exclude_defaults=True))}"

    def work(self, images: int, train_images: int, units: int) -> Work:
        """`units` is how many numbers the network's layers put out for one image."""
        raise NotImplementedError

    def for_pool(self, draws: int | None) -> Self:
        """What it comes to for a posterior with so many draws, or with no limit to them."""
        return self

    def components(self) -> list[str]:
        """The attacks, penalties and metrics that it runs, any of which may be a plug-in."""
        return []

    def other_datasets(self) -> dict[str, str]:
        """The keys of its settings that name a data set, with those names. Planning makes `other_data` of them."""
        return {}

    def decisive_settings(self) -> dict[str, Any]:
        """All that decides its numbers, so that a change reruns it."""
        return self.model_dump(mode="json")

    def unused_modules(self) -> list[str]:
        """What its module imports but does not run under these settings, so that a change reruns nothing."""
        return []


class _Predicting(Evaluation):
    """A kind that uses the experiment's predictor, and perhaps its attacks."""

    prediction: PredictionSettings = PredictionSettings()
    attacks: tuple[Attack, ...] = ()

    needs_fixed_function = False

    def for_pool(self, draws: int | None) -> Self:
        attacks = tuple(_within(attack.for_pool(draws), draws) for attack in self.attacks)
        return self.model_copy(update={"prediction": _at_most(self.prediction, draws), "attacks": attacks})

    def components(self) -> list[str]:
        return [attack.method for attack in self.attacks]

    def _repeated(self, images: int) -> float:
        """The passes of the experiment's attacks when another kind runs them again, without the masking checks."""
        return sum(_passes(attack.model_copy(update={"masking": False}), images) for attack in self.attacks)


class AttackEvaluation(_Predicting):
    """Scores the clean images, then each attack. Every run has one."""

    kind: Literal["attack"] = "attack"
    metrics: tuple[Measure, ...] = ()
    """The user's own that are measured under attack."""

    def work(self, images: int, train_images: int, units: int) -> Work:
        clean = (images + min(train_images, TRAIN_IMAGES)) * self.prediction.samples
        return Work(passes=clean, attack_passes=sum(_passes(attack, images) for attack in self.attacks))

    def components(self) -> list[str]:
        return [*super().components(), *(metric.name for metric in self.metrics)]

    def unused_modules(self) -> list[str]:
        if any(attack.masking for attack in self.attacks):
            return []
        return ["attacks.masking"] if "adaptive" in self.components() else ["attacks.masking", "attacks.adaptive"]


class MetricsEvaluation(_Predicting):
    kind: Literal["metrics"] = "metrics"
    metrics: tuple[Measure, ...] = ()

    def work(self, images: int, train_images: int, units: int) -> Work:
        return Work(passes=3 * len(self.metrics) * images * self.prediction.samples)

    def components(self) -> list[str]:
        return [metric.name for metric in self.metrics]


class DetectionEvaluation(_Predicting):
    kind: Literal["detection"] = "detection"
    detection: DetectionSettings = DetectionSettings()

    shares = ("prediction", "attacks")

    def evasive_attacks(self) -> list[Attack]:
        """One for each threat model of the experiment's attacks."""
        method = METHODS["adaptive"] | {"method": EVASIVE, "steps": self.detection.steps, "queries": 0}
        threats = (
            {"epsilon": (epsilon,), **attack.model_dump(include={"norm", "clip", "knows", "prediction"})}
            for attack in self.attacks
            for epsilon in filter(None, attack.epsilon)
        )
        return list({str(threat): Attack(**method, **threat) for threat in threats}.values())

    def other_datasets(self) -> dict[str, str]:
        return {"outliers": self.detection.outliers} if self.detection.outliers else {}

    def work(self, images: int, train_images: int, units: int) -> Work:
        runs = 5.5 + 2 * len(self.detection.uncertainty)
        evading = runs * sum(_passes(attack, images) for attack in self.evasive_attacks())
        return Work(passes=2 * images * self.prediction.samples, attack_passes=self._repeated(images) + evading)

    def decisive_settings(self) -> dict[str, Any]:
        return super().decisive_settings() | {"evasive": [a.model_dump(mode="json") for a in self.evasive_attacks()]}


class EpistemicEvaluation(_Predicting):
    kind: Literal["epistemic"] = "epistemic"
    epistemic: EpistemicSettings = EpistemicSettings()

    shares = ("prediction", "attacks")

    def work(self, images: int, train_images: int, units: int) -> Work:
        return Work(passes=7 * images * self.prediction.samples, attack_passes=self._repeated(images))


class ShiftEvaluation(_Predicting):
    kind: Literal["shift"] = "shift"
    shift: ShiftSettings = Field(default_factory=ShiftSettings)

    shares = ("prediction",)

    def work(self, images: int, train_images: int, units: int) -> Work:
        return Work(passes=sum(map(len, self.shift.severities.values())) * images * self.prediction.samples)


class RescalingEvaluation(_Predicting):
    kind: Literal["rescaling"] = "rescaling"
    rescaling: RescalingSettings = RescalingSettings()

    shares = ("prediction", "attacks")
    needs_fixed_function = True

    def work(self, images: int, train_images: int, units: int) -> Work:
        times, slopes = len(self.rescaling.factors), images * self.prediction.samples * (2 + USUAL_CLASSES)
        return Work(passes=times * slopes, attack_passes=times * self._repeated(images), pairs=times * images**2)


def _at_most(prediction: PredictionSettings, draws: int | None) -> PredictionSettings:
    return prediction.model_copy(update={"samples": min(prediction.samples, draws or prediction.samples)})


def _within(attack: Attack, draws: int | None) -> Attack:
    samples = min(attack.gradient_samples, draws or attack.gradient_samples)
    return attack.model_copy(update={"prediction": _at_most(attack.prediction, draws), "gradient_samples": samples})


def _passes(attack: Attack, images: int) -> float:
    samples = attack.prediction.samples if attack.knows == "samples" else attack.gradient_samples
    per_step = 2 if attack.gradient == "mean_network" else 4 * samples
    each = attack.steps * per_step
    if attack.method == "adaptive":
        each = 2 * attack.restarts * each + attack.queries * 2 * samples
    checks = min(images, MASKING_IMAGES) * (5 * max(each, 20 * per_step) + 2000) if attack.masking else 0
    return len(attack.epsilon) * (images * (each + attack.prediction.samples) + checks)


class LipschitzEvaluation(Evaluation):
    kind: Literal["lipschitz"] = "lipschitz"
    lipschitz: LipschitzSettings = LipschitzSettings()

    def work(self, images: int, train_images: int, units: int) -> Work:
        settings = self.lipschitz
        samples = settings.samples * (1 + settings.jacobian * (1 + USUAL_CLASSES))
        samples += max([settings.samples, *settings.prior_samples]) if settings.prior or settings.prior_samples else 0
        bracketed = settings.bracket_samples if settings.bracket else 0
        slope = 400 * settings.slope_samples * settings.bracket
        norms = 2 * settings.norm_samples + 10 * bracketed
        return Work(passes=images * samples + 1e5 * bracketed + slope, norms=norms, pairs=images**2)

    def for_pool(self, draws: int | None) -> Self:
        if draws is None:
            return self
        counts = {"samples": min(self.lipschitz.samples, draws), "norm_samples": draws}
        return self.model_copy(update={"lipschitz": self.lipschitz.model_copy(update=counts)})


def _adaptive_preset() -> dict[str, Any]:
    return {"attack": AttackSettings(method=("adaptive",)).resolve()[0].model_dump(mode="json")}


class CertificateEvaluation(Evaluation):
    kind: Literal["certificate"] = "certificate"
    certificate: CertificateSettings = CertificateSettings()

    def work(self, images: int, train_images: int, units: int) -> Work:
        settings = self.certificate
        radii = len(settings.epsilon) + (12 if settings.radius else 0)
        # Bounding one image costs about a pass per unit, and attacking it some hundreds.
        each = radii * settings.samples * (units + 500)
        # A node costs some 150 passes, and about one image in seven uses up its budget.
        return Work(passes=min(images, settings.images) * (each + 20 * settings.nodes * settings.exact))

    def decisive_settings(self) -> dict[str, Any]:
        return super().decisive_settings() | _adaptive_preset()


class PredictiveEvaluation(Evaluation):
    kind: Literal["predictive"] = "predictive"
    predictive: PredictiveSettings = PredictiveSettings()

    def work(self, images: int, train_images: int, units: int) -> Work:
        settings = self.predictive
        # An image takes a twentieth of its draws on average, and each costs about a pass per unit.
        draws = (settings.draws or max(100, min(10_000, 2e6 // units))) / 20
        count = min(images, settings.images) * len(settings.epsilon)
        return Work(passes=count * (draws * (units + 100) + 20 * settings.nodes), attack_passes=count * 5000)

    def decisive_settings(self) -> dict[str, Any]:
        return super().decisive_settings() | _adaptive_preset()


class TimingEvaluation(Evaluation):
    kind: Literal["timing"] = "timing"
    timing: TimingSettings = Field(default_factory=TimingSettings)

    needs_device_alone = True
    needs_fixed_function = False

    def work(self, images: int, train_images: int, units: int) -> Work:
        return Work(steps=tuple((penalty, self.timing.steps + 1) for penalty in ["", *self.components()]))

    def components(self) -> list[str]:
        return [penalty.name for penalty in self.timing.penalties]


KINDS: dict[str, type[Evaluation]] = {
    kind.model_fields["kind"].default: kind
    for kind in (*_Predicting.__subclasses__(), *Evaluation.__subclasses__())
    if kind is not _Predicting
}


def parse_evaluation(text: str) -> Evaluation:
    kind = str(json.loads(text).get("kind"))
    if kind not in KINDS:
        raise LipbnnError(f"'{kind}' is no kind of evaluation. {suggest(kind, KINDS)}")
    return KINDS[kind].model_validate_json(text)
