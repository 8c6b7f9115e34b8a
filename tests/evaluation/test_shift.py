"""Shifted images against SciPy's rotation and the law of the noise, and their scores against the definitions."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, stats

from lipbnn.errors import LipbnnError
from lipbnn.evaluation.attack import add_clean
from lipbnn.evaluation.record import Record, Subject
from lipbnn.evaluation.shift import evaluate, shifted
from lipbnn.model.posterior import Samples
from lipbnn.settings.evaluation import ShiftEvaluation
from lipbnn.settings.run import RunSettings
from lipbnn.study.planning import make_plan
from lipbnn.workflow.costs import START_SECONDS, evaluation_cost

RUN = RunSettings(source={"name": "random", "digest": "0"})


def values(record):
    return {(row["metric"], row.get("variant")): row["value"] for row in record.metrics}


@given(st.floats(0, 360), st.sampled_from([(1, 6, 6), (3, 5, 8)]))
def test_a_rotation_is_scipys_with_black_corners(angle, shape):
    images = torch.rand(2, *shape, generator=torch.Generator().manual_seed(0))
    truth = ndimage.rotate(images.numpy(), angle, axes=(2, 3), reshape=False, order=1, mode="grid-constant")
    np.testing.assert_allclose(shifted(images, "rotation", angle, 0), truth, atol=1e-4)


def test_noise_is_gaussian_and_clipped_and_follows_the_seed_alone():
    grey, state = torch.full((50, 1, 10, 10), 0.5), torch.get_rng_state()
    weak, strong = (shifted(grey, "noise", deviation, 0) for deviation in (0.1, 1))
    assert torch.equal(state, torch.get_rng_state())
    assert stats.kstest(weak.flatten(), stats.norm(0.5, 0.1).cdf).pvalue > 0.01
    torch.testing.assert_close(strong, (0.5 + 10 * (weak - 0.5)).clamp(0, 1))
    assert not torch.equal(weak, shifted(grey, "noise", 0.1, 1))


def test_the_scores_are_those_of_the_predictive_on_turned_images(random_posterior, blobs):
    posterior, (images, labels) = random_posterior(), blobs()
    pool = posterior.draw(5, torch.Generator().manual_seed(0))
    subject = Subject(RUN, Samples(posterior.network, pool.weights), images, labels, images, labels)
    record = evaluate(subject, ShiftEvaluation(shift={"rotation": 90}))

    shares = pool(images.rot90(1, (2, 3))).softmax(-1).mean(0).numpy()
    right, confidence = shares.argmax(1) == labels.numpy(), shares.max(1)
    truth = {
        "accuracy": right.mean(),
        "nll": -np.log(shares[np.arange(60), labels]).mean(),
        "ece": np.abs(np.histogram(confidence, 15, (0, 1), weights=right - confidence)[0]).sum() / 60,
        "entropy": stats.entropy(shares, axis=1).mean(),
    }
    assert {name: values(record)[f"shift_rotation_{name}", "90"] for name in truth} == pytest.approx(truth, abs=1e-5)
    assert {(row["variant"], row["samples"]) for row in record.metrics} == {("0", 5), ("90", 5)}


@pytest.mark.parametrize("prediction", [{}, {"average": "logits", "shared": False}])
def test_each_curve_starts_at_the_clean_scores(random_posterior, blobs, prediction):
    job = ShiftEvaluation(prediction={"samples": 3, **prediction})
    subject = Subject(RUN, random_posterior(), *blobs(), *blobs())
    add_clean(record := Record(), subject, job.prediction)
    clean, found = values(record), values(evaluate(subject, job))
    for name, metric in {"accuracy": "clean_accuracy", "nll": "nll", "entropy": "total_uncertainty"}.items():
        assert found[f"shift_noise_{name}", "0"] == found[f"shift_rotation_{name}", "0"] == clean[metric, None]
    assert found["shift_noise_nll", "0.3"] != clean["nll", None]


def plan(tmp_path, experiment):
    (tmp_path / "study.yaml").write_text(f"experiments: {{e: {{{experiment}}}}}")
    return make_plan(tmp_path / "study.yaml")


def test_only_the_shifts_that_are_named_run_and_each_severity_costs_the_same(tmp_path):
    labels = "{usual: {shift: true}, own: {shift: {noise: [51/255, 0.2, 0]}}}"
    usual, own = plan(tmp_path, f"prediction: {{samples: 7}}, grid: {{shift: {labels}}}").cells
    job = own.evaluations[-1]
    assert usual.evaluations[-1].shift.severities == {"rotation": (0, 15, 30, 60), "noise": (0, 0.1, 0.3)}
    assert (job.shift.severities, job.prediction.samples, job.attacks) == ({"noise": (0, 0.2)}, 7, ())
    more, fewer = (evaluation_cost(cell.run, cell.evaluations[-1]).seconds - START_SECONDS for cell in (usual, own))
    assert more / fewer == pytest.approx(7 / 2)


@pytest.mark.parametrize(
    ("shift", "message"),
    [
        ("{noise: 25}", r"shift\.noise.*write 25/255"),
        ("{noise: -0.1}", r"shift\.noise.*at least 0"),
        ("{rotation: 400}", r"shift\.rotation.*at most 360"),
        ("{rotation: []}", "needs a `rotation` or a `noise`"),
        ("{rotate: 15}", "Did you mean 'rotation'"),
    ],
)
def test_severities_that_make_no_sense_are_refused_at_planning(tmp_path, shift, message):
    with pytest.raises(LipbnnError, match=message):
        plan(tmp_path, f"shift: {shift}")


@pytest.mark.parametrize("data", ["{features: true}", "{features: false, image_shape: [1, 4], value_range: [0, 255]}"])
def test_a_row_of_numbers_takes_noise_but_no_rotation(tmp_path, data):
    rows = "".join(f"{i},{2 * i},{i % 7},{i % 5},{i % 2}\n" for i in range(40))
    (tmp_path / "rows.csv").write_text(f"a,b,c,d,label\n{rows}")
    assert plan(tmp_path, f"dataset: rows.csv, data: {data}, shift: {{noise: 0.1}}").cells[0].evaluations[-1].shift
    with pytest.raises(LipbnnError, match=r"shift.*cannot be rotated.*noise"):
        plan(tmp_path, f"dataset: rows.csv, data: {data}, shift: true")
