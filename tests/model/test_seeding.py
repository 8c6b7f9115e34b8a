import random
from contextlib import contextmanager, nullcontext

import numpy as np
import pytest
import torch

from lipbnn.model.seeding import seeded_globally


def draws():
    return torch.rand(1).item(), np.random.rand(), random.random()


def seeded_draws(seed):
    with seeded_globally(seed, "test"):
        return draws()


def test_all_three_global_generators_follow_the_seed_and_not_each_other():
    assert seeded_draws(1) == seeded_draws(1)
    assert len({round(value, 6) for seed in (1, 2) for value in seeded_draws(seed)}) == 6


def test_the_callers_draws_go_on_as_if_nothing_had_happened_even_after_an_error():
    with seeded_globally(1, "test"):
        with pytest.raises(ZeroDivisionError), seeded_globally(2, "other"):
            draws()[0] / 0
        assert draws() == seeded_draws(1)


def test_the_card_that_is_named_is_seeded_and_not_the_current_one(monkeypatch):
    current, seeded = [0], []

    @contextmanager
    def on_card(device):
        current.append(device.index)
        yield
        current.pop()

    monkeypatch.setattr(torch.random, "fork_rng", lambda devices: nullcontext())
    monkeypatch.setattr(torch.cuda, "device", on_card)
    monkeypatch.setattr(torch.cuda, "manual_seed", lambda seed: seeded.append(current[-1]))
    with seeded_globally(0, device="cuda:1"):
        assert (seeded, current) == ([1], [0])
