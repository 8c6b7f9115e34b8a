"""Test images beside what the attacks made of them."""

import base64
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lipbnn.report import labels
from lipbnn.report.figures.axis import RED, level, wrap
from lipbnn.report.figures.panels import WIDTH, Drawing
from lipbnn.report.figures.sweep import Sweep, threat_label

Example = dict[str, Any]
_MOST_ATTACKS = 6


def examples(sweep: Sweep) -> Drawing | None:
    """The runs at both ends of the main axis, with the other axes at their first values."""
    cells: dict[tuple[str, ...], list[Example]] = {}
    for example in sweep.examples:
        cells.setdefault(tuple(level(example["coordinates"][axis.setting]) for axis in sweep.axes), []).append(example)
    if not cells:
        return None
    others = next(iter(cells))[1:]
    line = [cell for value in sweep.main.names if (cell := (value, *others)) in cells]
    ends = list(dict.fromkeys([line[0], line[-1]]))
    count = 1 + min(max(len(cells[cell]) for cell in ends), _MOST_ATTACKS)
    figure = Figure((WIDTH if len(ends) > 1 else WIDTH / 2, 0.4 + 0.54 * count))
    for part, cell in zip(figure.subfigures(1, len(ends), squeeze=False).flat, ends, strict=True):
        names = [labels.coordinate_label(axis.setting, value) for axis, value in zip(sweep.axes, cell, strict=True)]
        plot = part.add_axes((0.28, 0, 0.71, 1 - 0.4 / figure.get_figheight()))
        plot.set_title(wrap(", ".join(names), 42))
        _sheet(plot, cells[cell][:_MOST_ATTACKS])
    return Drawing(
        figure,
        "Adversarial examples",
        [
            "The first seed, at each attack's largest radius. Under each image stands the predicted class, in bold "
            "with a cross where it is wrong. See whether a person would still read the image correctly. Pixels that "
            "an unclipped attack moves out of range are shown clipped."
        ],
    )


def _sheet(plot: Axes, attacked: list[Example]) -> None:
    """One row of images for the clean ones, and one per attack."""
    first = attacked[0]
    rows = [("Clean", _decode(first, "clean"), first["clean_prediction"], first["label"])]
    for example in attacked:
        name = (
            f"{wrap(labels.attack_label(example['attack']), 20)}\n{threat_label(example['epsilon'], example['clip'])}"
        )
        rows.append((name, _decode(example, "adversarial"), example["prediction"], example["label"]))
    for y, (_, images, predictions, truths) in enumerate(rows):
        for x, (image, predicted, truth) in enumerate(zip(images, predictions, truths, strict=True)):
            box = (x + 0.04, x + 0.96, 1.3 * y + 0.92, 1.3 * y)
            plot.imshow(image, cmap="gray", vmin=0, vmax=255, extent=box, interpolation="none")
            wrong: dict[str, Any] = {"color": RED, "weight": "bold"} if predicted != truth else {}
            text = str(first["classes"][predicted])[:7] + ("✗" if wrong else "")
            plot.text(x + 0.5, 1.3 * y + 0.97, text, ha="center", va="top", size=5.5, **wrong)
    plot.set(xlim=(0, len(first["label"])), ylim=(1.3 * len(rows), 0), xticks=[], frame_on=False, anchor="N")
    plot.set_yticks([1.3 * y + 0.46 for y in range(len(rows))], [row[0] for row in rows], size=6)
    plot.tick_params(length=0)
    plot.grid(False)


def _decode(example: Example, key: str) -> np.ndarray:
    """N×H×W×3 for colour images. Any other number of channels is averaged into grey."""
    images = np.frombuffer(base64.b64decode(example[key]), np.uint8).reshape(-1, *example["shape"][-3:])
    return images.transpose(0, 2, 3, 1) if images.shape[1] == 3 else images.mean(axis=1)
