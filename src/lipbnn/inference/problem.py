"""What every inference method is given. A method is a function `fit(problem, **options)` that returns a posterior."""

from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from lipbnn.errors import LipbnnError
from lipbnn.inference.progress import Progress
from lipbnn.inference.start import initial_mean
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
        self.diagnostics: dict[str, float] = {}
        """What the method says of its own fit, such as an acceptance rate. Each becomes a row of `metrics.csv`."""

    def start(self, *purpose: seeding.Purpose) -> Tensor:
        """Weights [P] by `training.initial_mean`. They are drawn on the CPU, to be the same on every device."""
        generator = seeding.generator(self.run.seed, "start", *purpose)
        return initial_mean(self.network, self.run.training, generator).to(self.device)

    def member(self, index: int) -> "Problem":
        """The same problem with a network and draws of its own: one of an ensemble, or a chain's start."""
        if not index:
            return self
        run = self.run.model_copy(update={"seed": seeding.derive(self.run.seed, "member", index)})
        member = Problem(run, self.images, self.labels, self.network.classes, self.progress)
        learned = {id(self.network.body.get_parameter(slot.name)) for slot in self.network.slots}
        shared = {name: t for name, t in self.network.state_dict(keep_vars=True).items() if id(t) not in learned}
        member.network.load_state_dict(shared, strict=False)
        return member

    def log_likelihood(self, weights: Tensor, indices: Tensor | None = None) -> Tensor:
        """log p(labels | images, w) over all training images, for weights [P] or [S, P].

        With `indices`, those images stand for all: their sum is scaled up, which is unbiased.
        """
        images, labels = (self.images, self.labels) if indices is None else (self.images[indices], self.labels[indices])
        logits = self.network(images, weights)
        by_class = logits if weights.dim() == 1 else logits.mT
        losses = cross_entropy(by_class, labels.expand(logits.shape[:-1]), reduction="none")
        return losses.sum(-1) * (-len(self.labels) / len(labels))

    def log_prior(self, weights: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        name = self.run.prior.name
        if not hasattr(self.prior, "log_density"):
            raise LipbnnError(
                f"`inference: {self.run.inference.name}` needs the prior's density. Give {name} a method "
                "`log_density(self, weights)` that returns the log density of each weight."
            )
        density = self.prior.log_density(weights)
        if not isinstance(density, Tensor) or density.shape not in (weights.shape, weights.shape[:-1]):
            raise LipbnnError(f"`log_density` of the prior {name} should return a tensor in the shape of its weights.")
        return density.sum(-1, dtype=dtype) if density.shape == weights.shape else density

    def prior_loss(self, weights: Tensor) -> Tensor:
        """−log prior per training image, counted from its value at zero weights, if that is finite."""
        return (self._log_prior_of_zero - self.log_prior(weights)) / len(self.labels)

    @cached_property
    def _log_prior_of_zero(self) -> Tensor:
        return self.log_prior(self.images.new_zeros(self.network.size)).nan_to_num(0, 0, 0)

    def log_posterior(self, weights: Tensor, indices: Tensor | None = None) -> Tensor:
        """Up to a constant."""
        return self.log_prior(weights) + self.log_likelihood(weights, indices)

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
