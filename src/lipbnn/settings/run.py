"""Everything that decides one trained variant, and the folder name that follows from it."""

import re
from functools import cached_property
from typing import Any

from lipbnn.settings.base import Natural, NonNegative, Positive, Settings, digest
from lipbnn.settings.component import plugin_parts
from lipbnn.settings.data import DataSettings, Source
from lipbnn.settings.inference import InferenceSettings
from lipbnn.settings.model import ModelSettings, PenaltySettings, PriorSettings
from lipbnn.settings.training import TrainingSettings


class RunSettings(Settings):
    source: Source
    data: DataSettings = DataSettings()
    """Only the fields that choose the training images are set: the test size belongs to an evaluation."""
    model: ModelSettings = ModelSettings()
    prior: PriorSettings = PriorSettings()
    prior_variance: Positive = 1
    penalty: PenaltySettings = PenaltySettings()
    """Left at its default when `sebr_lambda` is 0, so that all penalties share their baseline."""
    sebr_lambda: NonNegative = 0
    inference: InferenceSettings = InferenceSettings()
    training: TrainingSettings = TrainingSettings()
    seed: Natural = 0

    @property
    def penalises_layers(self) -> bool:
        return bool(self.sebr_lambda) and self.penalty.name != "jacobian"

    @cached_property
    def name(self) -> str:
        """Readable coordinates and a hash. Defaults stay out of the hash, so a new setting renames no run."""
        identity: dict[str, Any] = self.model_dump(mode="json", exclude_defaults=True, exclude={"source"})
        coordinates = [
            slug(self.source.name),
            slug(short_name(self.model.name)),
            *([] if self.inference.name == "vi" else [slug(short_name(self.inference.name))]),
            f"var{self.prior_variance:g}",
            f"lam{self.sebr_lambda:g}",
            f"seed{self.seed}",
            digest([self.source.digest, identity]),
        ]
        return "_".join(coordinates).replace("+", "")


def short_name(name: str) -> str:
    """A built-in name as it is, and a plug-in's without its file."""
    return parts[1] if (parts := plugin_parts(name)) else name


def slug(text: str) -> str:
    """Letters, digits and hyphens: safe in a path, a wildcard and a shell."""
    return re.sub(r"[^A-Za-z0-9]+", "-", text).strip("-")[:40] or "x"
