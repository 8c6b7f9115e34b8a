"""The wrong training results that releases have corrected. No other change to lipbnn trains a stored run again.

To declare one, add a row and never remove it. A run records the rows that concern it when it is trained, and so is
known to be free of them.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from lipbnn.settings.component import Component, plugin_parts
from lipbnn.settings.run import RunSettings
from lipbnn.workflow.fingerprints import plugin_files, source_of


@dataclass(frozen=True)
class Correction:
    name: str
    fault: str
    """What went wrong, as the end of a sentence that starts with "Earlier code"."""
    concerns: Callable[[RunSettings], bool]
    certain: bool = False
    """Whether every run that it concerns is wrong. If not, they are kept, and a note asks the user to decide."""


def _reuses_a_batch(run: RunSettings) -> bool:
    return bool(plugin_parts(run.model.name) and (run.training.samples > 1 or run.training.adversarial_epsilon))


def _has_own_module(run: RunSettings) -> bool:
    return bool(plugin_parts(run.model.name))


def _imports_neighbours(run: RunSettings) -> bool:
    return any(len(files) > 1 for files in _plugins(run.model, run.prior, run.penalty))


def _may_draw_globally(run: RunSettings) -> bool:
    modules = (file for files in _plugins(run.model, run.prior, run.penalty, run.inference) for file in files)
    return any(file.is_file() and re.search(rb"random|numpy|scipy|sklearn", source_of(file)) for file in modules)


def _may_draw_under_dropout(run: RunSettings) -> bool:
    modules = (file for files in _plugins(run.penalty) for file in files)
    return run.inference.name == "dropout" and any(file.is_file() and b"draw" in source_of(file) for file in modules)


def _plugins(*components: Component) -> list[list[Path]]:
    return [plugin_files(Path(parts[0])) for part in components if (parts := plugin_parts(part.name))]


# The first release also learned frozen parameters. Only the built module shows that, so `model.stored.load` says it.
CORRECTIONS = (
    Correction(
        "in-place",
        "trained on spoilt images if a module changes its input in place, as `images -= 0.5` does",
        _reuses_a_batch,
    ),
    Correction(
        "hooks",
        "skipped the hooks of a `Sequential` and of the linear layers and activations at its end, and penalised the "
        "parts of a weight under `weight_norm`, `spectral_norm` or pruning as if each were a layer",
        _has_own_module,
    ),
    Correction(
        "imports",
        "could run an old or wrong version of a module that a plug-in imports: it missed edits inside packages, and "
        "gave plug-ins in two folders the same `utils.py`",
        _imports_neighbours,
    ),
    Correction(
        "as-given",
        "dropped a checkpoint's `_extra_state`, and switched off a module's noise if it acts only in training mode",
        lambda run: run.inference.name == "trained" and _has_own_module(run),
    ),
    Correction(
        "batch-norm",
        "kept noise in the bias before a batch norm, which training cannot see and which costs clean accuracy",
        lambda run: run.inference.name == "vi" and (run.model.name in ("lenet-bn", "vgg16") or _has_own_module(run)),
    ),
    Correction(
        "spectral-norm",
        "divided every draw of a weight under torch's `spectral_norm` by the norm of another draw",
        lambda run: run.inference.name != "trained" and _has_own_module(run),
    ),
    Correction(
        "numpy-seed",
        "gave a plug-in draws from NumPy's and Python's global generators that did not follow the seed",
        _may_draw_globally,
    ),
    Correction(
        "dropout-draw",
        "left out the masks of `inference: dropout` if a penalty called `sampler.draw`",
        _may_draw_under_dropout,
    ),
    Correction(
        "tied-local",
        "drew a weight or bias that two linear layers share once for each of them under `sampling: local`",
        lambda run: run.inference.name == "vi" and run.training.sampling == "local" and _has_own_module(run),
    ),
)


def corrections_for(run: RunSettings) -> list[Correction]:
    return [correction for correction in CORRECTIONS if correction.concerns(run)]
