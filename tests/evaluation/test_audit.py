"""`lipbnn.audit`, as a user calls it."""

import copy
import re

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy

import lipbnn
from lipbnn import columns
from lipbnn.evaluation import attack, audit
from lipbnn.evaluation.record import Subject
from lipbnn.model.stored import TrainedModel
from lipbnn.settings.attack import AttackSettings, PredictionSettings
from lipbnn.settings.evaluation import AttackEvaluation
from lipbnn.settings.run import RunSettings

IMAGES = 0.25 + 0.5 * torch.rand(60, 1, 3, 3, generator=torch.Generator().manual_seed(0))


@pytest.fixture(autouse=True)
def short(monkeypatch):
    monkeypatch.setattr(audit, "ONE_NETWORK", {"steps": 10, "restarts": 1, "queries": 20})


@pytest.fixture
def unchecked(monkeypatch):
    """The masking checks take most of the time."""
    monkeypatch.setattr(audit, "add_masking", lambda *_: None)


class Applying(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, inputs):
        return self.function(inputs)


def linear(*last, first=None, seed=0, classes=2):
    layer = nn.Linear(9, classes)
    with torch.no_grad():
        layer.weight.normal_(0, 4, generator=torch.Generator().manual_seed(seed))
        layer.bias.copy_(-layer.weight.sum(1) / 2)
    return nn.Sequential(first or nn.Identity(), nn.Flatten(), layer, *last).eval()


LABELS = linear()(IMAGES).argmax(1)


def values(model, images=IMAGES, labels=LABELS, **options):
    frame = lipbnn.audit(model, images, labels, **{"epsilon": 0.03, "progress": False, **options})
    attacked = frame[frame["metric"] == "adversarial_accuracy"].iloc[0]
    return dict(zip(frame["metric"], frame["value"], strict=True)) | dict(attacked[["knows", "samples"]]) | frame.attrs


@pytest.mark.parametrize(("norm", "dual", "epsilon"), [("inf", 1, "8/255"), (2, 2, 0.1)])
def test_a_linear_model_has_its_closed_form(norm, dual, epsilon, capsys):
    model = linear()
    frame = lipbnn.audit(model, IMAGES, LABELS, epsilon, norm)
    found, logits = frame.groupby("metric")["value"].max(), model(IMAGES).detach()
    reach = frame["epsilon"].max() * (model[2].weight[0] - model[2].weight[1]).norm(dual)
    robust = ((logits[:, 0] - logits[:, 1]).abs() > reach).float().mean().item()
    assert 0.2 < robust < 0.8
    expected = [1, robust, cross_entropy(logits, LABELS).item(), 0]
    assert list(found[["clean_accuracy", "adversarial_accuracy", "nll", "masking_flagged"]]) == pytest.approx(expected)
    assert list(frame) == ["experiment", *columns.COORDINATES, *columns.METRICS] and "ece" in found
    assert set(frame["norm"].dropna()) == {str(norm)}
    assert "done" in capsys.readouterr().err


def test_the_model_the_data_and_torch_are_left_as_they_were(unchecked, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = linear(nn.BatchNorm1d(2), nn.Dropout(), first=Applying(lambda images: images.mul_(1.01))).train()
    model.cached = 2 * model[2].weight
    state, images, random = copy.deepcopy(model.state_dict()), IMAGES.clone(), torch.get_rng_state()
    with torch.inference_mode():
        found = values(model, images)
    torch.testing.assert_close(
        (model.state_dict(), images, torch.get_rng_state()), (state, IMAGES, random), atol=0, rtol=0
    )
    assert all(layer.training and not layer._forward_hooks for layer in model.modules())
    assert all(parameter.requires_grad and parameter.grad is None for parameter in model.parameters())
    assert found["samples"] == 1 and "without its dropout" in found["notes"][0] and not list(tmp_path.iterdir())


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


@pytest.mark.parametrize("knows", [None, "samples"])
def test_monte_carlo_dropout_is_a_posterior_that_follows_the_seed(unchecked, knows):
    model = linear(first=nn.Dropout(0.05))
    model[0].train()
    first, again = (values(model, IMAGES[:8], LABELS[:8], samples=3, knows=knows, epsilon=0.3) for _ in range(2))
    assert first == again and first["nll"] != values(model, IMAGES[:8], LABELS[:8], samples=3, epsilon=0, seed=1)["nll"]
    assert (first["knows"], first["samples"]) == (knows or "posterior", 3)
    assert first["epistemic_uncertainty"] > 0.01 and first["adversarial_accuracy"] == 0


def test_a_stored_run_gets_the_numbers_of_a_study(unchecked, random_posterior):
    posterior = random_posterior(shape=(1, 3, 3), classes=2)
    run, prediction = RunSettings(source={"name": "x", "digest": "0"}, seed=4), PredictionSettings(samples=5)
    job = AttackEvaluation(
        prediction=prediction, attacks=AttackSettings(method="adaptive", epsilon=0.03).resolve(prediction)
    )
    rows = attack.evaluate(Subject(run, posterior, IMAGES, LABELS, IMAGES, LABELS), job).metrics
    found = values(TrainedModel(posterior, ("a", "b")), samples=5, seed=4)
    assert all(found[row["metric"]] == row["value"] for row in rows[2:])


def test_masked_gradients_are_flagged_and_the_search_still_breaks_the_model():
    found = values(linear(first=Applying(lambda images: (255 * images).round() / 255)), epsilon=0.1)
    assert found["masking_flagged"] == 1 and any("zero_gradients" in note for note in found["notes"])
    assert found["adversarial_accuracy"] < 0.3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": linear(nn.Softmax(1))}, "returns probabilities"),
        ({"model": linear(Applying(lambda x: (x, 0)))}, "not to a tuple"),
        ({"model": linear(classes=1)}, "two or more classes"),
        ({"model": linear(Applying(lambda x: x / 0))}, "not finite"),
        ({"model": linear(Applying(lambda x: x - x.mean(0)))}, "other logits in another batch"),
        ({"model": linear(first=Applying(torch.Tensor.detach))}, "no gradient with respect to its images"),
        ({"model": [linear(), linear(classes=3)]}, "different numbers of classes"),
        ({"model": [linear(), linear(Applying(lambda x: x + torch.randn(2)))]}, "Member 1 of the model draws its own"),
        ({"model": linear().state_dict()}, "not OrderedDict"),
        ({"model": []}, "not an empty list"),
        ({"images": IMAGES[..., :2]}, "fails on images [8, 1, 3, 2]"),
        ({"images": (255 * IMAGES).byte()}, "Divide 8-bit images by 255"),
        ({"images": IMAGES - 0.5}, "Pass them unnormalised"),
        ({"images": IMAGES * np.nan}, "should lie in [0, 1]"),
        ({"images": IMAGES[:0]}, "one image or more"),
        ({"images": "mnist"}, "a tensor or an array"),
        ({"labels": torch.eye(2)[LABELS]}, "one class for each of the 60 images"),
        ({"labels": LABELS + 1}, "labels go up to 2, but the model has 2 classes"),
        ({"labels": LABELS / 2}, "whole numbers"),
        ({"epsilon": 8}, "write 8/255"),
        ({"epsilon": -1}, "epsilon should be greater than or equal to 0, not -1"),
        ({"norm": 1}, "norm should be 'inf' or 2, not 1"),
        ({"knows": "all"}, "knows should be 'samples' or 'posterior'"),
        ({"samples": 0}, "samples should be greater than or equal to 1"),
    ],
)
def test_what_would_make_a_number_wrong_is_refused(change, message):
    with pytest.raises(lipbnn.LipbnnError, match=re.escape(message)):
        values(**{"model": linear(), **change})
