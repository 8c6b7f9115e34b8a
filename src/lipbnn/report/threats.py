"""The threat model of a number, in words. Labels name what differs between rows, and the caption says the rest."""

from collections.abc import Iterable, Mapping
from typing import Any

from lipbnn.report import labels

TAGS = ("norm", "knows", "clip")
Rows = Iterable[Mapping[str, Any]]

_SHARED: dict[str, dict[Any, str]] = {
    "norm": {"inf": "ε is a radius in L∞.", "2": "ε is a radius in L₂."},
    "knows": {
        "samples": "The attacker knows the very weight draws that score the result.",
        "posterior": "The attacker knows the posterior, but not the weight draws that score the result.",
    },
    "clip": {True: "Attacks are clipped to [0, 1].", False: "Attacks are not clipped to [0, 1]."},
}
_MIXED = {
    "norm": "A radius in L∞ and one in L₂ are not comparable.",
    "knows": "With draws known, the attacker has the very weight draws that score the result; with draws unknown, only "
    "others from the same posterior. The two are not comparable.",
    "clip": "A clipped attack keeps images in [0, 1] and an unclipped one does not, so the two are not comparable.",
}


def _values(rows: Rows) -> dict[str, set[Any]]:
    rows = list(rows)
    return {tag: {row.get(tag) for row in rows} & _SHARED[tag].keys() for tag in TAGS}


def mixed(rows: Rows) -> list[str]:
    """The tags in which the rows' threat models differ."""
    return [tag for tag, values in _values(rows).items() if len(values) > 1]


def label(row: Mapping[str, Any], tags: Iterable[str] = TAGS) -> str:
    """`L₂, draws known, clipped`, or as much of it as `tags` ask for and the row has."""
    return ", ".join(labels.value_label(tag, row[tag]) for tag in tags if row.get(tag) in _SHARED[tag])


def sentences(rows: Rows) -> str:
    found = _values(rows).items()
    return " ".join(_MIXED[tag] if len(values) > 1 else _SHARED[tag][values.pop()] for tag, values in found if values)
