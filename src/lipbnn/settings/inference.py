"""The one table of inference methods. A new one needs a row here, and `inference/<name>.py` with its `fit`.

`fit(problem, **options)` gets every field of the method's options class, with the defaults filled in.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from math import ceil
from typing import Any, NamedTuple

from pydantic import field_validator

from lipbnn.settings.base import Settings
from lipbnn.settings.component import Component, known_name
from lipbnn.settings.training import TrainingSettings


class Work(NamedTuple):
    """What a fit takes, from which its time and memory are estimated."""

    gradients: int
    images: int
    """In each gradient."""
    copies: int = 1
    """Of the weights, held at a time."""


def descent_work(training: TrainingSettings, images: int, members: int = 1) -> Work:
    batch = min(training.batch_size, images) * (2 if training.adversarial_epsilon else 1)
    return Work(members * training.epochs * ceil(images / training.batch_size), batch, 4 * members)


ALL_TRAINING = frozenset(TrainingSettings.model_fields)
START = frozenset({"initial_mean", "initial_mean_scale", "initial_batch_norm"})
"""The keys of `training` that `Problem.start` reads."""
DESCENT = ALL_TRAINING - {"samples", "sampling", "initial_std", "std_parameter", "track_norms"}
"""Those that apply to a single set of weights."""
OTHER_OBJECTIVES = ("sebr_lambda", "training.augment", "training.adversarial_epsilon")
"""The settings that make the objective something else than the log posterior."""


@dataclass(frozen=True)
class Method:
    label: str
    options: type[Settings] | None = None
    training: Collection[str] = ALL_TRAINING
    """The keys of `training` that it reads. A run has the others at their defaults, so that they name no new run."""
    refuses: Collection[str] = ()
    """Settings that must be off, because a result would be labelled with what was not done."""
    because: str = ""
    """Why, as it follows the method's name in a sentence."""
    needs_density: bool = True
    """Whether it calls the prior's `log_density`."""
    draws: Callable[[Any], int | None] = lambda options: None
    """The size of its finite pool. None if draws have no limit, or if only the fit can tell.

    A pool of more than one has no mean network.
    """
    work: Callable[[Any, TrainingSettings, int], Work] = lambda options, training, n: descent_work(training, n)
    """From the options, `training` and the number of training images."""
    trial: Mapping[str, int] = field(default_factory=dict)
    """The most that each of these options is in a trial."""


METHODS = {
    "vi": Method("Variational inference", needs_density=False),
}
OWN = Method(
    "Your own",
    refuses=OTHER_OBJECTIVES,
    because="gets the plain log posterior, and takes its own settings under `options`",
    needs_density=False,
)
"""A user's `fit`."""


class InferenceSettings(Component):
    name: str = "vi"
    """A method that [Inference](inference.md) lists, or `file.py:fit`."""

    @field_validator("name")
    @classmethod
    def _known(cls, name: str) -> str:
        return known_name(name, METHODS, "inference method")

    @property
    def method(self) -> Method:
        return METHODS.get(self.name, OWN)

    @property
    def resolved(self) -> Any:
        """A built-in method's options as its own class, with the defaults filled in."""
        return self.method.options(**self.options) if self.method.options else None

    @property
    def arguments(self) -> dict[str, Any]:
        """The keyword arguments of its `fit`."""
        return self.resolved.model_dump() if self.method.options else dict(self.options)

    @property
    def draws(self) -> int | None:
        return self.method.draws(self.resolved)
