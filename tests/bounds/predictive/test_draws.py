"""At one image, the drawn graphs and the attack's draws have the law of the module itself under drawn weights."""

import random

import pytest
import torch
from bayesian_torch import layers as bayesian
from scipy.stats import ks_2samp, spearmanr
from torch import nn
from torch.nn.functional import linear
from torch.nn.utils import parametrize, prune

from lipbnn.bounds.predictive.draws import Draws
from lipbnn.evaluation.arguments import checked_inputs, checked_model, user_call
from lipbnn.model.dropout import Dropout
from lipbnn.model.last_layer import LastLayer
from lipbnn.model.network import Network

SHAPE = (1, 1, 2)
IMAGES = torch.tensor([[0.9, 0.6], [0.1, 0.3]]).view(2, *SHAPE)
DRAWS, TRUE_DRAWS = 100, 4000
CHANCE = 1e-4


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class Calls(nn.Module):
    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, images):
        return self.function(self, images.flatten(1))


def summaries(logits):
    """Of [draws, 2]. The difference shows what the classes share."""
    return logits[:, 0].numpy(), (logits[:, 0] - logits[:, 1]).numpy()


def assert_same_law(found, truth):
    for ours, theirs in zip(summaries(found), summaries(truth), strict=True):
        ours, theirs = ours.astype(float).round(4), theirs.astype(float).round(4)  # Atoms must fall together.
        assert ks_2samp(ours, theirs, method="asymp").pvalue > CHANCE
        error = theirs.std() * (1 / len(ours) + 1 / len(theirs)) ** 0.5
        assert ours.mean() == pytest.approx(theirs.mean(), abs=4 * error + 1e-4)
    first = summaries(found)[0]
    assert all(spearmanr(first[:-lag], first[lag:]).pvalue > CHANCE for lag in (1, len(first) // 2))


@torch.no_grad()
def assert_drawn_like(posterior, truth, generator, count=DRAWS):
    """In two rounds, which must not repeat each other either."""
    draws, pixels = Draws(posterior, IMAGES, generator), IMAGES[:1].flatten(1).double()
    assert_same_law(torch.cat([draws.graph(count // 2)(pixels)[:, 0] for _ in range(2)]), truth)
    assert_same_law(posterior.logits(IMAGES, count, generator, local=True)[:, 0], truth)


@torch.no_grad()
def under(module, weights):
    """The first image's logits under each row of flat weights, by torch alone."""
    shapes = {name: own.shape for name, own in module.named_parameters() if own.requires_grad}
    parts = weights.split([shape.numel() for shape in shapes.values()], 1)
    named = {name: part.view(-1, *shape) for (name, shape), part in zip(shapes.items(), parts, strict=True)}
    return torch.func.vmap(lambda own: torch.func.functional_call(module, own, IMAGES[:1]))(named)[:, 0]


def chain(*layers):
    return nn.Sequential(nn.Flatten(), *layers)


def norm(units):
    layer = nn.BatchNorm1d(units)
    layer.running_mean, layer.running_var = torch.linspace(-2, 1, units), torch.linspace(0.2, 3, units)
    return layer


def tied(role, *between):
    """One unit that meets the same number twice: w² is never negative, and b − b is 0."""
    first, second, third, last = nn.Linear(2, 1), nn.Linear(1, 1), nn.Linear(1, 1), nn.Linear(1, 2)
    for layer in (first, second, third, last):
        layer.weight.data, layer.bias.data = torch.eye(*layer.weight.shape), 0 * layer.bias.data
    setattr(third, role, getattr(second, role))
    third.weight.data *= -1 if role == "bias" else 0
    return chain(first, second, *between, third, last), {f"2.{role}": 2.0, f"{4 + len(between)}.bias": 0.05}


class Exponential(nn.Module):
    def forward(self, weight):
        return weight.exp()


def parametrized():
    layer = parametrize.register_parametrization(nn.Linear(2, 2), "weight", Exponential())
    return chain(layer, nn.ReLU(), nn.Linear(2, 2))


def square(function):
    """For a diagonal matrix that serves twice."""
    module = Calls(function, a=nn.Linear(2, 2, bias=False))
    module.a.weight.data.zero_()
    return module, {"a.weight": torch.eye(2)}


def one_bias_for_all():
    parts = {"weight": nn.Parameter(torch.eye(2)), "bias": nn.Parameter(torch.zeros(1))}
    return Calls(lambda own, x: linear(x, own.weight, own.bias), **parts), {"weight": 0.1, "bias": 2.0}


def frozen(name):
    module = chain(nn.Linear(2, 3), nn.Tanh(), nn.Linear(3, 2))
    module.get_parameter(name).requires_grad_(False)
    return module, 1.0


def residual(own, x):
    return own.c((hidden := own.a(x)) + own.b(hidden.relu())) + x


def convolutional():
    return nn.Sequential(nn.Conv2d(1, 1, 1), nn.ReLU(), nn.Flatten(), nn.Linear(2, 2))


DENSE = {
    "unequal deviations": lambda: (
        chain(nn.Linear(2, 3), nn.ReLU(), nn.Linear(3, 2)),
        {"1.weight": [0.2, 2.0], "1.bias": [0.1, 0, 1.5], "3.weight": [[0.3], [1.5]], "3.bias": 0.4},
    ),
    "no bias": lambda: (chain(nn.Linear(2, 2, bias=False), nn.Tanh(), nn.Linear(2, 2, bias=False)), 1.5),
    "zero deviations": lambda: (chain(nn.Linear(2, 3), nn.ELU(), nn.Linear(3, 2)), {"3.bias": [0.5, 2]}),
    "fixed batch norm": lambda: (
        chain(norm(2), nn.Linear(2, 3), norm(3), nn.ReLU(), norm(3), nn.Linear(3, 2)),
        {"2.weight": 0.5, "6.weight": 0.5},
    ),
    "residual": lambda: (Calls(residual, a=nn.Linear(2, 2), b=nn.Linear(2, 2), c=nn.Linear(2, 2)), 1.0),
}
"""No weights are drawn for these, so many draws are cheap."""
OTHERS = {
    "drawn batch norm": lambda: (chain(norm(2), nn.Linear(2, 2), norm(2)), 1.0),
    "frozen weight": lambda: frozen("3.weight"),
    "parametrized": lambda: (parametrized(), 1.0),
    "convolution": lambda: (convolutional(), 1.0),
    "tied weight": lambda: tied("weight"),
    "tied across the trunk's end": lambda: tied("weight", nn.Identity()),
    "shared bias": lambda: tied("bias"),
    "one bias for all units": one_bias_for_all,
    "called twice": lambda: square(lambda own, x: own.a(own.a(x))),
    "transposed": lambda: square(lambda own, x: own.a(x) @ own.a.weight.T),
}


@pytest.mark.parametrize("name", [*DENSE, *OTHERS])
def test_a_mean_field_posterior(name, mean_field, generator):
    module, stds = (DENSE | OTHERS)[name]()
    posterior = mean_field(module, SHAPE, 2, stds)
    weights = posterior.mean + posterior.std * torch.randn(TRUE_DRAWS, len(posterior.mean))
    assert_drawn_like(posterior, under(module, weights), generator, 1000 if name in DENSE else DRAWS)


@pytest.mark.filterwarnings("ignore:To copy construct")
def test_a_copy_of_a_weight_is_a_second_use(mean_field, generator):
    module, stds = square(lambda own, x: linear(own.a(x), x.new_tensor(own.a.weight)))
    truth = torch.randn(TRUE_DRAWS, 2).square() * IMAGES[0].flatten()
    assert_drawn_like(mean_field(module, SHAPE, 2, stds), truth, generator)


def test_the_normalisation_of_the_pixels_moves_the_input_at_which_weights_add_no_noise(mean_field, generator):
    posterior = mean_field(chain(nn.Linear(2, 2)), SHAPE, 2, {"1.weight": 1.0})
    posterior.network.set_normalization(torch.tensor(0.7), torch.tensor(0.1))
    inputs = (IMAGES[0].flatten() - 0.7) / 0.1
    truth = posterior.mean_logits(IMAGES)[0] + inputs.norm() * torch.randn(TRUE_DRAWS, 2)
    assert_drawn_like(posterior, truth, generator, TRUE_DRAWS)


@torch.no_grad()
def test_noise_of_its_own_that_a_mean_field_network_seldom_shows_is_drawn_too(mean_field, generator):
    chance = [0.0]
    module = Calls(lambda own, x: own.a(x) + 100.0 * (random.random() < chance[0]), a=nn.Linear(2, 2))
    draws = Draws(mean_field(module, SHAPE, 2, 0.1), IMAGES, generator)
    chance[0] = 0.5
    random.seed(0)
    assert 0.25 < (draws.graph(60)(IMAGES.flatten(1).double()) > 50).double().mean() < 0.75


def test_dropout(generator):
    module = chain(nn.Linear(2, 4), nn.Sigmoid(), nn.Linear(4, 2))
    posterior = Dropout(Network(module, SHAPE, 2), nn.utils.parameters_to_vector(module.parameters()).detach(), 0.4)
    truth = module[3](nn.functional.dropout(module[:3](IMAGES[:1]).expand(TRUE_DRAWS, -1), 0.4))
    assert_drawn_like(posterior, truth.detach(), generator)


@pytest.mark.parametrize("is_tied", [False, True])
def test_a_gaussian_over_the_last_layer(is_tied, generator):
    first, last = nn.Linear(2, 2, bias=False), nn.Linear(2, 2, bias=False)
    last.weight = first.weight if is_tied else last.weight
    module = chain(first, last)
    mean = nn.utils.parameters_to_vector(module.parameters()).detach()
    places, stds = torch.arange(len(mean))[-4:].view(2, 2), torch.tensor([[3, 0.1], [0.5, 1]])
    left, right = torch.linalg.qr(torch.randn(2, 2, 2)).Q
    weights = mean.repeat(TRUE_DRAWS, 1)
    weights[:, -4:] += (torch.randn(TRUE_DRAWS, 4) * stds.flatten()) @ torch.kron(
        left.contiguous(), right.contiguous()
    ).T
    posterior = LastLayer(Network(module, SHAPE, 2), mean, places, left, right, stds)
    assert_drawn_like(posterior, under(module, weights), generator)


def wide(kind, *sizes, shift=0.0, **options):
    layer = kind(*sizes, posterior_mu_init=shift, posterior_rho_init=0.5, **options)
    layer.dnn_to_bnn_flag = True  # It returns no KL.
    return layer


def dense(*sizes, **options):
    return wide(bayesian.LinearReparameterization, *sizes, **options)


def with_its_kl():
    layers = {name: bayesian.LinearFlipout(2, 2, posterior_rho_init=0.5) for name in "ab"}
    return Calls(lambda own, x: own.b(own.a(x)[0].relu())[0], **layers)


def pruned():
    layer = dense(2, 2, shift=3.0)
    return chain(prune.custom_from_mask(layer, "mu_bias", torch.tensor([1, 0])))


def shifted(own, x):
    """A random crop, as in defences by random transformations."""
    start = random.randrange(2)
    return own.a(x.view(-1, *SHAPE)[..., start : start + 1].flatten(1))


OWN_NOISE = {
    "dense": lambda: chain(dense(2, 3), nn.ReLU(), dense(3, 2, bias=False)),
    "flipout": with_its_kl,
    "called twice": lambda: Calls(lambda own, x: own.a(own.a(x)), a=dense(2, 2, bias=False)),
    "convolution": lambda: nn.Sequential(wide(bayesian.Conv2dReparameterization, 1, 1, 1), nn.Flatten()),
    "flipout convolution": lambda: nn.Sequential(wide(bayesian.Conv2dFlipout, 1, 1, 1), nn.Flatten()),
    "on a constant": lambda: Calls(lambda own, x: x + own.a(torch.ones(1, 3)), a=dense(3, 2)),
    "pruned": pruned,
    "list": lambda: [chain(dense(2, 2, shift=shift)) for shift in (-2.0, 2.0)],
    "MC dropout": lambda: chain(nn.Linear(2, 4), nn.Sigmoid(), nn.Dropout(0.4), nn.Linear(4, 2)),
    "random crop": lambda: Calls(shifted, a=nn.Linear(1, 2)),
}


@pytest.mark.parametrize("name", OWN_NOISE)
def test_a_module_that_draws_its_own_noise(name, generator):
    random.seed(0)
    model = OWN_NOISE[name]()
    members = model if isinstance(model, list) else [model]
    with user_call():
        truth = torch.cat([random.choice(members)(IMAGES[:1]) for _ in range(600)])
        with checked_model(model, checked_inputs(IMAGES, [0, 1])) as (posterior, _):
            assert_drawn_like(posterior, truth, generator)
