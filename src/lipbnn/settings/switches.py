"""How a study switches a kind of evaluation on, and the keys of the kinds that have no file of their own."""

from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, Field

from lipbnn.settings.attack import Entropy
from lipbnn.settings.base import Count, Distinct, Many, Real, Rising, Settings, Text
from lipbnn.settings.model import PenaltySettings

T = TypeVar("T")


def as_switch(value: Any) -> Any:
    return ({} if value else None) if isinstance(value, bool) else value


Switch = Annotated[T | None, BeforeValidator(as_switch)]
"""`true` for the defaults, `false` for off, or a mapping."""


class TimingSettings(Settings):
    penalties: Many[PenaltySettings] = ("direct", "sebr_literal", "sebr")  # type: ignore[assignment]
    """Each is written like `penalty`."""
    steps: Count = 20
    """Timed steps for each."""

    model_config = {**Settings.model_config, "validate_default": True}


class DetectionSettings(Settings):
    uncertainty: Distinct[Entropy] = ("total", "epistemic")
    """Entropies, each a detector of its own."""
    outliers: Text | None = None
    """Another data set with images of the same shape."""
    steps: Count = 30
    """Gradient steps per run of the attack `evasive`."""


class EpistemicSettings(Settings):
    largest_temperature: Real[Annotated[float, Field(gt=1)]] = 32
    """Temperatures between its inverse and this are tried."""


class RescalingSettings(Settings):
    factors: Rising[Annotated[float, Field(ge=0.001, le=1000)]] = (0.1, 1, 10)
    """On the logits. Each costs the attacks and Lipschitz estimates once more."""
