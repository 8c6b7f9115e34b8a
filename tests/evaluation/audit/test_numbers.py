"""The numbers of `lipbnn.audit`, against closed forms and against a study's."""

import re

import pytest
import torch
from torch.nn.functional import cross_entropy

import lipbnn
from lipbnn import columns
from lipbnn.evaluation import attack
from lipbnn.evaluation.record import Subject
from lipbnn.model.stored import TrainedModel
from lipbnn.settings.attack import AttackSettings, PredictionSettings
from lipbnn.settings.evaluation import AttackEvaluation
from lipbnn.settings.run import RunSettings
from tests.evaluation.audit.models import IMAGES, LABELS, Applying, linear, values


@pytest.mark.parametrize(("norm", "dual", "epsilon"), [("inf", 1, "8/255"), (2, 2, 0.1)])
def test_a_linear_model_has_its_closed_form(norm, dual, epsilon, capsys):
    model = linear()
    frame = lipbnn.audit(model, IMAGES, LABELS, epsilon, norm)
    found, logits = frame.groupby("metric")["value"].max(), model(IMAGES).detach()
    reach = frame["epsilon"].max() * (model[2].weight[0] - model[2].weight[1]).norm(dual)
    robust = ((logits[:, 0] - logits[:, 1]).abs() > reach).float().mean().item()
    assert 0.2 < robust < 0.8
    expected = [1, robust, cross_entropy(logits, LABELS).item(), 0]
    assert list(found[["clean_accuracy", "adversarial_accuracy", "nll", "masking_flagged"]]) == pytest.approx(expected)
    assert list(frame) == ["experiment", *columns.COORDINATES, *columns.METRICS] and "ece" in found
    weight = model[2].weight.detach()
    radii = (logits[:, 0] - logits[:, 1]).abs() / (weight[0] - weight[1]).norm(1)
    assert found["jacobian_norm"] == pytest.approx(torch.linalg.svdvals(weight)[0].item(), rel=1e-5)
    assert found["linear_radius"] == pytest.approx(radii.quantile(0.5).item(), rel=1e-4)
    assert set(frame["norm"].dropna()) == {str(norm)}
    shown, summary = capsys.readouterr(), frame.attrs["summary"]
    assert "done" in shown.err and shown.err.endswith(summary + "\n") and not shown.out
    _, clean, _, _, attacked, masking = summary.splitlines()
    assert "100.0%" in clean and f"{robust:.1%} at ε = {epsilon}" in attacked and "no sign" in masking


def test_a_stored_run_gets_the_numbers_of_a_study(unchecked, random_posterior):
    posterior = random_posterior(shape=(1, 3, 3), classes=2)
    run, prediction = RunSettings(source={"name": "x", "digest": "0"}, seed=4), PredictionSettings(samples=5)
    job = AttackEvaluation(
        prediction=prediction, attacks=AttackSettings(method="adaptive", epsilon=0.03).resolve(prediction)
    )
    rows = attack.evaluate(Subject(run, posterior, IMAGES, LABELS, IMAGES, LABELS), job).metrics
    found = values(TrainedModel(posterior, ("a", "b")), samples=5, seed=4)
    assert all(found[row["metric"]] == row["value"] for row in rows[2:])


def test_a_gradient_that_is_nan_at_black_pixels_ends_no_check():
    images = IMAGES.clone()
    images[..., 0, 0] = 0
    rooted = linear(first=Applying(lambda x: x.sqrt().square()))
    found, expected = (values(model, images, norm=2, epsilon=0.1) for model in (rooted, linear()))
    assert found["adversarial_accuracy"] == pytest.approx(expected["adversarial_accuracy"], abs=0.05)


def test_masked_gradients_are_flagged_and_the_search_still_breaks_the_model():
    found = values(linear(first=Applying(lambda images: (255 * images).round() / 255)), epsilon=0.1)
    assert found["masking_flagged"] == 1 and any("zero_gradients" in note for note in found["notes"])
    assert found["adversarial_accuracy"] < 0.3
    assert re.search("suspected.*zero_gradients at ε = 0.1", found["summary"].splitlines()[-1])
