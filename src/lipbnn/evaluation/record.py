"""What an evaluation is given, and what it gives back."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from lipbnn.errors import LipbnnError
from lipbnn.model.posterior import Ensemble, Posterior, Samples
from lipbnn.model.seeding import Purpose, generator
from lipbnn.outcomes import pack
from lipbnn.settings.run import RunSettings


@dataclass(frozen=True)
class Subject:
    """A trained run and its images, all on one device."""

    run: RunSettings
    posterior: Posterior
    x_train: Tensor
    y_train: Tensor
    x_test: Tensor
    y_test: Tensor
    other_images: tuple[Tensor, ...] = ()
    """The test images of the evaluation's `other_data`."""

    def __post_init__(self) -> None:
        posterior = self.posterior
        tracks = any(getattr(layer, "track_running_stats", False) for layer in posterior.network.modules())
        if (
            tracks
            and posterior.network.has_weights
            and not (posterior.has_mean_network or posterior.size == 1 or isinstance(posterior, Samples))
        ):
            raise LipbnnError(
                "The draws of this posterior lie around no one network, so they cannot share the running statistics "
                f"of the batch norm in {self.run.model.name}. Use GroupNorm or LayerNorm."
            )

    def generator(self, *purpose: Purpose) -> torch.Generator:
        return generator(self.run.seed, *purpose, device=self.x_test.device)

    def fixed_draws(self, samples: int) -> Ensemble:
        """Those that a certificate and a bracket are about."""
        return self.posterior.draw(self.posterior.count(samples), self.generator("fixed samples"))


@dataclass
class Record:
    metrics: list[dict[str, Any]] = field(default_factory=list)
    per_image: list[dict[str, Any]] = field(default_factory=list)
    examples: list[dict[str, Any]] = field(default_factory=list)

    def add(self, metric: str, value: float | Tensor, **tags: Any) -> None:
        """One row of `metrics.csv`. The tags say under which conditions the value was measured.

        A value for each of the first test images gives their mean, and is kept for the intervals over images.
        """
        if isinstance(value, Tensor) and value.dim():
            tags["outcomes"] = pack(value.detach().float().cpu().numpy())
            value = (value if value.is_floating_point() else value.double()).mean()
        self.metrics.append({"metric": metric, "value": float(value), **tags})

    def add_images(self, columns: dict[str, Tensor], **threat: Any) -> None:
        """One value per test image in each column. `threat` has the tags of the attack behind them, if any."""
        rounded = {
            name: [float(f"{value:.5g}") for value in values.tolist()]
            if values.is_floating_point()
            else values.tolist()
            for name, values in columns.items()
        }
        self.per_image.append({"attack": None, "epsilon": None, "clip": None, **threat, "columns": rounded})
