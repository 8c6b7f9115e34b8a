"""How a posterior starts and how it is fitted."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from lipbnn.settings.base import Count, Many, Natural, NonNegative, Positive, Real, Settings

DEFENCES: dict[str, dict[str, float]] = {
    "fgsm": {},
    "pgd": {"adversarial_steps": 7, "adversarial_ramp": 0},
    "trades": {"adversarial_steps": 7, "adversarial_ramp": 0, "adversarial_beta": 1},
    "interval": {"adversarial_ramp": 0.5, "adversarial_clean_share": 0.5},
}
"""The options that each `adversarial_method` takes, with their defaults."""
DEFENCE_OPTIONS = tuple(dict.fromkeys(key for options in DEFENCES.values() for key in options))


class TrainingSettings(Settings):
    optimizer: Literal["sgd", "adam"] = "adam"
    """`sgd`, or `adam` with the constants 0.9, 0.999 and 1e-8."""
    learning_rate: Positive = 1e-3
    """For the mean loss per image."""
    momentum: float = Field(0, ge=0, lt=1)
    """Of SGD."""
    schedule: Literal["constant", "step", "cosine"] = "constant"
    """Of the learning rate, by epoch."""
    milestones: Many[Count] = ()
    """The epochs after which the `step` schedule decays."""
    decay: float = Field(0.1, gt=0, le=1)
    """Its factor."""
    restart_optimizer: bool = False
    """Forget the optimiser's moments at each milestone."""
    epochs: Natural = 100
    """Passes over the training images."""
    batch_size: Count = 100
    """Images per step."""
    samples: Count = 1
    """Posterior samples per step."""
    sampling: Literal["weights", "local"] = "weights"
    """Draw the `weights`, or by `local` reparameterisation the fully connected layers' activations."""
    kl_weight: NonNegative = 1
    """Factor on KL / n. Any value but 1 tempers the posterior."""
    augment: bool = False
    """Pad by 4 pixels, crop at random, and mirror half of the images."""
    adversarial_epsilon: NonNegative = 0
    """The L∞ radius of adversarial training."""
    adversarial_method: Literal["fgsm", "pgd", "trades", "interval"] = "fgsm"
    """Its [defence](docs/methods/inference.md#defences)."""
    adversarial_clip: bool = True
    """Keep its images in [0, 1]."""
    adversarial_steps: Count | None = None
    """Gradient steps of its attack."""
    adversarial_beta: Positive | None = None
    """β, the factor on the divergence."""
    adversarial_ramp: Real[Annotated[float, Field(ge=0, le=1)]] | None = None
    """The share of training over which the radius rises from 0, as a cube."""
    adversarial_clean_share: Real[Annotated[float, Field(ge=0, lt=1)]] | None = None
    """The ordinary NLL's share of the loss."""
    initial_mean: Literal["normal", "uniform", "fan_in", "module"] = "normal"
    """`normal`: N(0, scale²). `uniform`: U(±scale). `fan_in`: U(±1/√fan-in). `module`: its own values, such as
    pretrained ones."""
    initial_mean_scale: Positive = 0.1
    """That scale."""
    initial_batch_norm: Literal["module", "uniform"] = "module"
    """Batch norm's scales start as in the `module` (1 if built in), or `uniform` in [0, 1]."""
    initial_std: Many[Positive] = Field((0.05,), min_length=1, max_length=2)
    """One value, or two between which its parameter is drawn uniformly."""
    std_parameter: Literal["softplus", "log_std", "log_variance"] = "softplus"
    """What the optimiser moves: the argument of `softplus`, `log_std` or `log_variance`."""
    track_norms: bool = False
    """Record E‖W‖₂ and its bound for each layer and epoch."""

    @model_validator(mode="before")
    @classmethod
    def _with_options_of_defence(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        defaults = DEFENCES.get(str(value.get("adversarial_method")), {})
        return value | {key: default for key, default in defaults.items() if value.get(key) is None}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.schedule == "step") != bool(self.milestones):
            raise ValueError("`schedule: step` and `milestones` go together: give both or neither")
        if self.restart_optimizer and not self.milestones:
            raise ValueError("`restart_optimizer` needs `schedule: step` and its `milestones`")
        if self.momentum and self.optimizer != "sgd":
            raise ValueError("`momentum` needs `optimizer: sgd`")
        for key in DEFENCE_OPTIONS:
            if getattr(self, key) is not None and key not in DEFENCES[self.adversarial_method]:
                takers = " or ".join(f"`{method}`" for method, options in DEFENCES.items() if key in options)
                raise ValueError(f"`{key}` needs the `adversarial_method` {takers}, not `{self.adversarial_method}`")
        return self

    @property
    def defence(self) -> str | None:
        return self.adversarial_method if self.adversarial_epsilon else None

    @property
    def passes(self) -> int:
        """How often a step's gradient takes each image through the network: also as a twin, or as two ends."""
        return 1 if self.defence in (None, "pgd") else 2
