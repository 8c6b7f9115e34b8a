"""From labels as people write them to class indices and class names."""

import math
import unicodedata
from collections import Counter
from contextlib import suppress
from functools import lru_cache
from itertools import chain

import numpy as np

from lipbnn.data.extent import spell
from lipbnn.errors import LipbnnError
from lipbnn.settings.data import Reading

MANY = 20
"""More distinct numbers than this may be the values of a quantity."""
ONLY_CLASSES = "lipbnn classifies only, and does no regression."


def check_label_shape(shape: tuple[int, ...], images: int, name: str) -> None:
    if shape not in ((images,), (images, 1), (1, images)):
        advice = " For one-hot labels, save their argmax." if shape[:1] == (images,) else ""
        raise LipbnnError(
            f"there are {images} images, but {name} has the shape {spell(shape)}. Give one label per image.{advice}"
        )


def encode(
    parts: list[np.ndarray], listed: np.ndarray | None, reading: Reading
) -> tuple[list[np.ndarray], tuple[str, ...]]:
    """Each part's labels as indices into the classes: those `listed`, or else the labels in ascending order."""
    named = [[_name(label) for label in labels.ravel().tolist()] for labels in parts]
    counts = Counter(chain(*named))
    found = sorted(counts, key=_order)
    if listed is None and not reading.many_classes:
        _check_no_quantity(found, counts, bool(reading.features))
    _check(found, trained=set(named[0]))
    classes = found if listed is None else [_name(name) for name in listed.ravel().tolist()]
    index = {name: position for position, name in enumerate(_labels_of(classes, found))}
    return [np.array([index[name] for name in names], np.int64) for names in named], tuple(classes)


@lru_cache(maxsize=4096, typed=True)
def _name(label: object) -> str:
    """One spelling for each label: 3, 3.0 and ' 3' are the same class."""
    if isinstance(label, float) and not label.is_integer():
        kind = "is missing (NaN)" if math.isnan(label) else f"is {label:g}, which is no class"
        raise LipbnnError(f"a label {kind}. {ONLY_CLASSES} Give labels that are whole numbers or names.")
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


def _check_no_quantity(found: list[str], counts: Counter[str], is_table: bool) -> None:
    """Classes have several examples each. Many numbered ones mostly count up from 0 or 1, and are of like sizes."""
    many_numbers = len(found) > MANY and all(_order(name)[0] != math.inf for name in found)
    gaps, fewest, most = found not in _counted(len(found)), min(counts.values()), max(counts.values())
    uneven = (gaps or most > 2 * fewest) if is_table else (gaps and fewest == 1)
    thin = len(found) >= MANY / 2 and counts.total() < 2 * len(found)
    if thin or (many_numbers and uneven):
        raise LipbnnError(
            f"the {counts.total():,} examples have {len(found):,} different labels, from '{found[0]}' to "
            f"'{found[-1]}', which look like a quantity or an identifier. {ONLY_CLASSES} Group the values into "
            "classes, or choose other labels. If each is a class, set `many_classes: true` under `data`."
        )


def _counted(classes: int) -> list[list[str]]:
    return [[str(position + start) for position in range(classes)] for start in (0, 1)]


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
    fitting = [labels for labels in (classes, *_counted(len(classes))) if set(found) <= set(labels)]
    if len({tuple(map(labels.index, found)) for labels in fitting}) > 1:
        raise LipbnnError(
            f"the labels '{found[0]}' to '{found[-1]}' fit the {len(classes)} names in `classes` in more than one way. "
            "List only the classes that occur, in ascending order of their labels, or leave `classes` out."
        )
    if fitting:
        return fitting[0]
    raise LipbnnError(
        f"`classes` has {len(classes)} names, which do not fit the labels '{found[0]}' to '{found[-1]}'. "
        "List one name per class, or leave `classes` out."
    )
