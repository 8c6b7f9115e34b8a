"""What every inference method is given. A method is a function `fit(problem, **options)` that returns a posterior."""

import torch
from torch import Tensor

from lipbnn.inference.progress import Progress
from lipbnn.model import seeding
from lipbnn.model.build import build_network
from lipbnn.model.priors import make_prior
from lipbnn.settings.run import RunSettings


class Problem:
    """A run's network, prior and training images, all on the device of `images`."""

    def __init__(
        self, run: RunSettings, images: Tensor, labels: Tensor, classes: int, progress: Progress | None = None
    ) -> None:
        self.run, self.images, self.labels, self.device = run, images, labels, images.device
        _, channels, height, width = images.shape
        self.network = build_network(run.model, (channels, height, width), classes, run.seed).to(self.device)
        if run.model.normalize:
            self.network.set_normalization(*channel_statistics(images))
        self.prior = make_prior(run)
        self.progress = progress or Progress()
        self.environment: dict[str, str] = {}
        """What the method adds to the run's provenance, such as the fast path that it took."""

    def generator(self, *purpose: seeding.Purpose) -> torch.Generator:
        """On the device, and seeded by the run's seed and `purpose` alone, so a checkpoint needs no random state."""
        return seeding.generator(self.run.seed, *purpose, device=self.device)

    def batches(self, *epoch: seeding.Purpose) -> list[Tensor]:
        """The indices of an epoch's batches."""
        order = torch.randperm(len(self.labels), generator=seeding.generator(self.run.seed, "order", *epoch))
        size = self.run.training.batch_size
        batches = list(order.to(self.device).split(size))
        if len(batches) > 1 and len(batches[-1]) == 1 < size:
            batches[-2:] = [torch.cat(batches[-2:])]  # Batch norm cannot train on a single image.
        return batches


def channel_statistics(images: Tensor) -> tuple[Tensor, Tensor]:
    """Mean and standard deviation of each channel. A constant channel is left unscaled."""
    std, mean = torch.std_mean(images, dim=(0, 2, 3), correction=0)
    return mean, torch.where(std > 1e-6, std, 1)
