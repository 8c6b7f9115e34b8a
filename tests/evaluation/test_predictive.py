"""The answers for the exact predictive as users get them: from `lipbnn.certify`, and in a study."""

from pathlib import Path

import pytest
import torch
from bayesian_torch.layers import LinearFlipout, LinearReparameterization
from torch import nn

import lipbnn
from lipbnn.errors import LipbnnError
from lipbnn.evaluation.answers import BROKEN, SAFE, predictive_answers
from lipbnn.evaluation.fitness import try_module
from lipbnn.evaluation.predictive import evaluate
from lipbnn.evaluation.record import Subject
from lipbnn.inference.job import fit
from lipbnn.inference.problem import Problem
from lipbnn.model.posterior import Samples
from lipbnn.model.stored import TrainedModel, load, save
from lipbnn.settings.bounds import PredictiveSettings
from lipbnn.settings.evaluation import PredictiveEvaluation
from lipbnn.settings.run import RunSettings
from lipbnn.study.planning import make_plan

SHAPE = (1, 1, 2)
SLOPES = torch.tensor([24.0, -18])
IMAGES, LABELS = torch.tensor([[0.6, 0.4], [0.4, 0.6], [0.4, 0.6]]).view(3, *SHAPE), torch.tensor([0, 1, 0])
RADII = {"inf": 0.1, 2: 0.14}
"""Of the first two images: their lead of 4.2 over the dual norm of the slopes. The third is misclassified."""


def state(noise):
    """The lead in logits is symmetric around `SLOPES` · (x − ½), so the predictive has the boundary of that line."""
    means = {"mu_weight": torch.stack([SLOPES, 0 * SLOPES]), "mu_bias": torch.tensor([-3.0, 0])}
    return means | {"rho_weight": torch.full((2, 2), noise), "rho_bias": torch.full((2,), noise)}


def bayesian(kind=LinearReparameterization, noise=-1.0):
    layer = kind(2, 2)
    layer.load_state_dict(state(noise))
    layer.dnn_to_bnn_flag = True  # It returns no KL.
    return nn.Sequential(nn.Flatten(), layer)


def plain(slopes, bias):
    layer = nn.Linear(2, 2)
    layer.load_state_dict({"weight": torch.stack([slopes, 0 * slopes]), "bias": torch.tensor([bias, 0])})
    return nn.Sequential(nn.Flatten(), layer).eval()


def certified(model, radii, norm="inf", images=IMAGES, labels=LABELS, **options):
    found = lipbnn.certify(model, images, labels, radii, norm, progress=False, **options)
    return found.pivot(index="image", columns="epsilon", values="answer").to_numpy().tolist()


@pytest.mark.parametrize(
    ("model", "norm"),
    [
        (lambda: bayesian(LinearFlipout), 2),
        (lambda: [bayesian(noise=-3.0), bayesian()], "inf"),
        (lambda: plain(SLOPES, -3.0), 2),
        (lambda: [plain(SLOPES, -2.0), plain(SLOPES, -4.0)], "inf"),
    ],
    ids=["flipout", "two of bayesian-torch's", "one network", "two networks"],
)
def test_a_module_is_safe_just_inside_its_radius_and_broken_just_outside(model, norm):
    found = certified(model(), [0.85 * RADII[norm], 1.15 * RADII[norm]], norm, draws=300)
    assert found == [["safe", "broken"], ["safe", "broken"], ["broken", "broken"]]


def test_a_bayesian_and_a_plain_layer_of_one_shape_are_refused_before_the_attack(monkeypatch):
    monkeypatch.delattr("lipbnn.evaluation.answers.run_attack")
    with pytest.raises(LipbnnError, match="Members 0 and 1"):
        certified([bayesian(), plain(SLOPES, -3.0)], 0.1)


def test_a_pool_is_judged_by_its_probabilities_and_not_by_its_logits():
    """One member is very sure and wrong, so the mean of the logits is wrong everywhere."""
    members = [plain(SLOPES, bias) for bias in (-3.0, -3.0, -100.0)]
    edge = (4.2 - torch.tensor(3.0).log().item()) / 42  # Where the two others give the label ¾.
    assert certified(members, [edge - 1e-3, edge + 1e-3], images=IMAGES[:1], labels=[0]) == [["safe", "broken"]]


@pytest.mark.parametrize(("members", "norm"), [(None, "inf"), (None, 2), (3, "inf")])
def test_no_answer_contradicts_a_grid_of_the_ball(members, norm, random_posterior):
    generator, radii = torch.Generator().manual_seed(0), [0.03, 0.15]
    posterior = random_posterior({"widths": [6, 5]}, SHAPE, std=0.15, scale=1.2)
    posterior.network.set_normalization(torch.tensor(0.5), torch.tensor(0.25))
    truth = posterior.draw(members or 1000, generator)
    posterior = Samples(posterior.network, truth.weights, chains=members) if members else posterior
    images = torch.rand(10, *SHAPE, generator=generator)
    labels = truth(images).softmax(2).mean(0).argmax(1)
    settings = PredictiveSettings(epsilon=radii, norm=norm, draws=300, nodes=300)
    answers = predictive_answers(posterior, images, labels, settings, generator)

    steps = torch.cartesian_prod(*[torch.linspace(-1, 1, 7)] * 2)
    steps = steps / steps.norm(dim=1, keepdim=True).clamp(min=1) if norm == 2 else steps
    for radius, own in zip(radii, answers, strict=True):
        points = (images[:, None] + radius * steps.view(-1, *SHAPE)).clamp(0, 1)
        shares = truth(points.flatten(0, 1)).softmax(2).mean(0).unflatten(0, (10, -1))
        is_label = torch.arange(3) == labels[:, None, None]
        least = ((shares * is_label).sum(2) - (shares * ~is_label).amax(2)).amin(1)
        assert (least[own == SAFE] > 0).all() and (least[own == BROKEN] < 0.02).all()
        assert (own[least < -0.3] == BROKEN).all()
    assert (answers[0] == SAFE).sum() > 4 and (answers[1] == BROKEN).any()


OWN = """
from bayesian_torch.layers import LinearReparameterization
from torch import nn

def bayesian(shape, classes):
    layer = LinearReparameterization(2, classes)
    layer.dnn_to_bnn_flag = True
    return nn.Sequential(nn.Flatten(), layer)

def plain(shape, classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(2, classes))

def normed(shape, classes):
    return plain(shape, classes).insert(1, nn.LayerNorm(2))
"""


@pytest.fixture
def new_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("own.py").write_text(OWN)
    torch.save(bayesian().state_dict(), "w.pt")
    return lambda model, **more: RunSettings(source={"name": "x", "digest": "0"}, model=f"own.py:{model}", **more)


@pytest.mark.parametrize("model", ["bayesian", "plain"])
def test_a_study_encloses_bayesian_torchs_weights_as_its_module_and_as_a_mean_field(model, new_run):
    run = new_run(model, inference={"name": "trained", "options": {"weights": "w.pt"}})
    evaluation = PredictiveEvaluation(predictive={"epsilon": [0.085, 0.115], "draws": 300})
    try_module(run, [evaluation], IMAGES, "ab")
    save(Path("run"), fit(Problem(run, IMAGES, LABELS, 2)), run.model, "ab")
    posterior = load("run").posterior
    record = evaluate(Subject(run, posterior, IMAGES, LABELS, IMAGES, LABELS), evaluation)
    assert posterior.size is None and posterior.network.has_weights == (model == "plain")
    assert {(row["metric"], row["epsilon"]): row["value"] for row in record.metrics} == {
        (f"predictive_{side}_accuracy", epsilon): pytest.approx(value)
        for side in ("certified", "attacked")
        for epsilon, value in ((0.085, 2 / 3), (0.115, 0))
    }


def test_too_few_draws_leave_an_image_between_the_two_accuracies(new_run):
    run = new_run("plain", inference={"name": "trained", "options": {"weights": "w.pt"}})
    subject = Subject(run, fit(Problem(run, IMAGES, LABELS, 2)), IMAGES, LABELS, IMAGES, LABELS)
    record = evaluate(subject, PredictiveEvaluation(predictive={"epsilon": 0, "draws": 5}))
    found = {row["metric"]: row["value"] for row in record.metrics}
    assert found == {"predictive_certified_accuracy": 0, "predictive_attacked_accuracy": pytest.approx(2 / 3)}


def test_a_module_that_cannot_be_bounded_is_refused_before_training(new_run):
    with pytest.raises(LipbnnError, match=r"`predictive` cannot bound .*layer_norm"):
        try_module(new_run("normed"), [PredictiveEvaluation()], IMAGES, "ab")


@pytest.mark.parametrize("method", ["hmc", "sghmc"])
def test_a_study_refuses_a_chain_before_training(method, tmp_path):
    (tmp_path / "study.yaml").write_text(f"experiments: {{e: {{inference: {method}, predictive: true}}}}")
    with pytest.raises(LipbnnError, match="independent draws"):
        make_plan(tmp_path / "study.yaml")


def test_certify_refuses_a_chain_and_takes_fixed_draws_of_it(random_posterior):
    network = random_posterior({"widths": [3]}, SHAPE, classes=2).network
    weights = torch.zeros(4, network.size)
    weights[:, -2] = 1  # The first class's bias.
    model = TrainedModel(Samples(network, weights, chains=2), ("a", "b"))
    with pytest.raises(LipbnnError, match="independent draws"):
        certified(model, 0.1)
    assert certified(model.predictor(samples=3, average="logits"), 0.1) == [["safe"], ["broken"], ["safe"]]
