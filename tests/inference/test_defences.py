"""Each defence against a twin that reads like its paper."""

from itertools import product

import pytest
import torch
from torch.nn.functional import batch_norm, conv2d, cross_entropy, kl_div, linear

from lipbnn.errors import LipbnnError
from lipbnn.evaluation.fitness import try_module
from lipbnn.inference import laplace
from lipbnn.inference.dropout import DropoutDescent
from lipbnn.inference.job import fit
from lipbnn.inference.map import Descent
from lipbnn.inference.vi.loop import train
from lipbnn.report.labels import laplace_note
from lipbnn.settings.run import RunSettings

EPSILON = 0.1
MODULES = """
import torch
from torch import nn

def normed(shape, classes):
    return nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.ReLU(), nn.Flatten(), nn.Linear(8, classes))

def dropping(shape, classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(16, 6), nn.Dropout(0.5), nn.Linear(6, classes), nn.LogSoftmax(1))

def tied(shape, classes):
    twice = nn.Linear(16, 16)
    return nn.Sequential(nn.Flatten(), twice, nn.Tanh(), twice, nn.Linear(16, classes))

def parametrized(shape, classes):
    return nn.Sequential(nn.Flatten(), nn.utils.parametrizations.weight_norm(nn.Linear(16, classes)))

def gelu(shape, classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(16, 6), nn.GELU(), nn.Linear(6, classes))

class moody(nn.Module):
    def __init__(self, shape, classes):
        super().__init__()
        self.layer = nn.Linear(16, classes)

    def forward(self, images):
        return self.layer((images.sin() if self.training else images).flatten(1))
"""


@pytest.fixture
def own(tmp_path):
    (tmp_path / "own.py").write_text(MODULES)
    return f"{tmp_path}/own.py:"


def defence(method, **options):
    start = {"initial_mean_scale": 0.5, "initial_std": [0.05, 0.3]}
    start |= {"adversarial_clean_share": 0} if method == "interval" else {}
    return start | {"adversarial_method": method, "adversarial_epsilon": EPSILON, "adversarial_ramp": 0} | options


def twin_of(trainer, purpose):
    return torch.Generator().set_state(trainer.generators[purpose].get_state())


def layers(trainer, flat):
    parts = trainer.network.unflatten(flat)
    return list(zip(parts[::2], parts[1::2], strict=True))


def forward(trainer, images, flat):
    for weight, bias in layers(trainer, flat):
        images = (logits := linear(images.flatten(1), weight, bias)).relu()
    return logits


def ascended(images, start, loss, steps):
    def projected(points):
        return points.clamp(images - EPSILON, images + EPSILON).clamp(0, 1).detach().requires_grad_()

    points = projected(start)
    for _ in range(steps):
        points = projected(points + 2.5 * EPSILON / steps * torch.autograd.grad(loss(points), points)[0].sign())
    return points.detach()


def assert_same_loss(trainer, expected):
    found, parameters = trainer.objective(trainer.images, trainer.labels)[1], (trainer.mean, trainer.std_parameter)
    torch.testing.assert_close(found, expected)
    gradients = [torch.autograd.grad(loss, parameters, materialize_grads=True) for loss in (found, expected)]
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-5)


def test_pgd_takes_each_step_under_a_new_draw_and_trains_on_its_images_alone(new_trainer):
    trainer = new_trainer(training=defence("pgd", adversarial_steps=4))
    images, labels, posterior = trainer.images, trainer.labels, trainer.posterior()
    of_attack, of_weights = twin_of(trainer, "augment"), twin_of(trainer, "weights")

    def loss(hidden):
        hidden = hidden.flatten(1)
        for mean, variance in zip(layers(trainer, posterior.mean), layers(trainer, posterior.std**2), strict=True):
            noise = torch.randn(len(hidden), len(mean[1]), generator=of_attack)
            hidden = (logits := linear(hidden, *mean) + linear(hidden**2, *variance).sqrt() * noise).relu()
        return cross_entropy(logits, labels)

    start = images + torch.empty_like(images).uniform_(-EPSILON, EPSILON, generator=of_attack)
    weights = posterior.mean + posterior.std * torch.randn(len(posterior.mean), generator=of_weights)
    assert_same_loss(trainer, cross_entropy(forward(trainer, ascended(images, start, loss, 4), weights), labels))


def test_trades_adds_beta_times_each_draws_divergence(new_trainer):
    trainer = new_trainer(training=defence("trades", adversarial_steps=4, adversarial_beta=3, samples=2))
    images, labels, posterior = trainer.images, trainer.labels, trainer.posterior()

    def divergence(points, weights=posterior.mean):
        clean, moved = (forward(trainer, own, weights).log_softmax(1) for own in (images, points))
        return kl_div(moved, clean, log_target=True, reduction="batchmean")

    start = images + torch.empty_like(images).uniform_(-1e-3, 1e-3, generator=twin_of(trainer, "augment"))
    points = ascended(images, start, divergence, 4)
    draws = posterior.mean + posterior.std * torch.randn(2, len(posterior.mean), generator=twin_of(trainer, "weights"))
    losses = [cross_entropy(forward(trainer, images, own), labels) + 3 * divergence(points, own) for own in draws]
    assert_same_loss(trainer, sum(losses) / 2)


def noise_ends(low, high, variance, generator):
    """Of σ(h) ξ."""
    nearest, farthest = torch.zeros(()).clamp(low, high), torch.maximum(low.abs(), high.abs())
    noise = torch.randn(len(low), len(variance[1]), generator=generator)
    return torch.stack([noise * linear(end**2, *variance).sqrt() for end in (nearest, farthest)]).sort(0).values


def affine_ends(function, weight, bias, low, high):
    up, down = weight.clamp(min=0), weight.clamp(max=0)
    return function(low, up, bias) + function(high, down), function(high, up, bias) + function(low, down)


def worst_loss(low, high, mean, variance, labels, generator):
    """Through the last layer."""
    (weight, bias), (least, most) = mean, noise_ends(low, high, variance, generator)
    rows = weight - weight[labels, None]
    worst = torch.maximum(rows * low[:, None], rows * high[:, None]).sum(2) + bias - bias[labels, None]
    worst = worst + most - least.gather(1, labels[:, None])
    return cross_entropy(worst.scatter(1, labels[:, None], 0), labels)


@pytest.mark.parametrize("clip", [True, False])
def test_interval_bounds_a_dense_network_under_noise_in_its_outputs(new_trainer, clip):
    trainer = new_trainer(training=defence("interval", adversarial_clip=clip))
    trainer.step(torch.arange(20))  # The graph that was traced at the start must follow the weights.
    posterior, generator, pixels = trainer.posterior(), twin_of(trainer, "weights"), trainer.images.flatten(1)
    low, high = (end.clamp(0, 1) if clip else end for end in (pixels - EPSILON, pixels + EPSILON))
    *hidden, last = zip(layers(trainer, posterior.mean), layers(trainer, posterior.std**2), strict=True)
    for mean, variance in hidden:
        ends = torch.stack(affine_ends(linear, *mean, low, high)) + noise_ends(low, high, variance, generator)
        low, high = ends.relu()
    assert_same_loss(trainer, worst_loss(low, high, *last, trainer.labels, generator))


def test_interval_draws_a_convolution_and_normalises_by_the_clean_batch(new_trainer, own):
    trainer = new_trainer(model=own + "normed", training=defence("interval"))
    network, posterior, generator = trainer.network.train(), trainer.posterior(), twin_of(trainer, "weights")
    drawn = posterior.mean + posterior.std * torch.randn(network.size, generator=generator)
    (convolution, (scale, shift), _), images = layers(trainer, drawn), trainer.images
    clean = conv2d(images, *convolution)
    ends = affine_ends(conv2d, *convolution, (images - EPSILON).clamp(min=0), (images + EPSILON).clamp(max=1))
    variance, mean = torch.var_mean(clean, (0, 2, 3), correction=0, keepdim=True)
    ends = (torch.stack(ends) - mean) / (variance + 1e-5).sqrt() * scale[:, None, None] + shift[:, None, None]
    low, high = ends.sort(0).values.relu().flatten(2)
    last = layers(trainer, posterior.mean)[2], layers(trainer, posterior.std**2)[2]
    assert_same_loss(trainer, worst_loss(low, high, *last, trainer.labels, generator))

    stored = torch.zeros(2), torch.ones(2)
    batch_norm(clean.detach(), *stored, training=True)
    torch.testing.assert_close((network.body[1].running_mean, network.body[1].running_var), stored)
    assert network.body[1].training


@pytest.mark.parametrize("module", ["dropping", "tied"])
def test_at_a_tiny_radius_interval_has_the_ordinary_loss_on_average(new_trainer, own, module):
    def mean_loss(**training):
        trainer = new_trainer(count=6, model=own + module, training=defence("interval", samples=250, **training))
        trainer.network.train()
        torch.manual_seed(0)
        return trainer.objective(trainer.images, trainer.labels)[1].item()

    assert mean_loss(adversarial_epsilon=1e-7) == pytest.approx(mean_loss(adversarial_epsilon=0), rel=0.12)


@pytest.mark.parametrize("share", [0, 0.3])
def test_interval_is_exact_for_a_linear_mode(new_problem, blobs, share):
    (images, labels), training = blobs(8, (1, 2, 2)), defence("interval", adversarial_clean_share=share)
    descent = Descent(new_problem("map", images, labels % 2, 2, model={"widths": []}, training=training))
    corners = EPSILON * torch.tensor([*product((-1, 1), repeat=4)]).view(-1, 1, 1, 2, 2)
    logits = [forward(descent, (images + corner).clamp(0, 1), descent.mean) for corner in corners]
    losses = torch.stack([cross_entropy(own, labels % 2, reduction="none") for own in logits])
    clean = cross_entropy(forward(descent, images, descent.mean), labels % 2)
    expected = share * clean + (1 - share) * losses.amax(0).mean()
    torch.testing.assert_close(descent.objective(images, labels % 2)[1], expected)


def test_a_draw_in_dropout_training_has_its_masks(new_problem):
    descent = DropoutDescent(new_problem("dropout"), 0.25)
    weights = descent.posterior().draw(400, torch.Generator().manual_seed(0)).weights
    first, _, second, _ = descent.network.unflatten(weights / descent.mean)
    assert weights.requires_grad and (first == 1).all()
    assert [(second == 0).float().mean().item(), second.max().item()] == pytest.approx([0.25, 4 / 3], abs=0.03)


def test_the_radius_rises_with_each_batch_over_the_ramp(new_trainer):
    trainer, radii = new_trainer(training=defence("interval", epochs=3, adversarial_ramp=0.5)), []
    trainer._adversary.box = lambda images, radius, box=trainer._adversary.box: radii.append(radius) or box(images, 0)
    list(train(trainer))
    assert radii == pytest.approx([EPSILON * min(1, step / 4.5) ** 3 for step in range(1, 10)])


@pytest.mark.parametrize("inference", ["vi", "map", {"name": "ensemble", "options": {"members": 2}}, "dropout"])
def test_each_defence_keeps_a_method_from_a_pixel_that_an_attacker_can_flip(new_problem, inference):
    """The first pixel always tells the class, by less than the radius. The second mostly does, by far more."""
    labels = torch.arange(40) % 2
    images = torch.stack([0.47 + 0.06 * labels, (labels ^ (torch.arange(40) < 8)).float()], 1).view(-1, 1, 1, 2)

    def reliance(training=(), **settings):
        training = {"epochs": 25, "batch_size": 40, "learning_rate": 0.1, "kl_weight": 1e-3, **dict(training)}
        posterior = fit(new_problem(inference, images, labels, 2, training=training, **settings))
        ends = torch.tensor([[0.4, 0.5], [0.6, 0.5]]).view(2, 1, 1, 2)
        return posterior.logits(ends, 50, torch.Generator().manual_seed(0)).mean(0).diff().diff(dim=0).item()

    plain, radius = reliance(), {"adversarial_epsilon": EPSILON}
    assert reliance(penalty="jacobian", sebr_lambda=0.1) < plain / 2
    assert reliance(radius | {"adversarial_method": "pgd", "adversarial_steps": 2}) < plain / 2
    assert (
        reliance(radius | {"adversarial_method": "trades", "adversarial_steps": 2, "adversarial_beta": 6}) < plain / 2
    )
    assert reliance(radius | {"adversarial_method": "interval"}) < plain / 2


@pytest.mark.parametrize("settings", [{"training": defence("pgd")}, {"penalty": "jacobian", "sebr_lambda": 0.1}])
def test_laplace_lies_around_the_defended_mode_and_says_so(new_problem, settings):
    problem = new_problem("laplace", **settings)
    assert torch.equal(laplace.fit(problem).mean, fit(new_problem("map", **settings)).weights[0])
    others = [new_problem("laplace").run.model_dump(), new_problem("map", **settings).run.model_dump()]
    assert laplace_note([problem.run.model_dump(), *others]) and not laplace_note(others)


def test_the_jacobian_penalty_needs_no_plain_layer(new_trainer, own):
    trainer = new_trainer(model=own + "parametrized", penalty="jacobian", sebr_lambda=1)
    try_module(trainer.run, [], trainer.images[:8], "abc")
    first, last = (row["penalty"] for row in train(trainer))
    assert 0 < last < first


@pytest.mark.parametrize(("module", "cause"), [("gelu", "gelu"), ("moody", "sin")])
def test_a_module_that_cannot_be_bounded_is_refused_before_training(own, blobs, module, cause):
    run = RunSettings(source={"name": "blobs", "digest": "0"}, model=own + module, training=defence("interval"))
    with pytest.raises(LipbnnError, match=f"interval` cannot bound the model .*:{module}: it calls `{cause}`"):
        try_module(run, [], blobs(8)[0], "abc")
