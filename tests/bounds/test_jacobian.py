"""`jacobian_norm` and `linear_radius`, against closed forms and against autograd's Jacobian of each image."""

import numpy as np
import pytest
import torch
from torch import nn

from lipbnn.bounds.lipschitz import averages
from lipbnn.evaluation import slopes
from lipbnn.evaluation.record import Record, Subject
from lipbnn.model import predictive
from lipbnn.model.network import Network
from lipbnn.model.noisy import own_noise
from lipbnn.model.posterior import Samples
from lipbnn.settings.run import RunSettings


def measured(posterior, images, labels, samples=100):
    record, run = Record(), RunSettings(source={"name": "x", "digest": "0"})
    slopes.add_jacobian(record, Subject(run, posterior, images, labels, images, labels), samples)
    return {row["metric"]: row["value"] for row in record.metrics}


def plainly(function, images, labels):
    norms, radii = [], []
    for image, label in zip(images[:, None], labels, strict=True):
        logits = function(image)[0].detach()
        jacobian = torch.autograd.functional.jacobian(function, image)[0].flatten(1)
        norms.append(torch.linalg.svdvals(jacobian)[0].item())
        wrong = [other for other in range(len(logits)) if other != label]
        radii.append(min((logits[label] - logits[k]) / (jacobian[label] - jacobian[k]).abs().sum() for k in wrong))
    return pytest.approx({"jacobian_norm": max(norms), "linear_radius": np.median(radii)}, rel=1e-4)


def as_posterior(module, classes=3):
    network = Network(module, (1, 4, 4), classes)
    return Samples(network, nn.utils.parameters_to_vector(module.parameters()).detach()[None])


@pytest.mark.parametrize("scale", [1e-25, 1, 1e25])
def test_a_linear_model_has_the_norm_of_its_matrix_and_the_distance_to_its_boundary(scale):
    layer = nn.Linear(16, 2)
    with torch.no_grad():
        layer.weight.zero_()[1, :2] = scale * torch.tensor([3.0, -4.0])
        layer.bias.zero_()
    posterior = as_posterior(nn.Sequential(nn.Flatten(), layer), classes=2)
    posterior.network.set_normalization(torch.zeros(1), torch.tensor([0.5]))
    images = torch.zeros(4, 1, 4, 4)
    images[:, 0, 0, 0] = torch.tensor([0.7, 0.14, 0.28, 0.9])  # The last is misclassified.
    found = measured(posterior, images, torch.tensor([1, 1, 1, 0]))
    assert found == pytest.approx({"jacobian_norm": 10 * scale, "linear_radius": 0.21 * 3 / 7}, rel=1e-5, abs=0)


@pytest.mark.parametrize(
    ("model", "shape", "classes"),
    [(None, (1, 4, 4), 3), ({"widths": [6], "activation": "tanh"}, (1, 2, 2), 9), ("lenet-bn", (2, 12, 12), 4)],
)
@pytest.mark.parametrize("budget", [2**9, 2**24])
def test_a_pool_in_any_batches(random_posterior, blobs, monkeypatch, model, shape, classes, budget):
    monkeypatch.setattr(predictive, "CPU_BUDGET", budget)
    monkeypatch.setattr(averages, "CPU_BUDGET", budget)
    pool = random_posterior(model, shape, classes, std=0.05, scale=0.2).draw(3, torch.Generator().manual_seed(0))
    images, labels = blobs(6, shape)
    assert measured(Samples(pool.network, pool.weights), images, labels) == plainly(pool.mean_logits, images, labels)


@pytest.mark.parametrize("noise", ["weights", "own"])
def test_all_images_meet_the_draws_of_eq_10(random_posterior, blobs, monkeypatch, noise):
    monkeypatch.setattr(predictive, "CPU_BUDGET", 2**9)
    images, labels = blobs(5)
    torch.manual_seed(0)
    module = nn.Sequential(nn.Flatten(), nn.Linear(16, 8), nn.ReLU(), nn.Dropout(0.5), nn.Linear(8, 3))
    posterior = random_posterior() if noise == "weights" else own_noise(module, images, 3, keep_dropout=True)
    subject = Subject(RunSettings(source={"name": "x", "digest": "0"}), posterior, images, labels, images, labels)
    draw = slopes.posterior_draws(subject)
    weights = torch.cat([draw(averages.CHUNK), draw(averages.CHUNK)])[:13]
    truth = plainly(lambda image: posterior.network(image, weights).mean(0), images, labels)
    assert measured(posterior, images, labels, samples=13) == truth


@pytest.mark.parametrize(
    ("before", "rows"),
    [(torch.Tensor.detach, {}), (lambda x: (0 * x).sqrt(), {}), (torch.round, {"jacobian_norm": 0})],
    ids=["none", "not finite", "zero"],
)
def test_a_gradient_that_says_nothing_gives_no_radius(blobs, caplog, before, rows):
    class Odd(nn.Linear):
        def forward(self, images):
            return super().forward(before(images.flatten(1)))

    assert measured(as_posterior(Odd(16, 3)), *blobs(5)) == rows
    assert "left out" in caplog.text
