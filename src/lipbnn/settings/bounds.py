"""Which Lipschitz constants and certificates are computed."""

from pydantic import field_validator

from lipbnn.settings.base import Count, Many, NonNegative, Settings


class LipschitzSettings(Settings):
    samples: Count = 100
    """T, the number of weight samples that all images share."""
    prior_samples: Many[Count] = ()
    """Further values of T at which the prior's constant is measured."""
    norm_samples: Count = 10
    """Draws behind each E‖W‖₂ of the product bound."""
    bracket: bool = False
    """Bound the constant of a fully connected network from both sides."""
    bracket_samples: Count = 10
    """The size of the fixed set of samples whose mean logits are bracketed."""


class CertificateSettings(Settings):
    epsilon: Many[NonNegative] = (0.005, 0.01, 0.02, 0.05, 0.1)
    """Radii at which accuracy is bounded from both sides."""
    samples: Count = 10
    """The certified predictor is the mean of the logits of this many fixed samples."""
    images: Count = 200
    """How many of the test images are certified."""
    radius: bool = True
    """Also bracket each image's robustness radius."""

    @field_validator("epsilon")
    @classmethod
    def _sorted(cls, radii: tuple[float, ...]) -> tuple[float, ...]:
        if not radii:
            raise ValueError("should have at least one value")
        return tuple(sorted(set(radii)))
