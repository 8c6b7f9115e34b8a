import pytest
import torch

from lipbnn.model.network import Network
from lipbnn.model.posterior import MeanField


@pytest.fixture(scope="session")
def mean_field():
    """Makes a Gaussian around a module's own parameters. `stds` has deviations by name, or one for all."""

    def make(module, shape, classes, stds):
        network = Network(module, shape, classes)
        means = [module.get_parameter(slot.name).detach() for slot in network.slots]
        given = [stds.get(slot.name, 0.0) if isinstance(stds, dict) else stds for slot in network.slots]
        parts = [
            torch.as_tensor(std, dtype=torch.float32).expand_as(mean) for std, mean in zip(given, means, strict=True)
        ]
        return MeanField(network, *(torch.cat([part.flatten() for part in own]) for own in (means, parts)))

    return make


@pytest.fixture(scope="session")
def linear():
    """Makes a dense layer with these numbers."""

    def make(weight, bias=0.0):
        weight = torch.as_tensor(weight, dtype=torch.float32)
        layer = torch.nn.Linear(*weight.T.shape)
        layer.weight.data, layer.bias.data = weight, torch.as_tensor(bias).float().expand(len(weight)).clone()
        return layer

    return make


@pytest.fixture
def generator():
    return torch.Generator().manual_seed(0)
