"""What an attacker knows of a posterior's draws: the very ones that score the result, or only others."""

from typing import NamedTuple

import torch
from torch import Tensor

from lipbnn.errors import LipbnnError
from lipbnn.model.posterior import Ensemble, FixedPredictor, Sampler, Samples
from lipbnn.settings.attack import ONE_CHAIN, Knows


class Sides(NamedTuple):
    attacker: Sampler
    scorer: Sampler


class Known(FixedPredictor):
    """The scoring draws. Who has them knows the posterior too, and so its mean network, if there is one."""

    def __init__(self, ensemble: Ensemble, posterior: Sampler) -> None:
        super().__init__(ensemble)
        self._posterior, self.has_mean_network = posterior, posterior.has_mean_network

    def mean_logits(self, images: Tensor) -> Tensor:
        return self._posterior.mean_logits(images)


class Surrogate(Samples):
    """A pool that stands in for draws which the attacker cannot see. To fool it is not yet to fool those."""

    def is_random(self, samples: int) -> bool:
        return True


def sides(posterior: Sampler, knows: Knows, samples: int, generator: torch.Generator) -> Sides:
    """`generator` draws the `samples` that both sides share under `knows: samples`.

    Under `knows: posterior`, a finite pool is split by whole chains. The halves of one chain lie near each other, so
    an attack would pass between them better than between independent draws.
    """
    if knows == "samples":
        known = Known(posterior.draw(samples, generator), posterior)
        return Sides(known, known)
    if posterior.size in (None, 1):  # The only draw of a point estimate is also every other.
        return Sides(posterior, posterior)
    if not isinstance(posterior, Samples) or (chains := posterior.chains) < 2:
        raise LipbnnError(f"`knows: posterior` {ONE_CHAIN}")
    scoring, others = posterior.weights.tensor_split([(chains + 1) // 2 * (len(posterior.weights) // chains)])
    return Sides(Surrogate(posterior.network, others), Samples(posterior.network, scoring))
