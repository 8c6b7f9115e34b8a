"""The claims as a forest plot."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from lipbnn.report import labels
from lipbnn.report.figures.axis import BLUE, GREY, RED, wrap
from lipbnn.report.figures.panels import WIDTH, Drawing
from lipbnn.results.reading import Results
from lipbnn.settings.metrics import Metric

_VERDICTS = {"holds": (BLUE, "o"), "fails": (RED, "X"), "not reproduced": (RED, "X")}
_LINE = 0.125
"""Inches per line of text."""


def claims(results: Results) -> Drawing | None:
    """One interval per claim and protocol. The effects have different units, so each is scaled to the same width."""
    judged = results.claims
    if judged.empty or judged["effect"].isna().all():
        return None
    figure = Figure()
    plot = figure.add_subplot()
    beside: dict[str, Any] = {"transform": plot.get_yaxis_transform(), "va": "center", "size": 6.5}
    top, protocols = 0.0, labels.protocols(row.to_dict() for _, row in judged.iterrows())
    for number, (_, rows) in enumerate(judged.groupby("claim", sort=False)):
        words = wrap(rows["words"].iloc[0], 48)
        height = max(words.count("\n") + 1, 1.25 * len(rows)) + 0.9
        if number % 2 == 0:
            plot.axhspan(top, top + height, -1.6, 2.1, color="#f4f4f4", linewidth=0, clip_on=False, zorder=0)
        plot.text(-1.56, top + height / 2, words, **beside)
        ends = pd.DataFrame([lead(row) for _, row in rows.iterrows()], rows.index)
        # Protocols that measure the same thing share a scale, so that their effects can be compared.
        reach = ends.abs().max(axis="columns").groupby([rows["metric"], rows["measure"]]).transform("max")
        for place, (index, row) in enumerate(rows.iterrows()):
            y = top + height / 2 + 1.25 * (place - (len(rows) - 1) / 2)
            effect, low, high = ends.loc[index] / (reach[index] or 1)
            colour, marker = _VERDICTS.get(row["verdict"], (GREY, "s"))
            plot.plot([low, high], [y, y], color=colour, linewidth=1.3)
            plot.plot(effect, y, marker, color=colour, markersize=4.5)
            plot.text(-0.02, y, protocols[row["claim"], row["protocol"]][:12], ha="right", style="italic", **beside)
            plot.text(1.03, y, row["verdict"], color=colour, **beside)
            plot.text(1.43, y, _numbers(row, labels.metric(row["metric"], results.metric_table)), **beside)
        top += height
    plot.axvline(0, color="black", linewidth=0.7)
    plot.set(xlim=(-1.1, 1.1), ylim=(top, 0), yticks=[], frame_on=False, xlabel="Effect, from the claim's threshold")
    plot.set_xticks([-0.7, 0.7], ["← against", "in favour →"])
    plot.tick_params(length=0)
    plot.grid(False)
    inches = _LINE * top + 0.45
    figure.set_size_inches(WIDTH, inches)
    figure.subplots_adjust(left=1.6 / 3.7, right=2.6 / 3.7, bottom=0.4 / inches, top=1 - 0.05 / inches)
    return Drawing(
        figure,
        "The claims and their intervals",
        "Each bar is a 95% interval, for the least favourable cell of a claim. The vertical line "
        "is the nearest threshold of its rule: to hold, the whole bar must lie to its right. Lengths can be "
        "compared only between rows of one claim that measure the same thing. Ratios are on a logarithmic scale.",
    )


def lead(row: pd.Series) -> np.ndarray:
    """How far the effect and both ends of its interval lie beyond the threshold, on the side that the claim asserts."""
    sides = [(sign, row[key]) for sign, key in ((1, "above"), (-1, "below")) if pd.notna(row[key])]
    sign, threshold = min(sides, key=lambda side: side[0] * (row["effect"] - side[1]))
    values = row[["effect", "low", "high"]].to_numpy(float)
    if row["measure"] == "ratio" and threshold > 0:
        return sign * np.log(values / threshold)
    return sign * (values - threshold)


def _numbers(row: pd.Series, metric: Metric) -> str:
    if pd.isna(row["effect"]):
        return "not testable"
    ratio = row["measure"] == "ratio"
    metric = Metric("") if ratio else metric
    effect, low, high = (labels.number(metric, row[column], like=row["effect"]) for column in ("effect", "low", "high"))
    unit = " points" if metric.unit == "%" and row["measure"] == "difference" else "%" * (metric.unit == "%")
    return "×" * ratio + effect + unit + (f" [{low}, {high}]" if pd.notna(row["low"]) else "")
