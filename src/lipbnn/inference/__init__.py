"""Fitting a posterior to data: one module or folder per method."""
