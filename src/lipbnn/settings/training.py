"""How a posterior starts and how it is fitted."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from lipbnn.settings.base import Count, Many, Natural, NonNegative, Positive, Settings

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
    """Adam has its usual constants: 0.9, 0.999 and 1e-8."""
    learning_rate: Positive = 1e-3
    """Applies to the mean loss per image."""
    momentum: float = Field(0, ge=0, lt=1)
    """Momentum of SGD."""
    schedule: Literal["constant", "step", "cosine"] = "constant"
    """How the learning rate changes from epoch to epoch."""
    milestones: Many[Count] = ()
    """The epochs after which the `step` schedule multiplies the learning rate by `decay`."""
    decay: float = Field(0.1, gt=0, le=1)
    """The factor of the `step` schedule."""
    restart_optimizer: bool = False
    """Forget Adam's moments, or SGD's momentum, at each milestone."""
    epochs: Natural = 100
    """Passes over the training images."""
    batch_size: Count = 100
    """Images per step."""
    samples: Count = 1
    """Samples from the posterior per step."""
    sampling: Literal["weights", "local"] = "weights"
    """Draw the weights, or the activations of the fully connected layers (local reparameterisation)."""
    kl_weight: NonNegative = 1
    """Factor on KL / n. Any value but 1 tempers the posterior."""
    augment: bool = False
    """Crop at random after padding by 4 pixels, and mirror half of the images."""
    adversarial_epsilon: NonNegative = 0
    """If positive, the radius in L∞ of adversarial training."""
    adversarial_method: Literal["fgsm", "pgd", "trades", "interval"] = "fgsm"
    """The [defence](docs/methods/inference.md#defences) that is trained at that radius."""
    adversarial_clip: bool = True
    """Keep its images in [0, 1]."""
    adversarial_steps: Count | None = None
    """Gradient steps of the attack in `pgd` and `trades`. By default, 7."""
    adversarial_beta: Positive | None = None
    """β, the factor on the divergence in `trades`. By default, 1."""
    adversarial_ramp: Annotated[NonNegative, Field(le=1)] | None = None
    """The share of training over which the radius rises from 0, as a cube. By default, 0.5 in `interval`, and 0 in
    `pgd` and `trades`."""
    adversarial_clean_share: Annotated[NonNegative, Field(lt=1)] | None = None
    """The share of the ordinary NLL in the loss of `interval`. By default, 0.5."""
    initial_mean: Literal["normal", "uniform", "fan_in", "module"] = "normal"
    """The means start as N(0, scale²), as U(-scale, scale), as U(±1/√fan-in), or at the module's own values,
    such as pretrained ones."""
    initial_mean_scale: Positive = 0.1
    """That scale."""
    initial_batch_norm: Literal["module", "uniform"] = "module"
    """The means of the batch norms' scales start at the module's own values (1 in a built-in model), or as U(0, 1)."""
    initial_std: Many[Positive] = Field((0.05,), min_length=1, max_length=2)
    """The standard deviation at the start, or two between which its parameter is drawn uniformly."""
    std_parameter: Literal["softplus", "log_std", "log_variance"] = "softplus"
    """What the optimiser moves: ρ with std = softplus(ρ), or the logarithm of the std or of the variance."""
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
