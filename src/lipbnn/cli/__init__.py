"""The `lipbnn` command."""

from lipbnn.cli.commands import main

__all__ = ["main"]
