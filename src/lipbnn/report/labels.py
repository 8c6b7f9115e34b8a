"""What axes, attacks and data sets are called in tables and figures, and how numbers are written.

Everything here is plain text. A name that is not known is a user's, and is shown as they wrote it.
"""

import math
import re
from collections.abc import Iterable, Mapping
from decimal import ROUND_HALF_UP, Decimal, localcontext
from typing import Any

from lipbnn.settings.base import spell_radius
from lipbnn.settings.inference import METHODS, InferenceSettings
from lipbnn.settings.metrics import METRICS, PER_EPOCH, Metric
from lipbnn.settings.run import short_name
from lipbnn.study.grid.filters import as_number, is_radius

MISSING = "–"
CLOSING_MARKS = ("?", "!", ".", ":")
MINUS = "−"
TRIAL = "Trial, not a result: a little data and a few training steps show only that every job runs."
UNCONVERGED = "‡"

AXES = {
    "experiment": "Experiment",
    "dataset": "Data set",
    "model": "Model",
    "prior": "Prior",
    "penalty": "Penalty",
    "prior_variance": "Prior variance α²",
    "sebr_lambda": "Penalty weight λ",
    "seed": "Seed",
    "inference": "Inference",
    "norm": "Norm",
    "knows": "Attacker",
    "clip": "Images",
    "attack": "Attack",
    "epsilon": "Attack radius ε",
    "epoch": "Epoch",
    "samples": "Weight samples T",
}
SYMBOLS = {"prior_variance": "α²", "sebr_lambda": "λ", "epsilon": "ε", "samples": "T"}
ATTACKS = {
    "pgd_sign": "Signed PGD",
    "pgd_gradient": "Gradient PGD",
    "pgd_mean": "Mean-network PGD",
    "fgsm": "FGSM",
    "fgsm_rescaled": "Rescaled FGSM",
    "pgd_released": "Released PGD",
    "adaptive": "Adaptive",
    "evasive": "Evasive",
    "strongest": "Strongest",
}
PENALTIES = {
    "none": "No penalty",
    "sebr": "SEBR",
    "sebr_literal": "Literal SEBR",
    "direct": "Direct E‖W‖₂",
    "weight_decay": "Weight decay",
    "jacobian": "Jacobian",
}
DEFENCES = {"fgsm": "FGSM training", "pgd": "PGD training", "trades": "TRADES", "interval": "Interval training"}
LEVELS = {"rotation": "Angle (degrees)", "noise": "Standard deviation σ", "false_alarms": "Clean images rejected (%)"}
"""What a metric can be measured along."""
SHIFTED = {
    f"shift_{shift}_{score}": heading
    for shift in ("rotation", "noise")
    for score, heading in {"accuracy": "Accuracy (%)", "nll": "NLL", "ece": "ECE", "entropy": "Entropy (nats)"}.items()
}
"""The headings of these metrics, where the shift is named beside them."""
ENCLOSURE = {"predictive_certified_accuracy": "Proved safe", "predictive_attacked_accuracy": "Not broken"}
_PROPER_NAMES = {"sgd": "SGD", "adam": "Adam", "sebr": "SEBR"}
"""Spelled so on any axis, since a study's own labels often name them."""
_VALUES = {
    "attack": ATTACKS,
    "penalty": PENALTIES,
    **dict.fromkeys(("adversarial_method", "training.adversarial_method"), DEFENCES),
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
        "cnn-small": "Small CNN",
        "vgg16": "VGG16",
    },
    "prior": {"gaussian": "Gaussian", "laplace": "Laplace", "scale_mixture": "Scale mixture"},
    "inference": {name: method.label for name, method in METHODS.items()},
    "norm": {"inf": "L∞", "2": "L₂"},
    "knows": {"samples": "draws known", "posterior": "draws unknown"},
    "clip": {"true": "clipped", "false": "unclipped"},
}
_DETAILS = {"steps": "{} steps", "gradient": "{} gradient", "average": "mean {}"}
_NO_NAMES = ("true", "false", "null", "none", "all", "default")
"""Values that say nothing without their axis."""


def metric(name: str, table: Mapping[str, Metric] = METRICS) -> Metric:
    return table.get(name) or PER_EPOCH.get(name) or Metric(name)


def number(of: Metric, value: float | None, like: float | None = None, signed: bool = False) -> str:
    """A value from `metrics.csv` as text, without its unit. A spread or a difference is rounded `like` its mean."""
    if value is None or math.isnan(value):
        return MISSING
    sign = "+" if signed else ""
    size = abs((value if like is None else like) * of.scale)
    if math.isinf(value):
        text = f"{value:{sign}}".replace("inf", "∞")
    elif value and max(size, abs(value)) >= 1e6:
        text = f"{value * of.scale:{sign}.2e}".replace("e+0", "e").replace("e+", "e")
    else:
        # As on paper, 83.75 becomes 83.8, on whichever side of it the nearest float lies.
        with localcontext(rounding=ROUND_HALF_UP):
            exact = Decimal(f"{value * of.scale:.12g}")
            text = f"{exact:{sign}.{_decimals(size) if of.decimals is None else of.decimals}f}"
        text = text.lstrip("+-") if float(text) == 0 else text
    return text.replace("-", MINUS)


def _decimals(size: float) -> int:
    return min(max(2 - int(f"{size:.2e}".partition("e")[2]), 0), 4) if 0 < size < math.inf else 2


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def by_axes(axes: Iterable[str]) -> str:
    """For the end of a title: `by method and data set`."""
    names = [within_sentence(axis_label(axis)) for axis in axes]
    return f"by {listed(names)}" if names else ""


def axis_label(axis: str) -> str:
    """For the side of a plot or the head of a column: `Prior variance α²`."""
    name = AXES.get(_tag(axis), axis.removeprefix("grid.").removeprefix("~"))
    return name.replace("_", " ").capitalize() if re.fullmatch("[a-z_]+", name) else name


def _tag(axis: str) -> str:
    """An axis over a setting of the attacks is shown as that setting's column is."""
    return leaf if (leaf := axis.removeprefix("attacks.")) in AXES else axis


def value_label(axis: str, value: object) -> str:
    """One value of a column of `metrics.csv`: `Fashion-MNIST`, `FGSM`, `0.01`."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return MISSING
    axis, text = _tag(axis), f"{value:.10g}" if isinstance(value, float) else str(value)
    if is_radius(axis) and (radius := as_number(value)) is not None:
        text = spell_radius(radius)
    if isinstance(value, float) or axis in SYMBOLS:
        text = re.sub(r"\d[\d.]*e-0\d", lambda small: f"{Decimal(small[0]):f}", text)
    if axis in _VALUES:
        return _VALUES[axis].get(text.lower() if axis == "clip" else text, short_name(text))
    return _PROPER_NAMES.get(text, text) if axis else text


def coordinate_label(axis: str, value: object) -> str:
    """A value that is understood with no heading above it: `MNIST`, `α² = 0.1`, `Adam`, `augment = true`."""
    axis, text = _tag(axis), value_label(axis, value)
    if axis == "prior":
        return f"{text} prior"
    if axis in _DETAILS:
        return "1 step" if (axis, text) == ("steps", "1") else _DETAILS[axis].format(text.replace("_", " "))
    is_name = isinstance(value, str) and text[:1].isalpha() and text.lower() not in _NO_NAMES
    if is_name or axis in (*_VALUES, "experiment") or axis.startswith("~"):
        return text
    return f"{SYMBOLS.get(axis, axis.removeprefix('grid.'))} = {text}"


def level_label(along: str, level: float) -> str:
    """A point of a curve: `15°`, `σ = 0.1`, `×10`, `5% false alarms`."""
    spelled = {"rotation": f"{level:g}°", "noise": f"σ = {spell_radius(level)}", "factor": f"×{level:g}"}
    return spelled.get(along, f"{100 * level:g}% false alarms")


def cell_label(cell: str) -> str:
    """The `cell` of a claim, `dataset = mnist, prior_variance = 1 → 10`, as `MNIST, α² = 1 → 10`."""
    parts = (part.partition(" = ") for part in re.split(r", (?=[\w.-]+ = )", cell))
    return ", ".join(coordinate_label(axis, value) if value else axis for axis, _, value in parts)


def inference(run: Mapping[str, Any]) -> InferenceSettings:
    """Of a run in `study.json`, whose `training` has its defaults in the keys that this method does not read."""
    return InferenceSettings(**run["inference"])


def laplace_note(runs: Iterable[Mapping[str, Any]]) -> str:
    """For a caption about these runs in `study.json`, if one is a Laplace approximation around no true mode."""
    moved = (run for run in runs if run["sebr_lambda"] or run["training"]["adversarial_epsilon"])
    note = "Laplace with a defence or a penalty lies around the mode so trained, with the plain posterior's curvature."
    return note * any(inference(run).name == "laplace" for run in moved)


def lead(title: str) -> str:
    """With a colon, so that more can follow, unless it ends in a mark of its own."""
    return title if title.endswith(CLOSING_MARKS) else f"{title}:"


def sentence_case(text: str) -> str:
    """With a capital, unless it starts with a symbol such as α."""
    return text[:1].upper() + text[1:] if text[:1].isascii() else text


def sentence(text: str) -> str:
    """With a full stop, unless it ends in a mark of its own."""
    return text if text.endswith(CLOSING_MARKS) else f"{text}."


def within_sentence(name: str) -> str:
    """Without its capital, unless it is one like NLL."""
    return name[0].lower() + name[1:] if name[1:2].islower() else name


def titled(subject: str, topic: str) -> str:
    """`Prior variance: every attack`, or after a question, `Is it robust? Every attack`."""
    if not subject or subject.endswith(CLOSING_MARKS):
        return f"{subject} {sentence_case(topic)}".strip()
    return f"{subject}{',' if ': ' in subject or '? ' in subject else ':'} {topic}"


def untitled(subject: str, title: str) -> str:
    """The topic of what is `titled` with this subject, for a place where that stands above it."""
    rest = subject and re.fullmatch(rf"{re.escape(subject)}(?:[:,]|(?<=[?!.:])) (.+)", title)
    return sentence_case(rest[1]) if rest else title


def joined(*parts: str, by: str = ", ") -> str:
    """Those that are not empty."""
    return by.join(filter(None, parts))


def sentences(*parts: str) -> str:
    return joined(*parts, by=" ")


def listed(words: Iterable[Any], conjunction: str = "and") -> str:
    *others, last = dict.fromkeys(map(str, words))
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def counted(numbers: Iterable[float], noun: str) -> str:
    """`1 epoch`, or `10 or 2,000 epochs`."""
    distinct = sorted(set(numbers))
    return f"{listed((f'{number:,.0f}' for number in distinct), 'or')} {noun}{'' if distinct == [1] else 's'}"


def unticked(message: str) -> str:
    """A message for the terminal, whose keys stand in backticks, as prose."""
    return re.sub(r"`([^`]+)`", r"‘\1’", message)
