"""Calls a user's own metrics, `function(predictor, images, labels, **options)`, on clean or on attacked images.

The kinds `metrics` and `attack` both use it, and the fingerprint of one kind leaves out the modules of the others.
"""

import logging
from collections.abc import Sequence
from copy import deepcopy
from math import isfinite
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lipbnn.errors import LipbnnError
from lipbnn.evaluation.record import Subject
from lipbnn.model.plugins import load_plugin
from lipbnn.model.posterior import Sampler
from lipbnn.model.predictive import batches
from lipbnn.model.seeding import seeded_globally
from lipbnn.settings.metrics import Measure


def measure(
    metrics: Sequence[Measure], subject: Subject, sampler: Sampler, samples: int, images: Tensor | None = None
) -> dict[str, Tensor]:
    """By each metric's id, on the test images or on these versions of them."""
    if not metrics:
        return {}
    ensemble, values = sampler.draw(samples, subject.generator("prediction")), {}

    def predictor(inputs: Tensor) -> Tensor:
        return torch.cat([ensemble(inputs[part]) for part in batches(ensemble.network, inputs, len(ensemble))], dim=1)

    for metric in metrics:
        given = (subject.x_test if images is None else images).clone(), subject.y_test.clone()
        with seeded_globally(subject.run.seed, "metric", metric.id, device=subject.x_test.device):
            values[metric.id] = _as_numbers(
                load_plugin(metric.name)(predictor, *given, **deepcopy(metric.options)), metric, len(subject.y_test)
            )
    return values


def _as_numbers(found: Any, metric: Measure, images: int) -> Tensor:
    array = np.asarray(found.detach().double().cpu() if isinstance(found, Tensor) else found)
    if array.dtype.kind not in "biuf" or array.shape not in ((), (1,), (images,)):
        what = f"the shape {list(array.shape)}" if array.dtype.kind in "biuf" else type(found).__name__
        raise LipbnnError(f"The metric {metric.name} should return a number, or one for each image, not {what}.")
    if not isfinite(value := float(array.mean(dtype=float))):
        logging.getLogger(__name__).warning("The metric %s returned %s, so its cells have no mean.", metric.id, value)
    return torch.from_numpy(array.astype(float)).squeeze()
