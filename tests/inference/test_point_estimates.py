"""map, ensemble, dropout and laplace against closed forms."""

from itertools import product

import pytest
import torch
from sklearn.linear_model import LogisticRegression
from torch import nn

from lipbnn.errors import LipbnnError
from lipbnn.inference import laplace
from lipbnn.inference.dropout import DropoutDescent
from lipbnn.inference.job import fit
from lipbnn.model.dropout import Dropout
from lipbnn.model.members import named_tensors, pooled
from lipbnn.model.network import Network

LINEAR = {"name": "mlp", "widths": []}
TO_THE_MODE = {"epochs": 250, "batch_size": 60, "learning_rate": 0.1, "schedule": "cosine"}
MODULES = """
from torch import nn

def normed(shape, classes):
    return nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.Tanh(), nn.Flatten(), nn.Linear(8, classes))

def squashed(shape, classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(16, classes), nn.Tanh())

def bare_norm(shape, classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(16, classes), nn.BatchNorm1d(classes, affine=False))

class Noisy(nn.Linear):
    def __init__(self, shape, classes):
        super().__init__(16, classes)

    def forward(self, images):
        return super().forward(nn.functional.dropout(images.flatten(1)))

def frozen(shape, classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(16, 4).requires_grad_(False), nn.Linear(4, classes, bias=False))
"""


@pytest.fixture(autouse=True)
def modules(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text(MODULES)


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def test_the_mode_of_a_linear_model_is_that_of_ridge_logistic_regression(new_problem):
    problem = new_problem("map", model=LINEAR, prior_variance=0.3, training=TO_THE_MODE)
    weight, bias = problem.network.unflatten(fit(problem).weights[0])
    inputs = nn.functional.pad(problem.images.flatten(1), (0, 1), value=1).double()
    peer = LogisticRegression(C=0.3, fit_intercept=False, tol=1e-8).fit(inputs, problem.labels)
    assert torch.column_stack([weight, bias]).numpy() == pytest.approx(peer.coef_, abs=2e-3)


def test_a_penalty_and_a_tighter_prior_each_shrink_the_mode(new_problem):
    def norm(**settings):
        problem = new_problem("map", training={"epochs": 10}, **settings)
        return torch.linalg.matrix_norm(problem.network.matrices(fit(problem).weights[0])[0], 2)

    assert max(norm(sebr_lambda=0.3), norm(prior="laplace", prior_variance=0.01)) < 0.7 * norm()


@pytest.mark.parametrize("model", ["own.py:normed", "own.py:frozen"])
def test_members_differ_and_the_first_is_the_mode_of_that_seed(new_problem, model):
    settings = {"model": model, "training": {"initial_mean": "module"}}
    ensemble = fit(new_problem({"name": "ensemble", "options": {"members": 3}}, **settings))
    assert torch.equal(ensemble.weights[0], fit(new_problem("map", **settings)).weights[0])
    assert (ensemble.size, ensemble.chains) == (3, 3)
    assert torch.pdist(ensemble.weights).min() > 0.5


def test_pooled_members_keep_their_own_batch_norm_statistics(blobs):
    def member(seed, affine=True):
        torch.manual_seed(seed)
        body = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2, affine=affine), nn.Flatten(), nn.Linear(8, 3))
        for _ in range(seed + 1):
            body(torch.randn(9, 1, 4, 4) * (seed + 2) + seed)
        return body.eval()

    (images, _), members = blobs(), [member(seed) for seed in range(3)]
    pool = pooled(Network(member(7), (1, 4, 4), 3), [named_tensors(body) for body in members])
    torch.testing.assert_close(pool.network(images, pool.weights), torch.stack([body(images) for body in members]))
    with pytest.raises(LipbnnError, match=r"differ in 1\.running_mean"):
        pooled(Network(member(7, False), (1, 4, 4), 3), [named_tensors(member(seed, False)) for seed in range(2)])


def test_dropout_in_training_and_in_draws_is_the_mixture_over_all_masks(new_problem):
    problem, rate = new_problem("dropout", model={"widths": [3], "activation": "tanh"}), 0.3
    descent, image = DropoutDescent(problem, rate), problem.images[:1]
    first, first_bias, second, second_bias = problem.network.unflatten(descent.mean.detach())
    masks = torch.tensor([*product((0.0, 1.0), repeat=3)])
    chances = (masks * (1 - rate) + (1 - masks) * rate).prod(1)
    outcomes = (torch.tanh(image.flatten(1) @ first.T + first_bias) * masks / (1 - rate)) @ second.T + second_bias

    posterior = Dropout(problem.network, descent.mean.detach(), rate)
    drawn = posterior.draw(4000, seeded())
    trained = descent.posterior().logits(image.expand(4000, -1, -1, -1), 1, seeded())
    for logits in (drawn(image)[:, 0], trained[0].detach()):
        distances, nearest = (logits[:, None] - outcomes).abs().amax(2).min(1)
        assert distances.max() < 1e-6
        assert nearest.bincount(minlength=8) / 4000 == pytest.approx(chances, abs=0.025)
    assert posterior.second_moments() == pytest.approx(drawn.weights.square().mean(0).double(), rel=0.05)
    assert descent.kl(posterior).item() == pytest.approx(posterior.second_moments().sum().item() / 2 / 60, rel=1e-3)


def test_masks_follow_the_seed_and_not_the_global_generator(new_problem):
    def draws(seed, global_seed):
        torch.manual_seed(global_seed)
        return fit(new_problem("dropout", model="own.py:normed", seed=seed)).draw(5, seeded()).weights

    assert torch.equal(draws(0, 1), draws(0, 2))
    assert not torch.equal(draws(0, 1), draws(1, 1))


def covariance_of(posterior):
    root = torch.kron(posterior.class_basis.contiguous(), posterior.feature_basis.contiguous())
    root = root * posterior.basis_std.flatten()
    return root @ root.T


def precision_of(problem, posterior, power=1):
    places = posterior.places.flatten()
    hessian = torch.autograd.functional.hessian(
        lambda w: problem.log_prior(w) + power * problem.log_likelihood(w), posterior.mean
    )
    return -hessian[places][:, places]


@pytest.mark.parametrize("model", [LINEAR, {"widths": [4], "activation": "tanh"}, "own.py:normed", "own.py:frozen"])
def test_with_two_classes_laplace_inverts_the_exact_hessian(new_problem, blobs, model):
    images, labels = blobs()
    settings = {"model": model, "prior_variance": 2, "training": {"kl_weight": 0.5}}
    problem = new_problem("laplace", images, labels % 2, 2, **settings)
    posterior = fit(problem)
    expected = torch.linalg.inv(precision_of(problem, posterior, power=2))
    torch.testing.assert_close(covariance_of(posterior), expected, atol=2e-3, rtol=0)

    drawn = posterior.draw(5000, seeded()).weights
    torch.testing.assert_close(drawn[:, posterior.places.flatten()].T.cov(), expected, atol=0.15, rtol=0)
    assert drawn.std(0).count_nonzero() == posterior.places.numel()
    assert posterior.second_moments() == pytest.approx(drawn.square().mean(0).double(), rel=0.1)
    torch.testing.assert_close(posterior.logits(images, 3, seeded()), posterior.draw(3, seeded())(images))


def test_with_more_classes_laplace_has_the_exact_curvature_along_its_axes(new_problem):
    problem = new_problem("laplace")
    posterior = fit(problem)
    axes = torch.kron(posterior.class_basis.contiguous(), posterior.feature_basis.contiguous())
    along = (axes.T @ precision_of(problem, posterior) @ axes).diag()
    torch.testing.assert_close(posterior.basis_std.flatten() ** -2, along, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "model", "message"),
    [
        ("laplace", "squashed", "straight from a learned"),
        ("dropout", "squashed", "Add a hidden layer"),
        ("ensemble", "bare_norm", "members differ in 2.running_mean"),
        ("hmc", "Noisy", "draws random numbers at evaluation"),
    ],
)
def test_a_model_that_does_not_suit_the_method_is_refused_at_once(new_problem, name, model, message):
    problem = new_problem(name, model=f"own.py:{model}")
    with pytest.raises(LipbnnError, match=message):
        fit(problem)
    assert not problem.progress.history


def test_laplace_says_that_it_takes_no_curvature_from_another_prior(new_problem, caplog):
    laplace.fit(new_problem("laplace", prior="laplace"))
    assert "curvature from a Gaussian" in caplog.text
