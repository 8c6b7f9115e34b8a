"""How far a fit has come: its history, and the checkpoint from which it goes on after a kill."""

import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

from lipbnn.errors import LipbnnError
from lipbnn.model.tensors import read_tensors, write_tensors
from lipbnn.origin import read_fingerprint
from lipbnn.settings.data import Source
from lipbnn.settings.run import RunSettings

State = Mapping[str, Tensor]


class Progress:
    """`owner` says whose checkpoint it is: the run's name and settings, its data's hash, and its code's fingerprint.

    A run that earlier code began counts as that code's. Without a `checkpoint`, only the history is kept.
    """

    def __init__(
        self,
        checkpoint: Path | None = None,
        interval: float = 60,
        owner: dict[str, Any] | None = None,
        notes: list[str] | None = None,
    ) -> None:
        self.checkpoint, self.interval, self.owner = checkpoint, interval, owner or {}
        self.notes = [] if notes is None else notes
        self.history: list[dict[str, float]] = []
        self._started = self._saved = time.monotonic()

    @property
    def finished(self) -> int:
        """The last epoch that was recorded."""
        return int(self.history[-1]["epoch"]) if self.history else 0

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def resume(self, fits: Callable[[State], bool] = lambda state: True) -> State:
        """The state of the last checkpoint, whose history is taken up. Empty if there is none of use."""
        if not (self.checkpoint and self.checkpoint.exists()):
            return {}
        try:
            state, earlier = read_tensors(self.checkpoint)
        except LipbnnError:
            print(f"{self.checkpoint} cannot be read, so training starts again.", file=sys.stderr)
            return {}
        if _task(self.owner | earlier["owner"]) != _task(self.owner):
            print(f"{self.checkpoint} comes from other plug-ins, data or settings, so training starts again.")
            return {}
        if not fits(state):
            print(f"{self.checkpoint} does not fit this version of the training code, so training starts again.")
            return {}
        self.owner, self.history = earlier["owner"], earlier["history"]
        self._started -= earlier["seconds"]
        self.notes += [note for note in earlier.get("notes", []) if note not in self.notes]
        print(f"Resuming after epoch {self.finished}.")
        return {name: tensor.clone() for name, tensor in state.items()}  # Unaligned, they would round differently.

    def record(self, row: dict[str, float], state: State | None = None) -> None:
        """Add a row, which has an `epoch`, to the history. If a checkpoint is due, `state` is saved."""
        self.history.append(row)
        print(" ".join(f"{name} {value:.5g}" for name, value in row.items()), flush=True)
        if state and self.checkpoint and time.monotonic() - self._saved >= self.interval:
            progress = {"owner": self.owner, "history": self.history, "seconds": self.seconds, "notes": self.notes}
            write_tensors(self.checkpoint, dict(state), progress)
            self._saved = time.monotonic()


def _task(owner: dict[str, Any]) -> list[Any]:
    """All that a checkpoint must share with the job that resumes it, which lipbnn's own code is not."""
    fingerprint = read_fingerprint(owner["code"])
    settings = RunSettings(source=Source(name="", digest=""), **owner["settings"]).model_dump()
    return [owner["run"], owner["data"], settings, fingerprint.get("plugins")]
