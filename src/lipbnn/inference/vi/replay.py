"""Replays a recorded training step where launching its kernels would take longer than running them."""

from collections.abc import Callable

import torch
from torch import Tensor

from lipbnn.inference.vi import tape
from lipbnn.inference.vi.trainer import Trainer
from lipbnn.settings.component import plugin_parts

Step = Callable[[Tensor], None]

TAPE_LIMIT = 300_000
"""Parameters × samples. A tape keeps every intermediate result, which beyond this no longer stays in the cache."""


def replayed_step(trainer: Trainer) -> Step:
    """A function with the effect of `trainer.step`. Call it before seeding an epoch: recording uses up draws."""
    run, network, device = trainer.run, trainer.network, trainer.images.device
    # A user's code may branch on values, which no recording can follow.
    if any(plugin_parts(part.name) for part in (run.model, run.prior, run.penalty)):
        return trainer.step
    if device.type == "cpu" and not (network.is_dense and network.size * run.training.samples <= TAPE_LIMIT):
        return trainer.step

    full_batch = torch.arange(min(run.training.batch_size, len(trainer.labels)), device=device)
    state = {name: tensor.clone() for name, tensor in trainer.state().items()}
    trainer.step(full_batch)  # Tables and workspaces are made on first use, which must stay out of the recording.
    replay = (
        _cuda_graph(trainer, full_batch) if device.type == "cuda" else tape.record(lambda: trainer.step(full_batch))
    )
    trainer.restore(state)

    def step(indices: Tensor) -> None:
        if len(indices) == len(full_batch):
            full_batch.copy_(indices)
            replay()
        else:
            trainer.step(indices)

    return step


def _cuda_graph(trainer: Trainer, indices: Tensor) -> Callable[[], None]:
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        trainer.step(indices)  # Each stream has its own workspaces.
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    for generator in trainer.generators.values():
        graph.register_generator_state(generator)
    with torch.cuda.graph(graph, stream=side):
        trainer.step(indices)
    return graph.replay
