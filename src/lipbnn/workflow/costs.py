"""Rough time on one CPU core, and peak memory, of a job, from its settings alone.

The constants are fitted to the CPU time and peak resident memory of short jobs of mlp-small, mlp-1200 and LeNet.
"""

from dataclasses import dataclass
from functools import cache
from math import ceil, prod

from lipbnn.data.sources import extent
from lipbnn.settings.architectures import CONVOLUTIONS, Shape, layer_sizes
from lipbnn.settings.component import plugin_parts
from lipbnn.settings.data import Source
from lipbnn.settings.evaluation import Evaluation
from lipbnn.settings.inference import WIDEST_MASS
from lipbnn.settings.model import MODELS
from lipbnn.settings.run import RunSettings
from lipbnn.study.plan import Plan

START_SECONDS = 0.3
"""Of a job that is forked from a warm process, with the reading of its data."""
SECONDS_PER_PRODUCT = 2.2e-11
SECONDS_PER_ACTIVATION = 1e-9
SECONDS_PER_MAP_ACTIVATION = 4e-9
"""In a convolutional network, which also pools and normalises them."""
SECONDS_PER_DRAW = 5e-9
SECONDS_PER_UPDATE = 3e-9
SECONDS_PER_CALL = 2.5e-4
"""What Python adds to a gradient by hand. One by autograd takes `AUTOGRAD_CALLS` of these."""
AUTOGRAD_CALLS = 3
PENALTY_DRAWS = {"": 0, "sebr": 0.5, "sebr_literal": 30, "direct": 30, "jacobian": 1}
"""What a penalty takes for each parameter, in draws. A user's is guessed at `OWN_PENALTY_DRAWS`."""
OWN_PENALTY_DRAWS = 3
INTERVAL_CALLS = 14
"""What Python adds to a gradient of interval bounds."""

STAGE_SECONDS = {"collect": (2, 0.1), "tables": (2, 0.5), "figures": (4, 4), "report": (5, 0.5)}

START_BYTES = 600e6
WORKSPACE_BYTES = 500e6
"""Evaluations work in batches of a bounded size."""

_extent = cache(extent)


@dataclass(frozen=True)
class Cost:
    seconds: float
    memory_bytes: float


@dataclass(frozen=True)
class Size:
    parameters: int
    products: int
    """Multiplications in one pass of one image."""
    activations: int
    dense: bool
    first_share: float
    """The first layer's part of the products. Training needs no gradient for that layer's inputs."""
    mass: int
    """The entries of HMC's mass matrix."""

    def passes(self, count: float) -> float:
        """Seconds for `count` passes of one image through one sample."""
        per_activation = SECONDS_PER_ACTIVATION if self.dense else SECONDS_PER_MAP_ACTIVATION
        return count * (self.products * SECONDS_PER_PRODUCT + self.activations * per_activation)

    def norms(self, count: float) -> float:
        """Seconds for the exact spectral norms of `count` samples."""
        return count * 1.3e-10 * float(self.parameters**1.5)


def training_cost(run: RunSettings) -> Cost:
    size, training = _size(run), run.training
    if run.inference.name != "vi":
        work = run.inference.method.work(run.inference.resolved, training, _train_images(run))
        seconds = work.gradients * _gradient_seconds(size, work.images, bool(run.sebr_lambda))
        seconds += work.gradients * _defence_seconds(run, run.penalty.name if run.sebr_lambda else "")
        held = (64 + 12 * work.copies) * size.parameters + 24 * work.images * size.activations
        held += 48 * work.masses * size.mass  # Three matrices each, and their copies in a checkpoint.
        held += 4 * (work.transposes and size.dense) * _train_images(run) * prod(_extent(run.source).shape)
        return Cost(START_SECONDS + seconds, _resting_bytes(run) + held)
    steps = training.epochs * ceil(_train_images(run) / training.batch_size)
    seconds = steps * _step_seconds(run, run.penalty.name if run.sebr_lambda else "")
    if training.track_norms:
        seconds += size.norms(10 * training.epochs)
    return Cost(START_SECONDS + seconds, _resting_bytes(run) + _step_bytes(run))


def evaluation_cost(run: RunSettings, job: Evaluation) -> Cost:
    size, data = _size(run), _extent(run.source)
    images = job.test_size or run.data.validation_size or data.test
    work = job.for_pool(run.inference.draws).work(images, _train_images(run), size.activations)
    # An attack's samples can share the first layer's products, which saves about half of their time.
    seconds = size.passes(work.passes + work.attack_passes * (1 - size.first_share / 2))
    seconds += size.norms(work.norms) + 1e-9 * work.pairs * prod(data.shape)
    seconds += sum(count * _step_seconds(run, penalty, fused=False) for penalty, count in work.steps)
    workspace = _step_bytes(run) + 32 * size.parameters * len(work.steps) if work.steps else WORKSPACE_BYTES
    return Cost(START_SECONDS + seconds, _resting_bytes(run) + workspace)


def data_cost(source: Source) -> Cost:
    data = _extent(source)
    values = (data.train + data.test) * prod(data.shape)
    return Cost(1.5 + 2e-8 * values, 3e8 + 8 * values)


def fitness_cost(run: RunSettings) -> Cost:
    """On the CPU, for a few images."""
    return Cost(1, training_cost(run).memory_bytes)


def stage_cost(stage: str, plan: Plan) -> Cost:
    """Of a job that writes the study's folder."""
    fixed, per_experiment = STAGE_SECONDS[stage]
    return Cost(fixed + per_experiment * len(plan.experiments), 1e9 + 2e6 * len(plan.evaluations))


def duration(seconds: float) -> str:
    """In two digits at most, since an estimate has no more."""
    units = [(2 * 86400, 86400, "days"), (5400, 3600, "h"), (90, 60, "min"), (0, 1, "s")]
    size, unit = next((size, unit) for least, size, unit in units if seconds >= least)
    return f"{float(f'{max(seconds / size, 1):.2g}'):,g} {unit}" if seconds >= 10 else f"{max(seconds, 1):.0f} s"


@cache
def network_size(model: str, widths: tuple[int, ...], shape: Shape) -> Size:
    """With ten classes. A user's architecture is unknown without torch, and counts as mlp-1200."""
    layers = layer_sizes(model, MODELS["mlp-1200"]["widths"] if plugin_parts(model) else widths, shape, 10)
    return Size(
        parameters=sum((inputs + 1) * outputs for inputs, outputs, _ in layers),
        products=sum(prod(layer) for layer in layers),
        activations=sum(outputs * positions for _, outputs, positions in layers),
        dense=model not in CONVOLUTIONS,
        first_share=prod(layers[0]) / sum(map(prod, layers)),
        mass=sum(inputs**2 for inputs, _, _ in layers if inputs <= WIDEST_MASS),
    )


def _step_seconds(run: RunSettings, penalty: str, fused: bool = True) -> float:
    size, training = _size(run), run.training
    local = training.sampling == "local" and size.dense
    # Sampled activations take two products for each one, but all samples share those of the first layer.
    shared = (training.samples - 1) * size.first_share if local else 0
    passes = (training.samples - shared) * (6 if local else 3) - size.first_share * (2 if local else training.samples)
    passes *= training.passes
    draws = (0 if local else training.samples) + PENALTY_DRAWS.get(penalty, OWN_PENALTY_DRAWS)
    by_hand = training.defence not in ("trades", "interval")
    by_autograd = [not (size.dense and fused and by_hand), run.prior.name != "gaussian", penalty not in ("", "sebr")]
    calls = 1 + bool(penalty) + AUTOGRAD_CALLS * sum(by_autograd)
    updates = 1 + 2 * sum(by_autograd)
    per_parameter = draws * SECONDS_PER_DRAW + updates * SECONDS_PER_UPDATE
    seconds = calls * SECONDS_PER_CALL + size.passes(passes * training.batch_size) + size.parameters * per_parameter
    return seconds + _defence_seconds(run, penalty)


def _defence_seconds(run: RunSettings, penalty: str) -> float:
    """What a step takes besides the gradient on its batch: the attack, the bounds, or the Jacobian's projections."""
    training, calls, passes = run.training, 0, 0
    if training.defence == "interval":
        calls, passes = INTERVAL_CALLS * training.samples, 4 * training.samples
        if training.adversarial_clean_share:
            calls, passes = calls + 2 * AUTOGRAD_CALLS, passes + 4 * training.samples
    elif training.defence:
        steps = training.adversarial_steps or 1
        calls, passes = (AUTOGRAD_CALLS * steps, 3 * steps) if training.defence == "pgd" else (2 * steps, 2 * steps)
    if penalty == "jacobian":
        projections = int(str(run.penalty.options.get("projections", 1)))
        calls, passes = calls + 2 * projections, passes + 1 + 3 * projections
    return calls * SECONDS_PER_CALL + _size(run).passes(passes * training.batch_size)


def _gradient_seconds(size: Size, images: int, penalised: bool) -> float:
    """Of one set of weights, with the update that follows."""
    calls = AUTOGRAD_CALLS * (2 if penalised else 1)
    passes = (3 - size.first_share) * images
    return calls * SECONDS_PER_CALL + size.passes(passes) + 3 * size.parameters * SECONDS_PER_UPDATE


def _step_bytes(run: RunSettings) -> float:
    size, training = _size(run), run.training
    drawn = 1 if training.sampling == "local" else training.samples
    images = training.batch_size * training.samples * (6 if training.defence == "interval" else training.passes)
    return (64 + 16 * drawn) * size.parameters + 24 * images * size.activations


def _resting_bytes(run: RunSettings) -> float:
    """The data is held as stored, as selected, and as floats. A user's may be stored as floats."""
    data = _extent(run.source)
    values = (data.train + data.test) * prod(data.shape)
    return START_BYTES + values * (12 if run.source.path else 6) + 16 * _size(run).parameters


def _size(run: RunSettings) -> Size:
    return network_size(run.model.name, run.model.widths, _extent(run.source).shape)


def _train_images(run: RunSettings) -> int:
    return run.data.train_size or _extent(run.source).train
