"""What the samplers share: chains that start at modes of their own, advance in turn, and are judged at the end."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from lipbnn.errors import LipbnnError
from lipbnn.inference.convergence import diagnose
from lipbnn.inference.map import modes
from lipbnn.inference.potential import Potential
from lipbnn.model.modes import draws_noise
from lipbnn.model.posterior import Samples
from lipbnn.model.seeding import seeded_globally

Transition = Callable[[Tensor, list[Tensor], int, torch.Generator], dict[str, float]]
"""Moves a chain's weights [P] in place, from its memory, the draw's number and a generator. Returns its statistics.

The memory is tensors that the chain keeps from draw to draw, and changes in place.
"""


def run_chains(
    potential: Potential, transition: Transition, chains: int, warmup: int, draws: int, memory: Sequence[Tensor] = ()
) -> Samples:
    """In the history, each draw is an epoch after those of the start. Batch norm keeps the start's statistics."""
    problem, network = potential.problem, potential.network
    progress, epochs = problem.progress, problem.run.training.epochs
    if draws_noise(partial(network, weights=problem.start()), problem.images[:8]):
        raise LipbnnError(
            f"A sampler needs a likelihood that depends on the weights alone, but {problem.run.model.name} draws "
            "random numbers at evaluation. Draw them only `if self.training`."
        )
    memories = {f"memory.{index}": torch.stack([tensor] * chains) for index, tensor in enumerate(memory)}
    saved = progress.resume(lambda state: "kept" not in state or memories.keys() <= state.keys())
    state = memories | {
        "weights": problem.images.new_empty(chains, network.size),
        "kept": problem.images.new_zeros(chains, draws, network.size),
    }
    if "kept" not in saved:
        state["weights"] = modes(problem, chains, saved).weights
    state |= {f"buffer.{name}": buffer for name, buffer in network.named_buffers()}
    for name in state if "kept" in saved else ():
        state[name].copy_(saved[name])

    for number in range(progress.finished - epochs, warmup + draws):
        rows = []
        for chain, weights in enumerate(state["weights"]):
            own = [tensor[chain] for tensor in memories.values()]
            with seeded_globally(problem.run.seed, "modules", chain, number, device=problem.device):
                statistics = transition(weights, own, number, problem.generator("chain", chain, number))
                rows.append(_fit_of(potential, weights) | statistics)
        if number >= warmup:
            state["kept"][:, number - warmup] = state["weights"]
        means = {name: sum(row[name] for row in rows) / chains for name in rows[0]}
        progress.record({"epoch": epochs + number + 1, **means}, state)

    problem.diagnostics |= diagnose(potential, state["kept"])
    return Samples(network, state["kept"].flatten(0, 1), chains)


@torch.no_grad()
def _fit_of(potential: Potential, weights: Tensor) -> dict[str, float]:
    problem = potential.problem
    logits = torch.cat([potential.logits(weights, batch) for batch in potential.batches], dim=1)
    nll = -logits.log_softmax(0).gather(0, problem.labels[None]).mean().item()
    loss = nll + problem.run.training.kl_weight * problem.prior_loss(weights).item()
    return {"loss": loss, "nll": nll, "accuracy": (logits.T.argmax(1) == problem.labels).float().mean().item()}
