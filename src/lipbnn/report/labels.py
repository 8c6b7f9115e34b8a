"""What metrics, axes, attacks and data sets are called in tables and figures, and how their numbers are written.

Everything here is plain text. A name that is not known is a user's, and is shown as they wrote it.
"""

import math
import re
from dataclasses import dataclass

from lipbnn.settings.run import short_name

MISSING = "–"
MINUS = "−"
TRIAL = "Trial, not a result: a few images and training steps show only that every job runs."


@dataclass(frozen=True)
class Metric:
    name: str
    unit: str = ""
    decimals: int | None = None
    """None for quantities that span orders of magnitude, which get three significant digits."""

    @property
    def scale(self) -> float:
        """The factor from a value in `metrics.csv` to the number that is shown."""
        return 100 if self.unit == "%" else 1

    @property
    def label(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name

    def format(self, value: float, like: float | None = None, signed: bool = False) -> str:
        """A value from `metrics.csv` as text, without its unit. A spread or a difference is rounded `like` its mean."""
        if math.isnan(value):
            return MISSING
        sign = "+" if signed else ""
        size = abs((value if like is None else like) * self.scale)
        if math.isinf(value):
            text = f"{value:{sign}}".replace("inf", "∞")
        elif value and max(size, abs(value)) >= 1e6:
            text = f"{value * self.scale:{sign}.2e}".replace("e+0", "e").replace("e+", "e")
        else:
            text = f"{value * self.scale:{sign}.{_decimals(size) if self.decimals is None else self.decimals}f}"
            text = text.lstrip("+-") if float(text) == 0 else text
        return text.replace("-", MINUS)


def _decimals(size: float) -> int:
    return min(max(2 - int(f"{size:.2e}".partition("e")[2]), 0), 4) if 0 < size < math.inf else 2


def _accuracy(name: str) -> Metric:
    return Metric(name, "%", 1)


def _nats(name: str) -> Metric:
    return Metric(name, "nats", 3)


METRICS = {
    "train_accuracy": _accuracy("Training accuracy"),
    "clean_accuracy": _accuracy("Clean accuracy"),
    "adversarial_accuracy": _accuracy("Adversarial accuracy"),
    "net_adversarial_accuracy": _accuracy("Net adversarial accuracy"),
    "adversarial_loss": Metric("Adversarial loss", decimals=2),
    "nll": Metric("Negative log-likelihood", decimals=3),
    "brier": Metric("Brier score", decimals=3),
    "ece": Metric("Expected calibration error", decimals=3),
    "adversarial_brier": Metric("Brier score under attack", decimals=3),
    "adversarial_ece": Metric("Expected calibration error under attack", decimals=3),
    "total_uncertainty": _nats("Total uncertainty"),
    "aleatoric_uncertainty": _nats("Aleatoric uncertainty"),
    "epistemic_uncertainty": _nats("Epistemic uncertainty"),
    "misclassified_uncertainty": _nats("Uncertainty when wrong"),
    "adversarial_total_uncertainty": _nats("Total uncertainty under attack"),
    "adversarial_aleatoric_uncertainty": _nats("Aleatoric uncertainty under attack"),
    "adversarial_epistemic_uncertainty": _nats("Epistemic uncertainty under attack"),
    "adversarial_misclassified_uncertainty": _nats("Uncertainty when wrong under attack"),
    "negative_elbo": Metric("Negative ELBO per image", decimals=3),
    "margin": Metric("Probability margin", decimals=3),
    "logit_margin": Metric("Logit margin", decimals=2),
    "masking_gap": Metric("Masking statistic", decimals=3),
    "masking_flagged": Metric("Flagged for masking", decimals=2),
    "prior_lipschitz_l2": Metric("Prior Lipschitz constant, L₂"),
    "prior_lipschitz_linf": Metric("Prior Lipschitz constant, L∞"),
    "posterior_lipschitz_l2": Metric("Posterior Lipschitz constant, L₂"),
    "posterior_lipschitz_linf": Metric("Posterior Lipschitz constant, L∞"),
    "prior_lipschitz_l2_by_samples": Metric("Prior Lipschitz constant, L₂"),
    "product_bound": Metric("Posterior product bound"),
    "frobenius_bound": Metric("Posterior Frobenius bound"),
    "prior_product_bound": Metric("Prior product bound"),
    "prior_frobenius_bound": Metric("Prior Frobenius bound"),
    "bracket_pairs": Metric("Lower bound from image pairs"),
    "bracket_lower": Metric("Lower bound by gradient ascent"),
    "bracket_upper": Metric("Upper bound"),
    "bracket_product": Metric("Product of norms"),
    "bracket_width": Metric("Width, upper / lower"),
    "certified_accuracy": _accuracy("Certified accuracy"),
    "attacked_accuracy": _accuracy("Attacked accuracy"),
    "certificate_clean_accuracy": _accuracy("Clean accuracy"),
    "certificate_logit_margin": Metric("Logit margin", decimals=2),
    "radius_lower": Metric("Robustness radius, lower bound", decimals=4),
    "radius_upper": Metric("Robustness radius, upper bound", decimals=4),
    "ratio": Metric("Ratio", decimals=2),
    "seconds_per_step": Metric("Time per step", "s"),
    "seconds_per_epoch": Metric("Time per epoch", "s"),
    # The columns of history.csv.
    "loss": Metric("Loss", decimals=3),
    "kl": Metric("KL divergence"),
    "penalty_term": Metric("Penalty"),
    "accuracy": _accuracy("Training accuracy"),
    "norm": Metric("E‖W‖₂", decimals=1),
    "bound": Metric("Bound on E‖W‖₂", decimals=1),
}
AXES = {
    "experiment": "Experiment",
    "dataset": "Data set",
    "model": "Model",
    "prior": "Prior",
    "penalty": "Penalty",
    "prior_variance": "Prior variance α²",
    "sebr_lambda": "Penalty weight λ",
    "seed": "Seed",
    "attack": "Attack",
    "epsilon": "Attack radius ε",
    "epoch": "Epoch",
}
SYMBOLS = {"prior_variance": "α²", "sebr_lambda": "λ", "epsilon": "ε"}
ATTACKS = {
    "pgd_sign": "Signed PGD",
    "pgd_gradient": "Gradient PGD",
    "pgd_mean": "Mean-network PGD",
    "fgsm": "FGSM",
    "pgd_released": "Released PGD",
    "adaptive": "Adaptive",
    "strongest": "Strongest",
}
PENALTIES = {"none": "No penalty", "sebr": "SEBR", "sebr_literal": "Literal SEBR", "direct": "Direct E‖W‖₂"}
ATTACK_DETAILS = {"steps": "{:.0f} steps", "gradient": "{} gradient", "samples": "T = {:.0f}", "average": "mean {}"}
"""What may tell two uses of one attack apart."""
_PROPER_NAMES = {"sgd": "SGD", "adam": "Adam", "sebr": "SEBR"}
"""Spelled so on any axis, since a study's own labels often name them."""
_VALUES = {
    "attack": ATTACKS,
    "penalty": PENALTIES,
    "dataset": {
        "mnist": "MNIST",
        "mnist-5k": "MNIST-5k",
        "fashion-mnist": "Fashion-MNIST",
        "cifar10": "CIFAR-10",
        "cifar100": "CIFAR-100",
    },
    "model": {
        "mlp-small": "Small MLP",
        "mlp-1200": "MLP-1200",
        "mlp": "MLP",
        "lenet": "LeNet",
        "lenet-bn": "LeNet with batch norm",
        "vgg16": "VGG16",
    },
    "prior": {"gaussian": "Gaussian", "laplace": "Laplace", "scale_mixture": "Scale mixture"},
}


def metric(name: str) -> Metric:
    return METRICS.get(name) or Metric(name)


def axis_label(axis: str) -> str:
    """For the side of a plot or the head of a column: `Prior variance α²`."""
    return AXES.get(axis, axis)


def value_label(axis: str, value: object) -> str:
    """One value of a column of `metrics.csv`: `Fashion-MNIST`, `FGSM`, `0.01`."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return MISSING
    if isinstance(value, float):
        return f"{value:.10g}"
    if axis in _VALUES:
        return _VALUES[axis].get(str(value), short_name(str(value)))
    return _PROPER_NAMES.get(str(value), str(value)) if axis else str(value)


def coordinate_label(axis: str, value: object) -> str:
    """A value that is understood with no heading above it: `MNIST`, `α² = 0.1`, `recipe = adam`."""
    text = value_label(axis, value)
    if axis == "prior":
        return f"{text} prior"
    if axis in (*_VALUES, "experiment") or value in _PROPER_NAMES:
        return text
    return f"{SYMBOLS.get(axis, axis)} = {text}"


def cell_label(cell: str) -> str:
    """The `cell` of a claim, `dataset = mnist, prior_variance = 1 → 10`, as `MNIST, α² = 1 → 10`."""
    parts = (part.partition(" = ") for part in re.split(r", (?=[\w.-]+ = )", cell))
    return ", ".join(coordinate_label(axis, value) if value else axis for axis, _, value in parts)


def clip_label(clip: object) -> str:
    return "clipped" if clip else "unclipped"


def attack_label(attack: str, clip: object = None) -> str:
    """`FGSM`, or with `clip` given, `FGSM, unclipped`."""
    name = value_label("attack", attack)
    return name if clip is None else f"{name}, {clip_label(clip)}"
