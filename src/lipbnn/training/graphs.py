"""Replays a training step as a CUDA graph. Launching its few hundred small kernels takes longer than running them."""

from collections.abc import Callable

import torch
from torch import Tensor

from lipbnn.settings.component import plugin_parts
from lipbnn.training.trainer import Trainer

Step = Callable[[Tensor], None]


def fastest_step(trainer: Trainer) -> Step:
    """A function with the effect of `trainer.step`. Call it before seeding an epoch: recording uses up draws."""
    run = trainer.run
    # A user's code may branch on values or wait for the device, which a graph cannot record.
    if not trainer.images.is_cuda or any(plugin_parts(part.name) for part in (run.model, run.prior, run.penalty)):
        return trainer.step
    full_batch = torch.arange(min(run.training.batch_size, len(trainer.labels)), device=trainer.images.device)
    graph = _record(trainer, full_batch)

    def step(indices: Tensor) -> None:
        if len(indices) == len(full_batch):
            full_batch.copy_(indices)
            graph.replay()
        else:
            trainer.step(indices)

    return step


def _record(trainer: Trainer, indices: Tensor) -> torch.cuda.CUDAGraph:
    state = {name: tensor.clone() for name, tensor in trainer.state().items()}
    # The libraries allocate their workspaces during the first steps, which cannot be recorded.
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(2):
            trainer.step(indices)
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    for generator in trainer.generators.values():
        graph.register_generator_state(generator)
    with torch.cuda.graph(graph, stream=side):
        trainer.step(indices)
    trainer.restore(state)
    return graph
