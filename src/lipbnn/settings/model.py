"""The network, its prior and its penalty."""

from typing import Any, Literal, Self

from pydantic import field_validator, model_validator

from lipbnn.settings.base import Count, Many, Positive, respell
from lipbnn.settings.component import Component, known_name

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
    name: str = "mlp-small"
    """`mlp-small` (32-64-32), `mlp-1200` (1200-1200), `mlp`, `lenet` (max pooling), `lenet-bn` (batch norm and
    average pooling), `cnn-small` (strides in place of pooling), `vgg16`, or `file.py:function`."""
    widths: Many[Count] = ()
    """Sizes of the fully connected hidden layers. Each built-in model has its own default."""
    activation: Literal["relu", "leaky_relu", "elu", "tanh", "sigmoid"] = "relu"
    """Activation function of a built-in model."""
    normalize: bool = False
    """Standardise each channel by the training images, as the first layer. Each built-in model has its own default."""
    input_mean: Many[float] = ()
    """Standardise by this mean and `input_std` instead: one value for all channels, or one for each."""
    input_std: Many[Positive] = ()
    """The standard deviation that goes with `input_mean`, on the scale of images in [0, 1]."""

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

    @field_validator("name")
    @classmethod
    def _known(cls, name: str) -> str:
        return known_name(name, MODELS, "model")


class PriorSettings(Component):
    name: str = "gaussian"
    """`gaussian`, `laplace`, `scale_mixture`, or `file.py:Class`. Each has mean 0 and variance `prior_variance`."""

    @field_validator("name")
    @classmethod
    def _known(cls, name: str) -> str:
        return known_name(name, PRIORS, "prior")


class PenaltySettings(Component):
    name: str = "sebr"
    """Zhang et al.'s `sebr` (Theorem 2), `sebr_literal` (Algorithm 1) or `direct` (Eq. 13);
    `weight_decay`; `jacobian`; or `file.py:function`."""
    layers: Many[int] | None = None
    """Which linear and convolutional layers are penalised: 1 is the first, -1 the last. By default, all."""

    @field_validator("name")
    @classmethod
    def _known(cls, name: str) -> str:
        return known_name(name, PENALTIES, "penalty")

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
