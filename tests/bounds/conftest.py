import pytest
import torch

from lipbnn.model.build import build_network
from lipbnn.model.posterior import Ensemble
from lipbnn.settings.model import ModelSettings


@pytest.fixture(scope="session")
def make_ensemble():
    """Random tiny networks on images of one pixel per channel, each channel normalised differently."""

    def make(seed, widths=(5, 4), activation="relu", samples=3, pixels=2, scale=1.0, classes=3):
        generator = torch.Generator().manual_seed(seed)
        settings = ModelSettings(name="mlp", widths=widths, activation=activation)
        network = build_network(settings, (pixels, 1, 1), classes)
        network.set_normalization(torch.linspace(0.4, 0.6, pixels), torch.linspace(0.2, 0.7, pixels))
        return Ensemble(network, scale * torch.randn(samples, network.size, generator=generator))

    return make
