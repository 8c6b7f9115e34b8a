"""Which Lipschitz constants and certificates are computed."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field, field_validator

from lipbnn.settings.attack import Norm
from lipbnn.settings.base import Count, Many, NonNegative, Settings

MOST_MULTIPLICATIONS = 1e10
"""Of a certificate, per image and radius, over all samples."""


class LipschitzSettings(Settings):
    samples: Count = 100
    """T, the number of weight samples that all images share."""
    jacobian: bool = True
    """Measure `jacobian_norm` and `linear_radius`. They take one backward pass for each class, image and sample."""
    prior: bool = False
    """Also measure the network under its prior. A claim or a table that names such a metric switches this on."""
    prior_samples: Many[Count] = ()
    """Further values of T at which the network is measured under its prior. They imply `prior`."""
    norm_samples: Count = 10
    """Draws behind each E‖W‖₂ of the product bound. A finite set of draws is used whole."""
    bracket: bool = False
    """Bound the constant from both sides."""
    bracket_samples: Count = 10
    """The size of the fixed set of samples whose mean logits are bracketed."""
    slope_samples: Annotated[Count, Field(ge=2)] = 1000
    """With `bracket`: fresh draws behind the lower bound on the exact mean's constant."""


class CertificateSettings(Settings):
    epsilon: Many[NonNegative] = (0.005, 0.01, 0.02, 0.05, 0.1)
    """Radii at which accuracy is bounded from both sides."""
    norm: Norm = "inf"
    """The ball's norm."""
    samples: Count = 10
    """The certified predictor is the mean of the logits of this many fixed samples."""
    images: Count = 200
    """How many of the test images are certified."""
    radius: bool = True
    """Also bracket each image's robustness radius."""
    exact: bool = False
    """Branch on the images that the bound and the attack leave open. Needs ReLU or leaky ReLU."""
    nodes: Count = 200_000
    """With `exact`: the budget for one image at one radius. A node counts once for each of the samples."""

    @field_validator("epsilon")
    @classmethod
    def _sorted(cls, radii: tuple[float, ...]) -> tuple[float, ...]:
        if not radii:
            raise ValueError("should have at least one value")
        return tuple(sorted(set(radii)))


def too_large_to_certify(model: str, shapes: Sequence[tuple[int, int]], samples: int) -> str | None:
    """The refusal, if any, for layers with so many units, and inputs to each. CROWN takes each back to the pixels."""
    cost = sum(2 * units * sum(o * i for o, i in shapes[:index]) for index, (units, _) in enumerate(shapes))
    if samples * cost <= MOST_MULTIPLICATIONS:
        return None
    affordable = int(MOST_MULTIPLICATIONS // cost)
    remedy = f"Set certificate.samples to {affordable} or less" if affordable else "Use narrower layers"
    return (
        f"The model {model} is too large to certify with {samples} samples: that takes {samples * cost:.1e} "
        f"multiplications per image and radius, and the limit is {MOST_MULTIPLICATIONS:.0e}. "
        f"{remedy}, or set `certificate: false`."
    )
