"""The one table of inference methods. A new one needs a row here, and `inference/<name>.py` with its `fit`.

`fit(problem, **options)` gets every field of the method's options class, with the defaults filled in.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from math import ceil
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from lipbnn.settings.base import Count, Many, Natural, Positive, Settings, Several, Share, Text, Whole
from lipbnn.settings.component import Component, one_of
from lipbnn.settings.training import TrainingSettings


class Work(NamedTuple):
    """What a fit takes, from which its time and memory are estimated."""

    gradients: int
    images: int
    """In each gradient."""
    copies: int = 1
    """Of the weights, held at a time."""
    masses: int = 0
    """HMC's mass matrices, held at a time."""
    transposes: bool = False
    """Whether a dense network's training images are also held transposed."""


WIDEST_MASS = 2048
"""A layer with more inputs gets one number as its mass in place of a matrix, as a bias does."""


def descent_work(training: TrainingSettings, images: int, members: int = 1) -> Work:
    batch = min(training.batch_size, images) * training.passes
    return Work(members * training.epochs * ceil(images / training.batch_size), batch, 4 * members)


ALL_TRAINING = frozenset(TrainingSettings.model_fields)
DESCENT = ALL_TRAINING - {"samples", "sampling", "initial_std", "std_parameter", "track_norms"}
"""The keys of `training` that apply to a single set of weights."""
OTHER_OBJECTIVES = ("sebr_lambda", "training.augment", "training.adversarial_epsilon")
"""The settings that make the objective something else than the log posterior."""


@dataclass(frozen=True)
class Method:
    label: str
    """Short, for tables and legends."""
    options: type[Settings] | None = None
    training: Collection[str] = ALL_TRAINING
    """The keys of `training` that it reads. A run has the others at their defaults, so that they name no new run."""
    refuses: Collection[str] = ()
    """Settings that must be off, because a result would be labelled with what was not done."""
    because: str = ""
    """Why, as it follows the method's name in a sentence."""
    tempers: bool = False
    """Whether it raises the likelihood to the power 1 / `kl_weight`, which must then not be 0."""
    needs_density: bool = True
    """Whether it calls the prior's `log_density`."""
    draws: Callable[[Any], int | None] = lambda options: None
    """The size of its finite pool. None if draws have no limit, or if only the fit can tell.

    A pool of more than one has no mean network.
    """
    chains: Callable[[Any], int | None] = lambda options: None
    """How many independent runs make up that pool."""
    work: Callable[[Any, TrainingSettings, int], Work] = lambda options, training, n: descent_work(training, n)
    """From the options, `training` and the number of training images."""
    trial: Mapping[str, int] = field(default_factory=dict)
    """The most that each of these options is in a trial."""


class EnsembleOptions(Settings):
    members: Several = 10
    """Networks."""


class DropoutOptions(Settings):
    rate: Share = 0.1
    """The probability of dropping an input."""


class ChainOptions(Settings):
    chains: Several = 4
    """Each starts from its own mode, which `training` finds."""
    warmup: Natural = 25
    """Draws that each chain discards first."""
    draws: Whole[Annotated[int, Field(ge=4)]] = 25
    """Draws that each chain keeps."""


class HmcOptions(ChainOptions):
    steps: Count = 200
    """Leapfrog steps per draw."""
    target_acceptance: Share = 0.75
    """The warm-up adapts the step size to this."""


class SghmcOptions(ChainOptions):
    steps: Count = 1000
    """Batches per draw."""
    learning_rate: Positive = 0.01
    """At a draw's first batch, for the mean loss per image."""
    friction: Share = 0.03
    """The share of momentum lost per step."""


class TrainedOptions(Settings):
    weights: Many[Text] = Field(min_length=1)
    """Paths of safetensors or torch files, in which `*` and `{seed}` are filled in."""
    prefix: Text = ""
    """Read only keys that start so, such as `state_dict.model.`."""
    ignore: Many[Text] = ("epoch", "step", "global_step")
    """Keys that do not bear on the model."""
    keep_dropout: bool = False
    """Let the module's dropout act at evaluation."""
    sha256: Text = ""
    """Refuse files with another hash."""


def chain_work(options: HmcOptions | SghmcOptions, training: TrainingSettings, images: int) -> Work:
    start, draws = descent_work(training, images, options.chains), options.chains * (options.warmup + options.draws)
    batch = images if isinstance(options, HmcOptions) else start.images
    gradients = draws * (options.steps + ceil(images / batch)) + ceil(start.gradients * start.images / batch)
    masses = options.chains + 1 if isinstance(options, HmcOptions) else 0
    return Work(gradients, batch, start.copies + 2 * options.chains * options.draws, masses, transposes=True)


_OF_THE_POSTERIOR: dict[str, Any] = {
    "training": DESCENT,
    "because": "is about the posterior of the plain likelihood and the prior",
    "tempers": True,
}
_SAMPLER: dict[str, Any] = {
    **_OF_THE_POSTERIOR,
    "refuses": OTHER_OBJECTIVES,
    "draws": lambda options: options.chains * options.draws,
    "chains": lambda options: options.chains,
    "work": chain_work,
    "trial": {"chains": 2, "warmup": 2, "draws": 4, "steps": 3},
}
METHODS = {
    "vi": Method("VI", needs_density=False),
    "map": Method("MAP", training=DESCENT, draws=lambda options: 1, chains=lambda options: 1),
    "ensemble": Method(
        "Ensemble",
        EnsembleOptions,
        DESCENT,
        draws=lambda options: options.members,
        chains=lambda options: options.members,
        work=lambda options, training, images: descent_work(training, images, options.members),
        trial={"members": 4},
    ),
    "dropout": Method("MC dropout", DropoutOptions, DESCENT),
    "laplace": Method("Laplace", refuses=("training.augment",), **_OF_THE_POSTERIOR),
    "sghmc": Method("SGHMC", SghmcOptions, **_SAMPLER),
    "hmc": Method("HMC", HmcOptions, **_SAMPLER),
    "trained": Method(
        "Trained elsewhere",
        TrainedOptions,
        training=(),
        refuses=OTHER_OBJECTIVES,
        because="trains nothing",
        needs_density=False,
        work=lambda options, training, images: Work(0, 0),
    ),
}
OWN = Method(
    "Your own",
    refuses=OTHER_OBJECTIVES,
    because="gets the plain log posterior, and takes its own settings under `options`",
    needs_density=False,
)
"""A user's `fit`."""


class InferenceSettings(Component):
    name: Annotated[str, one_of(METHODS, "inference method")] = "vi"
    """A [built-in method](docs/methods/inference.md), or `file.py:fit`."""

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

    @property
    def chains(self) -> int | None:
        return self.method.chains(self.resolved)
