"""Which Lipschitz constants and certificates are computed."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import AfterValidator, Field

from lipbnn.settings.attack import Norm
from lipbnn.settings.base import Count, Many, Natural, NonNegative, Settings

MOST_MULTIPLICATIONS = 1e10
"""Of a certificate, per image and radius, over all samples."""
CHAIN = (
    "can only be enclosed from independent draws, and those of a chain are not. Certify some fixed draws instead: with "
    "`certificate` in a study, or as `load(run).predictor(samples=10, average='logits')`."
)


def _rising(radii: tuple[float, ...]) -> tuple[float, ...]:
    if not radii:
        raise ValueError("should have at least one value")
    return tuple(sorted(set(radii)))


Radii = Annotated[Many[NonNegative], AfterValidator(_rising)]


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
    epsilon: Radii = (0.005, 0.01, 0.02, 0.05, 0.1)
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


class PredictiveSettings(Settings):
    epsilon: Radii = (0.01, 0.03, 0.05, 0.1)
    """Radii at which the robust accuracy of the exact predictive is enclosed."""
    norm: Norm = "inf"
    """The ball's norm."""
    images: Count = 200
    """How many of the test images are taken."""
    error: Annotated[float, Field(ge=1e-100, lt=1)] = 0.001
    """The most probability that any of an image's answers is wrong."""
    draws: Count | None = None
    """The most draws behind a proof for one image and radius. By default, 100 to 10,000 by the network's size."""
    nodes: Natural = 0
    """For MAP and ensembles, which need no draws: the budget for branching on one image and radius."""


def multiplications(shapes: Sequence[tuple[int, int]]) -> int:
    """Of CROWN on layers with so many units, and inputs to each. It takes each unit's ends back to the pixels."""
    return sum(2 * units * sum(o * i for o, i in shapes[:index]) for index, (units, _) in enumerate(shapes))


def affordable_draws(shapes: Sequence[tuple[int, int]]) -> int:
    return max(100, min(10_000, int(10 * MOST_MULTIPLICATIONS // max(1, multiplications(shapes)))))


def too_large_to_certify(model: str, shapes: Sequence[tuple[int, int]], samples: int) -> str | None:
    """The refusal, if there is one."""
    cost = multiplications(shapes)
    if samples * cost <= MOST_MULTIPLICATIONS:
        return None
    affordable = int(MOST_MULTIPLICATIONS // cost)
    remedy = f"Set certificate.samples to {affordable} or less" if affordable else "Use narrower layers"
    return (
        f"The model {model} is too large to certify with {samples} samples: that takes {samples * cost:.1e} "
        f"multiplications per image and radius, and the limit is {MOST_MULTIPLICATIONS:.0e}. "
        f"{remedy}, or set `certificate: false`."
    )
