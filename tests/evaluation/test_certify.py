"""`lipbnn.certify`, as its users call it."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from torchvision.models.resnet import BasicBlock

import lipbnn
from lipbnn.errors import LipbnnError
from lipbnn.evaluation import answers as answering
from lipbnn.model.stored import TrainedModel


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        yield


@pytest.fixture
def no_attack(monkeypatch):
    monkeypatch.setattr(answering, "run_attack", lambda sampler, images, *rest: images)


def answers(*arguments, **options):
    return lipbnn.certify(*arguments, progress=False, **options)["answer"].tolist()


def linear(weight, bias):
    layer = nn.Linear(len(weight[0]), len(weight))
    layer.weight.data, layer.bias.data = torch.tensor(weight).float(), torch.tensor(bias).float()
    return layer


# The lead of class 0 is 3x + 4y − 2: here 1.5, 0 and −1.3.
PLANE, POINTS = linear([[3, 4], [0, 0]], [-2, 0]), torch.tensor([[0.5, 0.5], [0, 0.5], [0.1, 0.1]])
NOISY = nn.Sequential(nn.Dropout(), PLANE)


@pytest.mark.parametrize(("norm", "radius"), [("inf", 1.5 / 7), (2, 1.5 / 5)])
def test_a_table_is_decided_at_its_distance_from_the_boundary(norm, radius):
    radii = [1.01 * radius, 0, 0.99 * radius]
    found = lipbnn.certify(PLANE, POINTS.numpy().astype(float), [0, 0, 0], radii, norm, progress=False)
    assert list(found) == ["image", "epsilon", "answer"]
    assert found[["epsilon", "image"]].to_numpy().tolist() == [[e, i] for e in sorted(radii) for i in range(3)]
    assert found["answer"].tolist() == ["safe", "broken", "broken"] * 2 + ["broken"] * 3


def test_a_tie_keeps_neither_label():
    assert answers(PLANE, POINTS[[1, 1]], [0, 1], 0) == ["broken", "broken"]
    assert answers(PLANE, POINTS[:1], [0], [0.25], norm=2) == ["safe"]
    assert answers(linear([[1, 0], [0, 0]], [-0.25, 0]), POINTS[:1], [0], 0.25) == ["broken"]


def test_the_inputs_themselves_may_be_the_logits():
    assert answers(nn.Flatten(), torch.tensor([[0.45, 0.1, 0.2]]), [0], [0.12, 0.13]) == ["safe", "broken"]


@pytest.mark.parametrize("nodes", [0, 1000])
def test_a_thousand_classes(no_attack, nodes):
    layer, image = nn.Linear(6, 1000), torch.full((1, 6), 0.5)
    logits, label = layer(image)[0].detach(), layer(image).argmax()
    slopes = (layer.weight[label] - layer.weight).detach().abs().sum(1)
    radius = ((logits[label] - logits) / slopes).nan_to_num(1).min().item()
    assert answers(layer, image, label[None], [0.95 * radius, 1.05 * radius], nodes=nodes) == [
        "safe",
        "broken" if nodes else "undecided",
    ]


def test_a_list_averages_its_probabilities():
    # The loud member is for class 0 above 0.1, and would carry the mean of the logits. The others turn at 0.4.
    loud, quiet = linear([[1000], [0]], [-100, 0]), linear([[20], [0]], [-8, 0])
    turn = 0.4 - np.log(3) / 20  # Where (1 + 2 p) / 3 = 1 / 2.
    found = answers([loud, quiet, lambda x: quiet(x)], torch.tensor([[0.6]]), [0], [0.595 - turn, 0.605 - turn])
    assert found == ["safe", "broken"]


@pytest.mark.parametrize("average", ["logits", "probabilities"])
def test_a_runs_predictor_is_certified_as_it_predicts(random_posterior, average):
    posterior = random_posterior({"widths": [6]}, (2, 1, 1), scale=2, std=0.3)
    predictor = TrainedModel(posterior, ("a", "b", "c")).predictor(3, average=average)
    images = torch.rand(12, 2, 1, 1)
    predictor.weights[:, -3:] -= predictor(images).mean(0)
    labels, steps = predictor(images).argmax(1), torch.cartesian_prod(*[torch.linspace(-0.1, 0.1, 21)] * 2)
    truth = [
        "safe" if (predictor((image + steps[..., None, None]).clamp(0, 1)).argmax(1) == label).all() else "broken"
        for image, label in zip(images, labels, strict=True)
    ]
    found = answers(predictor, images, labels, 0.1, nodes=2000)
    assert {"safe", "broken"} <= set(found)
    # Each member of a mean of probabilities has its own worst case.
    allowed = {"undecided"} if average == "probabilities" else set()
    assert all(own in {true, *allowed} for own, true in zip(found, truth, strict=True))


class Digits(nn.Module):
    """In the manner of PyTorch's example for MNIST."""

    def __init__(self):
        super().__init__()
        self.first, self.second, self.dropout = nn.Conv2d(3, 3, 3), nn.Conv2d(3, 4, 3), nn.Dropout(0.25)
        self.hidden, self.last = nn.Linear(16, 8), nn.Linear(8, 4)

    def forward(self, x):
        x = functional.max_pool2d(functional.relu(self.second(functional.relu(self.first(x)))), 2)
        x = functional.relu(self.hidden(torch.flatten(self.dropout(x), 1)))
        return functional.log_softmax(self.last(x), dim=1)


class Squeezing(nn.Module):
    def __init__(self):
        super().__init__()
        projection = nn.Sequential(nn.Conv2d(3, 4, 1, 2, bias=False), nn.BatchNorm2d(4))
        self.blocks = nn.Sequential(BasicBlock(3, 3), nn.MaxPool2d(3, 2, 1), BasicBlock(3, 4, 2, projection))
        self.last = nn.Linear(4, 4)

    def forward(self, x):
        return self.last(functional.avg_pool2d(self.blocks(x), 2).squeeze())


@pytest.mark.parametrize("make", [Digits, Squeezing, lambda: Digits().double()])
def test_convolutional_modules_are_proved_and_broken(make, caplog):
    module, images = make().eval(), torch.rand(2, 3, 8, 8).to(make().last.weight)
    with torch.no_grad():
        module.last.weight *= 30
        module.last.bias -= module(torch.rand(50, 3, 8, 8).to(images)).mean(0)
    found = answers(module, images, module(images).argmax(1), [1e-5, 0.5], nodes=100)
    assert found == ["safe", "safe", "broken", "broken"]
    assert not caplog.text


def test_only_an_audit_warns_of_log_probabilities(caplog):
    task = nn.Sequential(PLANE, nn.LogSoftmax(1)), POINTS[:1], [0], 0.3
    lipbnn.attack(*task, progress=False)
    assert "log-probabilities" not in caplog.text
    lipbnn.audit(*task[:3], 0, progress=False)
    assert caplog.text.count("log-probabilities") == 1


@pytest.mark.parametrize("as_function", [False, True])
def test_batch_norm_uses_its_stored_statistics_and_all_is_left_as_it_was(as_function, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    module, images = nn.Sequential(nn.BatchNorm1d(2, eps=1e-9), nn.ReLU(inplace=True), deepcopy(PLANE)), POINTS.clone()
    before, state = deepcopy(module.state_dict()), torch.get_rng_state()
    found = lipbnn.certify((lambda x: module(x)) if as_function else module, images, [0, 0, 1], 0.1)
    assert found["answer"].tolist() == ["safe", "broken", "safe"]
    assert "3/3" in capsys.readouterr().err
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)
    assert all(layer.training and not layer._forward_hooks for layer in module.modules())
    assert all(parameter.requires_grad and parameter.grad is None for parameter in module.parameters())
    assert torch.equal(images, POINTS) and torch.equal(torch.get_rng_state(), state)
    assert not [*tmp_path.iterdir()]


def test_a_needle_that_the_attack_misses_is_found(no_attack):
    # Class 1 wins only within 0.001 of 0.63.
    needle = nn.Sequential(linear([[1], [-1]], [-0.63, 0.63]), nn.ReLU(), linear([[1000, 1000], [0, 0]], [-1, 0]))
    assert answers(needle, torch.tensor([[0.5]]), [0], [0.128, 0.2]) == ["safe", "broken"]


def test_what_is_neither_proved_nor_broken_is_undecided(no_attack):
    curved = nn.Sequential(nn.Tanh(), PLANE)
    assert answers(curved, POINTS[:1], [0], [0.01, 0.4]) == ["safe", "undecided"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"model": nn.Sequential(nn.GELU(), PLANE)}, "cannot be bounded: it calls `gelu`"),
        ({"model": [PLANE, nn.Sequential(nn.SiLU(), PLANE)]}, "`silu`"),
        ({"model": nn.Sequential(nn.Dropout(), nn.GELU(), PLANE)}, "`gelu`"),
        ({"model": [NOISY] * 9 + [nn.Sequential(nn.Dropout(), nn.GELU(), PLANE)]}, "`gelu`"),
        ({"model": [NOISY] * 9 + [nn.Sequential(nn.ReLU(), NOISY)]}, "Members 0 and 9 .* different layers"),
        ({"model": [NOISY, PLANE]}, "Members 0 and 1 .* noise in different places"),
        ({"model": lambda x: PLANE(x - x.mean(0))}, "other logits in another batch"),
        ({"model": nn.Sequential(nn.BatchNorm1d(2, track_running_stats=False), PLANE)}, "another batch"),
        ({"model": nn.Sequential(PLANE, nn.Softmax(1))}, "returns probabilities"),
        ({"model": "model.pt"}, "should be a torch module"),
        ({"images": POINTS - 0.3}, r"in \[0, 1\].* into the model"),
        ({"images": POINTS * torch.nan}, "finite"),
        ({"images": POINTS.byte()}, "floats"),
        ({"images": POINTS[:0], "labels": []}, "one image or more"),
        ({"images": POINTS.repeat(1, 2)}, "fails on images"),
        ({"labels": [0, 1]}, "one class for each"),
        ({"labels": [0, 1, 2]}, "2 classes"),
        ({"epsilon": -0.1}, "epsilon"),
        ({"epsilon": float("nan")}, "epsilon"),
        ({"epsilon": []}, "epsilon"),
        ({"epsilon": 8}, "8/255"),
        ({"norm": 1}, "norm"),
        ({"error": 0}, "error"),
        ({"nodes": -1}, "nodes"),
        ({"draws": 0}, "draws"),
        ({"seed": "a"}, "seed"),
    ],
)
def test_a_refusal_says_why_and_comes_before_the_attack(monkeypatch, change, words):
    monkeypatch.delattr(answering, "run_attack")
    with pytest.raises(LipbnnError, match=words):
        answers(**{"model": PLANE, "images": POINTS, "labels": [0, 0, 1]} | change)
