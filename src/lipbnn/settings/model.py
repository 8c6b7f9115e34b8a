"""The network, its prior and its penalty."""

from typing import Annotated, Any, Literal, Self

from pydantic import field_validator, model_validator

from lipbnn.settings.base import Count, Many, Positive, Settings, Share, respell
from lipbnn.settings.component import Component, one_of

MODELS: dict[str, dict[str, Any]] = {
    "mlp-small": {"widths": (32, 64, 32)},
    "mlp-1200": {"widths": (1200, 1200), "normalize": True},
    "mlp": {"widths": (32, 64, 32)},
    "lenet": {"widths": (120, 84), "normalize": True},
    "lenet-bn": {"widths": (120, 84), "normalize": True},
    "cnn-small": {"widths": (100,)},
    "vgg16": {"normalize": True},
}
PRIORS = ("gaussian", "laplace", "scale_mixture")
PENALTIES = ("sebr", "sebr_literal", "direct", "weight_decay", "jacobian")


class ModelSettings(Component):
    name: Annotated[str, one_of(MODELS, "model")] = "mlp-small"
    """One of those below, or `file.py:function`. `lenet` has max pooling, `lenet-bn` batch norm and average pooling,
    and `cnn-small` strides."""
    widths: Many[Count] = ()
    """Of the fully connected hidden layers."""
    activation: Literal["relu", "leaky_relu", "elu", "tanh", "sigmoid"] = "relu"
    """Of a built-in model."""
    normalize: bool = False
    """Standardise each channel by the training images."""
    input_mean: Many[float] = ()
    """Standardise by this instead: one value, or one per channel."""
    input_std: Many[Positive] = ()
    """Goes with `input_mean`, for images in [0, 1]."""

    @model_validator(mode="before")
    @classmethod
    def _with_preset(cls, value: Any) -> Any:
        value = {"name": value} if isinstance(value, str) else value
        if not isinstance(value, dict):
            return value
        preset = MODELS.get(respell(str(value.get("name", "mlp-small")), MODELS) or "", {})
        given = {"normalize": False} if value.get("input_mean", ()) not in ((), []) else {}
        return {**preset, **given, **value}

    @model_validator(mode="after")
    def _one_normalization(self) -> Self:
        if bool(self.input_mean) != bool(self.input_std):
            raise ValueError("`input_mean` and `input_std` go together: give both or neither")
        if self.input_mean and self.normalize:
            raise ValueError(
                "`normalize: true` takes the training images' mean, so leave out either it or `input_mean`"
            )
        return self


class PriorSettings(Component):
    name: Annotated[str, one_of(PRIORS, "prior")] = "gaussian"
    """`gaussian`, `laplace`, `scale_mixture` or `file.py:Class`, each with mean 0."""


class PenaltySettings(Component):
    name: Annotated[str, one_of(PENALTIES, "penalty")] = "sebr"
    """Zhang et al.'s `sebr` (Theorem 2), `sebr_literal` (sampled) or `direct` (Eq. 13); `weight_decay`, `jacobian`
    or `file.py:function`."""
    layers: Many[int] | None = None
    """The penalised linear and convolutional layers: 1 is the first, -1 the last. By default, all."""

    @field_validator("layers")
    @classmethod
    def _counted_from_one(cls, layers: tuple[int, ...] | None) -> tuple[int, ...] | None:
        if layers is not None and (not layers or 0 in layers):
            raise ValueError("should name at least one layer, counting from 1, or from -1 for the last")
        return layers

    @model_validator(mode="after")
    def _has_layers(self) -> Self:
        if self.layers and self.name == "jacobian":
            raise ValueError("`jacobian` is about the whole network, so leave out `layers`")
        return self


class ScaleMixtureOptions(Settings):
    weight: Share = 0.5
    """The wide Gaussian's probability."""
    ratio: Share = 0.1
    """The narrow standard deviation over the wide one."""


class SebrOptions(Settings):
    squared: bool = True
    """Sum half the squared norms, or else the norms."""
    iterations: Count = 3
    """Power iterations per step, from the last step's vector."""


class SampledOptions(SebrOptions):
    iterations: Count = 10
    """Power iterations per step, from a random vector."""
    draws: Count = 10
    """Monte Carlo draws per step."""


class JacobianOptions(Settings):
    projections: Count = 1
    """Random directions per image and step."""


OPTIONS: dict[str, type[Settings]] = {
    "scale_mixture": ScaleMixtureOptions,
    "sebr": SebrOptions,
    "sebr_literal": SampledOptions,
    "direct": SampledOptions,
    "jacobian": JacobianOptions,
}
"""The `options` of the built-in priors and penalties that take any."""
