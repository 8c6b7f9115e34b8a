"""A fully connected layer with Gaussian weights, whose noise is drawn in its outputs.

For any one input h, its output has the law of M h + b + σ(h) ξ, with σ(h)² = A² h² + a² and ξ standard normal. A bound
for a drawn ξ is far tighter than one for drawn weights, since the worst case cannot exploit each weight's own noise.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from lipbnn.bounds.nodes import Dense, Interval, Node, Scale
from lipbnn.model.network import Network

TINY = 1e-20
"""Added to each variance, so that σ has a gradient everywhere."""


@dataclass(frozen=True, eq=False, repr=False)
class Noisy(Node):
    mean: Dense
    variance: Tensor
    """A², [S, units, inputs]"""
    bias_variance: Tensor | float
    noise: Tensor
    """ξ, [S, N, units]. N may be 1."""
    origin: Tensor | float = 0.0
    """The input at which the weights add no noise."""

    def __call__(self, *values: Tensor) -> Tensor:
        return self.mean(values[0]) + self.noise * self._std(values[0] - self.origin)

    def interval(self, *intervals: Interval) -> Interval:
        (low, high), (least, most) = self.mean.interval(*intervals), self.noise_interval(*intervals[0])
        return low + least, high + most

    def noise_interval(self, low: Tensor, high: Tensor) -> Interval:
        """Of σ(h) ξ."""
        low, high = low - self.origin, high - self.origin
        least, most = self._std(low.relu() + (-high).relu()), self._std(high.maximum(-low))
        middle, reach = self.noise * (least + most) / 2, self.noise.abs() * (most - least) / 2
        return middle - reach, middle + reach

    def linearized(self, center: Tensor, largest_square: Tensor) -> tuple[Dense, Tensor]:
        """For one image: a plain layer, and the most that it is off where A² (h − center)² ≤ `largest_square`.

        σ is convex, so it lies above its tangent. With q = A² (h − center)², it exceeds that by at most q / 2σ(center),
        since the root is concave, and by at most 2 √q, since neither moves by more than √q.
        """
        std = self._std(center - self.origin)
        gap = torch.minimum(largest_square / (2 * std), 2 * largest_square.sqrt())
        slopes = self.variance * (center - self.origin) / std.mT
        weight = torch.addcmul(self.mean.weight, self.noise.mT, slopes)
        bias = self.mean.bias + self.noise * (std + gap / 2 - center @ slopes.mT)
        return Dense(self.sources, self.size, weight, bias), self.noise.abs() * gap / 2

    def after(self, scale: Scale) -> "Noisy":
        """As one node with the normalisation that comes before it."""
        mean = replace(self.mean, weight=self.mean.weight * scale.weight, bias=self.mean(scale.bias))
        variance, origin = self.variance * scale.weight.square(), (self.origin - scale.bias) / scale.weight
        return replace(self, sources=scale.sources, mean=mean, variance=variance, origin=origin)

    @property
    def draws(self) -> int:
        return len(self.noise)

    @property
    def fan_in(self) -> int:
        return self.mean.fan_in

    def _std(self, inputs: Tensor) -> Tensor:
        return (inputs.square() @ self.variance.squeeze(0).mT + self.bias_variance + TINY).sqrt()


def left_to_draw(nodes: Iterable[Node], network: Network, std: Tensor) -> Tensor:
    """`std` [P], with 0 for the weights whose noise `with_noise` draws in the outputs of these nodes."""
    parts = network.unflatten(left := std.clone())
    for node in nodes:
        if isinstance(node, Dense) and node.slots[0] is not None:
            for slot in (slot for slot in node.slots if slot is not None):
                parts[slot].zero_()
    return left


def with_noise(node: Node, stds: list[Tensor], noise: Callable[[int], Tensor]) -> Node:
    """A layer that holds its means, made noisy if its weight has a slot.

    `stds` has a tensor [S, ...] for each slot, and `noise` draws ξ for so many units.
    """
    weight, bias = node.slots if isinstance(node, Dense) else (None, None)
    if not isinstance(node, Dense) or weight is None:
        return node
    bias_variance = 0.0 if bias is None else stds[bias][:, None].square()
    return Noisy(node.sources, node.size, node, stds[weight].square(), bias_variance, noise(node.size))
