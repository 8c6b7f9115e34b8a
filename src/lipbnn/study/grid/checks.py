"""Mistakes that lie between settings, or between settings and data, and would otherwise surface in a job."""

from collections.abc import Iterable
from math import prod, sqrt
from pathlib import Path
from typing import TypeVar

from lipbnn.data.extent import Extent
from lipbnn.settings import limits
from lipbnn.settings.architectures import CONVOLUTIONS, layer_sizes, smallest_side
from lipbnn.settings.attack import ONE_CHAIN, Attack
from lipbnn.settings.base import suggest
from lipbnn.settings.bounds import too_large_to_certify
from lipbnn.settings.component import Component, plugin_parts
from lipbnn.settings.data import DataSettings, Source
from lipbnn.settings.inference import InferenceSettings
from lipbnn.settings.metrics import OwnMetric
from lipbnn.settings.model import OPTIONS, PriorSettings
from lipbnn.settings.run import short_name
from lipbnn.settings.study import ExperimentSettings
from lipbnn.study.reading.places import Place, Where
from lipbnn.study.reading.plugin_source import option_names
from lipbnn.study.reading.validation import validate

C = TypeVar("C", bound=Component)


def check_sizes(data: DataSettings, extent: Extent, dataset: str, where: Where) -> None:
    held_out = data.validation_size
    if held_out >= extent.train:
        raise where("data", "validation_size").error(
            f"should be below {extent.train}, the number of training images in {dataset}, not {held_out}."
        )
    most = {
        "train_size": (extent.train - held_out, "training images left" if held_out else "training images"),
        "test_size": (held_out or extent.test, "validation images" if held_out else "test images"),
    }
    for key, (limit, images) in most.items():
        if (size := getattr(data, key) or 0) > limit:
            raise where("data", key).error(
                f"should be at most {limit}, the number of {images} in {dataset}, not {size}. Leave it out for all."
            )


def check_other_data(other: Source, size: Extent, own: Source, own_size: Extent, place: Place) -> None:
    if other.digest == own.digest:
        raise place.error(f"{other.name} is the experiment's own data set. Name another.")
    if other.reading.features or own.reading.features:
        raise place.error("takes images only: each table of features is scaled by its own range, so none compare.")
    if size.shape != own_size.shape:
        theirs, ours = ("×".join(map(str, extent.shape)) for extent in (size, own_size))
        raise place.error(f"the images of {other.name} are {theirs}, but the model takes those of {own.name}: {ours}.")


def check_features(settings: ExperimentSettings, dataset: str, where: Where) -> None:
    """Neighbouring columns of a table have nothing to do with each other."""
    table = f"but {dataset} is a table of features."
    if settings.training.augment:
        raise where("training", "augment").error(f"shifts and mirrors images, {table} Set it to false.")
    if settings.model.name in CONVOLUTIONS:
        raise where("model").error(f"{settings.model.name} has convolutions, {table} Use an MLP, such as mlp-small.")


def check_shift(settings: ExperimentSettings, source: Source, extent: Extent, where: Where) -> None:
    if settings.shift and any(settings.shift.rotation) and (source.reading.features or min(extent.shape[1:]) == 1):
        what = "is a table of features" if source.reading.features else "has inputs of one row or column"
        raise where("shift", "rotation").error(
            f"{source.name} {what}, which cannot be rotated. Ask for noise alone: `shift: {{noise: [0.1, 0.3]}}`."
        )


def check_model(settings: ExperimentSettings, extent: Extent, dataset: str, where: Where) -> None:
    model = settings.model
    for key in ("input_mean", "input_std"):
        if len(getattr(model, key)) not in (0, 1, channels := extent.shape[0]):
            raise where("model", key).error(f"should have one value, or one per channel. {dataset} has {channels}.")
    if plugin_parts(model.name):
        for key in sorted(model.model_fields_set & {"widths", "activation"}):
            raise where("model", key).error("only applies to built-in models. Pass it to yours under `options:`.")
        return
    if len(model.widths) > limits.HIDDEN_LAYERS:
        raise where("model", "widths").error(f"lists more layers than the limit of {limits.HIDDEN_LAYERS:,}.")
    weights = sum(layer.inputs * layer.outputs for layer in layer_sizes(model.name, model.widths, extent.shape, 2))
    if weights > limits.WEIGHTS:
        raise where("model", "widths").error(
            f"{model.name} would have {weights:,} weights on {dataset}, and the limit is {limits.WEIGHTS:,}. "
            "Choose narrower layers."
        )
    if min(extent.shape[1:]) < (side := smallest_side(model.name)):
        raise where("model").error(
            f"{model.name} needs images of at least {side}×{side} pixels, but those of {dataset} have "
            f"{extent.shape[1]}×{extent.shape[2]}. Use an MLP."
        )
    count = len(CONVOLUTIONS.get(model.name, ())) + len(model.widths) + 1
    timed = settings.timing.penalties if settings.timing else ()
    for keys, penalty in [(("penalty", "layers"), settings.penalty), *((("timing", "penalties"), p) for p in timed)]:
        if beyond := [layer for layer in penalty.layers or () if abs(layer) > count]:
            raise where(*keys).error(
                f"{model.name} has {count} layers, so a layer is 1 to {count} or -1 to -{count}, not {beyond[0]}."
            )
    if settings.certificate:  # The classes are not known yet, and two are the fewest.
        layers = layer_sizes(model.name, model.widths, extent.shape, 2)
        shapes = [(layer.outputs * layer.positions, layer.inputs) for layer in layers]
        if refusal := too_large_to_certify(model.name, shapes, settings.certificate.samples):
            raise where("certificate").error(refusal)


def with_checked_options(part: C, where: Where, *keys: str | int) -> C:
    """A component with its options checked. A built-in default is left out, so it names no new run."""
    section = part.method.options if isinstance(part, InferenceSettings) else OPTIONS.get(part.name)
    if not part.options and section is None:
        return part
    if plugin := plugin_parts(part.name):
        given = 1 if isinstance(part, PriorSettings | InferenceSettings) else 3 if isinstance(part, OwnMetric) else 2
        known = option_names(Path(plugin[0]), plugin[1], given)
        for key in part.options:
            if known is not None and key not in known:
                advice = suggest(key, known) if known else "Add it to the signature."
                raise where(*keys, "options", key).error(f"{part.name} has no such parameter. {advice}")
        return part
    if section is None:
        raise where(*keys, "options").error(f"{part.name} takes no options. Remove them.")
    options = {where(*keys, "options", key).word(key): value for key, value in part.options.items()}
    checked = validate(section, options, where(*keys, "options"))
    return part.model_copy(update={"options": checked.model_dump(mode="json", exclude_defaults=True)})


def check_attacks(
    attacks: Iterable[tuple[int, Attack]], inference: InferenceSettings, extent: Extent, where: Where
) -> None:
    """`attacks` come with the numbers of their entries. Their rows in `metrics.csv` must differ in some column."""
    first: dict[object, int] = {}
    for entry, attack in attacks:
        if attack.options and not plugin_parts(attack.method):
            raise where("attacks", entry, "options").error(f"{attack.method} takes no options. Remove them.")
        name = short_name(attack.method)
        if name == "strongest":
            raise where("attacks", entry).error("'strongest' names the best of all attacks. Rename your function.")
        if attack.knows == "posterior" and (inference.draws or 1) > 1 and inference.chains == 1:
            raise where("attacks", entry, "knows").error(f"`posterior` {ONE_CHAIN}")
        for epsilon in attack.epsilon:
            if attack.norm == 2 and epsilon > (most := sqrt(prod(extent.shape))):
                raise where("attacks", entry, "epsilon").error(
                    f"should be at most {most:.4g}, the L2 distance from a black image to a white one, as images lie "
                    "in [0, 1]."
                )
            if attack.norm == "inf" and epsilon > 1:
                raise where("attacks", entry, "epsilon").error(
                    f"should be at most 1, as images lie in [0, 1]. For grey levels, write {epsilon:g}/255."
                )
            row = (name, attack.gradient, attack.steps, attack.for_pool(inference.draws).threat(epsilon))
            if row in first:
                raise where("attacks", entry).error(
                    f"{name} at epsilon {epsilon:g} is also in entry {first[row] + 1}, and metrics.csv could not tell "
                    "the two apart. Let them differ in steps, norm, knows, clip, gradient or prediction, or make "
                    "the setting that differs an axis, such as `attacks.step_size`."
                )
            first[row] = entry
