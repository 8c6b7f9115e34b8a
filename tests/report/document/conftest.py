"""Study folders with made-up measurements, which the real planner and the real collector put together."""

import base64
from functools import cache

import numpy as np
import pytest
import yaml

from lipbnn import layout
from lipbnn.data.prepared import Dataset, write_dataset
from lipbnn.files import write_json
from lipbnn.report.figures.panels import styled
from lipbnn.report.figures.write import KINDS, finished
from lipbnn.report.selection import read_selection
from lipbnn.results.collect import collect
from lipbnn.results.reading import read_within
from lipbnn.study.planning import make_plan

JOB = {"environment": {"commit": "0" * 40, "cpu": "Abacus", "device": "cpu", "threads": 1}, "seconds": 1.0}
IMAGES = 40


def constant(run):
    """Zero under the tightest prior, as for a posterior that has collapsed."""
    return 0.0 if run.prior_variance <= 0.01 else (1 + run.seed / 10) * run.prior_variance**0.5 / (1 + run.sebr_lambda)


def accuracy(run, epsilon=0.0, clip=True):
    return (0.9 - run.seed / 100 + run.sebr_lambda) * np.exp(-epsilon * (5 if clip else 10) * run.prior_variance**0.2)


def pooled(run):
    """A user's own `fit` stands for a sampler that keeps ten draws."""
    return run.inference.name.endswith(":fit")


def diagnostics(run):
    """It fails under the widest prior, for one seed."""
    converged = run.prior_variance < 10 or run.seed != 2
    return {"acceptance": 0.8, "r_hat": 1.01 if converged else 1.51, "converged": converged} if pooled(run) else {}


def attacked(run, job):
    random = np.random.default_rng(run.seed)
    rows = [
        {"metric": "clean_accuracy", "value": accuracy(run) + pooled(run) / 20, "average": "probabilities"},
        {"metric": "logit_margin", "value": constant(run)},
    ]
    per_image, examples, strongest = [], [], {}

    def images(**threat):
        spread = {"aleatoric_uncertainty": 0.2 + run.sebr_lambda, "epistemic_uncertainty": 0.05}
        per_image.append({**threat, "columns": {k: random.gamma(2, v, IMAGES).tolist() for k, v in spread.items()}})

    for attack in (attack.for_pool(10 * pooled(run)) for attack in job.attacks):
        for epsilon in attack.epsilon:
            threat = {"attack": attack.method, "epsilon": epsilon, "clip": attack.clip}
            threat |= {"knows": attack.knows, "norm": str(attack.norm)}
            tags = {**threat, "steps": attack.steps, "gradient": attack.gradient, **attack.prediction.model_dump()}
            value = accuracy(run, epsilon, attack.clip) - attack.steps / 1000
            tags["samples"] = min(tags["samples"], 10) if pooled(run) else tags["samples"]
            value *= (tags["samples"] / 400 if attack.knows == "samples" else 1) * (1.1 if attack.norm == 2 else 1)
            scores = {"adversarial_accuracy": value, "adversarial_loss": 2 - value}
            own = [{"metric": metric, "value": score, **tags} for metric, score in scores.items()]
            rows += own
            strongest.setdefault(attack.threat(epsilon), []).append(own)
            if attack.per_image:
                images(**threat)
        pixels = base64.b64encode(random.integers(0, 256, (6, 1, 4, 4), np.uint8).tobytes()).decode()
        guesses = {"label": [0, 1] * 3, "clean_prediction": [0, 1] * 3, "prediction": [1] * 6}
        examples.append({**threat, **guesses, "shape": [6, 1, 4, 4], "clean": pixels, "adversarial": pixels})
    if per_image:
        images()
    for rivals in strongest.values():
        best = min(rivals, key=lambda own: own[0]["value"])
        rows += [{**row, "attack": "strongest", "variant": row["attack"]} for row in best]
    return {"metrics": rows, "per_image": per_image, "examples": examples}


def bounded(run, job):
    prior = 100 * run.prior_variance**2 * (1 + run.seed / 10)
    values = {"prior_lipschitz_l2": prior, "prior_lipschitz_linf": 5 * prior}
    values |= {"posterior_lipschitz_l2": constant(run), "posterior_lipschitz_linf": 7 * constant(run)}
    values["jacobian_norm"] = 3 * constant(run)
    if job.lipschitz.bracket:
        factors = {"pairs": 1, "lower": 5, "upper": 12, "product": 40}
        values |= {f"bracket_{name}": factor * constant(run) for name, factor in factors.items()}
    rows = [{"metric": metric, "value": value} for metric, value in values.items()]
    for count in job.lipschitz.prior_samples:
        rows.append({"metric": "prior_lipschitz_l2_by_samples", "value": prior / count**0.4, "samples": count})
    return {"metrics": rows}


def certified(run, job):
    rows = [
        {"metric": metric, "epsilon": epsilon, "images": IMAGES, "value": accuracy(run, factor * epsilon)}
        for epsilon in job.certificate.epsilon
        for metric, factor in {"attacked_accuracy": 1, "certified_accuracy": 8}.items()
    ]
    radii = np.linspace(0, 0.1, IMAGES) / run.prior_variance**0.2
    columns = {"radius_lower": (radii / 4).tolist(), "radius_upper": radii.tolist()}
    return {"metrics": rows, "per_image": [{"columns": columns}]}


def history(run):
    if pooled(run):
        return [{"epoch": epoch, "energy": 1.0} for epoch in (1, 2, 3)]
    epochs = []
    for epoch in range(1, run.training.epochs + 1):
        loss = (1 + run.seed / 10) / epoch / run.prior_variance**0.2
        epochs.append(
            {"epoch": epoch, "loss": loss + 1, "nll": loss, "kl": 1, "penalty": 0, "accuracy": 1 / (1 + loss)}
        )
        if run.training.track_norms:
            for layer in (1, 2, 3):
                norm = layer + loss - 20 * run.sebr_lambda
                epochs[-1] |= {f"norm_{layer}": norm, f"bound_{layer}": 1.5 * norm}
    return epochs


def make_folder(root, study):
    """The folder of a study, given as the content of its file."""
    root.mkdir(parents=True, exist_ok=True)
    (root / "made-up.yaml").write_text(yaml.safe_dump(study, sort_keys=False))
    plan, results = make_plan(root / "made-up.yaml"), root / "results"
    x, y = np.zeros((IMAGES, 1, 4, 4), np.uint8), np.arange(IMAGES) % 2
    for source in plan.sources.values():
        write_dataset(layout.data_file(results, source), Dataset(x, y, x, y, ("_$^$", "cat")), source)
    for name, run in plan.runs.items():
        write_json(layout.run_folder(results, name) / layout.SETTINGS, JOB | {"diagnostics": diagnostics(run)})
        write_json(layout.run_folder(results, name) / layout.HISTORY, {"epochs": history(run)})
    for (name, evaluation), job in plan.evaluations.items():
        measured = {"attack": attacked, "lipschitz": bounded, "certificate": certified}[job.kind](plan.runs[name], job)
        measured["metrics"] = [{"samples": 10, "images": IMAGES, **row} for row in measured["metrics"]]
        record = {**JOB, "kind": job.kind, "per_image": [], "examples": [], **measured}
        write_json(layout.evaluation_file(results, name, evaluation), record)
    collect(plan, results, {})
    return results / plan.name


@pytest.fixture(scope="session")
def draw():
    """One kind of figure for one experiment of a study's folder, and its caption. None if there is no such figure."""
    read = cache(lambda folder, _: read_selection(read_within(folder)))

    def drawn(folder, name, kind, **look):
        with styled(look):
            found = read(folder, (folder / "metrics.csv").stat().st_mtime_ns).where({"experiment": [name]})
            drawing = KINDS[kind](found)
            return drawing and (drawing.figure, finished({"kind": kind}, drawing)["caption"])

    return drawn


@pytest.fixture(scope="session")
def made_up():
    return make_folder
