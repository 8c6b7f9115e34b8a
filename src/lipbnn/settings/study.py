"""A study file, as its author writes it."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from lipbnn.settings.attack import AttackSettings, PredictionSettings
from lipbnn.settings.base import Many, Natural, NonNegative, Positive, Settings, Text
from lipbnn.settings.bounds import CertificateSettings, LipschitzSettings, PredictiveSettings
from lipbnn.settings.claims import Claim
from lipbnn.settings.data import DataSettings
from lipbnn.settings.inference import InferenceSettings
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
    """The heading that groups experiments. By default, its title."""
    layout: Literal["metrics", "attacks"] = "metrics"
    """The main table's rows: `metrics`, or `attacks` and radii."""
    spread: Literal["std", "max_deviation"] = "std"
    """The spread over seeds: `std` or `max_deviation`."""
    published: Text | None = None
    """A paper's numbers: a name in `studies/published/`, or a CSV's path."""


class ExperimentSettings(Settings):
    model_config = {**Settings.model_config, "validate_default": True}

    title: Text = ""
    """Its heading. By default, its name."""
    description: Text = ""
    """A paragraph for the report."""
    extends: Text | None = None
    """The `experiment` or `study.experiment` whose settings it starts from."""
    dataset: Many[Text] = ("mnist-5k",)
    """`mnist`, `fashion-mnist`, `mnist-5k`, `cifar10`, `cifar100`, or a path."""
    prior_variance: Many[Positive] = (1,)
    """α², for each weight."""
    sebr_lambda: Many[NonNegative] = (0,)
    """λ in the loss per image: mean NLL + KL / n + λ · penalty."""
    seed: Many[Natural] = (0,)
    """Decides every random draw of a run."""
    model: ModelSettings = Field(default_factory=ModelSettings)
    """The architecture."""
    prior: PriorSettings = Field(default_factory=PriorSettings)
    """The prior's family."""
    penalty: PenaltySettings = Field(default_factory=PenaltySettings)
    """The regulariser that `sebr_lambda` multiplies."""
    inference: InferenceSettings = Field(default_factory=InferenceSettings)
    """How the posterior is found."""
    data: DataSettings = Field(default_factory=DataSettings)
    """Which images are used, and how [your own files](docs/guide/data.md#your-own-data) are read."""
    training: TrainingSettings = Field(default_factory=TrainingSettings)
    """How the posterior is fitted."""
    prediction: PredictionSettings = Field(default_factory=PredictionSettings)
    """The predictor that is scored."""
    attacks: Many[AttackSettings] = DEFAULT_ATTACKS  # type: ignore[assignment]
    """A list, or `[]` for none. Without `adaptive`, large logits can pass for robustness."""
    lipschitz: Switch[LipschitzSettings] = True  # type: ignore[assignment]
    """Estimate and bound the mean logits' Lipschitz constant."""
    certificate: Switch[CertificateSettings] = False  # type: ignore[assignment]
    """Certify the mean logits of a few fixed samples."""
    predictive: Switch[PredictiveSettings] = False  # type: ignore[assignment]
    """Enclose the robust accuracy of the exact posterior predictive."""
    timing: Switch[TimingSettings] = False  # type: ignore[assignment]
    """Time training steps with and without a penalty."""
    detection: Switch[DetectionSettings] = False  # type: ignore[assignment]
    """[Detect attacks](docs/methods/attacks.md#detection) and outliers by their uncertainty."""
    epistemic: Switch[EpistemicSettings] = False  # type: ignore[assignment]
    """Three measures of epistemic uncertainty, clean and under attack, before and after temperature scaling."""
    shift: Switch[ShiftSettings] = False  # type: ignore[assignment]
    """Accuracy, NLL, ECE and entropy on changed test images. `true` means rotations of 15, 30 and 60, and noise of 0.1
    and 0.3."""
    rescaling: Switch[RescalingSettings] = False  # type: ignore[assignment]
    """Attack again, and take the slopes again, with rescaled logits."""
    metrics: Many[OwnMetric] = ()
    """A list of [your own metrics](docs/guide/plugins.md#a-metric)."""
    grid: dict[str, Any] = {}
    """Axes with their values: any setting, or a new name that maps labels to settings."""
    report: ReportSettings = Field(default_factory=ReportSettings)
    """How the experiment is shown."""
    origins: dict[str, Literal["stated", "code", "assumed", "reduced"]] = {}
    """For a setting or section: `stated` in a paper, from its `code`, `assumed`, or `reduced` to save time."""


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
    """The report's title. By default, the file's stem."""
    description: Text = ""
    """A paragraph after the report's verdicts."""
    cost: Text = ""
    """What running it takes, in words, for `lipbnn list`."""
    include: Many[Text] = ()
    """Studies, by shipped name or path, whose experiments, claims, tables and chapters come along."""
    experiments: dict[str, ExperimentSettings] = {}
    """The experiments, by name."""
    claims: Many[Claim | str] = ()
    """Claims, or files of them by shipped name or path."""
    statistics: Annotated[Literal["joint"], BeforeValidator(_one_rule)] = "joint"
    """The only [rule of verdicts](docs/methods/verdicts.md)."""
    tables: dict[str, TableSettings] = {}
    """Your own tables, by the names of their files."""
    figures: FigureSettings = Field(default_factory=FigureSettings)
    """The figures' width and style."""
    chapters: Many[Text] = ()
    """Notebooks that become chapters of the report."""
