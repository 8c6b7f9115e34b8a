"""The mean logits at the test images, and their slopes there: for `lipschitz`, `rescaling` and the audit alike."""

import logging
from math import isfinite
from statistics import median
from typing import Any

import torch
from torch import Tensor

from lipbnn.bounds.lipschitz.averages import Draw, first_samples, running_mean_logits, stream
from lipbnn.bounds.lipschitz.jacobian import linear_radii, linearized, spectral_norms
from lipbnn.evaluation.record import Record, Subject

log = logging.getLogger(__name__)

RESOLUTION = 1e-3
"""Between closer images, a quotient would measure the rounding of float32 logits. A grey level is 0.0039."""


def posterior_draws(subject: Subject, purpose: str = "pairs") -> Draw:
    """By default, those of Blaas & Roberts's Eq. 10."""
    return stream(subject.posterior, subject.generator("lipschitz", "posterior", purpose))


def posterior_logits(subject: Subject, samples: int) -> Tensor:
    """Eq. 10's g at the test images."""
    return running_mean_logits(subject.posterior.network, posterior_draws(subject), subject.x_test, {samples})[samples]


@torch.no_grad()
def add_jacobian(record: Record, subject: Subject, samples: int) -> None:
    """`jacobian_norm` and `linear_radius`, under the very draws of Eq. 10."""
    network, drawn = subject.posterior.network, subject.posterior.count(samples)
    parts = linearized(network, lambda: first_samples(network, posterior_draws(subject), drawn), subject.x_test)
    norms, radii = [], []
    for block, logits, jacobians in parts:
        if not (logits.sum() + jacobians.sum()).isfinite():
            log.warning("jacobian_norm and linear_radius are left out: the model has no finite gradient at some image.")
            return
        norms.append(spectral_norms(jacobians))
        radii.append(linear_radii(logits, jacobians, subject.y_test[block]))
    tags: dict[str, Any] = {"samples": drawn, "images": len(subject.x_test)}
    record.add("jacobian_norm", torch.cat(norms).max(), **tags)
    if isfinite(radius := median(torch.cat(radii).tolist())):
        record.add("linear_radius", radius, **tags)
    else:
        log.warning("linear_radius is left out: at half of the images or more, the margins have no gradient.")
