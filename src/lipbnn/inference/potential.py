"""U(w) = −log posterior over all training images, and its gradient: what a sampler's steps follow."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from lipbnn.inference.problem import Problem
from lipbnn.model.dense import activate, apply_one
from lipbnn.model.predictive import batches
from lipbnn.model.products import linear


class Potential:
    """As in variational training, `kl_weight` raises the likelihood to the power 1 / kl_weight."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.network = problem, problem.network
        self.power = 1 / problem.run.training.kl_weight
        self.batches = batches(self.network, problem.images, 1)

    def __call__(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """U in float64, since a Metropolis step compares two of them to well below 1, and its gradient [P]."""
        weights = weights.detach().requires_grad_()
        energy, gradient = weights.new_zeros((), dtype=torch.float64), torch.zeros_like(weights)
        for term in self._log_terms(weights):  # Each one's activations are freed before the next.
            energy -= term.detach()
            gradient -= torch.autograd.grad(term, weights)[0]
        return energy, gradient

    def batch_gradient(self, weights: Tensor, indices: Tensor) -> Tensor:
        """An unbiased estimate of the gradient."""
        weights = weights.detach().requires_grad_()
        log_density = self.problem.log_prior(weights) + self.power * self.problem.log_likelihood(weights, indices)
        return torch.autograd.grad(log_density, weights)[0].neg_()

    def logits(self, weights: Tensor, batch: slice) -> Tensor:
        """[K, N]: with few classes, a softmax is several times faster along the images."""
        images = self.problem.images[batch]
        if not self.network.is_dense:
            return self.network(images, weights).T.contiguous()
        (weight, bias, activation), *later = self.network.dense_layers(weights)
        hidden = _FirstProduct.apply(weight, self.network.dense_inputs(images), self._columns[:, batch])
        hidden = activate(hidden if bias is None else hidden.add_(bias), activation)
        return apply_one(later, hidden).T.contiguous()

    @cached_property
    def _columns(self) -> Tensor:
        return self.network.dense_inputs(self.problem.images).T.contiguous()

    def _log_terms(self, weights: Tensor) -> Iterator[Tensor]:
        yield self.problem.log_prior(weights, torch.float64)
        for batch in self.batches:
            of_labels = self.logits(weights, batch).log_softmax(0).gather(0, self.problem.labels[None, batch])
            yield self.power * of_labels.sum(dtype=torch.float64)


class _FirstProduct(torch.autograd.Function):
    """Most of a small network's gradient. BLAS is a quarter faster when no factor is transposed, so both are kept."""

    @staticmethod
    def forward(context: Any, weight: Tensor, inputs: Tensor, columns: Tensor) -> Tensor:
        context.columns = columns
        return linear(inputs, weight.T.contiguous().T)

    @staticmethod
    def backward(context: Any, errors: Tensor) -> tuple[Tensor, None, None]:
        return linear(context.columns, errors.T).T, None, None
