"""From bounds on the differences of one draw's logits to bounds on the differences of its probabilities."""

import torch
from torch import Tensor

ROUNDING = 1e-6
"""Taken off each lead. float64 loses far less."""


def least_probability(leads: Tensor, labels: Tensor) -> Tensor:
    """[S, N, 1]: p_y = 1 / Σ_k exp(z_k − z_y) is at least this where z_y − z_k ≥ `leads` [S, N, K]."""
    lowered = (leads - ROUNDING).scatter(2, _own(leads, labels), 0)
    return (-lowered).logsumexp(2, keepdim=True).neg().exp()


def probability_leads(leads: Tensor, labels: Tensor) -> Tensor:
    """[S, N, K]: p_y − p_c is at least this there. The label's own entry is 1.

    It is p_y (1 − exp(z_c − z_y)), and also (p_y + p_c) tanh((z_y − z_c) / 2). The first serves a positive lead.
    """
    lowered = leads - ROUNDING
    ahead = -least_probability(leads, labels) * (-lowered.clamp(min=0)).expm1()
    return torch.where(lowered >= 0, ahead, (lowered / 2).tanh()).scatter(2, _own(leads, labels), 1)


def _own(leads: Tensor, labels: Tensor) -> Tensor:
    return labels[None, :, None].expand(len(leads), -1, 1)
