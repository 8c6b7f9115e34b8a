import pytest
import torch
from torch import nn
from torch.func import functional_call

from lipbnn.errors import LipbnnError
from lipbnn.model import predictive
from lipbnn.model.network import Network
from lipbnn.model.posterior import MeanField
from lipbnn.model.predictive import log_predictive, sample_logits


def draws(seed=0):
    return torch.Generator().manual_seed(seed)


def plain_logits(network, images, flat):
    """The wrapped module itself, with one set of weights."""
    parameters, start = {}, 0
    for name, parameter in network.body.named_parameters():
        parameters[name] = flat[start : start + parameter.numel()].view_as(parameter)
        start += parameter.numel()
    return functional_call(network.body, parameters, ((images - network.input_mean) / network.input_std,))


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner, self.norm, self.out = nn.Linear(16, 16), nn.LayerNorm(16), nn.Linear(16, 3, bias=False)

    def forward(self, images):
        return self.out(self.norm(images.flatten(1) + self.inner(images.flatten(1)).relu()))


@pytest.mark.parametrize("samples", [1, 3])
@pytest.mark.parametrize("model", [{"widths": []}, {"widths": [5, 4], "activation": "tanh"}, "lenet"])
def test_many_samples_at_once_equal_the_module_run_once_per_sample(random_posterior, blobs, model, samples):
    posterior = random_posterior(model, shape=(2, 12, 14), scale=0.2)
    posterior.network.set_normalization(torch.tensor([0.1, 0.6]), torch.tensor([0.3, 2.0]))
    images, _ = blobs(5, (2, 12, 14))
    ensemble = posterior.draw(samples, draws())
    expected = torch.stack([plain_logits(posterior.network, images, flat) for flat in ensemble.weights])
    torch.testing.assert_close(ensemble(images), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    "body",
    [Residual(), nn.Sequential(nn.Linear(4, 2), nn.Flatten(), nn.Linear(8, 6), nn.Dropout(), nn.Linear(6, 3, False))],
)
def test_any_module_becomes_bayesian(blobs, body):
    network, (images, _) = Network(body, (1, 4, 4), 3), blobs(5)
    weights = torch.randn(2, network.size, generator=draws())
    expected = torch.stack([plain_logits(network, images, flat) for flat in weights])
    torch.testing.assert_close(network(images, weights), expected)
    exact = MeanField(network, weights[0], torch.zeros(network.size))
    torch.testing.assert_close(exact.logits(images, 2, draws(), local=True), expected[:1].expand(2, -1, -1))
    assert not network.is_dense


def test_a_model_with_the_wrong_output_is_named():
    with pytest.raises(LipbnnError, match=r"logits \(2, 3\), not to \(2, 5\)"):
        Network(nn.Sequential(nn.Flatten(), nn.Linear(16, 5)), (1, 4, 4), 3)


def test_samples_have_the_posteriors_mean_and_standard_deviation(random_posterior):
    posterior = random_posterior()
    weights = posterior.draw(20_000, draws()).weights
    torch.testing.assert_close(weights.mean(0), posterior.mean, rtol=0, atol=0.01)
    torch.testing.assert_close(weights.std(0), posterior.std, rtol=0.03, atol=0)


@pytest.mark.parametrize("way", ["local", "marginal"])
def test_sampled_activations_give_the_moments_and_gradient_of_sampled_weights(random_posterior, blobs, way):
    posterior, images = random_posterior(), blobs(3)[0].requires_grad_()
    expected = posterior.logits(images, 40_000, draws())
    if way == "local":
        found = posterior.logits(images, 40_000, draws(1), local=True)
    else:
        found = posterior.marginal_logits(images, 40_000, draws(1))
    torch.testing.assert_close(found.mean(0), expected.mean(0), rtol=0, atol=0.03)
    torch.testing.assert_close(found.std(0), expected.std(0), rtol=0.04, atol=0)
    gradients = [torch.autograd.grad(z.log_softmax(-1)[..., 0].mean(0).sum(), images)[0] for z in (found, expected)]
    assert (gradients[0] - gradients[1]).norm() < 0.05 * gradients[1].norm()


def test_local_reparameterisation_has_the_right_gradients(random_posterior, blobs):
    posterior, images = random_posterior({"widths": [3], "activation": "tanh"}), blobs(2)[0].double()
    inputs = [part.double().requires_grad_() for part in (posterior.mean, posterior.std, images)]
    assert torch.autograd.gradcheck(
        lambda mean, std, x: MeanField(posterior.network, mean, std).logits(x, 2, draws(), local=True), inputs
    )


def test_local_reparameterisation_has_finite_gradients_on_a_black_image():
    network = Network(nn.Sequential(nn.Flatten(), nn.Linear(16, 3, bias=False)), (1, 4, 4), 3)
    inputs = [torch.ones(48, requires_grad=True), torch.ones(48, requires_grad=True)]
    images = torch.zeros(2, 1, 4, 4, requires_grad=True)
    logits = MeanField(network, *inputs).logits(images, 2, draws(), local=True)
    assert all(gradient.isfinite().all() for gradient in torch.autograd.grad(logits.sum(), [*inputs, images]))


def test_the_predictive_averages_probabilities_or_logits():
    logits = 3 * torch.randn(7, 5, 4, generator=draws())
    torch.testing.assert_close(log_predictive(logits).exp(), logits.softmax(-1).mean(0))
    torch.testing.assert_close(log_predictive(logits, "logits").exp(), logits.mean(0).softmax(-1))
    assert log_predictive(1000 * logits).isfinite().all()


def test_images_share_their_samples_however_little_memory_there_is(random_posterior, blobs, monkeypatch):
    posterior, images = random_posterior(), blobs(1)[0].expand(30, -1, -1, -1)
    monkeypatch.setattr(predictive, "CPU_BUDGET", 3 * posterior.network.size)
    logits = sample_logits(posterior, images, 10, draws())
    torch.testing.assert_close(logits, logits[:, :1].expand(10, 30, 3))
    assert len(logits[:, 0, 0].unique()) == 10


def test_a_forward_that_is_replaced_on_a_layer_is_called():
    body = nn.Sequential(nn.Flatten(), nn.Linear(4, 3))
    body[1].forward = lambda inputs: -nn.Linear.forward(body[1], inputs)
    images, weights = torch.rand(2, 1, 2, 2), nn.utils.parameters_to_vector(body.parameters())
    torch.testing.assert_close(Network(body, (1, 2, 2), 3)(images, weights), body(images))


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(("change", "remedy"), [(nn.Module.double, "float"), (torch.jit.script, "unscripted")])
def test_a_module_that_cannot_take_weights_gets_a_remedy(change, remedy):
    with pytest.raises(LipbnnError, match=remedy):
        Network(change(nn.Sequential(nn.Flatten(), nn.Linear(4, 3))), (1, 2, 2), 3)
