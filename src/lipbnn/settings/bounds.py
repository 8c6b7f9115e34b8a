"""Which Lipschitz constants and certificates are computed."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from lipbnn.settings.attack import Norm
from lipbnn.settings.base import Count, Many, Natural, NonNegative, Rising, Settings, Several

MOST_MULTIPLICATIONS = 1e10
"""Of a certificate, per image and radius, over all samples."""
CHAIN = (
    "can only be enclosed from independent draws, and those of a chain are not. Certify some fixed draws instead: with "
    "`certificate` in a study, or as `load(run).predictor(samples=10, average='logits')`."
)


class LipschitzSettings(Settings):
    samples: Count = 100
    """T, the weight samples that all images share."""
    jacobian: bool = True
    """Measure `jacobian_norm` and `linear_radius`, by a backward pass per class, image and sample."""
    prior: bool = False
    """Also measure under the prior. Naming such a metric in a claim or table implies this."""
    prior_samples: Many[Count] = ()
    """Further values of T under the prior. They imply `prior`."""
    norm_samples: Count = 10
    """Draws behind each E‖W‖₂. A finite set is used whole."""
    bracket: bool = False
    """Bound the constant from both sides."""
    bracket_samples: Count = 10
    """The fixed samples whose mean logits are bracketed."""
    slope_samples: Several = 1000
    """With `bracket`: fresh draws behind `mean_slope`."""


class CertificateSettings(Settings):
    epsilon: Rising[NonNegative] = (0.005, 0.01, 0.02, 0.05, 0.1)
    """Radii."""
    norm: Norm = "inf"
    """Of the ball."""
    samples: Count = 10
    """The fixed samples."""
    images: Count = 200
    """Test images."""
    radius: bool = True
    """Also bracket each image's robustness radius."""
    exact: bool = False
    """Branch on the images that stay open. Needs ReLU or leaky ReLU."""
    nodes: Count = 200_000
    """Its budget per image and radius. A node counts once per sample."""


class PredictiveSettings(Settings):
    epsilon: Rising[NonNegative] = (0.01, 0.03, 0.05, 0.1)
    """Radii."""
    norm: Norm = "inf"
    """Of the ball."""
    images: Count = 200
    """Test images."""
    error: Annotated[float, Field(ge=1e-100, lt=1)] = 0.001
    """The most probability that any of an image's answers is wrong."""
    draws: Count | None = None
    """The most draws per image and radius. By default, 100 to 10,000, by the network's size."""
    nodes: Natural = 0
    """For MAP and ensembles: the budget for branching per image and radius."""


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
