"""Sharing a machine's GPUs among its jobs. Each card has a number of places, and a job holds one as a locked file.

The system frees a lock when its holder ends in any way, so a killed job leaves no place taken.
"""

import fcntl
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path
from time import sleep

from lipbnn.workflow.locks import WORKING, is_held

LOCKS = WORKING / "gpus"
POLL_SECONDS = 0.2


def sharing(places: int | None, alone: bool = False) -> Callable[[Sequence[int]], AbstractContextManager[int]] | None:
    return partial(place_on_card, places=places, alone=alone) if places else None


@contextmanager
def place_on_card(cards: Sequence[int], places: int, alone: bool = False, folder: Path = LOCKS) -> Iterator[int]:
    """Wait for a place on the emptiest of `cards`, and yield that card. With `alone`, take all of its places."""
    folder.mkdir(parents=True, exist_ok=True)
    files = {card: [folder / f"{card}-{place}" for place in range(places)] for card in cards}
    with ExitStack() as held:
        # One job chooses at a time. Those behind it wait, so one that wants a whole card is not passed over for ever.
        with _locked(folder / "queue"):
            while True:
                free = {card: [file for file in files[card] if not is_held(file)] for card in cards}
                card = max(cards, key=lambda card: len(free[card]))
                if len(free[card]) >= (wanted := places if alone else 1):
                    break
                sleep(POLL_SECONDS)
            for file in free[card][:wanted]:
                held.enter_context(_locked(file))
        yield card


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
