"""An audit's rows in six lines."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from lipbnn.settings.base import spell_radius

Rows = Sequence[dict[str, Any]]

KNOWN = {"samples": "these draws", "posterior": "only other draws"}


def summary(rows: Rows) -> str:
    clean = {row["metric"]: row["value"] for row in rows if "attack" not in row}
    attacked = [row for row in rows if row["metric"] == "adversarial_accuracy"]
    threat = attacked[0]
    is_one = rows[0]["samples"] == 1 and threat["knows"] == "samples"
    draws = f"{threat['samples']} draws per prediction, the attacker has {KNOWN[threat['knows']]}"
    curve = ", ".join(f"{row['value']:.1%} at ε = {spell_radius(row['epsilon'])}" for row in attacked)
    slopes = {"jacobian_norm": "Jacobian norm", "linear_radius": "linear radius"}
    lines = {
        "Audit": f"{threat['images']} images, {'one network' if is_one else draws}",
        "Clean": f"accuracy {clean['clean_accuracy']:.1%}, NLL {clean['nll']:.3f}, ECE {clean['ece']:.3f}",
        "Uncertainty": f"total {clean['total_uncertainty']:.3f}, epistemic {clean['epistemic_uncertainty']:.3f} nats",
        "Sensitivity": ", ".join(f"{label} {clean[name]:.3g}" for name, label in slopes.items() if name in clean),
        f"Attack, {'L∞' if threat['norm'] == 'inf' else 'L2'}": f"accuracy {curve}",
        "Masking": _verdict(rows),
    }
    return "\n".join(f"{title:<13}{text or 'not measured'}" for title, text in lines.items())


def masking_symptoms(rows: Rows) -> str:
    """The checks that are flagged, each with its radii, or nothing."""
    radii = defaultdict(list)
    for row in rows:
        if row["metric"] == "masking_flagged" and row["value"]:
            radii[row["variant"]].append(spell_radius(row["epsilon"]))
    return "; ".join(f"{check} at ε = {', '.join(at)}" for check, at in radii.items())


def _verdict(rows: Rows) -> str:
    if symptoms := masking_symptoms(rows):
        return f"suspected, so the accuracy under attack may be too high ({symptoms})"
    checks = {row["variant"] for row in rows if row["metric"] == "masking_flagged"}
    return f"no sign of it in {len(checks)} checks" if checks else "not checked at ε = 0"
