"""Penalties that ask for the batch and the model. The two examples are read from the tutorial."""

import re

import pytest
import torch
from torch.nn.functional import kl_div

from lipbnn.inference.vi.loop import train
from lipbnn.shipped import ROOT

OTHERS = """
def watching(layers, generator, labels, images, sampler):
    layers[0].memory.update(images=images.clone(), labels=labels.clone())
    value = sampler.mean_logits(images.clone()).square().mean()
    images.zero_(), labels.zero_()
    return 0 * value

def with_options(layers, generator, labels, images=3):
    return layers[0].mean.sum() * 0 + labels + images
"""


@pytest.fixture
def own(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "own-study.md").read_text(), re.DOTALL)
    (tmp_path / "own.py").write_text(next(block for block in blocks if "def trades" in block) + OTHERS)
    return f"{tmp_path}/own.py:"


def test_a_linear_models_jacobian_penalty_is_its_weights_second_moment(new_trainer, own):
    trainer = new_trainer(count=3000, model={"widths": []}, sebr_lambda=1, penalty=own + "jacobian")
    posterior = trainer.posterior()
    found = sum(trainer.penalty(posterior, trainer.images, trainer.labels) for _ in range(100)) / 100
    ((mean, std),) = posterior.matrices()
    expected = mean.square().sum() + std.square().sum()
    assert found.item() == pytest.approx(expected.item(), rel=0.03)
    gradient, truth = (torch.autograd.grad(value, trainer.mean, retain_graph=True)[0] for value in (found, expected))
    assert (gradient - truth).norm() < 0.1 * truth.norm()


def test_trades_reaches_a_worst_corner_of_a_linear_model_and_training_lowers_it(new_trainer, own):
    training = {"initial_std": 1e-6, "initial_mean_scale": 1, "epochs": 5, "learning_rate": 0.05, "kl_weight": 1e-6}
    settings = {"model": {"widths": []}, "penalty": own + "trades", "training": training}
    trainer = new_trainer(count=2, classes=2, sebr_lambda=1, **settings)
    posterior, images = trainer.posterior(), trainer.images[:1]
    ((mean, _),) = posterior.matrices()
    shift = 0.1 * (mean[0] - mean[1]).sign().view_as(images)
    clean, *corners = (posterior.mean_logits((images + s).clamp(0, 1)).log_softmax(1) for s in (0, shift, -shift))
    maxima = [kl_div(corner, clean, log_target=True, reduction="sum").item() for corner in corners]
    assert trainer.penalty(posterior, images, trainer.labels[:1]).item() in [pytest.approx(m, 1e-3) for m in maxima]

    strong, faint = (list(train(new_trainer(sebr_lambda=weight, **settings)))[-1] for weight in (30, 1e-9))
    assert strong["penalty"] < 0.5 * faint["penalty"]


def test_a_penalty_gets_the_clean_batch_and_disturbs_nothing(new_trainer, own):
    settings = {"shape": (1, 12, 12), "model": "lenet-bn", "training": {"epochs": 1, "adversarial_epsilon": 0.1}}
    watched, plain = new_trainer(sebr_lambda=1, penalty=own + "watching", **settings), new_trainer(**settings)
    assert list(train(watched)) == list(train(plain))
    torch.testing.assert_close({name: watched.state()[name] for name in plain.state()}, plain.state())
    seen = watched.memories[0]
    torch.testing.assert_close((seen["images"], seen["labels"]), plain.batch(plain.problem.batches(1)[-1]))


def test_an_option_of_the_same_name_stays_an_option(new_trainer, own):
    trainer = new_trainer(sebr_lambda=1, penalty={"name": own + "with_options", "options": {"labels": 4}})
    assert trainer.objective(trainer.images, trainer.labels)[3] == 7
