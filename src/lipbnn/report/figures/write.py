"""Which figures a study gets, and how they are stored."""

import io
import logging
from collections.abc import Callable, Hashable, Iterator
from itertools import product
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from lipbnn.files import write_bytes, write_json
from lipbnn.report import captions, exhibits, labels
from lipbnn.report.figures import curves, images, measures, presets
from lipbnn.report.figures.axis import RED
from lipbnn.report.figures.panels import Drawing, styled
from lipbnn.report.measurements import APART, VERSUS, worded
from lipbnn.report.selection import Selection, read_selection
from lipbnn.results.reading import read_within

DPI = 150
_MOST_NAMED = 5
KINDS: dict[str, Callable[[Selection], Drawing | None]] = {
    "overview": presets.overview,
    "constant": presets.constant,
    "tradeoff": presets.tradeoff,
    "strongest": presets.strongest,
    "epsilon": presets.epsilon,
    "draws": presets.draws,
    "rivals": presets.rivals,
    "prior-samples": presets.prior_samples,
    "bracket": presets.bracket,
    "certificate": presets.certificate,
    "predictive": curves.predictive,
    "shift": curves.shift,
    "roc": curves.roc,
    "margin": presets.margin,
    "histograms": images.histograms,
    "norms": presets.norms,
    "training": presets.training,
    "examples": images.examples,
}
OF_A_SECTION = {"measures": measures.measures, "frontier": presets.frontier}
_ONE_PER_SECTION = ("training", "examples")


def write_figures(folder: Path) -> None:
    """Write `figures/NAME.pdf`, `figures/NAME.png` and their index, from the result files in `folder`."""
    results, target, items = read_within(folder), folder / "figures", []
    with styled(results.study["figures"]):
        for item, drawing in drawings(read_selection(results)):
            items.append(finished(item, drawing))
            write_bytes(target / f"{item['name']}.png", png(drawing.figure))
            write_bytes(target / f"{item['name']}.pdf", _pdf(drawing.figure))
    write_json(target / "index.json", {"items": items})


def drawings(found: Selection) -> Iterator[tuple[exhibits.Item, Drawing]]:
    """Every figure that has data. Experiments share runs, so one is left out if an earlier one has all its numbers."""
    study, names = found.experiment.results.study, set[str]()
    shown: dict[str, list[frozenset[Hashable]]] = {kind: [] for kind in KINDS}
    for section in found.split(lambda one: one.experiment.section):
        for kind, joint in OF_A_SECTION.items():
            if drawing := joint(section):
                yield _item(kind, section, drawing, names), drawing
        done: set[str] = set()
        for measured, (kind, preset) in product(section.by("experiment"), KINDS.items()):
            if kind not in done and (drawing := preset(measured)):
                done |= {kind} & {*_ONE_PER_SECTION}
                facts = drawing.found.facts
                if exhibits.is_main(study, measured.experiment.name, kind) or not any(facts <= f for f in shown[kind]):
                    shown[kind].append(facts)
                    yield _item(kind, measured, drawing, names), drawing
    if (main := exhibits.main_name(study)) and main not in names:
        logging.getLogger(__name__).warning("figures.main is %s, but the results give no such figure.", main)


def _item(kind: str, of: Selection, drawing: Drawing, taken: set[str]) -> exhibits.Item:
    first = of.experiment
    subject = labels.lead(first.title) if len(of.experiments) == 1 and first.title != first.section else ""
    return {
        "name": exhibits.new_name(first.name, kind, taken),
        "kind": kind,
        "section": first.section,
        "experiments": [experiment.name for experiment in of.experiments],
        "title": labels.sentences(subject, drawing.title),
    }


def finished(item: exhibits.Item, drawing: Drawing) -> exhibits.Item:
    """Draw the figure, and return its whole entry in the index."""
    figure = drawing.figure
    found = Selection([*drawing.found, *(one[VERSUS] for one in drawing.found if one[VERSUS])])
    conditions = captions.conditions(found, found.axes)  # The end of the caption, which a page may fold away.
    caption = labels.sentences(*_notes(drawing, item["kind"], found), conditions)
    item = item | {"caption": caption, "inches": figure.get_size_inches().round(2).tolist(), "conditions": conditions}
    if not found.experiment.results.trial:
        return item
    # Across the picture itself, since a file is passed on without its caption.
    look: dict[str, Any] = {"size": 4 * figure.get_figwidth(), "color": RED, "alpha": 0.35, "weight": "bold"}
    figure.text(0.5, 0.5, "Trial, not a result", ha="center", va="center", rotation=10, zorder=9, **look)
    return item | {"title": f"{item['title']} (trial)", "caption": f"{labels.TRIAL} {caption}"}


def _notes(drawing: Drawing, kind: str, found: Selection) -> Iterator[str]:
    yield worded(drawing.notes, found)
    if kind not in ("histograms", "examples") and not found[0][VERSUS] and any(len(one.values) > 1 for one in found):
        yield "Means over seeds, with their range."
    if any("symlog" in (plot.get_xscale(), plot.get_yscale()) for plot in drawing.figure.axes):
        yield "A logarithmic scale of measured values is linear next to 0."
    doubtful = [one.labelled(one.experiment.axes) or one["experiment"] for one in found if one.unconverged]
    yield _some("The sampler did not converge for at least one seed, so these support no verdict", doubtful)
    gaps = [f"{labels.joined(o.name, o.labelled([*o.experiment.axes, *APART]))} ({o.gap})" for o in found if o.gap]
    yield _some("Left out, because a mean needs every seed", gaps)


def _some(lead: str, points: list[str]) -> str:
    points = list(dict.fromkeys(points))
    more = f"; and {len(points) - _MOST_NAMED} more, which the tables show" * (len(points) > _MOST_NAMED)
    return f"{lead}: {'; '.join(points[:_MOST_NAMED])}{more}." if points else ""


def png(figure: Figure) -> bytes:
    figure.savefig(file := io.BytesIO(), format="png", dpi=DPI, metadata={"Software": None})
    figure.set_layout_engine(None)  # Finding the layout is most of the cost, and once is enough.
    return file.getvalue()


def _pdf(figure: Figure) -> bytes:
    figure.savefig(file := io.BytesIO(), format="pdf", metadata={"CreationDate": None})
    return file.getvalue()
