"""Total uncertainty, and its split into the part from the data and the part from the weights."""

from typing import NamedTuple

import torch
from torch import Tensor

from lipbnn.errors import LipbnnError


class Uncertainty(NamedTuple):
    total: Tensor
    aleatoric: Tensor
    epistemic: Tensor


def classification_uncertainty(logits: Tensor) -> Uncertainty:
    """Entropies in nats, one per image, from logits or log-probabilities [samples, images, classes].

    The total is the entropy of the mean prediction, the aleatoric part the samples' mean entropy, and the epistemic
    part their difference (Zhang et al., Eqs. 7 to 9).
    """
    if logits.dim() < 2:
        raise LipbnnError(f"Expected logits of shape [samples, images, classes], not {list(logits.shape)}.")
    probabilities = logits.softmax(-1)
    return split_entropy(probabilities.mean(0), torch.special.entr(probabilities).sum(-1).mean(0))


def split_entropy(probabilities: Tensor, aleatoric: Tensor) -> Uncertainty:
    """From the means, over the samples, of their probabilities and of their entropies."""
    total = torch.special.entr(probabilities).sum(-1)
    return Uncertainty(total, aleatoric, (total - aleatoric).clamp(min=0))


def regression_uncertainty(means: Tensor, variances: Tensor) -> Uncertainty:
    """Variances of a mixture of Gaussians whose components are along the first dimension (Zhang et al., Eq. 10)."""
    if means.shape != variances.shape:
        raise LipbnnError(f"means {list(means.shape)} and variances {list(variances.shape)} should have one shape.")
    aleatoric, epistemic = variances.mean(0), means.var(0, correction=0)
    return Uncertainty(aleatoric + epistemic, aleatoric, epistemic)
