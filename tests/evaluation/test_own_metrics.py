"""A user's metric, from the study file to its rows."""

import math

import pytest
import torch

from lipbnn.errors import LipbnnError
from lipbnn.evaluation import attack, metrics
from lipbnn.evaluation.record import Subject
from lipbnn.settings.metrics import Metric, metric_table
from lipbnn.study.planning import make_plan

SOURCE = """
def top(predictor, images, labels, k=1):
    best = predictor(images).softmax(-1).mean(0).topk(k).indices
    images.zero_()
    return (best == labels[:, None]).any(1)

def slope(predictor, images, labels):
    images.requires_grad_()
    predictor(images).mean(0)[:, 0].sum().backward()
    return images.grad.flatten(1).norm(dim=1).mean()

def returns(predictor, images, labels, code):
    return eval(code)
"""


@pytest.fixture
def plan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text(SOURCE)

    def plan(metrics, rest=""):
        experiment = f"{{attacks: {{method: [pgd_mean, fgsm], steps: 2}}, lipschitz: false, metrics: {metrics}}}"
        (tmp_path / "study.yaml").write_text(f"experiments:\n  e: {experiment}\n{rest}")
        return make_plan("study.yaml")

    return plan


@pytest.fixture
def rows(plan, random_posterior, blobs):
    def rows(written, posterior=None):
        (cell,) = plan(written).cells
        subject = Subject(cell.run, posterior or random_posterior(), *blobs(), *blobs())
        pairs = zip((attack, metrics), cell.evaluations, strict=True)
        found = [row for kind, job in pairs for row in kind.evaluate(subject, job).metrics]
        return {(row["metric"], row.get("attack"), row.get("clip")): row["value"] for row in found}

    return rows


def test_an_own_accuracy_is_the_built_in_one_clean_and_under_attack(rows):
    found = rows("[{name: 'own.py:top', under_attack: true}, {name: 'own.py:top', id: top3, options: {k: 3}}]")
    assert found["top", None, None] == found["clean_accuracy", None, None] < found["top3", None, None] == 1
    for name in ("pgd_mean", "strongest"):
        assert found["adversarial_top", name, True] == found["adversarial_accuracy", name, True]
    assert ("adversarial_top3", "fgsm", False) not in found


def test_a_metric_may_take_gradients(rows, random_posterior):
    posterior = random_posterior({"widths": []}, std=0)
    found = rows("'own.py:slope'", posterior)
    assert found["slope", None, None] == pytest.approx(torch.linalg.norm(posterior.mean[:16]).item())


def test_what_is_no_number_is_named(rows, caplog):
    for code, what in (("None", "NoneType"), ("predictor(images)", r"the shape \[100, 60, 3\]")):
        with pytest.raises(LipbnnError, match=f"own.py:returns should return a number.* not {what}"):
            rows(f"{{name: 'own.py:returns', options: {{code: '{code}'}}}}")
    assert math.isnan(rows("{name: 'own.py:returns', options: {code: 'images[:0].mean()'}}")["returns", None, None])
    assert "returned nan" in caplog.text


def test_planning_knows_a_metrics_label_and_a_new_one_renames_no_job(plan):
    plain, labelled = plan("'own.py:top'"), plan("{name: 'own.py:top', label: Top, unit: '%', better: higher}")
    assert metric_table([labelled.experiments["e"].settings])["top"] == Metric("Top", "%", "higher", None, "own")
    assert list(plain.evaluations) == list(labelled.evaluations)
    assert list(plan("[]").evaluations) == list(plain.evaluations)[:1]


@pytest.mark.parametrize(
    ("written", "rest", "message"),
    [
        ("ece", "", "need no entry"),
        ("'own.py:tp'", "", "Did you mean 'top'"),
        ("{name: 'own.py:top', options: {n: 2}}", "", "no such parameter"),
        ("{name: 'own.py:top', id: ECE}", "", "there is a metric 'ece' already"),
        ("{name: 'own.py:top', id: accuracy}", "", "already"),
        ("['own.py:top', 'own.py:top']", "", "already"),
        ("'own.py:top'", "  f: {metrics: {name: 'own.py:slope', id: top}}", "another `name` in the experiment 'f'"),
    ],
)
def test_mistakes_are_refused_at_planning(plan, written, rest, message):
    with pytest.raises(LipbnnError, match=message):
        plan(written, rest)
