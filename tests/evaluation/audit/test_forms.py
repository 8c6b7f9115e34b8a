"""`lipbnn.audit` takes models and data in the forms that users have them in."""

from functools import partial

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy

import lipbnn
from lipbnn.evaluation.foreign import device_of
from tests.evaluation.audit.models import IMAGES, LABELS, Applying, linear, values


def test_any_shape_type_and_wrapping_gives_the_same_numbers(unchecked):
    expected = values(linear())
    for found in (
        values(linear().double(), IMAGES.double().numpy(), LABELS.tolist()),
        values(linear()[2], IMAGES.flatten(1)),
        values([linear(nn.LogSoftmax(1))], IMAGES[:, 0], LABELS.int()),
    ):
        assert [found[name] for name in ("nll", "adversarial_accuracy")] == pytest.approx(
            [expected["nll"], expected["adversarial_accuracy"]], rel=1e-4
        )


def test_a_list_averages_its_members_probabilities(unchecked):
    members = [linear(), linear(nn.Tanh(), seed=1), linear(seed=2)]
    probabilities = torch.stack([member(IMAGES).softmax(1) for member in members]).mean(0).detach()
    found = values(members)
    assert found["nll"] == pytest.approx(cross_entropy(probabilities.log(), LABELS).item(), rel=1e-5)
    assert (found["knows"], found["samples"], values(members, knows="posterior")["samples"]) == ("samples", 3, 2)


@pytest.mark.parametrize("radii", [np.array([0, 0.1]), torch.tensor([0, 0.1]), [np.float32(0), torch.tensor(0.1)]])
def test_radii_may_be_arrays(unchecked, radii):
    frame = lipbnn.audit(linear(), IMAGES, LABELS, radii, samples=np.int64(3), seed=np.int64(1), progress=False)
    assert list(frame["epsilon"].dropna().unique()) == [0, 0.1]


def test_a_device_without_float64_is_left_for_the_cpu():
    assert device_of([nn.Flatten()], torch.device("mps")) == torch.device("cpu")


def test_a_function_may_map_over_members_and_a_list_may_hold_functions():
    members = [linear(nn.BatchNorm1d(2), seed=seed) for seed in range(2)]
    stacked, call = torch.func.stack_module_state(members), partial(torch.func.functional_call, members[0])
    logits = torch.stack([member(IMAGES) for member in members]).detach()
    for model, expected in [
        (lambda x: torch.vmap(call, (0, None))(stacked, x).mean(0), logits.mean(0)),
        ([members[0], lambda x: members[1](x)], logits.softmax(2).mean(0).log()),
    ]:
        assert values(model, epsilon=0)["nll"] == pytest.approx(cross_entropy(expected, LABELS).item(), rel=1e-5)


def test_the_logarithm_of_probabilities_serves_as_logits_even_if_the_attack_makes_them_underflow(unchecked):
    model = linear(Applying(lambda logits: 11 * logits))
    found, expected = (values(one, epsilon=1) for one in (lambda x: model(x).softmax(1).log(), model))
    for name in ("nll", "total_uncertainty", "adversarial_accuracy", "adversarial_total_uncertainty"):
        assert found[name] == pytest.approx(expected[name], abs=1e-5)
    assert expected["adversarial_loss"] > 104 >= found["adversarial_loss"]
