import numpy as np
import pytest
import torch
from scipy.optimize import minimize_scalar
from scipy.special import softmax
from scipy.stats import entropy

from lipbnn.evaluation.epistemic import held_out_temperatures, measures


def tiles(logits):
    """Cut unevenly, as the last samples are."""
    yield from ((rows, logits[:4, rows]) for rows in (slice(0, 3), slice(3, 6), slice(6, 9)))
    yield from ((rows, logits[4:, rows]) for rows in (slice(0, 5), slice(5, 10)))


def test_the_three_measures_are_their_definitions():
    generator = torch.Generator().manual_seed(0)
    logits, temperatures = torch.randn(6, 7, 4, generator=generator), 0.5 + torch.rand(7, generator=generator)
    shifted = logits + 5 * torch.randn(6, 7, 1, generator=generator)
    found = measures(tiles(shifted), temperatures, 6, 4)
    scaled = ((logits - logits.mean(-1, keepdim=True)) / temperatures[:, None]).numpy()
    each = entropy(softmax(scaled, -1), axis=-1)
    expected = {
        "mutual_information": entropy(softmax(scaled, -1).mean(0), axis=-1) - each.mean(0),
        "output_variance": scaled.var(0).mean(-1),
        "entropy_deviation": np.abs(each - each.mean(0)).mean(0),
    }
    for name, values in expected.items():
        assert found[name].numpy() == pytest.approx(values, rel=1e-4)


def test_each_half_gets_the_temperature_that_the_other_was_made_with():
    generator = torch.Generator().manual_seed(0)
    true = 2 * torch.randn(6000, 5, generator=generator)
    labels = torch.multinomial(true.softmax(1), 1, generator=generator)[:, 0]
    inflated = true * torch.tensor([4, 0.5]).repeat(3000)[:, None]
    found, _ = held_out_temperatures(iter([(slice(None), inflated[None])]), labels, 32)
    assert found[:4].tolist() == pytest.approx([0.5, 4, 0.5, 4], rel=0.1)


def test_an_images_pull_is_what_leaving_it_out_does_to_the_temperature():
    generator = torch.Generator().manual_seed(0)
    logits = 2 * torch.randn(3, 2000, 4, generator=generator) + 3 * torch.randn(2000, 4, generator=generator)
    labels = torch.multinomial((logits[0] / 2).softmax(1), 1, generator=generator)[:, 0]
    temperatures, pulls = held_out_temperatures(iter([(slice(None), logits)]), labels, 32)

    def best(rows):
        def loss(point):
            predictive = softmax(logits[:, rows].double().numpy() / np.exp(point), -1).mean(0)
            return -np.log(predictive[np.arange(len(rows)), labels[rows]]).sum()

        return minimize_scalar(loss, (0, 1)).x

    even = list(range(0, 2000, 2))
    assert temperatures[1].log().item() == pytest.approx(best(even), abs=0.003)
    moves = [1000 * (best(even) - best([row for row in even if row != gone])) for gone in even[:5]]
    assert pulls[even[:5]].tolist() == pytest.approx(moves, rel=0.05, abs=0.02) and abs(pulls.sum()) < 1e-6
