"""Losses that are positive where a prediction is wrong, and that do not saturate.

They take scores [..., N, K]: logits or log-probabilities, which differ by a constant that cancels.
"""

import torch
from torch import Tensor

LOGIT_SPREAD = 4.0
"""A standard deviation over the classes."""


def score_of(scores: Tensor, classes: Tensor) -> Tensor:
    return scores.gather(-1, classes.expand(scores.shape[:-1]).unsqueeze(-1)).squeeze(-1)


def rivals(scores: Tensor, labels: Tensor) -> Tensor:
    """The scores, with the label's at −∞."""
    return scores.scatter(-1, labels.expand(scores.shape[:-1]).unsqueeze(-1), -torch.inf)


def log_odds(scores: Tensor, labels: Tensor) -> Tensor:
    """log (1 − p) / p of the label. It rises with the cross-entropy −log p, but keeps its gradient where p is 1."""
    return rivals(scores, labels).logsumexp(-1) - score_of(scores, labels)


def margin(scores: Tensor, labels: Tensor, targets: Tensor | None = None) -> Tensor:
    """By how much the target, or else the best wrong class, leads the label."""
    lead = rivals(scores, labels).amax(-1) if targets is None else score_of(scores, targets)
    return lead - score_of(scores, labels)


def spread_temperature(logits: Tensor) -> Tensor:
    """[N, 1]: what brings each image's logits to `LOGIT_SPREAD`, so that their size no longer saturates the loss."""
    spread = logits.detach().std(-1, keepdim=True) / LOGIT_SPREAD
    return spread.where(spread > 0, 1)
