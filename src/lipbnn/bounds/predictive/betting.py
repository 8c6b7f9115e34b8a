"""A test that a mean is positive, which is valid at every sample size and may stop whenever it likes.

It bets a fixed share b of its wealth on each value, which lies in [−1, 1]. Unless the mean is positive, no bet can gain
on average, and by Ville's inequality the wealth ever reaches 1 / error with a probability of at most `error`
(Waudby-Smith & Ramdas, "Estimating Means of Bounded Random Variables by Betting").
"""

from math import log

import torch
from torch import Tensor

SHARES = tuple(0.5**power for power in range(8))
"""The wealth is split evenly among these b. The best is about the mean over the second moment."""
DOUBT = 2.0
"""A test is given up only if its mean could be so many standard errors higher and still be too low."""


class Bets:
    """Tests side by side, in the shape of `passed`."""

    def __init__(self, like: Tensor, error: float) -> None:
        self.passed = torch.zeros_like(like, dtype=torch.bool)
        self.count, self.goal = 0, log(len(SHARES) / error)
        self._log_wealth = like.new_zeros(*like.shape, len(SHARES), dtype=torch.float64)
        self._sums = like.new_zeros(2, *like.shape, dtype=torch.float64)

    @property
    def mean(self) -> Tensor:
        return self._sums[0] / max(1, self.count)

    def add(self, values: Tensor) -> None:
        """[draws, ...]. A value that is not a number counts as the worst."""
        values = values.double().nan_to_num(-1).clamp(-1, 1)
        path = self._log_wealth + (values[..., None] * values.new_tensor(SHARES)).log1p().cumsum(0)
        self.passed |= (path.logsumexp(-1) >= self.goal).any(0)
        self._log_wealth, self.count = path[-1], self.count + len(values)
        self._sums += torch.stack([values, values.square()]).sum(1)

    def hopeless(self, most: int) -> Tensor:
        """Whether a test is unlikely to pass within `most` draws in all. Giving up costs a proof, never its truth."""
        second = self._sums[1] / self.count
        error = ((second - self.mean.square()).clamp(min=0) / self.count).sqrt()
        needed = (2 * self.goal * second / most).sqrt().clamp(min=self.goal / most)
        return ~self.passed & ((self.count >= most) | (self.mean + DOUBT * error + 1 / self.count < needed))
