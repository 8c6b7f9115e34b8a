"""Writes the README's findings from the references' claims: python docs/findings.py

Each number is asked for with the verdict that its sentence relies on, so a new verdict stops this until the sentence
is rewritten.
"""

import re
import textwrap
from functools import cache
from operator import itemgetter
from pathlib import Path
from typing import Any

from lipbnn.files import read_json
from lipbnn.report import labels
from lipbnn.report.tables.findings import numbers
from lipbnn.report.measurements import records
from lipbnn.results.reading import read_results

ROOT = Path(__file__).resolve().parents[1]
REFERENCES = ROOT / "results" / "reference"
START, END = "<!-- Written by docs/findings.py. -->", "<!-- End of docs/findings.py. -->"

TABLE = [
    ("With SGD, the Lipschitz estimate rises with each tenfold α²", "audit", "blaas-posterior-constant", "paper"),
    ("With SGD on MNIST, α² = 1 is more robust than 0.1, as in their table", "audit", "blaas-mnist-reversal", "paper"),
    ("With Adam, α² = 0.1 is more robust than 1", "audit", "blaas-step-2", "audit"),
    ("With Adam, α² = 0.01 is more robust than 0.1", "audit", "blaas-step-3", "audit"),
    ("SEBR helps in every cell of their Table 2", "sebr-long", "sebr-everywhere", "paper"),
    ("After adversarial training, it helps against their large attacks", "sebr-long", "sebr-adversarial", "paper"),
    ("It helps MNIST's MLP under the adaptive attack", "audit-long", "sebr-mlp-mnist", "adaptive"),
    ("It does so if attacked pixels must stay in [0, 1]", "audit-long", "sebr-mlp-mnist", "clipped"),
    ("It helps Fashion-MNIST's MLP under the adaptive attack", "audit-long", "sebr-mlp-fashion", "adaptive"),
    ("It helps our guess at MNIST's LeNet under it", "audit-long", "sebr-lenet", "adaptive"),
    ("It helps the adversarially trained MLP under it", "audit-long", "sebr-adversarial", "adaptive"),
    ("It lowers epistemic uncertainty under attack, by their code's measure", "audit-long", "sebr-epistemic", "paper"),
    ("It does so by their paper's definition", "audit-long", "sebr-information", "paper"),
    ("By that definition it does so on clean images (tested afterwards)", "audit-long", "sebr-information", "clean"),
]


@cache
def claim(reference: str, name: str, protocol: str, verdict: str | None = None) -> dict[str, Any]:
    results = read_results(REFERENCES / reference)
    (row,), cells = (
        [row for row in records(rows) if (row["claim"], row["protocol"]) == (name, protocol)]
        for rows in (results.claims, results.claim_cells)
    )
    if verdict not in (None, row["verdict"]):
        raise SystemExit(f"{name} ({protocol}) in {reference} is now '{row['verdict']}'. Rewrite its sentence.")
    shared = {"~metric": labels.metric(row["metric"]), "~joint": all(cell["images"] for cell in cells)}
    by_effect = sorted((cell | shared | {"pooled": None} for cell in cells), key=itemgetter("effect"))
    return row | shared | {"~cells": by_effect}


def effect(row: dict[str, Any]) -> str:
    """Pooled over the cells, if there are several."""
    names = ("effect", "low", "high") if row["pooled"] is None else ("pooled", "pooled_low", "pooled_high")
    return "×" * (row["measure"] == "ratio") + " ".join(numbers(row, *names)) + r"\*" * (not row["~joint"])


def matching(reference: str, source: str, prefix: str = "") -> str:
    """How many cells match, in the tables beside the paper's that cite `source` and whose names have the `prefix`."""
    items = read_json(REFERENCES / reference / "tables" / "index.json")["items"]
    items = [item for item in items if item["name"].startswith(prefix)]
    counts = [re.findall(r"Misses: (\d+) of (\d+)", item["caption"]) for item in items if source in item["caption"]]
    misses, cells = (sum(int(count[side]) for found in counts for count in found) for side in (0, 1))
    return f"{cells - misses} of the {cells}"


def sentences() -> list[str]:
    claim("audit", "blaas-posterior-constant", "paper", "holds")
    claim("audit", "blaas-prior-constant", "audit", "fails")
    claim("audit-long", "audit-masking", "rescaled", "holds")
    everywhere = claim("sebr-long", "sebr-everywhere", "paper")
    largest = claim("sebr-long", "sebr-mlp-mnist", "paper")["~cells"][-1]
    closest = claim("audit-frontier", "frontier-prior", "adaptive", "holds")["~cells"][0]
    return [
        "As Blaas & Roberts report, each tighter prior gives a smaller Lipschitz estimate, and our guess at their "
        f"training matches {matching('blaas', 'Blaas')} numbers in their tables; but the constant that they give for "
        "the prior itself is sampling noise.",
        "Robustness follows only so far: with the optimiser Adam, accuracy under attack changes by "
        f"{effect(claim('audit', 'blaas-step-2', 'audit', 'holds'))} points from α² = 1 to 0.1, but by "
        f"{effect(claim('audit', 'blaas-step-3', 'audit', 'fails'))} from there to 0.01.",
        "With HMC, a sampler that comes closer to the true posterior, that last step changes it by "
        f"{effect(claim('inference', 'inference-hmc-tightest', 'draws known', 'holds'))} points on MNIST if the "
        "attacker has the 100 sampled networks that predict, but by "
        f"{effect(claim('inference', 'inference-hmc-tightest', 'draws unknown', 'fails'))} if it has 100 others.",
        f"SEBR's gain under its authors' attacks appears in the means of {everywhere['agreeing']} of their "
        f"{everywhere['cells']} comparisons, with an interval above zero in {everywhere['holding']}; of the numbers in "
        f"their Table 2 we match {matching('sebr-long', 'Table 2', 'mlp')} for their fully connected network (MLP) "
        f"but only {matching('sebr-long', 'Table 2', 'lenet')} for our guess at their convolutional LeNet, and "
        f"{matching('sebr-long', 'Table 3')} in their Table 3, which adds adversarial training.",
        f"The MLP's largest gain on MNIST, {effect(largest)} points, comes mostly from misleading a one-step attack: "
        f"{effect(claim('audit-long', 'audit-unmasked', 'rescaled', 'holds'))} remain once the outputs are rescaled "
        "for that attack.",
        "Some gains survive a stronger, adaptive attack by someone who lacks the sampled networks: averaged over its "
        f"strengths, the MLP gains {effect(claim('audit-long', 'sebr-mlp-mnist', 'adaptive', 'holds'))} points on "
        f"MNIST and {effect(claim('audit-long', 'sebr-mlp-fashion', 'adaptive', 'holds'))} on Fashion-MNIST, and at "
        f"one strength the small network of Blaas & Roberts gains {effect(closest)} over the closest of five priors, "
        "on the data set where it gains less.",
    ]


def table() -> str:
    lines = ["| Claim | Effect, with its 95% interval | Cells that hold | Verdict |", "| --- | --- | --- | --- |"]
    for words, reference, name, protocol in TABLE:
        row = claim(reference, name, protocol)
        unit = " points" * (row["~metric"].unit == "%" and row["measure"] == "difference")
        verdict = f"[{row['verdict']}](results/reference/{reference}/README.md)"
        lines.append(f"| {words} | {effect(row)}{unit} | {row['holding']} of {row['cells']} | {verdict} |")
    return "\n".join(lines)


def open_verdicts() -> str:
    verdicts = read_results(REFERENCES / "audit-long").claims["verdict"]
    return (
        f"Of all {len(verdicts)} verdicts in [the audit of SEBR](results/reference/audit-long/README.md), "
        f"{(verdicts == 'inconclusive').sum()} stay open."
    )


def rewritten(readme: str) -> str:
    before, rest = readme.split(START)
    points = (textwrap.fill(f"- {sentence}", 120, subsequent_indent="  ") for sentence in sentences())
    return "\n".join([before + START, "", *points, "", table(), "", open_verdicts(), "", END + rest.split(END)[1]])


if __name__ == "__main__":
    path = ROOT / "README.md"
    path.write_text(rewritten(path.read_text(encoding="utf-8")), encoding="utf-8")
