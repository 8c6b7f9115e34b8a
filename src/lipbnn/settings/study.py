"""A study file, as its author writes it."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from lipbnn.settings.attack import AttackSettings, PredictionSettings
from lipbnn.settings.base import Count, Many, Natural, NonNegative, Positive, Settings, Text
from lipbnn.settings.bounds import CertificateSettings, LipschitzSettings, PredictiveSettings
from lipbnn.settings.claims import Claim
from lipbnn.settings.data import DataSettings
from lipbnn.settings.inference import METHODS, InferenceSettings
from lipbnn.settings.metrics import OwnMetric
from lipbnn.settings.model import ModelSettings, PenaltySettings, PriorSettings
from lipbnn.settings.presentation import FigureSettings, TableSettings
from lipbnn.settings.shift import ShiftSettings
from lipbnn.settings.switches import DetectionSettings, EpistemicSettings, RescalingSettings, Switch, TimingSettings
from lipbnn.settings.training import TrainingSettings

PGD_ATTACKS = ("pgd_sign", "pgd_gradient", "pgd_mean")
"""Those of Blaas & Roberts."""
DEFAULT_ATTACKS = ({"method": (*PGD_ATTACKS, "adaptive")},)


class ReportSettings(Settings):
    section: Text = ""
    """The heading under which experiments are grouped. By default, the experiment's title."""
    layout: Literal["metrics", "attacks"] = "metrics"
    """The main table's rows: metrics, as in Blaas & Roberts, or attacks and radii, as in Zhang et al."""
    spread: Literal["std", "max_deviation"] = "std"
    """How the spread over seeds is shown."""
    published: Text | None = None
    """Numbers to show beside yours: the name of a file in `studies/published/`, or the path of such a CSV."""


class ExperimentSettings(Settings):
    model_config = {**Settings.model_config, "validate_default": True}

    title: Text = ""
    """By default, the experiment's name."""
    description: Text = ""
    """A paragraph for the report."""
    extends: Text | None = None
    """Start from another experiment's settings: `experiment` of this study, or `study.experiment`."""
    dataset: Many[Text] = ("mnist-5k",)
    """`mnist`, `fashion-mnist`, `mnist-5k`, `cifar10`, `cifar100`, or the path of your own data."""
    prior_variance: Many[Positive] = (1,)
    """α², the prior's variance for each weight."""
    sebr_lambda: Many[NonNegative] = (0,)
    """λ, the factor on the penalty. The loss per image is mean NLL + KL / n + λ · penalty."""
    seed: Many[Natural] = (0,)
    """Every random draw of a run follows from its seed."""
    model: ModelSettings = Field(default_factory=ModelSettings)
    """The architecture."""
    prior: PriorSettings = Field(default_factory=PriorSettings)
    """The prior's family."""
    penalty: PenaltySettings = Field(default_factory=PenaltySettings)
    """The regulariser that `sebr_lambda` multiplies."""
    inference: InferenceSettings = Field(default_factory=InferenceSettings)
    """How the posterior is found, or where a trained one lies."""
    data: DataSettings = Field(default_factory=DataSettings)
    """Which images are used, and how your own files are read."""
    training: TrainingSettings = Field(default_factory=TrainingSettings)
    """How the posterior starts and how it is fitted."""
    prediction: PredictionSettings = Field(default_factory=PredictionSettings)
    """The predictor that is scored."""
    attacks: Many[AttackSettings] = DEFAULT_ATTACKS  # type: ignore[assignment]
    """The attacks on each run. Without `adaptive`, large logits can pass for robustness. `[]` is for none."""
    lipschitz: Switch[LipschitzSettings] = True  # type: ignore[assignment]
    """Estimate and bound the Lipschitz constant of the mean logits."""
    certificate: Switch[CertificateSettings] = False  # type: ignore[assignment]
    """Certify the accuracy of the mean logits of a few fixed samples."""
    predictive: Switch[PredictiveSettings] = False  # type: ignore[assignment]
    """Enclose the robust accuracy of the exact posterior predictive."""
    timing: Switch[TimingSettings] = False  # type: ignore[assignment]
    """Time the training steps with each penalty."""
    detection: Switch[DetectionSettings] = False  # type: ignore[assignment]
    """Detect the experiment's attacks, one that evades the detector, and another data set, by their uncertainty."""
    epistemic: Switch[EpistemicSettings] = False  # type: ignore[assignment]
    """Take three measures of epistemic uncertainty, before and after temperature scaling, also under each attack."""
    shift: Switch[ShiftSettings] = False  # type: ignore[assignment]
    """Take accuracy, NLL, ECE and entropy on rotated and on noisy test images."""
    rescaling: Switch[RescalingSettings] = False  # type: ignore[assignment]
    """Multiply the trained logits by some factors, and take the accuracy under each attack and the slopes again."""
    metrics: Many[OwnMetric] = ()
    """Metrics of your own."""
    grid: dict[str, Any] = {}
    """Axes with their values. An axis is any setting, or a new name that maps labels to settings."""
    report: ReportSettings = Field(default_factory=ReportSettings)
    """How the experiment is shown."""
    origins: dict[str, Literal["stated", "code", "assumed", "reduced"]] = {}
    """Where a setting or a whole section comes from: a paper, its code, your choice, or a cut to save time."""


SWITCHES = tuple(key for key, field in ExperimentSettings.model_fields.items() if isinstance(field.default, bool))
"""The keys that switch a kind of evaluation on. Each is the name of its kind."""


def _one_rule(name: Any) -> Any:
    if name == "seeds":
        raise ValueError(
            "`seeds` is gone, since its intervals left out the choice of test images. Delete this line. Nothing is "
            "trained again, but intervals may widen and verdicts may open"
        )
    return name


class StudySettings(Settings):
    title: Text = ""
    """By default, the file's stem."""
    description: Text = ""
    """A paragraph for the report, after the verdicts."""
    cost: Text = ""
    """What the study takes to run, in words, for `lipbnn list`."""
    include: Many[Text] = ()
    """Studies, by shipped name or path, whose experiments, claims, tables and chapters come along."""
    experiments: dict[str, ExperimentSettings] = {}
    """The experiments, by name."""
    claims: Many[Claim | str] = ()
    """Claims, or the shipped names or paths of YAML files that hold lists of them."""
    statistics: Annotated[Literal["joint"], BeforeValidator(_one_rule)] = "joint"
    """Can be left out: claims are always [judged over seeds and images together](docs/methods/verdicts.md)."""
    tables: dict[str, TableSettings] = {}
    """Your own tables, by the names of their files. They open the report."""
    figures: FigureSettings = Field(default_factory=FigureSettings)
    """The width and the style of the figures."""
    chapters: Many[Text] = ()
    """Paths of notebooks that become chapters of the report."""


class ScaleMixtureOptions(Settings):
    weight: float = Field(0.5, gt=0, lt=1)
    """The probability of the wide Gaussian."""
    ratio: float = Field(0.1, gt=0, lt=1)
    """The narrow Gaussian's standard deviation over the wide one's."""


class SebrOptions(Settings):
    squared: bool = True
    """Sum half the square of each layer's norm, or else the norms themselves."""
    iterations: Count = 3
    """Power iterations per step, starting from the last step's vector."""


class SampledOptions(SebrOptions):
    iterations: Count = 10
    """Power iterations per step, starting from a random vector."""
    draws: Count = 10
    """Monte Carlo draws per step."""


class JacobianOptions(Settings):
    projections: Count = 1
    """Random directions of the logits for each image and step."""


OPTIONS: dict[str, type[Settings]] = {
    "scale_mixture": ScaleMixtureOptions,
    "sebr": SebrOptions,
    "sebr_literal": SampledOptions,
    "direct": SampledOptions,
    "jacobian": JacobianOptions,
    **{f"inference: {name}": method.options for name, method in METHODS.items() if method.options},
}
"""The `options` of the built-in parts that take any."""
