"""Variational training, with or without a penalty."""
