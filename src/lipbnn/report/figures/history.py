"""Figures of what happens during training."""

import re

from lipbnn.report import labels
from lipbnn.report.figures.axis import Axis
from lipbnn.report.figures.panels import Drawing, Panel, curves, heading
from lipbnn.report.figures.sweep import Sweep

_EPOCH = Axis("epoch", labels.axis_label("epoch"))
_TERMS = ("loss", "nll", "accuracy")
_ESTIMATES = Axis("~estimate", "", {"norm": "E‖W‖₂ by Monte Carlo", "bound": "Its bound in SEBR"})


def training(sweep: Sweep) -> Drawing | None:
    """Loss, likelihood and accuracy per epoch."""
    # A user's own `fit` records what it likes.
    terms = [term for term in _TERMS if term in sweep.history and sweep.history[term].notna().any()]
    if not terms or sweep.history["epoch"].max() < 2:
        return None
    panels = [
        Panel(
            name,
            labels.metric(term).heading,
            rows.assign(value=rows[term] * labels.metric(term).scale),
            logarithmic=term != "accuracy",
        )
        for name, group in sweep.groups(sweep.history[sweep.history["epoch"] > 0], after=2)
        for term in terms
        if len(rows := group.dropna(subset=term))
    ]
    if not panels:
        return None
    return Drawing(
        curves(panels, len(terms), _EPOCH, sweep.main, sweep.second),
        "Training curves",
        "The loss per image, the part of it that measures the fit, and accuracy on the training batches. A loss "
        "that still falls at the right edge has not converged.",
        "Once a sampler has started, an epoch is one of its draws." * (len(sweep.rows("acceptance", "r_hat")) > 0),
        sweep.spread,
    )


def norms(sweep: Sweep) -> Drawing | None:
    """E‖W‖₂ and its bound per layer and epoch (Zhang et al., Figures 1 and 2)."""
    tracked = sweep.history.dropna(axis="columns", how="all")
    layers = sorted(int(match[1]) for column in tracked if (match := re.fullmatch(r"norm_(\d+)", column)))
    if not layers:
        return None
    keys = ["epoch", *(axis.column for axis in sweep.axes)]
    panels = []
    for name, group in sweep.groups(tracked, after=1):
        for layer in layers:
            rows = group.melt(keys, [f"{estimate}_{layer}" for estimate in _ESTIMATES.names], _ESTIMATES.column)
            rows[_ESTIMATES.column] = rows[_ESTIMATES.column].str.removesuffix(f"_{layer}")
            if rows["value"].notna().any():
                panels.append(Panel(heading(name, f"Layer {layer}"), "Spectral norm", rows))
    return Drawing(
        curves(panels, len(layers), _EPOCH, sweep.main, _ESTIMATES),
        "Spectral norms during training",
        "The penalty acts on the bound. See whether the bound moves in step with the expected norm, and whether "
        "lowering the one lowers the other.",
        sweep.spread,
    )
