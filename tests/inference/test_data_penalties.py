"""Penalties that ask for the batch and the model. The example is read from the tutorial."""

import re

import pytest
import torch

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
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/guide/tutorial.md").read_text(), re.DOTALL)
    (tmp_path / "own.py").write_text(next(block for block in blocks if "def stability" in block) + OTHERS)
    return f"{tmp_path}/own.py:"


@pytest.mark.parametrize(
    ("penalty", "factor"),
    [("jacobian", 0.5), ({"name": "jacobian", "options": {"projections": 3}}, 0.5), ("stability", 0.3**2)],
)
def test_a_linear_models_penalty_is_its_weights_second_moment(new_trainer, own, penalty, factor):
    penalty = own + penalty if penalty == "stability" else penalty
    trainer = new_trainer(count=1000, model={"widths": []}, sebr_lambda=1, penalty=penalty)
    posterior = trainer.posterior()
    found = sum(trainer.penalty(posterior, trainer.images, trainer.labels) for _ in range(100)) / 100
    ((mean, std),) = posterior.matrices()
    expected = factor * (mean.square().sum() + std.square().sum())
    assert found.item() == pytest.approx(expected.item(), rel=0.03)
    gradient, truth = (torch.autograd.grad(value, trainer.mean, retain_graph=True)[0] for value in (found, expected))
    assert (gradient - truth).norm() < 0.1 * truth.norm()


def test_the_jacobian_penalty_estimates_that_of_the_whole_jacobian(new_trainer):
    penalty = {"name": "jacobian", "options": {"projections": 100}}
    model, training = {"activation": "tanh", "widths": [7], "normalize": True}, {"initial_std": 1e-7}
    trainer = new_trainer(model=model, sebr_lambda=1, penalty=penalty, training=training)
    posterior, images = trainer.posterior(), trainer.images
    whole = torch.autograd.functional.jacobian(lambda batch: posterior.mean_logits(batch).sum(0), images)
    expected = whole.square().sum().item() / (2 * len(images))
    assert trainer.penalty(posterior, images, trainer.labels).item() == pytest.approx(expected, rel=0.03)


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
