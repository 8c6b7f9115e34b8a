"""How large a study and its data may be. No real study comes near, and past these the refusal is quick.

docs/reference/limits.md lists them.
"""

PIXEL_VALUES = 10**9
"""Images × channels × height × width. Every job holds its images in memory."""
GRID_POINTS = 10_000
"""In one study, over all its experiments."""
WEIGHTS = 10**9
"""Of a built-in model."""
HIDDEN_LAYERS = 1_000
EXTENSIONS = 100
"""Experiments in one chain of `extends`."""
YAML_VALUES = 200_000
"""In one file, with its aliases spelled out."""
YAML_DEPTH = 50
DIGITS = 100
"""Of any whole number in a study file or the config."""

WHOLE_NUMBER = 10**9
"""For the settings that `BY_NAME` does not cover."""
BY_NAME = {
    "seed": 10**40,  # NumPy suggests seeds of 128 bits.
    **dict.fromkeys(("epochs", "samples", "draws", "steps", "queries", "iterations"), 10**6),
    "widths": 10**5,
    **dict.fromkeys(("restarts", "threads", "gpus"), 10**4),
}
"""By the last word of a setting's name, so that `samples` also covers `gradient_samples`."""


def largest(setting: str) -> int:
    return BY_NAME.get(setting.rpartition("_")[2], WHOLE_NUMBER)
