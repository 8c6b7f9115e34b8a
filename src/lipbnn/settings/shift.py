"""Which changes of the test images are scored, and how severe they are."""

from typing import Any, Self

from pydantic import field_validator, model_validator

from lipbnn.settings.base import Many, NonNegative, Settings

USUAL = {"rotation": (15, 30, 60), "noise": (0.1, 0.3)}
"""The severities of `shift: true`."""
FULL_TURN = 360


class ShiftSettings(Settings):
    rotation: Many[NonNegative] = ()
    """Degrees, anticlockwise, up to 360."""
    noise: Many[NonNegative] = ()
    """Standard deviations of Gaussian noise on inputs in [0, 1], up to 1."""

    @model_validator(mode="before")
    @classmethod
    def _usual(cls, given: Any) -> Any:
        return USUAL if given == {} else given

    @field_validator("rotation")
    @classmethod
    def _degrees(cls, angles: tuple[float, ...]) -> tuple[float, ...]:
        if (largest := max(angles, default=0)) > FULL_TURN:
            raise ValueError(f"should be at most {FULL_TURN} degrees, not {largest:g}")
        return tuple(sorted(set(angles)))

    @field_validator("noise")
    @classmethod
    def _deviations(cls, deviations: tuple[float, ...]) -> tuple[float, ...]:
        if (largest := max(deviations, default=0)) > 1:
            raise ValueError(f"should be at most 1, as inputs lie in [0, 1]. For grey levels, write {largest:g}/255")
        return tuple(sorted(set(deviations)))

    @model_validator(mode="after")
    def _something(self) -> Self:
        if not self.severities:
            raise ValueError("needs a `rotation` or a `noise` above 0. To score no shift, set it to false")
        return self

    @property
    def severities(self) -> dict[str, tuple[float, ...]]:
        """Of each shift that is asked for, from 0, at which nothing changes."""
        return {name: (0.0, *filter(None, given)) for name in USUAL if any(given := getattr(self, name))}
