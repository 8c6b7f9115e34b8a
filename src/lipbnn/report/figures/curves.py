"""Figures of the evaluations that measure whole curves: under shift, of a detector, and of the exact predictive."""

from dataclasses import replace

from lipbnn.report import labels
from lipbnn.report.figures.axis import LEVEL, leading_axes
from lipbnn.report.figures.panels import MOST_PANELS, Drawing
from lipbnn.report.figures.plot import PANEL, UPPER, drawing
from lipbnn.report.figures.presets import by_runs
from lipbnn.report.measurements import APART, DETAILS, Measurement
from lipbnn.report.selection import Selection
from lipbnn.results.effects import Outcomes
from lipbnn.results.reading import read_outcomes
from lipbnn.settings.metrics import measured_along

_EXACT = "Robust accuracy of the exact predictive"


def _placed(one: Measurement, name: str, scale: float = 1) -> Measurement:
    return one.named(name, variant=None, **{LEVEL: scale * float(one["variant"])})


def shift(measured: Selection) -> Drawing | None:
    found, hue = by_runs(measured.of(*labels.SHIFTED))
    found = found.map(lambda one: _placed(one, labels.SHIFTED[one.metric]).but(**{PANEL: one.definition.along.title()}))
    notes = (
        "Each line starts at the clean images. A network that knows its limits grows in entropy as its accuracy "
        "falls, and keeps its negative log-likelihood (NLL) and its expected calibration error (ECE) low."
    )
    return drawing("Predictions under shift", notes, found, LEVEL, hue)


def roc(measured: Selection) -> Drawing | None:
    """Of the outliers, and of each attack at its middle radius."""
    found, hue = by_runs(measured.of(*measured_along("false_alarms")).middle())
    found = found.map(lambda one: _placed(one, "Suspects rejected (%)", 100))
    if not (entropies := {one.metric: one.metric.removeprefix("detection_rate_") for one in found}):
        return None

    def line(one: Measurement) -> Measurement:
        suspects = one.label("attack") if one["attack"] else labels.joined("Outliers", one.experiment.outliers)
        return one.but(attack=None, **{PANEL: suspects, "~entropy": f"{entropies[one.metric].title()} uncertainty"})

    notes = (
        f"A detector rejects the images whose {labels.listed(entropies.values(), 'or')} uncertainty exceeds a "
        "threshold. The suspects are the outliers, or the images that an attack fooled. The diagonal is chance, and "
        "higher is better."
    ) + " The evasive attack also aims at the detector; the others flatter it." * bool(found.values("attack"))
    title = "ROC curves of detection by uncertainty"
    return drawing(title, notes, found, LEVEL, hue, "~entropy", lines=found.map(line))


def predictive(measured: Selection) -> Drawing | None:
    """A band along the radius. With more bands than panels, the table says it better."""
    proved, unbroken = map(measured.of, labels.ENCLOSURE)
    if all(one.gap for one in proved):
        return None
    if not proved.varies("epsilon"):
        return _at_one_radius(Selection([*proved, *unbroken]))
    attacked = measured.of("adversarial_accuracy").keep(lambda one: _is_comparable(one, proved))
    outcomes = read_outcomes(measured.experiment.results) if attacked else {}
    attacked = attacked.map(lambda one: _on_same_images(one, proved, outcomes))
    found, hue = by_runs(Selection([*proved, *unbroken, *attacked]))
    place = [*measured.axes, "norm", "epsilon"]
    uppers = {one.at(place): one for one in found.of("predictive_attacked_accuracy")}

    def line(one: Measurement) -> Measurement:
        """All that share a norm share a panel, so the key says what else sets the attack apart."""
        side = {"~side": "Exact predictive", UPPER: uppers.get(one.at(place))}
        if one["attack"]:
            said = [tag for tag in DETAILS if tag == "samples" or attacked.varies(tag)]
            side = {"~side": f"Adaptive attack, {one.labelled(['knows', *said])}"}
        return one.named("Robust accuracy (%)", **side).but(attack=None, knows=None, **dict.fromkeys(DETAILS))

    lines = found.of("predictive_certified_accuracy", "adversarial_accuracy").map(line)
    if hue and len(lines.by(hue)) > 2:  # So many bands would hide each other.
        lines = lines.map(lambda one: one.but(**{PANEL: one.labelled([hue])}))
        if len(lines.by(*measured.axes, "norm")) > MOST_PANELS:
            return None
    notes = (
        "The robust accuracy of the exact posterior predictive lies in the band: its lower edge counts the images that "
        "are proved safe, and its upper edge those that are not shown to be broken. Each answer has a small, stated "
        "probability of error. One setting is more robust than another where its band lies above the other's."
    ) + " The attack's line is for a predictor with finitely many samples, so it can leave the band." * bool(attacked)
    return drawing(_EXACT, notes, found, "epsilon", hue, "~side", lines=lines)


def _at_one_radius(found: Selection) -> Drawing | None:
    """The two sides of each setting's enclosure. A single setting needs no figure."""
    if not found.varies(x := leading_axes(found)[0]):
        return None
    sides = found.map(lambda one: one.named("Robust accuracy (%)", **{"~side": labels.ENCLOSURE[one.metric]}))
    notes = (
        "The robust accuracy of the exact posterior predictive lies between the share of images that are proved safe "
        "and the share that are not shown to be broken. Each answer has a small, stated probability of error."
    )
    return drawing(_EXACT, notes, found, x, "~side", lines=sides)


def _on_same_images(one: Measurement, proved: Selection, outcomes: Outcomes) -> Measurement:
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


def _is_comparable(one: Measurement, proved: Selection) -> bool:
    """Whether it is the adaptive attack on the same run, in the same ball, and within the radii of the enclosure."""
    same = ["norm", "clip", "average"]
    return one["attack"] == "adaptive" and any(
        (one.cell, one.at(same)) == (other.cell, other.at(same)) and one["epsilon"] <= other["epsilon"]
        for other in proved
    )
