"""From labels as people write them to class indices and class names."""

import math
import unicodedata
from contextlib import suppress

import numpy as np

from lipbnn.data.extent import spell
from lipbnn.errors import LipbnnError


def check_label_shape(shape: tuple[int, ...], images: int, name: str) -> None:
    if shape not in ((images,), (images, 1), (1, images)):
        advice = " For one-hot labels, save their argmax." if shape[:1] == (images,) else ""
        raise LipbnnError(
            f"there are {images} images, but {name} has the shape {spell(shape)}. Give one label per image.{advice}"
        )


def encode(parts: list[np.ndarray], listed: np.ndarray | None) -> tuple[list[np.ndarray], tuple[str, ...]]:
    """Each part's labels as indices into the classes: those `listed`, or else the labels in ascending order."""
    distinct = [np.unique(labels.ravel(), return_inverse=True) for labels in parts]
    names = [[_name(label) for label in labels.tolist()] for labels, _ in distinct]
    found = sorted({name for part in names for name in part}, key=_order)
    _check(found, trained=set(names[0]))
    classes = found if listed is None else [_name(name) for name in listed.ravel().tolist()]
    index = {name: position for position, name in enumerate(_labels_of(classes, found))}
    indices = [
        np.array([index[name] for name in part], np.int64)[inverse]
        for part, (_, inverse) in zip(names, distinct, strict=True)
    ]
    return indices, tuple(classes)


def _name(label: object) -> str:
    """One spelling for each label: 3, 3.0 and ' 3' are the same class."""
    if isinstance(label, float) and not label.is_integer():
        kind = "is missing (NaN)" if math.isnan(label) else f"is {label:g}, which is no class"
        raise LipbnnError(f"a label {kind}. Labels should be whole numbers or names.")
    if isinstance(label, float):
        return str(int(label))
    text = label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)
    if not text.strip():
        raise LipbnnError("a label is empty. Give each image its class.")
    # macOS spells an accent in a folder's name as two characters.
    return unicodedata.normalize("NFC", text.strip())


def _order(name: str) -> tuple[float, str, str]:
    with suppress(ValueError):
        return int(name), "", name
    return math.inf, name.casefold(), name


def _check(found: list[str], trained: set[str]) -> None:
    if len(found) < 2:
        raise LipbnnError(f"every image has the label '{found[0]}'. A classifier needs two classes or more.")
    if unseen := [name for name in found if name not in trained]:
        raise LipbnnError(f"the class '{unseen[0]}' has test images but no training image. Check its spelling.")
    spellings: dict[str, str] = {}
    for name in found:
        # Single letters are exempt: in a data set of handwriting, 'a' and 'A' are two classes.
        plain = unicodedata.normalize("NFKC", name).casefold().rstrip(".,;")
        if len(name) > 1 and (other := spellings.setdefault(plain, name)) != name:
            raise LipbnnError(f"the labels '{other}' and '{name}' look like one class. Spell each class one way.")


def _labels_of(classes: list[str], found: list[str]) -> list[str]:
    """The label that stands for each class: its name, or its position counted from 0 or from 1."""
    counted = [[str(position + start) for position in range(len(classes))] for start in (0, 1)]
    for labels in (classes, *counted):
        if set(found) <= set(labels):
            return labels
    raise LipbnnError(
        f"`classes` has {len(classes)} names, which do not fit the labels '{found[0]}' to '{found[-1]}'. "
        "List one name per class, or leave `classes` out."
    )
