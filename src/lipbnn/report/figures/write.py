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
from lipbnn.report.figures.plot import VERSUS
from lipbnn.report.measurements import APART, Experiment, Measurements, grouped, read_experiments
from lipbnn.results.reading import read_within

DPI = 150
_MOST_NAMED = 5
KINDS: dict[str, Callable[[Experiment], Drawing | None]] = {
    "overview": presets.overview,
    "constant": presets.constant,
    "tradeoff": presets.tradeoff,
    "strongest": presets.strongest_attack,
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
        for item, drawing in drawings(read_experiments(results)):
            items.append(finished(item, drawing))
            write_bytes(target / f"{item['name']}.png", png(drawing.figure))
            write_bytes(target / f"{item['name']}.pdf", _pdf(drawing.figure))
    write_json(target / "index.json", {"items": items})


def drawings(experiments: list[Experiment]) -> Iterator[tuple[exhibits.Item, Drawing]]:
    """Every figure that has data. Experiments share runs, so one is left out if an earlier one has all its numbers."""
    main, names = exhibits.main_name(experiments[0].results.study), set[str]()
    shown: dict[str, list[set[Hashable]]] = {kind: [] for kind in KINDS}
    for members in grouped(experiments, lambda experiment: experiment.section).values():
        for kind, joint in OF_A_SECTION.items():
            if drawing := joint(members):
                yield _item(kind, members, drawing, names), drawing
        done: set[str] = set()
        for experiment, (kind, preset) in product(members, KINDS.items()):
            if kind not in done and (drawing := preset(experiment)):
                facts = {fact for one in drawing.found for fact in one.facts}
                done |= {kind} & {*_ONE_PER_SECTION}
                is_main = main == exhibits.new_name(experiment.name, kind, set())
                if is_main or not any(facts <= earlier for earlier in shown[kind]):
                    shown[kind].append(facts)
                    yield _item(kind, [experiment], drawing, names), drawing
    if main and main not in names:
        logging.getLogger(__name__).warning("figures.main is %s, but the results give no such figure.", main)


def _item(kind: str, of: list[Experiment], drawing: Drawing, taken: set[str]) -> exhibits.Item:
    subject = labels.lead(of[0].title) if len(of) == 1 and of[0].title != of[0].section else ""
    return {
        "name": exhibits.new_name(of[0].name, kind, taken),
        "kind": kind,
        "section": of[0].section,
        "experiments": [experiment.name for experiment in of],
        "title": labels.joined(subject, drawing.title, by=" "),
    }


def finished(item: exhibits.Item, drawing: Drawing) -> exhibits.Item:
    """Draw the figure, and return its whole entry in the index."""
    figure = drawing.figure
    item = item | {"caption": caption(drawing, item["kind"]), "inches": figure.get_size_inches().round(2).tolist()}
    item["conditions"] = _conditions(drawing)
    if not drawing.found[0].experiment.results.trial:
        return item
    # Across the picture itself, since a file is passed on without its caption.
    look: dict[str, Any] = {"size": 4 * figure.get_figwidth(), "color": RED, "alpha": 0.35, "weight": "bold"}
    figure.text(0.5, 0.5, "Trial, not a result", ha="center", va="center", rotation=10, zorder=9, **look)
    return item | {"title": f"{item['title']} (trial)", "caption": f"{labels.TRIAL} {item['caption']}"}


def _measured(drawing: Drawing) -> Measurements:
    return [*drawing.found, *(one[VERSUS] for one in drawing.found if one[VERSUS])]


def _conditions(drawing: Drawing) -> str:
    """The end of its caption, which a page may fold away."""
    found = _measured(drawing)
    return captions.conditions(found, {axis for one in found for axis in one.experiment.axes})


def caption(drawing: Drawing, kind: str) -> str:
    found = _measured(drawing)
    ranged = kind not in ("histograms", "examples") and not found[0][VERSUS] and any(len(o.values) > 1 for o in found)
    doubtful = [one.labelled(one.experiment.axes) or one["experiment"] for one in found if one.unconverged]
    gaps = [
        f"{labels.joined(one.name, one.labelled([*one.experiment.axes, *APART]))} ({one.gap})"
        for one in found
        if one.gap
    ]
    return labels.joined(
        drawing.notes,
        "Means over seeds, with their range." * ranged,
        "A logarithmic scale of measured values is linear next to 0."
        * any("symlog" in (plot.get_xscale(), plot.get_yscale()) for plot in drawing.figure.axes),
        _some("The sampler did not converge for at least one seed, so these support no verdict", doubtful),
        _some("Left out, because a mean needs every seed", gaps),
        _conditions(drawing),
        by=" ",
    )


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
