"""`lipbnn.attack`, and inputs on any scale, against the worst case of a linear model."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import lipbnn
from lipbnn.evaluation import audit
from lipbnn.model.stored import TrainedModel

INF = np.inf
LOWER, UPPER = np.array([-INF, 0, 100, -0.2, 3, -INF]), np.array([INF, INF, 104, 0.2, 3, -5])
"""Features that are free, bounded on one side, wide, narrow and fixed."""
WEIGHT = np.array([0.5, -1, 0.7, 4, 2, 1])


@pytest.fixture(autouse=True)
def short(monkeypatch):
    monkeypatch.setattr(audit, "ONE_NETWORK", {"steps": 20, "restarts": 1, "queries": 20})


def table(seed=0, rows=60):
    center = np.array([0, 0.5, 102, 0, 3, -5.5])
    x = (center + np.random.default_rng(seed).normal(size=(rows, 6))).clip(LOWER, UPPER)

    def model(inputs):
        assert ((inputs >= torch.tensor(LOWER).to(inputs)) & (inputs <= torch.tensor(UPPER).to(inputs))).all()
        lead = (inputs - torch.tensor(center).to(inputs)) @ torch.tensor(WEIGHT).to(inputs)
        return torch.stack([0 * lead, lead], 1)

    return model, x, (lead := (x - center) @ WEIGHT) > 0, np.abs(lead)


def reach(x, labels, epsilon, norm, lower, upper):
    """The most by which the lead can fall. In L2 the best move is t × the gradient, cut to the bounds, by bisection."""
    slope = WEIGHT * np.where(labels, -1, 1)[:, None]
    low, high = np.zeros((len(x), 1)), np.full((len(x), 1), 1e3)
    for _ in range(60):
        move = ((middle := (low + high) / 2) * slope).clip(lower - x, upper - x)
        fits = np.linalg.norm(move, axis=1, keepdims=True) <= epsilon
        low, high = np.where(fits, middle, low), np.where(fits, high, middle)
    return (slope * (move if norm == 2 else (epsilon * np.sign(slope)).clip(lower - x, upper - x))).sum(1)


@settings(max_examples=10)
@given(st.integers(0, 999), st.floats(0.1, 1), st.sampled_from(["inf", 2]), st.sampled_from([np.float32, np.float64]))
def test_the_attack_breaks_just_the_rows_that_can_be_broken_within_unequal_bounds(seed, epsilon, norm, dtype):
    model, x, labels, lead = table(seed)
    x = x.astype(dtype)
    found = lipbnn.attack(model, x, labels, epsilon, norm, bounds=(LOWER, UPPER), progress=False)
    assert (type(found), found.dtype, found.shape) == (np.ndarray, dtype, x.shape)
    assert np.linalg.norm(found.astype(float) - x, float(norm), axis=1).max() <= epsilon * (1 + 1e-12)
    left = lead - reach(x, labels, epsilon, norm, LOWER, UPPER)
    is_right = model(torch.tensor(found)).argmax(1).numpy() == labels  # The model asserts the bounds.
    assert (is_right == (left > 0))[np.abs(left) > 1e-3].all()


@pytest.mark.parametrize("norm", ["inf", 2])
@pytest.mark.parametrize("is_bounded", [True, False])
def test_an_audit_measures_in_the_inputs_own_units(norm, is_bounded):
    model, x, labels, lead = table()
    if not is_bounded:
        model = nn.Linear(6, 2).double()
        model.weight.data, model.bias.data = (
            torch.tensor(np.stack([0 * WEIGHT, WEIGHT])),
            torch.tensor([0, -71.4]).double(),
        )
    limits = (LOWER, UPPER) if is_bounded else (-INF, INF)
    rows = lipbnn.audit(
        model, pd.DataFrame(x), labels, 0.3, norm, bounds=limits if is_bounded else None, progress=False
    )
    found, robust = rows.groupby("metric")["value"].max(), np.mean(lead > reach(x, labels, 0.3, norm, *limits))
    assert 0.1 < robust < 0.9 and set(rows["clip"].dropna()) == {is_bounded}
    assert list(found[["clean_accuracy", "adversarial_accuracy", "masking_flagged"]]) == pytest.approx([1, robust, 0])
    assert found["jacobian_norm"] == pytest.approx(np.linalg.norm(WEIGHT))
    assert found["linear_radius"] == pytest.approx(np.median(lead) / np.abs(WEIGHT).sum(), rel=1e-3)


@pytest.mark.parametrize(("norm", "epsilon"), [("inf", 0.05), (2, 0.2)])
def test_a_change_of_units_changes_no_accuracy(blobs, random_posterior, monkeypatch, norm, epsilon):
    monkeypatch.setattr(audit, "add_masking", lambda *_: None)
    monkeypatch.setattr(audit.Subject, "generator", lambda *_: torch.Generator().manual_seed(0))  # Not seeded by ε.
    posterior, (images, _) = random_posterior(shape=(3, 2, 2)), blobs(40, (3, 2, 2))
    mean, std = torch.tensor([0.49, 0.48, 0.45]).view(3, 1, 1), 0.229
    labels = posterior.mean_logits(images).argmax(1)

    def accuracy(shift, scale):
        bounds = ((0 - shift.double()) / scale, (1 - shift.double()) / scale)  # With other rounding than the images.

        def model(inputs):
            return posterior.mean_logits(inputs * scale + shift)

        rows = lipbnn.audit(
            model, (images - shift) / scale, labels, epsilon / scale, norm, bounds=bounds, progress=False
        )
        return rows.loc[rows["metric"] == "adversarial_accuracy", "value"].item()

    assert 0.1 < (plain := accuracy(0 * mean, 1)) < 0.95
    assert accuracy(0 * mean, 1 / 256) == plain  # A power of 2 changes no rounding.
    assert accuracy(mean, std) == pytest.approx(plain, abs=1.5 / len(labels))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_attack_returns_the_images_that_audit_scores(blobs, random_posterior, monkeypatch, tmp_path, dtype):
    scored, model = [], TrainedModel(random_posterior(std=0.02), ("a", "b", "c"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(audit, "add_masking", lambda *_: None)
    monkeypatch.setattr(audit, "add_attack", lambda *a, add=audit.add_attack: scored.append(a[-1]) or add(*a))
    images = blobs(10)[0].to(dtype)
    labels, before = model.predictor()(images).argmax(1), (images.clone(), torch.get_rng_state())
    found, _ = (call(model, images, labels, "8/255", samples=5, seed=3) for call in (lipbnn.attack, lipbnn.audit))
    torch.testing.assert_close(found, scored[0].to(dtype), atol=torch.finfo(dtype).eps, rtol=0)
    assert 7 / 255 < (found.double() - images.double()).abs().max() <= 8 / 255 + 1e-15
    assert found.min() >= 0 and found.max() <= 1 and not found.requires_grad
    torch.testing.assert_close((images, torch.get_rng_state()), before, atol=0, rtol=0)
    assert not list(tmp_path.iterdir())


def test_attack_takes_one_radius_and_a_stored_run_only_its_own_scale(blobs, random_posterior):
    model, (images, labels) = TrainedModel(random_posterior(), ("a", "b", "c")), blobs(3)
    assert torch.equal(lipbnn.attack(model, images, labels, 0), images)
    with pytest.raises(lipbnn.LipbnnError, match="one radius, not 2"):
        lipbnn.attack(model, images, labels, [0.1, 0.2])
    with pytest.raises(lipbnn.LipbnnError, match="whatever their bounds"):
        lipbnn.attack(model, 255 * images, labels, bounds=(0, 255))
