"""The figures of a study. Each follows the axes that vary, and exists only where there is data for it."""

from lipbnn.report.figures.write import write_figures

__all__ = ["write_figures"]
