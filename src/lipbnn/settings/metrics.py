"""The one table of metrics. A new metric needs a row here and the code that measures it."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

from pydantic import Field, field_validator

from lipbnn.settings.base import Text
from lipbnn.settings.component import Component, plugin_parts


class Metric(NamedTuple):
    label: str
    unit: str = ""
    """A share is stored as a fraction, and shown in percent."""
    better: Literal["", "higher", "lower"] = ""
    """Empty if neither is a virtue by itself."""
    decimals: int | None = None
    """None for quantities that span orders of magnitude, which get three significant digits."""
    table: Literal["", "metrics", "calibration", "bracket", "radius", "sampler", "detection", "epistemic", "own"] = ""
    """The table that lists it, in the order of the rows here. Tables with a layout of their own name their metrics."""
    along: Literal["", "rotation", "noise", "false_alarms", "factor"] = ""
    """For the points of a curve: what the number in the column `variant` is."""

    @property
    def scale(self) -> float:
        """The factor from a value in `metrics.csv` to the number that is shown."""
        return 100 if self.unit == "%" else 1

    @property
    def heading(self) -> str:
        return f"{self.label} ({self.unit})" if self.unit else self.label


METRICS = {
    "train_accuracy": Metric("Training accuracy", "%", "higher", 1, "metrics"),
    "clean_accuracy": Metric("Clean accuracy", "%", "higher", 1, "metrics"),
    "jacobian_norm": Metric("Largest Jacobian norm", table="metrics"),
    "linear_radius": Metric("Linearised radius", "", "higher", table="metrics"),
    "prior_lipschitz_l2": Metric("Prior Lipschitz estimate, L₂", table="metrics"),
    "prior_lipschitz_linf": Metric("Prior Lipschitz estimate, L∞", table="metrics"),
    "posterior_lipschitz_l2": Metric("Posterior Lipschitz estimate, L₂", table="metrics"),
    "posterior_lipschitz_linf": Metric("Posterior Lipschitz estimate, L∞", table="metrics"),
    "adversarial_loss": Metric("Adversarial loss", "", "lower", 2, "metrics"),
    "adversarial_accuracy": Metric("Adversarial accuracy", "%", "higher", 1, "metrics"),
    "net_adversarial_accuracy": Metric("Net adversarial accuracy", "%", "higher", 1, "metrics"),
    "adversarial_area": Metric("Mean accuracy from 0 to ε", "%", "higher", 1),
    "nll": Metric("Negative log-likelihood", "", "lower", 3, "calibration"),
    "brier": Metric("Brier score", "", "lower", 3, "calibration"),
    "ece": Metric("Expected calibration error", "", "lower", 3, "calibration"),
    "adversarial_brier": Metric("Brier score under attack", "", "lower", 3),
    "adversarial_ece": Metric("Expected calibration error under attack", "", "lower", 3),
    "total_uncertainty": Metric("Total uncertainty", "nats", "", 3),
    "aleatoric_uncertainty": Metric("Aleatoric uncertainty", "nats", "", 3),
    "epistemic_uncertainty": Metric("Epistemic uncertainty", "nats", "", 3),
    "misclassified_uncertainty": Metric("Uncertainty when wrong", "nats", "higher", 3),
    "adversarial_total_uncertainty": Metric("Total uncertainty under attack", "nats", "", 3),
    "adversarial_aleatoric_uncertainty": Metric("Aleatoric uncertainty under attack", "nats", "", 3),
    "adversarial_epistemic_uncertainty": Metric("Epistemic uncertainty under attack", "nats", "", 3),
    "adversarial_misclassified_uncertainty": Metric("Uncertainty when wrong under attack", "nats", "higher", 3),
    "mutual_information": Metric("Mutual information", "nats", table="epistemic"),
    "output_variance": Metric("Variance of the logits", table="epistemic"),
    "entropy_deviation": Metric("Deviation of the entropies", "nats", table="epistemic"),
    "calibration_temperature": Metric("Fitted temperature", decimals=2, table="epistemic"),
    "negative_elbo": Metric("Negative ELBO per image", "", "lower", 3, "calibration"),
    "margin": Metric("Probability margin", decimals=3),
    "logit_margin": Metric("Logit margin", decimals=2, table="calibration"),
    "masking_gap": Metric("Masking statistic", "", "lower", 3),
    "masking_flagged": Metric("Flagged for masking", "", "lower", 2),
    "prior_lipschitz_l2_by_samples": Metric("Prior Lipschitz estimate, L₂"),
    "product_bound": Metric("Posterior product bound, estimated"),
    "frobenius_bound": Metric("Posterior Frobenius bound"),
    "prior_product_bound": Metric("Prior product bound, estimated"),
    "prior_frobenius_bound": Metric("Prior Frobenius bound"),
    "bracket_pairs": Metric("Lower bound from image pairs", table="bracket"),
    "bracket_lower": Metric("Lower bound by gradient ascent", table="bracket"),
    "bracket_upper": Metric("Upper bound", table="bracket"),
    "bracket_product": Metric("Product of norms", table="bracket"),
    "bracket_width": Metric("Width, upper / lower", better="lower", table="bracket"),
    "mean_slope": Metric("Slope of the exact mean", table="bracket"),
    "mean_slope_low": Metric("Its interval, from", table="bracket"),
    "mean_slope_high": Metric("Its interval, to", table="bracket"),
    "certified_accuracy": Metric("Certified accuracy", "%", "higher", 1),
    "attacked_accuracy": Metric("Attacked accuracy", "%", "higher", 1),
    "crown_accuracy": Metric("Certified without branching", "%", "higher", 1),
    "undecided_share": Metric("Undecided", "%", "lower", 1),
    "missed_share": Metric("Left by the attack, but broken", "%", "lower", 1),
    "missed_share_upper": Metric("Left by the attack, and not proved safe", "%", "lower", 1),
    "predictive_certified_accuracy": Metric("Proved accuracy of the exact predictive", "%", "higher", 1),
    "predictive_attacked_accuracy": Metric("Attacked accuracy of the exact predictive", "%", "higher", 1),
    "certificate_clean_accuracy": Metric("Clean accuracy", "%", "higher", 1, "radius"),
    "radius_lower": Metric("Robustness radius, lower bound", "", "higher", 4, "radius"),
    "radius_upper": Metric("Robustness radius, upper bound", "", "higher", 4, "radius"),
    "certificate_logit_margin": Metric("Logit margin", decimals=2, table="radius"),
    "detection_auroc": Metric("Detection AUROC", "", "higher", 3, "detection"),
    "fooled": Metric("Images fooled", "%", "lower", 1, "detection"),
    "guarded_accuracy": Metric("Correct or rejected", "%", "higher", 1, "detection"),
    "outlier_auroc": Metric("Out-of-distribution AUROC", "", "higher", 3, "detection"),
    "detection_threshold": Metric("Rejection threshold", "nats", "", 3, "detection"),
    "detection_rate_total": Metric("Rejected by total uncertainty", "%", "higher", 1, along="false_alarms"),
    "detection_rate_aleatoric": Metric("Rejected by aleatoric uncertainty", "%", "higher", 1, along="false_alarms"),
    "detection_rate_epistemic": Metric("Rejected by epistemic uncertainty", "%", "higher", 1, along="false_alarms"),
    "shift_rotation_accuracy": Metric("Accuracy under rotation", "%", "higher", 1, along="rotation"),
    "shift_rotation_nll": Metric("NLL under rotation", "", "lower", 3, along="rotation"),
    "shift_rotation_ece": Metric("ECE under rotation", "", "lower", 3, along="rotation"),
    "shift_rotation_entropy": Metric("Entropy under rotation", "nats", "", 3, along="rotation"),
    "shift_noise_accuracy": Metric("Accuracy under noise", "%", "higher", 1, along="noise"),
    "shift_noise_nll": Metric("NLL under noise", "", "lower", 3, along="noise"),
    "shift_noise_ece": Metric("ECE under noise", "", "lower", 3, along="noise"),
    "shift_noise_entropy": Metric("Entropy under noise", "nats", "", 3, along="noise"),
    "rescaled_accuracy": Metric("Adversarial accuracy after rescaling", "%", "higher", 1, along="factor"),
    "rescaled_lipschitz_l2": Metric("Lipschitz estimate after rescaling", along="factor"),
    "rescaled_jacobian_norm": Metric("Largest Jacobian norm after rescaling", along="factor"),
    "rescaled_linear_radius": Metric("Linearised radius after rescaling", "", "higher", along="factor"),
    "acceptance": Metric("Acceptance rate", decimals=2, table="sampler"),
    "r_hat": Metric("R-hat of the predictions", "", "lower", 3, "sampler"),
    "effective_samples": Metric("Effective sample size of the predictions", "", "higher", 0, "sampler"),
    "temperature": Metric("Temperature", decimals=2, table="sampler"),
    "converged": Metric("Converged", "", "higher", 2, "sampler"),
    "seconds_per_step": Metric("Time per step", "s", "lower"),
    "seconds_per_epoch": Metric("Time per epoch", "s", "lower"),
}
"""By their names in the `metric` column of `metrics.csv`."""
PER_EPOCH = {
    "loss": Metric("Loss", "", "lower", 3),
    "nll": METRICS["nll"],
    "kl": Metric("KL divergence"),
    "penalty_term": Metric("Penalty"),
    "accuracy": Metric("Training accuracy", "%", "higher", 1),
    "norm": Metric("E‖W‖₂", decimals=1),
    "bound": Metric("Bound on E‖W‖₂", decimals=1),
}
"""The columns of `history.csv`. There, the last two are followed by a layer's number, as in `norm_1`."""
BRACKETS = {
    ("bracket_lower", "bracket_upper"): ("bracket_pairs", "bracket_product"),
    ("certified_accuracy", "attacked_accuracy"): ("crown_accuracy",),
    ("predictive_certified_accuracy", "predictive_attacked_accuracy"): (),
    ("radius_lower", "radius_upper"): (),
    ("missed_share", "missed_share_upper"): (),
}
"""The bounds from below and above on each quantity that is only bracketed, and its looser bounds."""
OF_THE_PRIOR = tuple(name for name in METRICS if name.startswith("prior_"))
"""Measured only with `lipschitz.prior`."""
ACCURACIES = tuple(name for name, metric in METRICS.items() if metric.unit == "%")


class Measure(Component):
    """What a job needs of a user's metric. A new label reruns nothing."""

    id: str


class OwnMetric(Component):
    name: str
    """`file.py:function`."""
    id: str = ""
    """Its name in `metrics.csv`, tables and claims. By default, the function's."""
    label: Text = ""
    """Its name in the report. By default, its id."""
    unit: Text = ""
    """With `%`, a fraction is shown in percent."""
    better: Literal["higher", "lower"] | None = None
    """Whether `higher` or `lower` values are bold."""
    decimals: int | None = Field(None, ge=0, le=10)
    """In tables. By default, three significant digits."""
    under_attack: bool = False
    """Also measure `adversarial_<id>` under each attack. A change to it then reruns the attacks."""

    @field_validator("name")
    @classmethod
    def _plugin(cls, name: str) -> str:
        if not plugin_parts(name):
            advice = " The built-in metrics need no entry here." if name in METRICS else ""
            raise ValueError(f"should be of the form file.py:function, not '{name}'.{advice}")
        return name

    @field_validator("id")
    @classmethod
    def _word(cls, name: str) -> str:
        if name and not name.isidentifier():
            raise ValueError("should be letters, digits and underscores. Put other text under `label`")
        return name

    @property
    def measure(self) -> Measure:
        return Measure(name=self.name, options=self.options, id=self.id or self.name.rpartition(":")[2])

    def rows(self) -> dict[str, Metric]:
        name = self.measure.id
        clean = Metric(self.label or name, self.unit, self.better or "", self.decimals, "own")
        attacked = {f"adversarial_{name}": clean._replace(label=f"{clean.label} under attack")}
        return {name: clean, **(attacked if self.under_attack else {})}


def metric_table(experiments: Iterable[Mapping[str, Any]]) -> dict[str, Metric]:
    """`METRICS`, and those that experiments with these settings define."""
    own = (OwnMetric(**written) for settings in experiments for written in settings.get("metrics") or ())
    return METRICS | {name: row for metric in own for name, row in metric.rows().items()}


def spell_level(level: float) -> str:
    """The `variant` of a point of a curve, with all its digits."""
    return str(float(level)).removesuffix(".0")


def measured_along(*quantities: str) -> list[str]:
    return [name for name, metric in METRICS.items() if metric.along in quantities]


def listed_in(table: str) -> list[str]:
    return [name for name, metric in METRICS.items() if metric.table == table]
