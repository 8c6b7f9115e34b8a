"""Every random draw comes from a generator derived from the run's seed and the draw's purpose."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from lipbnn.settings.base import digest

Purpose = str | float | None


def derive(seed: int, *purpose: Purpose) -> int:
    return int(digest([seed, *purpose], length=15), 16)


def generator(seed: int, *purpose: Purpose, device: torch.device | str = "cpu") -> torch.Generator:
    return torch.Generator(device).manual_seed(derive(seed, *purpose))


def normal_like(values: torch.Tensor, generator: torch.Generator, *leading: int) -> torch.Tensor:
    """Standard normal draws in the shape of `values`, with `leading` dimensions in front."""
    return torch.randn((*leading, *values.shape), generator=generator, dtype=values.dtype, device=values.device)


@contextmanager
def seeded_globally(seed: int, *purpose: Purpose, device: torch.device | str = "cpu") -> Iterator[None]:
    """Seed torch's global generator for a block, and restore it after: a user's dropout or `nn.init` takes no other."""
    device = torch.device(device)
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.default_generator.manual_seed(derive(seed, *purpose))
        if device.type == "cuda":
            torch.cuda.manual_seed(derive(seed, *purpose))
        yield
