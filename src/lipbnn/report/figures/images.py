"""Figures of single test images: what the attacks made of them, and how uncertain each prediction is."""

import base64
import textwrap
from dataclasses import replace
from math import ceil
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lipbnn.report import labels
from lipbnn.report.figures.axis import RED, axis_of, is_numeric, leading_axes, wrap
from lipbnn.report.figures.panels import Drawing, grid, legend, width
from lipbnn.report.measurements import THREAT, Measurement, worded
from lipbnn.report.selection import Selection, grouped, records

Example = dict[str, Any]
_MOST_ATTACKS, _MOST_SHEETS, _MOST_ROWS = 6, 16, 20
_SHEET = 3.5
"""Inches for the images of one run."""
_LETTERS = 8
"""How many fit under an image."""
_PARTS = ("aleatoric_uncertainty", "epistemic_uncertainty")


def _chosen(measured: Selection) -> list[tuple[Measurement, list[Example]]]:
    """Every method, at both ends of the main axis if that is a number, and the first of everything else."""
    experiment = measured.experiment
    own = grouped((e for e in experiment.results.examples if e["experiment"] == experiment.name), lambda e: e["run"])
    cells, axes = measured.cells.keep(lambda one: one.noun == "image"), leading_axes(measured)
    for axis in axes if cells else ():
        values = list(axis_of(cells, axis).names)
        if is_numeric(values) or axis == "dataset":
            ends = axis == axes[0] and axis != "dataset"
            cells = Selection(one for one in cells if one[axis] in ([values[0], values[-1]] if ends else values[:1]))
    # Penalties share their run at λ = 0.
    first = {run: one for one in reversed(cells) for run in one.runs.values() if run in own}
    return [(one, own[run]) for run, one in reversed(first.items())]


def examples(measured: Selection) -> Drawing | None:
    if not (chosen := _chosen(measured)):
        return None
    sheets = chosen[:_MOST_SHEETS]
    columns = min(len(sheets), max(round(width() / _SHEET), 1))
    lines = ceil(len(sheets) / columns)
    attacks = min(max(len(own) for _, own in sheets), _MOST_ATTACKS, max(_MOST_ROWS // lines - 1, 1))
    shown = [example for _, own in sheets for example in own[:attacks]]
    predicted = {(k, e["classes"][k]) for e in shown for k in (*e["clean_prediction"], *e["prediction"])}
    key = "; ".join(f"#{k} is {name}" for k, name in sorted(predicted) if _class_label(k, name) == f"#{k}")
    pitch = 1.5 if any("\n" in _class_label(*one) for one in predicted) else 1.3
    inches = width(columns)
    height = 0.4 + 0.54 * (attacks + 1) * (pitch / 1.3) * inches / columns / _SHEET
    figure = Figure((inches, lines * height))
    for part, (cell, own) in zip(figure.subfigures(lines, columns, squeeze=False).flat, sheets, strict=False):
        plot = part.add_axes((0.28, 0, 0.71, 1 - 0.4 / height))
        plot.set_title(wrap(cell.labelled(measured.axes), 42))
        _sheet(plot, own[:attacks], pitch)
    notes = labels.sentences(
        "The first seed, at each attack's largest radius. Under each image stands the predicted class, in bold "
        "with a cross where it is wrong. See whether a person would still read the image correctly.",
        "Pixels that an unclipped attack moves out of range are shown clipped." * any(not e["clip"] for e in shown),
        f"The first {len(sheets)} of {len(chosen)} methods are shown." * (len(sheets) < len(chosen)),
        f"Only the first {attacks} attacks are shown." * any(len(own) > attacks for _, own in sheets),
        key and f"Long names of classes are given by number: {key}.",
    )
    return Drawing(lambda: figure, "Adversarial examples", notes, Selection(_first_seed(cell) for cell, _ in sheets))


def _first_seed(cell: Measurement) -> Measurement:
    return replace(cell, values=dict(list(cell.values.items())[:1])).but(samples=None, images=None)


def _class_label(index: int, name: str) -> str:
    """The whole name if it fits into two lines, since a part of it may be another class's too."""
    lines = textwrap.wrap(name, _LETTERS, break_on_hyphens=False)
    return "\n".join(lines) if len(lines) <= 2 else f"#{index}"


def _sheet(plot: Axes, attacked: list[Example], pitch: float) -> None:
    """One row of images for the clean ones, and one per attack. Rows are `pitch` times an image's height apart."""
    first = attacked[0]
    rows = [("Clean", _decode(first, "clean"), first["clean_prediction"], first["label"])]
    for example in attacked:
        threat = (labels.coordinate_label(tag, example[tag]) for tag in ("epsilon", *THREAT) if tag in example)
        name = wrap(f"{labels.value_label('attack', example['attack'])}\n{labels.joined(*threat)}", 20)
        rows.append((name, _decode(example, "adversarial"), example["prediction"], example["label"]))
    for y, (_, images, predictions, truths) in enumerate(rows):
        for x, (image, predicted, truth) in enumerate(zip(images, predictions, truths, strict=True)):
            box = (x + 0.04, x + 0.96, pitch * y + 0.92, pitch * y)
            plot.imshow(image, cmap="gray", vmin=0, vmax=255, extent=box, interpolation="none")
            wrong: dict[str, Any] = {"color": RED, "weight": "bold"} if predicted != truth else {}
            text = _class_label(predicted, first["classes"][predicted]) + ("✗" if wrong else "")
            plot.text(x + 0.5, pitch * y + 0.97, text, ha="center", va="top", size=5.5, **wrong)
    plot.set(xlim=(0, len(first["label"])), ylim=(pitch * len(rows), 0), xticks=[], frame_on=False, anchor="N")
    plot.set_yticks([pitch * y + 0.46 for y in range(len(rows))], [row[0] for row in rows], size=6)
    plot.tick_params(length=0)
    plot.grid(False)


def _decode(example: Example, key: str) -> np.ndarray:
    """N×H×W×3 for colour images. Any other number of channels is averaged into grey."""
    images = np.frombuffer(base64.b64decode(example[key]), np.uint8).reshape(-1, *example["shape"][-3:])
    return images.transpose(0, 2, 3, 1) if images.shape[1] == 3 else images.mean(axis=1)


def histograms(measured: Selection) -> Drawing | None:
    """Aleatoric and epistemic uncertainty, clean and at each attack's middle radius (Zhang et al., Figure 4)."""
    rows = measured.experiment.results.per_image
    if not set(_PARTS) <= set(rows):
        return None
    rows = rows[rows["experiment"] == measured.experiment.name].dropna(subset=list(_PARTS))
    tags = ["attack", *THREAT, "epsilon"]
    stored = grouped(records(rows[["run", *tags, *_PARTS]]), lambda row: tuple(row[key] for key in ("run", *tags)))

    def scores(one: Measurement) -> list[dict[str, Any]]:
        return [row for run in one.runs.values() for row in stored.get((run, *one.at(tags)), [])]

    if not (found := measured.of("clean_accuracy", "adversarial_accuracy").keep(scores).middle()):
        return None
    hue = axis_of(found, leading_axes(measured)[0])
    apart = found.missing_axes([hue.key])
    named = [tag for tag in tags if tag not in THREAT or found.varies(tag)]
    panels = [(own, part) for own in found.by(*apart, *tags) for part in _PARTS]
    titles = [labels.joined(own[0].labelled(apart), own[0].labelled(named) or "No attack") for own, _ in panels]
    figure, plots = grid(titles, len(_PARTS), height=1.8)
    for plot, (own, part) in zip(plots, panels, strict=False):
        bins = np.linspace(0, max(rows[part].max(), 1e-6), 31)
        for one in own:
            # Rounding can leave a difference of entropies just below zero.
            counts = np.histogram([max(row[part], 0) for row in scores(one)], bins)[0]
            for fill, alpha in ((True, 0.15), (False, 1)):
                plot.stairs(100 * counts / counts.sum(), bins, fill=fill, alpha=alpha, color=hue.colours[one[hue.key]])
        plot.set(xlabel=labels.metric(part).heading, ylabel=worded("Share of images (%)", found))
    legend(figure, hue, lines=False, markers=False)
    notes = (
        "Mass further left means more confident predictions. That is a virtue only where they are right, so read "
        "it beside accuracy and calibration. The seeds are pooled."
    )
    return Drawing(lambda: figure, "Uncertainty of the predictions", notes, found)
