"""Networks that were trained apart, as one pool of weights for one network."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from lipbnn.errors import LipbnnError
from lipbnn.model.network import Network
from lipbnn.model.posterior import Samples

BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)


@torch.no_grad()
def pooled(network: Network, members: Sequence[Mapping[str, Tensor]]) -> Samples:
    """Each member has the parameters and buffers of `network.body`, by name. The network takes the first one's.

    A member's own batch-norm statistics are folded into its scales and shifts, which leaves its function as it is.
    """
    first, learned = members[0], {slot.name for slot in network.slots}
    constants = {name: t for name, t in named_tensors(network.body).items() if name in first and name not in learned}
    rows = []
    for member in members:
        own = dict(member)
        for name, layer in network.body.named_modules():
            if isinstance(layer, BATCH_NORMS) and layer.track_running_stats:
                own[f"{name}.num_batches_tracked"] = first.get(f"{name}.num_batches_tracked", torch.zeros(()))
                if {f"{name}.weight", f"{name}.bias"} <= learned and member is not first:
                    own |= _folded(name, layer.eps, member, first)
        if differing := [name for name in constants if not torch.equal(own[name], first[name])]:
            raise LipbnnError(
                f"The members differ in {differing[0]}, but they must share their frozen parameters and their buffers. "
                "Only the statistics of a batch norm with a learned scale and shift may differ."
            )
        rows.append(torch.cat([own[slot.name].flatten() for slot in network.slots]))
    for name, tensor in constants.items():
        tensor.copy_(first[name])
    return Samples(network, torch.stack(rows).to(network.input_mean), chains=len(rows))


def named_tensors(module: nn.Module) -> dict[str, Tensor]:
    return {name: tensor.detach() for name, tensor in (*module.named_parameters(), *module.named_buffers())}


def _folded(layer: str, epsilon: float, own: Mapping[str, Tensor], shared: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """γ (x − μ) / σ + β = γ' (x − μ') / σ' + β', for the shared μ' and σ'."""
    scale, shift, mean, variance = (f"{layer}.{role}" for role in ("weight", "bias", "running_mean", "running_var"))
    slope = own[scale] / (own[variance] + epsilon).sqrt()
    return {
        scale: slope * (shared[variance] + epsilon).sqrt(),
        shift: own[shift] + slope * (shared[mean] - own[mean]),
        mean: shared[mean],
        variance: shared[variance],
    }
