"""The wrong training results that releases have corrected. No other change to lipbnn trains a stored run again.

To declare one, add a row and never remove it. A run records the rows that concern it when it is trained, and so is
known to be free of them.
"""

from collections.abc import Callable
from dataclasses import dataclass

from lipbnn.settings.component import plugin_parts
from lipbnn.settings.run import RunSettings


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


# The first release also learned frozen parameters. Only the built module shows that, so `model.stored.load` says it.
CORRECTIONS = (
    Correction(
        "in-place",
        "trained on spoilt images if a module changes its input in place, as `images -= 0.5` does",
        _reuses_a_batch,
        certain=False,
    ),
)


def corrections_for(run: RunSettings) -> list[Correction]:
    return [correction for correction in CORRECTIONS if correction.concerns(run)]
