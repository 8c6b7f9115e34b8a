"""How a study switches a kind of evaluation on, and the keys of the kinds that have no file of their own."""

from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field

from lipbnn.settings.attack import Entropy
from lipbnn.settings.base import Count, Many, Positive, Settings, Text
from lipbnn.settings.model import PenaltySettings

T = TypeVar("T")


def as_switch(value: Any) -> Any:
    return ({} if value else None) if isinstance(value, bool) else value


Switch = Annotated[T | None, BeforeValidator(as_switch)]
"""`true` for the defaults, `false` for off, or a mapping."""


class TimingSettings(Settings):
    penalties: Many[PenaltySettings] = ("direct", "sebr_literal", "sebr")  # type: ignore[assignment]
    """The penalties whose training steps are timed, beside a step without any."""
    steps: Count = 20
    """Timed steps for each."""

    model_config = {**Settings.model_config, "validate_default": True}


class DetectionSettings(Settings):
    uncertainty: Annotated[Many[Entropy], AfterValidator(lambda parts: tuple(dict.fromkeys(parts)))] = Field(
        ("total", "epistemic"), min_length=1
    )
    """The entropies by which images are rejected. Each is a detector of its own."""
    outliers: Text | None = None
    """A data set with images of the same shape, whose test images count as out-of-distribution."""
    steps: Count = 30
    """Gradient steps in each run of the attack that also evades the detector."""


class EpistemicSettings(Settings):
    largest_temperature: Positive = Field(32, gt=1)
    """Temperatures between its inverse and this are tried."""


class RescalingSettings(Settings):
    factors: Annotated[
        Many[Annotated[float, Field(ge=0.001, le=1000)]], AfterValidator(lambda factors: tuple(sorted(set(factors))))
    ] = Field((0.1, 1, 10), min_length=1)
    """The logits are multiplied by each of these. Each costs the attacks and the Lipschitz estimates once more."""
