"""Certificates: bounds on a fixed predictor's margin and robustness radius."""
