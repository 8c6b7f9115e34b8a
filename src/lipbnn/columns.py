"""The files of a study's folder and their columns. Planning imports this, so it needs no pandas."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pandas import DataFrame

FILES = (
    "metrics.csv",
    "history.csv",
    "per_image.csv",
    "outcomes.npz",
    "claims.csv",
    "claim_cells.csv",
    "reference.csv",
    "examples.json",
    "study.json",
    "provenance.json",
)

COORDINATES = ("dataset", "model", "prior_variance", "sebr_lambda", "seed", "inference")
"""Those that every study has."""
THREAT = ("knows", "norm")
"""The first release lacked these tags, so a user's axis may have one's name. See `as_written`."""
TAGS = ("clip", "gradient", "steps", "average", "samples", "images", "variant", *THREAT)
METRICS = ("attack", "epsilon", "metric", "value", "run", *TAGS)
"""The columns of `metrics.csv` that follow the experiment and the coordinates."""
NO_AXES = ("experiment", *METRICS)
"""With the coordinates, the columns that every `metrics.csv` has."""
MEASUREMENT = ("attack", "epsilon", "metric", *TAGS)
"""The columns that say what a value measures."""
HISTORY = ("run", "epoch", "loss", "nll", "kl", "penalty_term", "accuracy")
PER_IMAGE = ("run", "evaluation", "attack", "epsilon", "clip", "image", "label", "prediction", *THREAT)

_THREAT_TEXT = (*THREAT, *(f"attack_{tag}" for tag in THREAT))
TEXT = ("experiment", "run", "evaluation", "attack", "metric", "gradient", "average", "variant", *_THREAT_TEXT)
CLAIM_TEXT = (*TEXT, "claim", "protocol", "verdict", "words", "source", "note", "rule", "measure", "cell", "problem")


def coordinates(metrics: "DataFrame") -> list[str]:
    """The columns of `metrics.csv` that say which cell of an experiment's grid a row belongs to."""
    return [column for column in metrics.columns if column not in NO_AXES]


def as_written(names: Iterable[str]) -> dict[str, str]:
    """The columns among `names` that users know by another name: in files, and from `lipbnn.read_results`.

    Within lipbnn, an axis of labels called `norm` is `grid.norm`. Outside it keeps its name, and the tag gives way.
    """
    present = set(names)
    taken = [tag for tag in THREAT if f"grid.{tag}" in present]
    return {f"grid.{tag}": tag for tag in taken} | {tag: f"attack_{tag}" for tag in taken}


def axis_column(axis: str, taken: Iterable[str]) -> str:
    """An axis's column in a file whose own columns are `taken`. Users name their axes freely."""
    return f"{axis}_axis" if axis in taken else axis
