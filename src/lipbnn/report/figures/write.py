"""Which figures a study gets, and how they are stored."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from lipbnn.files import write_bytes, write_json
from lipbnn.report import labels, threats
from lipbnn.report.figures import attacks, constants, history, images, overview
from lipbnn.report.figures.axis import RED
from lipbnn.report.figures.effects import claims
from lipbnn.report.figures.frontier import frontier
from lipbnn.report.figures.panels import FIXED, STYLE, Drawing
from lipbnn.report.figures.sweep import Sweep, read_sweeps
from lipbnn.results.reading import Results, read_within
from lipbnn.settings.run import slug

DPI = 170
_MOST_NAMED = 5
KINDS: dict[str, Callable[[Sweep], Drawing | None]] = {
    "overview": overview.overview,
    "constant": constants.constant,
    "tradeoff": constants.tradeoff,
    "heatmap": overview.heatmap,
    "strongest": attacks.strongest,
    "epsilon": attacks.epsilon,
    "draws": attacks.draws,
    "rivals": attacks.rivals,
    "prior-samples": constants.prior_samples,
    "bracket": constants.bracket,
    "certificate": attacks.certificate,
    "margin": constants.margin,
    "histograms": images.histograms,
    "norms": history.norms,
    "training": history.training,
    "examples": images.examples,
}
_PLOTTED = {
    "overview": overview.METRICS,
    "constant": ("prior_lipschitz_l2", "posterior_lipschitz_l2"),
    "tradeoff": overview.METRICS,
    "heatmap": overview.METRICS,
    "bracket": ("bracket_lower",),
    "margin": ("logit_margin", "posterior_lipschitz_linf", "radius_lower"),
}
"""A figure of these kinds is left out if an earlier one has all its numbers of these metrics."""


def write_figures(folder: Path) -> None:
    """Write `figures/NAME.pdf`, `figures/NAME.png` and their index, from the result files in `folder`."""
    target = folder / "figures"
    items: dict[str, dict[str, Any]] = {}
    results = read_within(folder)
    with styled(results.study.get("figures", {})):
        for kind, sweep, drawing in drawings(results):
            name = f"{slug(sweep.name).lower()}-{kind}" if sweep else kind
            while name in items:
                name += "-2"
            _save(drawing.figure, target, name)
            prefix = f"{labels.lead(sweep.title)} " if sweep and sweep.title != sweep.section else ""
            items[name] = {
                "name": name,
                "kind": kind,
                "section": sweep.section if sweep else "",
                "experiments": [sweep.name] if sweep else [],
                "title": prefix + drawing.title,
                "caption": caption(drawing, sweep),
                "inches": [round(float(side), 2) for side in drawing.figure.get_size_inches()],
            }
    for file in [*target.glob("*.png"), *target.glob("*.pdf")]:
        if file.stem not in items:
            file.unlink()
    write_json(target / "index.json", {"items": list(items.values())})


@contextmanager
def styled(settings: dict[str, Any]) -> Iterator[None]:
    """The default style comes first, so that a user's matplotlibrc changes nothing."""
    size = {"figure.figsize": (settings["width"], 1)} if settings.get("width") else {}
    with matplotlib.style.context(["default", STYLE, *settings.get("style", []), FIXED | size]):
        # A paper's font may lack ε or ₂. These then come from the font that matplotlib brings.
        matplotlib.rcParams["font.family"] = [*matplotlib.rcParams["font.family"], "DejaVu Sans"]
        yield


def drawings(results: Results) -> Iterator[tuple[str, Sweep | None, Drawing]]:
    """Every figure that has data, with its kind and its experiment."""
    if not results.trial and (drawing := claims(results)):
        yield "claims", None, drawing
    drawn: dict[str, list[Sweep]] = {kind: [] for kind in KINDS}
    sweeps = read_sweeps(results)
    for section in dict.fromkeys(sweep.section for sweep in sweeps):
        first = next(replace(one, title=section, left_out=[], attackers=[]) for one in sweeps if one.section == section)
        members = [replace(one, left_out=first.left_out, attackers=first.attackers) for one in sweeps]
        if drawing := frontier([one for one in members if one.section == section]):
            yield "frontier", first, _stamped(drawing) if results.trial else drawing
    for sweep in sweeps:
        for kind, draw in KINDS.items():
            if not _repeats(kind, sweep, drawn[kind]) and (
                drawing := draw(own := replace(sweep, left_out=[], attackers=[]))
            ):
                drawn[kind].append(sweep)
                yield kind, own, _stamped(drawing) if results.trial else drawing


def _stamped(drawing: Drawing) -> Drawing:
    """Across the picture itself, since a file is passed on without its caption."""
    look: dict[str, Any] = {"size": 4 * drawing.figure.get_figwidth(), "color": RED, "alpha": 0.35, "weight": "bold"}
    drawing.figure.text(0.5, 0.5, "Trial, not a result", ha="center", va="center", rotation=10, zorder=9, **look)
    return Drawing(drawing.figure, f"{drawing.title} (trial)", labels.TRIAL, *drawing.sentences)


def _repeats(kind: str, sweep: Sweep, earlier: list[Sweep]) -> bool:
    """Experiments share runs, and a dozen of them would repeat the same few pictures."""
    if kind in ("training", "examples"):
        return any(sweep.section == other.section or sweep.runs <= other.runs for other in earlier)
    if kind == "norms":
        return any(sweep.runs == other.runs or (sweep.runs < other.runs and not sweep.varies) for other in earlier)
    return kind in _PLOTTED and any(sweep.facts(*_PLOTTED[kind]) <= other.facts(*_PLOTTED[kind]) for other in earlier)


def caption(drawing: Drawing, sweep: Sweep | None) -> str:
    sentences = list(drawing.sentences)
    if any("symlog" in (plot.get_xscale(), plot.get_yscale()) for plot in drawing.figure.axes):
        sentences.append("A logarithmic scale of measured values is linear next to 0.")
    if sweep:
        doubtful = sweep.places(sweep.metrics[sweep.metrics["~unconverged"]])
        sentences += [
            threats.sentences(sweep.attackers),
            _some("The sampler did not converge for at least one seed, so these support no verdict", doubtful),
            _some("Left out, because a mean needs every seed and the same attack", sweep.left_out),
            sweep.scale,
        ]
    return " ".join(filter(None, sentences))


def _some(lead: str, points: list[str]) -> str:
    points = list(dict.fromkeys(points))
    more = f"; and {len(points) - _MOST_NAMED} more, which the tables show" * (len(points) > _MOST_NAMED)
    return f"{lead}: {'; '.join(points[:_MOST_NAMED])}{more}." if points else ""


def _save(figure: Figure, target: Path, name: str) -> None:
    figure.set_dpi(DPI)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    # A palette makes the file a third of the size, and the reference results are committed.
    pixels = Image.frombuffer("RGBA", canvas.get_width_height(), bytes(canvas.buffer_rgba())).convert("RGB")
    png, pdf = io.BytesIO(), io.BytesIO()
    pixels.quantize(256, Image.Quantize.MAXCOVERAGE).save(png, "png", dpi=(DPI, DPI))
    figure.set_layout_engine(None)  # Finding the layout is most of the cost, and once is enough.
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    write_bytes(target / f"{name}.png", png.getvalue())
    write_bytes(target / f"{name}.pdf", pdf.getvalue())
