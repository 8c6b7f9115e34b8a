import pytest
import torch
from torch.distributions import Normal, kl_divergence
from torch.nn.functional import cross_entropy, pad, softplus

from lipbnn.errors import LipbnnError
from lipbnn.inference.vi.augment import crop_and_flip
from lipbnn.inference.vi.loop import train
from lipbnn.inference.vi.optimizers import Optimizer, learning_rate
from lipbnn.inference.vi.penalties import Layer, sebr
from lipbnn.settings.training import TrainingSettings


def forward(images, flat):
    """The 16-7-5-3 network of `new_trainer`, written out."""
    hidden, start = images.flatten(1), 0
    for inputs, outputs in ((16, 7), (7, 5), (5, 3)):
        weight, bias = flat[start : start + (inputs + 1) * outputs].split(inputs * outputs)
        logits = hidden @ weight.view(outputs, inputs).T + bias
        hidden, start = logits.relu(), start + (inputs + 1) * outputs
    return logits


@pytest.mark.parametrize("samples", [1, 3])
def test_the_objective_is_mean_nll_plus_kl_over_n_plus_lambda_times_the_penalty(new_trainer, samples):
    training = {"samples": samples, "kl_weight": 0.5, "initial_std": [0.05, 0.3], "initial_mean_scale": 0.5}
    trainer = new_trainer(prior_variance=0.3, sebr_lambda=0.07, penalty={"layers": [1, -1]}, training=training)
    images, labels, parameters = trainer.images[:20], trainer.labels[:20], (trainer.mean, trainer.std_parameter)
    twin = torch.Generator().set_state(trainer.generators["weights"].get_state())
    found = trainer.objective(images, labels)[0]

    mean, std = trainer.mean, softplus(trainer.std_parameter)
    weights = mean + std * torch.randn(samples, len(mean), generator=twin)
    nll = sum(cross_entropy(forward(images, flat), labels) for flat in weights) / samples
    kl = kl_divergence(Normal(mean, std), Normal(0, 0.3**0.5)).sum()
    layers = [Layer(mean[:112].view(7, 16), std[:112].view(7, 16), {})]
    layers.append(Layer(mean[-18:-3].view(3, 5), std[-18:-3].view(3, 5), {}))
    expected = nll + 0.5 * kl / 60 + 0.07 * sebr(layers, twin)
    torch.testing.assert_close(found, expected)
    gradients = [torch.autograd.grad(loss, parameters) for loss in (found, expected)]
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-5)
    assert all((gradient != 0).all() for gradient in gradients[0])


def test_adversarial_training_averages_the_clean_and_the_fgsm_loss(new_trainer):
    trainer = new_trainer(training={"adversarial_epsilon": 0.2, "initial_std": 1e-8, "initial_mean_scale": 0.5})
    images, labels = trainer.images.clone().requires_grad_(), trainer.labels
    clean = cross_entropy(forward(images, trainer.mean), labels)
    attacked = (images + 0.2 * torch.autograd.grad(clean, images)[0].sign()).clamp(0, 1)
    expected = (clean + cross_entropy(forward(attacked, trainer.mean), labels)) / 2
    torch.testing.assert_close(trainer.objective(trainer.images, labels)[1], expected)


@pytest.mark.parametrize("parameter", ["softplus", "log_std", "log_variance"])
def test_the_start_is_as_set(new_trainer, parameter):
    training = {"initial_mean": "fan_in", "initial_std": [0.02, 0.3], "std_parameter": parameter}
    trainer = new_trainer(model={"widths": [400], "normalize": True}, training=training)
    (first, std), (second, _) = trainer.posterior().matrices()
    assert [first.abs().max().item(), second.abs().max().item()] == pytest.approx([1 / 4, 1 / 20], rel=0.01)
    assert [std.min().item(), std.max().item()] == pytest.approx([0.02, 0.3], rel=0.01)
    standardised = (trainer.images - trainer.network.input_mean) / trainer.network.input_std
    assert [standardised.mean().item(), standardised.std().item()] == pytest.approx([0, 1], abs=1e-3)


@pytest.mark.parametrize(
    ("settings", "peer"),
    [
        ({"optimizer": "sgd"}, torch.optim.SGD),
        ({"optimizer": "sgd", "momentum": 0.9}, lambda *given: torch.optim.SGD(*given, momentum=0.9)),
        ({"optimizer": "adam"}, torch.optim.Adam),
    ],
)
def test_the_optimisers_equal_torchs(settings, peer):
    ours, theirs = torch.ones(5), torch.ones(5)
    optimizer, reference = Optimizer([ours], TrainingSettings(learning_rate=0.1, **settings)), peer([theirs], 0.1)
    for gradient in torch.randn(6, 5, generator=torch.Generator().manual_seed(0)):
        theirs.grad = gradient.clone()
        reference.step()
        optimizer.step([gradient])
    torch.testing.assert_close(ours, theirs)


def test_schedules():
    step = TrainingSettings(learning_rate=1, schedule="step", milestones=[2, 3], epochs=4)
    assert [learning_rate(step, epoch) for epoch in (1, 2, 3, 4)] == pytest.approx([1, 1, 0.1, 0.01])
    cosine = TrainingSettings(learning_rate=1, schedule="cosine", epochs=4)
    assert [learning_rate(cosine, epoch) for epoch in (1, 3)] == pytest.approx([1, 0.5])


def test_the_loop_follows_the_schedule(new_trainer):
    trainer = new_trainer(training={"schedule": "step", "milestones": 1, "decay": 1e-30})
    means = [trainer.mean.detach().clone(), *(trainer.mean.detach().clone() for _ in train(trainer))]
    assert not torch.equal(means[0], means[1]) and torch.equal(means[1], means[2])


@pytest.mark.parametrize(("restart", "steps"), [(True, 3), (False, 6)])
def test_a_restarted_optimiser_has_seen_only_the_steps_since_the_milestone(new_trainer, restart, steps):
    trainer = new_trainer(training={"schedule": "step", "milestones": 1, "restart_optimizer": restart})
    list(train(trainer))
    assert trainer.optimizer.state()["steps.0"] == steps


def test_each_augmented_image_is_a_crop_or_its_mirror_image(blobs):
    image = blobs(1, (2, 6, 7))[0][0] + 1
    padded = pad(image, (4,) * 4)
    crops = [padded[:, top : top + 6, left : left + 7] for top in range(9) for left in range(9)]
    expected = torch.stack(crops + [crop.flip(2) for crop in crops]).unique(dim=0)
    found = crop_and_flip(image.expand(3000, -1, -1, -1).contiguous(), torch.Generator().manual_seed(0))
    assert torch.equal(found.unique(dim=0), expected)


@pytest.mark.parametrize(
    "settings", [{"model": "mlp-small"}, {"model": "lenet", "shape": (1, 12, 12), "sebr_lambda": 0.001}]
)
@pytest.mark.parametrize("sampling", ["weights", "local"])
def test_training_learns(new_trainer, settings, sampling):
    training = {"epochs": 20, "learning_rate": 0.005, "sampling": sampling, "kl_weight": 0.001}
    history = list(train(new_trainer(training=training, **settings)))
    assert [row["epoch"] for row in history] == list(range(1, 21))
    assert history[0]["accuracy"] < 0.8 and history[-1]["accuracy"] > 0.95


@pytest.mark.parametrize("sebr_lambda", [0, 0.1])
def test_a_diverging_run_is_named_with_its_epoch(new_trainer, sebr_lambda):
    trainer = new_trainer(sebr_lambda=sebr_lambda, training={"optimizer": "sgd", "learning_rate": 1e20})
    with pytest.raises(LipbnnError, match=f"{trainer.run.name} diverged in epoch 1"):
        list(train(trainer))


def test_a_penalty_without_a_gradient_is_named(new_trainer, tmp_path):
    (tmp_path / "own.py").write_text("def constant(layers, generator):\n    return layers[0].mean.detach().sum()\n")
    trainer = new_trainer(sebr_lambda=1, penalty=f"{tmp_path}/own.py:constant")
    with pytest.raises(LipbnnError, match=r"own\.py:constant should return a tensor"):
        trainer.step(torch.arange(5))
