"""The wrong training results that releases have corrected. No other change to lipbnn trains a stored run again.

To declare one, add a row and never remove it. A run records the rows that concern it when it is trained, and so is
known to be free of them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from lipbnn.settings.component import plugin_parts
from lipbnn.settings.run import RunSettings
from lipbnn.workflow.fingerprints import plugin_files


@dataclass(frozen=True)
class Correction:
    name: str
    fault: str
    """What went wrong, as the end of a sentence that starts with "Earlier code"."""
    concerns: Callable[[RunSettings], bool]
    certain: bool
    """Whether every run that it concerns is wrong. If not, they are kept, and a note asks the user to decide."""


def _reuses_a_batch(run: RunSettings) -> bool:
    return bool(plugin_parts(run.model.name) and (run.training.samples > 1 or run.training.adversarial_epsilon))


def _has_own_module(run: RunSettings) -> bool:
    return bool(plugin_parts(run.model.name))


def _imports_neighbours(run: RunSettings) -> bool:
    named = (plugin_parts(part.name) for part in (run.model, run.prior, run.penalty))
    return any(len(plugin_files(Path(parts[0]))) > 1 for parts in named if parts)


# The first release also learned frozen parameters. Only the built module shows that, so `model.stored.load` says it.
CORRECTIONS = (
    Correction(
        "in-place",
        "trained on spoilt images if a module changes its input in place, as `images -= 0.5` does",
        _reuses_a_batch,
        certain=False,
    ),
    Correction(
        "hooks",
        "skipped the hooks of a `Sequential` and of the linear layers and activations at its end, and penalised the "
        "parts of a weight under `weight_norm`, `spectral_norm` or pruning as if each were a layer",
        _has_own_module,
        certain=False,
    ),
    Correction(
        "imports",
        "could run an old or wrong version of a module that a plug-in imports: it missed edits inside packages, and "
        "gave plug-ins in two folders the same `utils.py`",
        _imports_neighbours,
        certain=False,
    ),
    Correction(
        "as-given",
        "dropped a checkpoint's `_extra_state`, and switched off a module's noise if it acts only in training mode",
        lambda run: run.inference.name == "trained" and _has_own_module(run),
        certain=False,
    ),
)


def corrections_for(run: RunSettings) -> list[Correction]:
    return [correction for correction in CORRECTIONS if correction.concerns(run)]
