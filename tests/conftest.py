import signal

import pytest
import torch
from hypothesis import HealthCheck, settings

from lipbnn.inference.problem import Problem
from lipbnn.inference.vi.trainer import Trainer
from lipbnn.model.build import build_network
from lipbnn.model.posterior import MeanField
from lipbnn.settings.model import ModelSettings
from lipbnn.settings.run import RunSettings

settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=25, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("quick")
# A shell starts background jobs with Ctrl-C ignored, and the commands that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def plain_process():
    """A job sets up its whole process, which must not reach the next test."""
    torch.set_num_threads(1)
    torch.set_flush_denormal(False)


@pytest.fixture(scope="session")
def random_posterior():
    """Makes a posterior with unequal means and standard deviations."""

    def make(model=None, shape=(1, 4, 4), classes=3, std=0.2, scale=0.5, seed=0):
        network = build_network(ModelSettings.model_validate(model or {"widths": [7, 5]}), shape, classes)
        draws = torch.Generator().manual_seed(seed)
        mean = scale * torch.randn(network.size, generator=draws)
        return MeanField(network, mean, std * (0.5 + torch.rand(network.size, generator=draws)))

    return make


@pytest.fixture(scope="session")
def blobs():
    """Makes images whose three classes are noisy copies of three patterns."""

    def make(count=60, shape=(1, 4, 4)):
        draws = torch.Generator().manual_seed(0)
        labels = torch.arange(count) % 3
        patterns = torch.rand(3, *shape, generator=draws)
        return (patterns[labels] + 0.1 * torch.randn(count, *shape, generator=draws)).clamp(0, 1), labels

    return make


@pytest.fixture(scope="session")
def new_trainer(blobs):
    def make(shape=(1, 4, 4), count=60, device="cpu", classes=3, **settings):
        settings = {"model": {"widths": [7, 5]}, **settings}
        settings["training"] = {"batch_size": 20, "epochs": 2, **settings.get("training", {})}
        run = RunSettings(source={"name": "blobs", "digest": "0"}, **settings)
        images, labels = blobs(count, shape)
        return Trainer(Problem(run, images.to(device), labels.to(device), classes))

    return make
