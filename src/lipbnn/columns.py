"""The files of a study's folder and their columns. Planning imports this, so it needs no pandas."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pandas import DataFrame

FILES = (
    "metrics.csv",
    "history.csv",
    "per_image.csv",
    "claims.csv",
    "claim_cells.csv",
    "reference.csv",
    "examples.json",
    "study.json",
    "provenance.json",
)

TAGS = ("clip", "gradient", "steps", "average", "samples", "images", "variant")
METRICS = ("attack", "epsilon", "metric", "value", "run", *TAGS)
"""The columns of `metrics.csv` that follow the experiment and the coordinates."""
MEASUREMENT = ("attack", "epsilon", "metric", *TAGS)
"""The columns that say what a value measures."""
HISTORY = ("run", "epoch", "loss", "nll", "kl", "penalty_term", "accuracy")
PER_IMAGE = ("run", "evaluation", "attack", "epsilon", "clip", "image", "label", "prediction")

TEXT = ("experiment", "run", "evaluation", "attack", "metric", "gradient", "average", "variant")
CLAIM_TEXT = (*TEXT, "claim", "protocol", "verdict", "words", "source", "note", "rule", "measure", "cell", "problem")


def coordinates(metrics: "DataFrame") -> list[str]:
    """The columns of `metrics.csv` that say which cell of an experiment's grid a row belongs to."""
    return [column for column in metrics.columns if column not in ("experiment", *METRICS)]


def axis_column(axis: str, taken: Iterable[str]) -> str:
    """An axis's column in a file whose own columns are `taken`. Users name their axes freely."""
    return f"{axis}_axis" if axis in taken else axis
