"""Variational training, with or without a penalty."""

from lipbnn.inference.vi.loop import fit

__all__ = ["fit"]
