"""Figures of single test images: what the attacks made of them, and how uncertain each prediction is."""

import base64
import textwrap
from itertools import product
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lipbnn.report import labels, threats
from lipbnn.report.figures.axis import RED, level, wrap
from lipbnn.report.figures.panels import Drawing, Panel, grid, heading, legend, width
from lipbnn.report.figures.sweep import Sweep, spaced
from lipbnn.results.provenance import counted

Example = dict[str, Any]
_MOST_ATTACKS, _MOST_SHEETS, _MOST_ROWS = 6, 16, 20
_SHEET = 3.5
"""Inches for the images of one run."""
_LETTERS = 8
"""How many fit under an image."""
_PARTS = ("aleatoric_uncertainty", "epistemic_uncertainty")


def _chosen(sweep: Sweep) -> dict[str, list[Example]]:
    """By title: every method, at both ends of the main axis if that is a number, and the first of everything else."""
    cells: dict[tuple[str, ...], list[Example]] = {}
    for example in sweep.examples:
        cells.setdefault(tuple(level(example["coordinates"][axis.setting]) for axis in sweep.axes), []).append(example)
    first, values = next(iter(cells)), list(sweep.main.names)

    def runs(ends: list[str]) -> dict[str, list[Example]]:
        wanted = [
            a.names if a in sweep.methods else ends if a is sweep.main else [v]
            for a, v in zip(sweep.axes, first, strict=True)
        ]
        found: dict[str, tuple[str, list[Example]]] = {}
        for cell in filter(cells.__contains__, product(*wanted)):  # Penalties share their run at λ = 0.
            title = ", ".join(map(labels.coordinate_label, [axis.setting for axis in sweep.axes], cell))
            found.setdefault(cells[cell][0]["run"], (title, cells[cell]))
        return dict(found.values())

    both = runs([values[0], values[-1]])
    return both if len(both) <= 6 else runs(values[-1:]) or both


def examples(sweep: Sweep) -> Drawing | None:
    if not sweep.examples or not (chosen := _chosen(sweep)):
        return None
    sheets = list(chosen.items())[:_MOST_SHEETS]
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
    for part, (title, own) in zip(figure.subfigures(lines, columns, squeeze=False).flat, sheets, strict=False):
        plot = part.add_axes((0.28, 0, 0.71, 1 - 0.4 / height))
        plot.set_title(wrap(title, 42))
        _sheet(plot, own[:attacks], pitch, sweep)
    return Drawing(
        figure,
        "Adversarial examples",
        "The first seed, at each attack's largest radius. Under each image stands the predicted class, in bold "
        "with a cross where it is wrong. See whether a person would still read the image correctly. Pixels that "
        "an unclipped attack moves out of range are shown clipped.",
        f"The first {len(sheets)} of {len(chosen)} methods are shown." * (len(sheets) < len(chosen)),
        f"Only the first {attacks} attacks are shown." * any(len(own) > attacks for _, own in sheets),
        key and f"Long names of classes are given by number: {key}.",
    )


def _class_label(index: int, name: str) -> str:
    """The whole name if it fits into two lines, since a part of it may be another class's too."""
    lines = textwrap.wrap(name, _LETTERS, break_on_hyphens=False)
    return "\n".join(lines) if len(lines) <= 2 else f"#{index}"


def _sheet(plot: Axes, attacked: list[Example], pitch: float, sweep: Sweep) -> None:
    """One row of images for the clean ones, and one per attack. Rows are `pitch` times an image's height apart."""
    first = attacked[0]
    rows = [("Clean", _decode(first, "clean"), first["clean_prediction"], first["label"])]
    for example in attacked:
        name = wrap(f"{labels.attack_label(example['attack'])}\n{sweep.threat(example)}", 20)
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


def histograms(sweep: Sweep) -> Drawing | None:
    """Aleatoric and epistemic uncertainty, clean and under attack (Zhang et al., Figure 4)."""
    if not set(_PARTS) <= set(sweep.per_image):
        return None
    rows = sweep.per_image.dropna(subset=list(_PARTS))
    if rows.empty:
        return None
    bins = {part: np.linspace(0, max(rows[part].max(), 1e-6), 31) for part in _PARTS}
    panels = [
        # Rounding can leave a difference of entropies just below zero.
        Panel(heading(name, condition), "", own.assign(value=own[part].clip(lower=0), **{"~part": part}))
        for name, group in sweep.groups(rows, after=1)
        for condition, own in _conditions(sweep, group)
        for part in _PARTS
    ]

    def draw(plot: Axes, panel: Panel) -> None:
        part = panel.rows["~part"].iloc[0]
        sns.histplot(
            panel.rows.reset_index(drop=True),
            x="value",
            hue=sweep.main.column,
            palette=dict(sweep.main.colours),
            bins=bins[part].tolist(),
            stat="percent",
            common_norm=False,
            element="step",
            alpha=0.15,
            legend=False,
            ax=plot,
        )
        plot.set(xlabel=labels.metric(part).heading, ylabel="Share of images (%)")

    figure = grid(panels, len(_PARTS), draw, height=1.8)
    legend(figure, sweep.main, lines=False, markers=False)
    return Drawing(
        figure,
        "Uncertainty of the predictions",
        "Mass further left means more confident predictions. That is a virtue only where they are right, so read "
        f"it beside accuracy and calibration. The images of {counted(rows['seed'].nunique(), 'seed')} are pooled.",
    )


def _conditions(sweep: Sweep, rows: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """The clean images, then each attack at its middle radius."""
    conditions = [("Clean images", rows[rows["attack"].isna()])]
    for (attack, *_), own in rows.groupby(["attack", *threats.TAGS], sort=False):
        own = own[own["epsilon"] == spaced(own["epsilon"], 1)[0]]
        conditions.append((labels.attack_label(str(attack), sweep.threat(own.iloc[0].to_dict())), own))
    return [(name, own) for name, own in conditions if len(own)]
