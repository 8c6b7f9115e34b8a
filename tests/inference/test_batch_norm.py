"""A posterior with batch norm must answer under its stored statistics as it did in training."""

import pytest
import torch

from lipbnn.inference.vi import fit
from lipbnn.inference.vi.batch_norm import settled

SHAPE = (1, 12, 12)
BYPASS = """
from torch import nn

class Net(nn.Module):
    def __init__(self, shape, classes):
        super().__init__()
        self.first, self.second, self.drop = nn.Linear(16, 8), nn.Linear(8, classes), nn.Dropout()
        self.inner, self.outer = nn.BatchNorm1d(8), nn.BatchNorm1d(classes)

    def forward(self, images):
        logits = self.second(self.drop(self.inner(self.first(images.flatten(1))).relu()))
        return logits + self.outer(logits)
"""


def fixed(posterior):
    parts = zip(posterior.network.slots, posterior.network.unflatten(posterior.std), strict=True)
    return {slot.name for slot, std in parts if not std.all()}


def test_a_shrunken_layer_is_not_drowned_by_its_bias(new_trainer):
    """As after long training with a penalty: small, certain kernels, and biases as wide as at the start."""
    trainer = new_trainer(SHAPE, model="lenet-bn", training={"initial_std": 1e-5, "batch_size": 60})
    network, images = trainer.network, trainer.images
    means, stds = (network.unflatten(part.detach()) for part in (trainer.mean, trainer.std_parameter))
    for slot, mean, std in zip(network.slots, means, stds, strict=True):
        if slot.name in ("0.weight", "4.weight"):
            mean *= 0.2
        if slot.name in ("0.bias", "4.bias"):
            std.fill_(-2)
    with torch.no_grad():
        in_training = network.train()(images, trainer.posterior().draw(5, torch.Generator()).weights)
    found = settled(trainer).draw(5, torch.Generator())(images)
    assert (found - in_training).abs().max() < 0.05 * in_training.std(1).mean()


def test_only_what_training_cannot_see_loses_its_noise(new_trainer, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text(BYPASS)
    assert fixed(fit(new_trainer(model="own.py:Net").problem)) == {"first.bias"}


@pytest.mark.parametrize(("model", "epochs"), [("lenet", 1), ("lenet-bn", 0)])
def test_without_batch_norm_or_training_nothing_changes(new_trainer, model, epochs):
    trainer = new_trainer(SHAPE, model=model, training={"epochs": epochs})
    before = [buffer.clone() for buffer in trainer.network.buffers()]
    assert torch.equal(settled(trainer).std, trainer.posterior().std)
    torch.testing.assert_close(list(trainer.network.buffers()), before)
