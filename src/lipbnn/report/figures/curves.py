"""Figures of the evaluations that measure whole curves: under shift, of a detector, and of the exact predictive."""

from dataclasses import replace

from matplotlib.figure import Figure

from lipbnn.report import labels
from lipbnn.report.figures.axis import GREY, LEVEL
from lipbnn.report.figures.panels import MOST_PANELS, Drawing
from lipbnn.report.figures.plot import PANEL, UPPER, leading_axes, plot
from lipbnn.report.figures.presets import by_runs
from lipbnn.report.measurements import APART, DETAILS, Experiment, Measurement, middle, varies, worded
from lipbnn.results.effects import Outcomes
from lipbnn.results.reading import read_outcomes
from lipbnn.settings.metrics import measured_along

ENCLOSURE = ("predictive_certified_accuracy", "predictive_attacked_accuracy")


def _placed(one: Measurement, name: str, scale: float = 1) -> Measurement:
    return one.named(name, variant=None, **{LEVEL: scale * float(one["variant"])})


def shift(experiment: Experiment) -> Drawing | None:
    found, hue = by_runs(experiment, experiment.select(*labels.SHIFTED))
    found = [_placed(one, labels.SHIFTED[one.metric]).but(**{PANEL: one.definition.along.title()}) for one in found]
    if all(one.gap for one in found):
        return None
    notes = (
        "Each line starts at the clean images. A network that knows its limits grows in entropy as its accuracy "
        "falls, and keeps its negative log-likelihood (NLL) and its expected calibration error (ECE) low."
    )
    return Drawing(lambda: plot(found, LEVEL, hue), "Predictions under shift", worded(notes, found), found)


def roc(experiment: Experiment) -> Drawing | None:
    """Of the outliers, and of each attack at its middle radius."""
    found, hue = by_runs(experiment, middle(experiment.select(*measured_along("false_alarms"))))
    found = [_placed(one, "Suspects rejected (%)", 100) for one in found]
    if all(one.gap for one in found):
        return None
    entropies = [one.metric.removeprefix("detection_rate_") for one in found]

    def draw() -> Figure:
        lines = []
        for one, entropy in zip(found, entropies, strict=True):
            suspects = one.label("attack") if one["attack"] else labels.joined("Outliers", experiment.outliers)
            lines.append(one.but(attack=None, **{PANEL: suspects, "~entropy": f"{entropy.title()} uncertainty"}))
        figure = plot(lines, LEVEL, hue, "~entropy")
        for panel in figure.axes:
            panel.axline((0, 0), slope=1, color=GREY, linewidth=0.5, zorder=1)
        return figure

    notes = worded(
        f"A detector rejects the images whose {labels.listed(entropies, 'or')} uncertainty exceeds a threshold. The "
        "suspects are the outliers, or the images that an attack fooled. The diagonal is chance, and higher is better."
        + " The evasive attack also aims at the detector; the others flatter it."
        * any(o["attack"] for o in found),
        found,
    )
    return Drawing(draw, "ROC curves of detection by uncertainty", notes, found)


def predictive(experiment: Experiment) -> Drawing | None:
    """A band along the radius. With more bands than panels, the table says it better."""
    proved, unbroken = map(experiment.select, ENCLOSURE)
    if all(one.gap for one in proved):
        return None
    if not varies(proved, "epsilon"):
        return _at_one_radius(experiment, [*proved, *unbroken])
    attacked = [one for one in experiment.select("adversarial_accuracy") if _is_comparable(one, proved)]
    outcomes = read_outcomes(experiment.results) if attacked else {}
    attacked = [_on_same_images(one, proved, outcomes) for one in attacked]
    found, hue = by_runs(experiment, [*proved, *unbroken, *attacked])
    place = [*experiment.axes, "norm", "epsilon"]
    uppers = {one.at(place): one for one in found if one.metric == ENCLOSURE[1]}

    def line(one: Measurement) -> Measurement:
        """All that share a norm share a panel, so the key says what else sets the attack apart."""
        side = {"~side": "Exact predictive", UPPER: uppers.get(one.at(place))}
        if one["attack"]:
            said = [tag for tag in DETAILS if tag == "samples" or varies(attacked, tag)]
            side = {"~side": f"Adaptive attack, {one.labelled(['knows', *said])}"}
        return one.named("Robust accuracy (%)", **side).but(attack=None, knows=None, **dict.fromkeys(DETAILS))

    lines = [line(one) for one in found if one.metric != ENCLOSURE[1]]
    if hue and len({one[hue] for one in lines}) > 2:  # So many bands would hide each other.
        lines = [one.but(**{PANEL: one.labelled([hue])}) for one in lines]
        if len({one.at([*experiment.axes, "norm"]) for one in lines}) > MOST_PANELS:
            return None
    notes = (
        "The robust accuracy of the exact posterior predictive lies in the band: its lower edge counts the images that "
        "are proved safe, and its upper edge those that are not shown to be broken. Each answer has a small, stated "
        "probability of error. One setting is more robust than another where its band lies above the other's."
    ) + " The attack's line is for a predictor with finitely many samples, so it can leave the band." * bool(attacked)
    title = "Robust accuracy of the exact predictive"
    return Drawing(lambda: plot(lines, "epsilon", hue, "~side"), title, worded(notes, found), found)


def _at_one_radius(experiment: Experiment, found: list[Measurement]) -> Drawing | None:
    """The two sides of each setting's enclosure. A single setting needs no figure."""
    if not varies(found, x := leading_axes(experiment)[0]):
        return None
    sides = [one.named("Robust accuracy (%)", **{"~side": labels.ENCLOSURE[one.metric]}) for one in found]
    notes = (
        "The robust accuracy of the exact posterior predictive lies between the share of images that are proved safe "
        "and the share that are not shown to be broken. Each answer has a small, stated probability of error."
    )
    return Drawing(
        lambda: plot(sides, x, "~side"), "Robust accuracy of the exact predictive", worded(notes, found), found
    )


def _on_same_images(one: Measurement, proved: list[Measurement], outcomes: Outcomes) -> Measurement:
    """The enclosure takes only the first test images."""
    count, rows = next(other["images"] for other in proved if other.cell == one.cell), one.experiment.results.metrics
    for key in ("experiment", "metric", *APART, *DETAILS):
        rows = rows[rows[key].isna() if one[key] is None else rows[key] == one[key]]
    first = {
        run: outcomes[row][1][: int(count)].mean() for row, run in rows["run"].items() if count and row in outcomes
    }
    if not first.keys() >= {*one.runs.values()}:
        return one
    return replace(one.but(images=count), values={seed: float(first[run]) for seed, run in one.runs.items()})


def _is_comparable(one: Measurement, proved: list[Measurement]) -> bool:
    """Whether it is the adaptive attack on the same run, in the same ball, and within the radii of the enclosure."""
    same = ["norm", "clip", "average"]
    return one["attack"] == "adaptive" and any(
        (one.cell, one.at(same)) == (other.cell, other.at(same)) and one["epsilon"] <= other["epsilon"]
        for other in proved
    )
