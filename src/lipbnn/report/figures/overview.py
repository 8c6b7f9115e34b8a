"""An experiment at a glance: what its main setting does to accuracy, the constant and the fit."""

import pandas as pd

from lipbnn.report import labels
from lipbnn.report.figures.panels import Drawing, Panel, curves
from lipbnn.report.figures.sweep import Sweep

_LABELS = {
    "clean_accuracy": labels.metric("clean_accuracy").heading,
    "adversarial_accuracy": labels.metric("adversarial_accuracy").heading,
    "posterior_lipschitz_l2": "Lipschitz constant",
    "negative_elbo": "Negative ELBO",
}
METRICS = tuple(_LABELS)


def overview(sweep: Sweep) -> Drawing | None:
    """One line per value of the second axis, and a row of panels for each value of the others."""
    attacked, threat = sweep.strongest("adversarial_accuracy")
    has_trend = sweep.main.numbers is not None and len(sweep.main.names) > 2
    if attacked.empty or not (has_trend or sweep.second):  # A table says two or three points better.
        return None
    rows = pd.concat([attacked if metric == "adversarial_accuracy" else sweep.rows(metric) for metric in METRICS])
    panels = [
        Panel(name, _LABELS[str(metric)], own, from_zero=True)
        for name, group in sweep.groups(rows, after=2)
        for metric, own in group.groupby("metric", sort=False)
    ]
    shown = set(rows["metric"])
    figure = curves(panels, len(shown), sweep.main, sweep.second)
    return Drawing(
        figure,
        "Accuracy, constant and fit" if shown == set(METRICS) else "Accuracy, clean and under attack",
        [
            f"Adversarial accuracy is under each run's strongest attack at {threat}. Read it beside clean accuracy: "
            "no attack can move a network that ignores its input.",
            "The constant is the posterior's in L₂, over pairs of test images." * ("posterior_lipschitz_l2" in shown),
            "Under the same prior, the lower negative ELBO per image marks the better posterior."
            * ("negative_elbo" in shown),
            sweep.main.note,
            sweep.spread,
        ],
    )
