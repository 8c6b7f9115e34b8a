"""Snakemake finds a logger by the name of its package."""

from lipbnn.workflow.logger import LogHandler

__all__ = ["LogHandler"]
