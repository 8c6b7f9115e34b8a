"""What a job stores beside its numbers: the fingerprint that it was made under, and the warnings that it gave."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager


def spell_fingerprint(**parts: str) -> str:
    """As one argument of a command: `code=4f53cda1 plugins=9b1d07aa`."""
    return " ".join(f"{name}={value}" for name, value in parts.items() if value)


def read_fingerprint(text: str) -> dict[str, str]:
    return {name: value for name, _, value in (part.partition("=") for part in text.split())}


class _Notes(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.texts: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if (text := record.getMessage()) not in self.texts:
            self.texts.append(text)


@contextmanager
def taking_notes() -> Iterator[list[str]]:
    """Yield a list that gathers the warnings which lipbnn logs during the block, each once."""
    logger, notes = logging.getLogger("lipbnn"), _Notes()
    logger.addHandler(notes)
    try:
        yield notes.texts
    finally:
        logger.removeHandler(notes)
