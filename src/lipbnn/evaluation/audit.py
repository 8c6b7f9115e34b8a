"""`lipbnn.audit`: the evaluation that a study gives its runs, in one call on any model."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from pydantic import ValidationError
from torch import Tensor, nn
from tqdm import tqdm

from lipbnn import columns
from lipbnn.attacks.adaptive import adaptive, phase_names
from lipbnn.errors import LipbnnError
from lipbnn.evaluation.attack import add_attack, add_clean, add_masking
from lipbnn.evaluation.foreign import as_posterior, device_of
from lipbnn.evaluation.lipschitz import add_jacobian
from lipbnn.evaluation.record import Record, Subject
from lipbnn.evaluation.threats import Contest, contests
from lipbnn.model.device import as_in_a_job
from lipbnn.model.posterior import Posterior
from lipbnn.model.seeding import seeded_globally
from lipbnn.model.stored import TrainedModel
from lipbnn.origin import taking_notes
from lipbnn.settings.attack import AttackSettings, PredictionSettings
from lipbnn.settings.base import spell_radius
from lipbnn.settings.data import Source
from lipbnn.settings.evaluation import MASKING_IMAGES
from lipbnn.settings.run import RunSettings

log = logging.getLogger(__name__)

ONE_NETWORK = {"steps": 100, "restarts": 5, "queries": 5000}
"""The budget for a single deterministic network, whose gradients cost a fraction of a posterior's."""


def audit(
    model: nn.Module | Sequence[nn.Module] | TrainedModel,
    images: Tensor | np.ndarray,
    labels: Tensor | np.ndarray | Sequence[int],
    epsilon: float | str | Sequence[float | str] | Tensor | np.ndarray = 0.1,
    norm: str | float = "inf",
    *,
    knows: str | None = None,
    samples: int = 100,
    seed: int = 0,
    progress: bool = True,
) -> pd.DataFrame:
    """Accuracy and calibration, clean and under the adaptive attack; the Jacobian's norm; and the masking checks.

    Args:
        model: A module that returns logits, and may draw its own noise in each call; a list of modules, whose
            probabilities are averaged; or what `lipbnn.load` returns. A copy is audited, with the noise of the mode
            that it is in, on the model's CUDA device or else on the CPU. Batch norm uses its running statistics.
        images: Floats in [0, 1], one image per row, in the shape that the model takes.
        labels: Each image's class, counted from 0.
        epsilon: One radius or several, such as `0.1` or `"8/255"`. Attacked images stay in [0, 1].
        norm: `"inf"` or `2`.
        knows: `"samples"` if the attacker has the very draws that score the result, `"posterior"` if only others.
            By default `"samples"` for a finite set of networks, and `"posterior"` otherwise.
        samples: The most draws behind a prediction.
        seed: Decides every random draw. The caller's random state is left as it was.
        progress: Whether to show a progress bar.

    Returns:
        One row per number, with the columns of `metrics.csv`. Warnings are logged, and kept in `.attrs["notes"]`.
    """
    try:
        given: dict[str, Any] = {"method": "adaptive", "epsilon": _plain(epsilon), "norm": norm, "knows": knows or ()}
        (attack,) = AttackSettings(**given).resolve(PredictionSettings(samples=_plain(samples)))
        run = RunSettings(source=Source(name="audit", digest=""), seed=_plain(seed))
    except ValidationError as error:
        fault = error.errors()[0]
        problem = fault["msg"].removeprefix("Input ").removeprefix("Value error, ")
        raise LipbnnError(f"{fault['loc'][0]} {problem.partition(', unable')[0]}, not {fault['input']!r}.") from None
    with taking_notes() as notes, _logged_to_terminal(), as_in_a_job(), torch.inference_mode(False), torch.no_grad():
        x, y, shape = _checked_data(images, labels)
        if (largest := max(attack.epsilon)) > (most := 1 if attack.norm == "inf" else x[0].numel() ** 0.5):
            raise LipbnnError(
                f"epsilon should be at most {most:.4g}, as images lie in [0, 1]. "
                f"For grey levels, write {largest:g}/255."
            )
        device = device_of([model.posterior.network] if isinstance(model, TrainedModel) else _modules(model), x.device)
        x, y = x.to(device), y.to(device)
        with seeded_globally(run.seed, "audit", device=device):
            posterior = _posterior(model, x, y, shape, fixed_draws=knows == "samples")
            attack = attack.model_copy(update=ONE_NETWORK if posterior.size == 1 else {})
            (contest,) = contests(Subject(run, posterior, x[:0], y[:0], x, y), [attack])
            record = _measure(contest, posterior.count(attack.prediction.samples), progress)
    place = {"experiment": "audit", "model": type(model).__name__, "seed": run.seed}
    rows = [place | row for row in record.metrics]
    frame = pd.DataFrame(rows, columns=["experiment", *columns.COORDINATES, *columns.METRICS])
    frame.attrs["notes"] = notes
    return frame


def _measure(contest: Contest, samples: int, progress: bool) -> Record:
    record, subject, attack = Record(), contest.subject, contest.attack
    stages = 1 + len(attack.epsilon) * (len(phase_names(attack)) + 1)
    layout = "{desc} {bar} {n}/{total} [{elapsed}]"
    with tqdm(desc="clean images", total=stages, disable=not progress, miniters=0, bar_format=layout) as bar:

        def begin(epsilon: float, stage: str, images: int) -> None:
            bar.set_description_str(f"ε = {spell_radius(epsilon)}, {stage} on {images} images", refresh=False)
            bar.update()

        def tick(*_: Any) -> None:
            bar.update(0)

        subject.posterior.network.register_forward_hook(tick)  # Of a copy. It keeps the clock running.
        test = add_clean(record, subject, PredictionSettings(samples=samples))
        if test.agreement(test.labels) < 1.5 / max(3, subject.posterior.network.classes):
            log.warning(
                "The model is right about as often as a guess. Does it expect normalised images, or other labels?"
            )
        add_jacobian(record, subject, samples)
        clean = test if contest.scorer is subject.posterior else contest.score(subject.x_test)
        for epsilon in attack.epsilon:
            target = contest.attacker, subject.x_test, subject.y_test, epsilon, attack
            found = adaptive(*target, subject.generator("attack", contest.name, epsilon), partial(begin, epsilon))
            add_attack(record, contest, epsilon, clean, found)
            begin(epsilon, "masking checks", min(MASKING_IMAGES, len(found)))
            if epsilon:
                add_masking(record, contest, epsilon)
        bar.set_description_str("done")
        bar.update(stages - bar.n)
    for row in record.metrics:
        if row["metric"] == "masking_flagged" and row["value"]:
            log.warning(
                "The check %s flags masked gradients at ε = %s, so the accuracy under attack may be too high.",
                row["variant"],
                spell_radius(row["epsilon"]),
            )
    return record


@contextmanager
def _logged_to_terminal() -> Iterator[None]:
    """Python prints a warning by itself only if no handler takes it, and `taking_notes` is one."""
    logger = logging.getLogger("lipbnn")
    handler = logging.NullHandler() if logging.getLogger().hasHandlers() else logging.StreamHandler()
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


def _plain(value: Any) -> Any:
    """Python's own numbers and lists, from arrays and tensors. A float32 0.1 is taken for 0.1."""
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    if not hasattr(value, "tolist"):
        return value
    array = np.asarray(value.detach().cpu() if isinstance(value, Tensor) else value)
    return (array.astype(str).astype(float) if array.dtype.kind == "f" else array).tolist()


def _modules(model: Any) -> list[nn.Module]:
    is_list = isinstance(model, list | tuple) or type(model) is nn.ModuleList
    modules = list(model) if is_list else [model]
    if not modules or not all(isinstance(module, nn.Module) for module in modules):
        found = next((type(one).__name__ for one in modules if not isinstance(one, nn.Module)), "an empty list")
        raise LipbnnError(f"model should be a torch module, a list of them, or what lipbnn.load returns, not {found}.")
    return modules


def _posterior(model: Any, images: Tensor, labels: Tensor, shape: Sequence[int], fixed_draws: bool) -> Posterior:
    posterior: Posterior
    if isinstance(model, TrainedModel):
        posterior = deepcopy(model.posterior).to(images.device)
        if images.shape[1:] != posterior.network.shape:
            raise LipbnnError(f"The model takes images {list(posterior.network.shape)}, not {list(shape)}.")
    else:
        posterior = as_posterior(_modules(model), images, shape, fixed_draws)
    if (largest := int(labels.max())) >= (classes := posterior.network.classes):
        raise LipbnnError(f"labels go up to {largest}, but the model has {classes} classes, which count from 0.")
    return posterior


def _checked_data(images: Any, labels: Any) -> tuple[Tensor, Tensor, Sequence[int]]:
    """Copies, with the images as N×C×H×W, and the shape in which each image was given."""
    x, y = _as_tensor(images, "images"), _as_tensor(labels, "labels")
    if x.dim() < 2 or not x.numel():
        raise LipbnnError(f"images should be a batch with one image or more, such as N×C×H×W, not {list(x.shape)}.")
    if not x.is_floating_point():
        raise LipbnnError(f"images should be floats in [0, 1], not {x.dtype}. Divide 8-bit images by 255.")
    if not ((x >= 0) & (x <= 1)).all():
        raise LipbnnError(
            f"images should lie in [0, 1], but range from {x.min():.4g} to {x.max():.4g}. Pass them unnormalised, "
            "and make the normalisation the model's first layer: ε is measured on that scale."
        )
    if y.shape != x.shape[:1]:
        raise LipbnnError(
            f"labels should have one class for each of the {len(x)} images, not the shape {list(y.shape)}."
        )
    if (y != y.long()).any() or y.min() < 0:
        raise LipbnnError("labels should be whole numbers that count the classes from 0.")
    shape = x.shape[1:]
    return x.float().reshape(len(x), -1, *(1, *shape)[-2:]), y.long(), shape


def _as_tensor(values: Any, name: str) -> Tensor:
    try:
        return values.detach().clone() if isinstance(values, Tensor) else torch.from_numpy(np.array(values))
    except (TypeError, ValueError) as error:
        raise LipbnnError(f"{name} should be a tensor or an array of numbers, not {type(values).__name__}.") from error
