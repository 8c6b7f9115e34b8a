"""Replays a training step as a CUDA graph, since launching its kernels would take longer than running them."""

from collections.abc import Callable

import torch
from torch import Tensor

from lipbnn.inference.vi.trainer import Trainer
from lipbnn.settings.component import plugin_parts

Step = Callable[[Tensor], None]


def can_record(trainer: Trainer) -> bool:
    """No recording can follow a radius that rises, or code that may branch on values, as a user's may."""
    run = trainer.run
    is_own = any(plugin_parts(part.name) for part in (run.model, run.prior, run.penalty))
    return trainer.mean.is_cuda and not is_own and trainer.defence in (None, "fgsm") and run.penalty.name != "jacobian"


def recorded_step(trainer: Trainer) -> Step:
    """A function with the effect of `trainer.step`. Call it before seeding an epoch: recording uses up draws."""
    full_batch = torch.arange(min(trainer.run.training.batch_size, len(trainer.labels)), device=trainer.mean.device)
    state = {name: tensor.clone() for name, tensor in trainer.state().items()}
    trainer.step(full_batch)  # Tables and workspaces are made on first use, which must stay out of the recording.
    replay = _cuda_graph(trainer, full_batch)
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
    if torch.__version__ < "2.14":  # Since then, a recording finds its generators by itself.
        for generator in trainer.generators.values():
            graph.register_generator_state(generator)
    with torch.cuda.graph(graph, stream=side):
        trainer.step(indices)
    return graph.replay
