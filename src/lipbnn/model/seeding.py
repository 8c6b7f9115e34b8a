"""Every random draw comes from a generator derived from the run's seed and the draw's purpose."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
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
    """Seed the global generators of torch, NumPy and Python for a block, and restore them after.

    A user's dropout, `nn.init` or `np.random.randn` takes no other.
    """
    device, derived = torch.device(device), derive(seed, *purpose)
    of_numpy, of_python = np.random.get_state(legacy=False), random.getstate()
    try:
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            torch.default_generator.manual_seed(derived)
            if device.type == "cuda":
                with torch.cuda.device(device):  # Only the current card is seeded.
                    torch.cuda.manual_seed(derived)
            # All three are Mersenne Twisters, and would draw the same bits under the same seed.
            np.random.seed(derived >> 28)
            random.seed(derived)
            yield
    finally:
        np.random.set_state(of_numpy)
        random.setstate(of_python)


def global_state(device: torch.device) -> tuple[object, ...]:
    """It changes whenever a number is drawn from one of the global generators."""
    of_torch = [torch.get_rng_state(), *([torch.cuda.get_rng_state(device)] if device.type == "cuda" else [])]
    of_numpy = np.random.get_state(legacy=False)
    return [state.tolist() for state in of_torch], repr(of_numpy), random.getstate()
