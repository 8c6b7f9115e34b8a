"""The wrong training results that releases have corrected. No other change to lipbnn trains a stored run again.

To declare one, add a row and never remove it. A run records the rows that could concern it when it is trained, and so
is known to be free of them.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from lipbnn.settings.component import plugin_parts
from lipbnn.settings.run import RunSettings


@dataclass(frozen=True)
class Correction:
    name: str
    fault: str
    """What went wrong, as the end of a sentence that starts with "Earlier code"."""
    concerns: Callable[[RunSettings], bool]
    shows: Callable[[Collection[str]], bool] | None = None
    """Whether a run that it concerns is wrong, by the names of its stored tensors.

    None if its files cannot tell. Such a run is kept, since most are right, and a note asks the user to decide.
    """


def _has_own_module(run: RunSettings) -> bool:
    return plugin_parts(run.model.name) is not None


CORRECTIONS = (
    Correction(
        "parametrized",
        "left layers with a parametrization out of the penalty",
        lambda run: _has_own_module(run) and run.sebr_lambda > 0,
        lambda tensors: any(".parametrizations." in name for name in tensors),
    ),
    Correction(
        "modules",
        "trained a module's frozen parameters like any others, and let a module overwrite its input",
        _has_own_module,
    ),
)


def corrections_for(run: RunSettings) -> list[Correction]:
    return [correction for correction in CORRECTIONS if correction.concerns(run)]
