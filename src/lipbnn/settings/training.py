"""How a posterior starts and how it is fitted."""

from typing import Literal, Self

from pydantic import Field, model_validator

from lipbnn.settings.base import Count, Many, Natural, NonNegative, Positive, Settings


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
    """If positive, half of the likelihood term comes from FGSM images of this radius, made on the mean network."""
    adversarial_clip: bool = True
    """Keep those images in [0, 1]."""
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

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.schedule == "step") != bool(self.milestones):
            raise ValueError("`schedule: step` and `milestones` go together: give both or neither")
        if self.restart_optimizer and not self.milestones:
            raise ValueError("`restart_optimizer` needs `schedule: step` and its `milestones`")
        if self.momentum and self.optimizer != "sgd":
            raise ValueError("`momentum` needs `optimizer: sgd`")
        return self
