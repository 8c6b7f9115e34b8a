import json
from dataclasses import asdict, replace

import pytest
import torch

from lipbnn.bounds.radius import label_lead
from lipbnn.errors import LipbnnError
from lipbnn.evaluation import certificate, lipschitz
from lipbnn.evaluation.record import Subject
from lipbnn.model.build import build_network
from lipbnn.model.posterior import MeanField, Samples
from lipbnn.settings.evaluation import CertificateEvaluation, LipschitzEvaluation
from lipbnn.settings.run import RunSettings

TINY = {"name": "mlp", "widths": [8, 8]}


def make_subject(model=TINY, shape=(1, 2, 2), std=0.05, images=30, **settings):
    """A random posterior, with images of which it misclassifies the first."""
    run = RunSettings(source={"name": "random", "digest": "0"}, model=model, **settings)
    network, generator = build_network(run.model, shape, 3), torch.Generator().manual_seed(4)
    posterior = MeanField(network, torch.randn(network.size, generator=generator), torch.full((network.size,), std))
    x = torch.rand(images, *shape, generator=generator)
    y = posterior.mean_logits(x).argmax(1)
    y[0] = (y[0] + 1) % 3
    return Subject(run, posterior, x, y, x, y)


def constants(subject, **settings):
    record = lipschitz.evaluate(subject, LipschitzEvaluation(lipschitz=settings))
    json.dumps(asdict(record), allow_nan=False)
    return {row["metric"]: row["value"] for row in record.metrics}, record.metrics


def test_constants_of_a_linear_posterior():
    subject = make_subject({"name": "mlp", "widths": []}, std=0.0)
    found, _ = constants(subject, samples=3)
    (weight,), images = subject.posterior.network.matrices(subject.posterior.mean), subject.x_test.flatten(1)
    for name, norm in (("l2", 2), ("linf", torch.inf)):
        truth = (torch.pdist(images @ weight.T, norm) / torch.pdist(images, norm)).max().item()
        assert found[f"posterior_lipschitz_{name}"] == pytest.approx(truth, rel=1e-4)
    assert found["product_bound"] == pytest.approx(torch.linalg.matrix_norm(weight, 2).item())
    assert found["frobenius_bound"] == pytest.approx(weight.norm().item())


def test_frobenius_bounds_count_the_variances():
    subject = make_subject({"name": "mlp", "widths": []}, std=2.0, prior_variance=3)
    found, _ = constants(subject, samples=1, prior=True)
    (weight,) = subject.posterior.network.matrices(subject.posterior.mean)
    assert found["frobenius_bound"] ** 2 == pytest.approx(weight.square().sum().item() + 12 * 4)
    assert found["prior_frobenius_bound"] ** 2 == pytest.approx(12 * 3)


def test_the_priors_constant_is_sampling_noise():
    alone, _ = constants(make_subject(), prior=True)
    found, rows = constants(make_subject(), prior_samples=[10, 2000])
    by_samples = {row["samples"]: row["value"] for row in rows if row["metric"] == "prior_lipschitz_l2_by_samples"}
    assert by_samples[100] == found["prior_lipschitz_l2"] == alone["prior_lipschitz_l2"]
    assert by_samples[2000] < by_samples[10] / 5


@pytest.mark.parametrize(
    ("run", "asked"),
    [
        ({}, {}),
        ({"inference": {"name": "trained", "options": {"weights": "w.pt"}}}, {"prior": True}),
        ({"training": {"kl_weight": 0}}, {"prior_samples": [3]}),
    ],
)
def test_the_prior_is_measured_only_on_request_and_where_one_acted(run, asked):
    found, _ = constants(make_subject(**run), samples=2, **asked)
    assert "product_bound" in found
    assert not [metric for metric in found if metric.startswith("prior")]


OWN_PRIORS = """
import torch

class Shifted:
    def __init__(self, variance): ...
    def sample(self, shape, generator):
        return 3 + 0.1 * torch.randn(shape, generator=generator)

class OneScale(Shifted):
    def sample(self, shape, generator):
        return (torch.rand(shape[0], 1, generator=generator) < 0.3).float().expand(shape)
"""


@pytest.mark.parametrize("name", ["Shifted", "OneScale"])
def test_a_users_prior_is_not_taken_for_centred_or_independent(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "priors.py").write_text(OWN_PRIORS)
    subject = make_subject(prior=f"priors.py:{name}", prior_variance=0.01)
    found, _ = constants(subject, prior=True, norm_samples=200, samples=200)
    assert "prior_frobenius_bound" not in found
    # Positive weights make the network linear, with three matrices that are all but constant.
    exact = {"Shifted": 3**3, "OneScale": 0.3}[name] * (8 * 4 * 8 * 8 * 3 * 8) ** 0.5
    assert found["prior_product_bound"] == pytest.approx(exact, rel=0.25)


def test_the_product_bound_of_a_pool_misses_no_member():
    subject = make_subject({"name": "mlp", "widths": []})
    weights = subject.posterior.mean.repeat(40, 1)
    weights[7] *= 1000
    found, _ = constants(replace(subject, posterior=Samples(subject.posterior.network, weights)), norm_samples=2)
    assert found["product_bound"] == pytest.approx(found["jacobian_norm"], rel=1e-5)


def test_the_bracket_is_in_order():
    found, _ = constants(make_subject(), bracket=True, bracket_samples=3)
    assert 0 < found["bracket_pairs"] < found["bracket_lower"] < found["bracket_upper"] < found["bracket_product"]
    assert found["bracket_width"] == found["bracket_upper"] / found["bracket_lower"]
    assert found["posterior_lipschitz_l2"] < found["jacobian_norm"] < found["product_bound"] < found["frobenius_bound"]


def test_overflow_leaves_rows_out(caplog):
    found, _ = constants(make_subject("lenet", (1, 12, 12), images=3, prior_variance=1e30), samples=2, prior=True)
    assert "prior_lipschitz_l2" not in found
    assert "frobenius_bound" not in found  # The norm of a kernel does not bound that of its convolution.
    assert "prior_lipschitz_l2 is left out" in caplog.text


@pytest.mark.parametrize("radius", [True, False])
def test_accuracy_is_bounded_from_both_sides(radius):
    subject = make_subject()
    settings = {"epsilon": [0.3, 0, 0.05], "samples": 2, "images": 20, "radius": radius}
    record = certificate.evaluate(subject, CertificateEvaluation(certificate=settings))
    json.dumps(asdict(record), allow_nan=False)
    found = {(row["metric"], row.get("epsilon")): row["value"] for row in record.metrics}
    certified, attacked = ([found[f"{side}_accuracy", e] for e in (0, 0.05, 0.3)] for side in ("certified", "attacked"))
    assert certified[0] == attacked[0] == found["certificate_clean_accuracy", None] < 1
    assert certified[2] < attacked[2] < attacked[1]
    assert certified[2] < certified[1] <= attacked[1]

    ensemble = subject.posterior.draw(2, subject.generator("fixed samples"))
    offsets = torch.cartesian_prod(*[torch.linspace(-0.3, 0.3, 5)] * 4).view(-1, 1, 2, 2)
    survives = [
        bool(label_lead(ensemble.mean_logits((image + offsets).clamp(0, 1)), label.expand(len(offsets))).min() > 0)
        for image, label in zip(subject.x_test[:20], subject.y_test[:20], strict=True)
    ]
    assert attacked[2] == pytest.approx(sum(survives) / 20, abs=0.051)

    columns = record.per_image[0]["columns"]
    assert columns["logit_margin"][0] < 0
    assert ("radius_lower" in columns) == radius
    if radius:
        assert columns["radius_lower"][0] == columns["radius_upper"][0] == 0
        assert all(low <= high for low, high in zip(columns["radius_lower"], columns["radius_upper"], strict=True))


def test_lenet_is_bracketed():
    found, _ = constants(
        make_subject("lenet", (1, 12, 12), images=4), samples=2, bracket=True, bracket_samples=2, slope_samples=10
    )
    assert 0 < found["bracket_pairs"] < found["bracket_lower"] < found["bracket_upper"] < found["bracket_product"]
    assert found["jacobian_norm"] < found["product_bound"]


def test_a_model_that_is_too_large_is_refused():
    with pytest.raises(LipbnnError, match=r"too large.*certificate.samples to 4 or less"):
        certificate.evaluate(make_subject("mlp-1200", (1, 28, 28), images=1), CertificateEvaluation())


def test_branching_closes_the_gap_where_brute_force_does():
    subject = make_subject()
    settings = {"epsilon": [0.1, 0.3], "samples": 2, "images": 10, "radius": False, "exact": True, "nodes": 4000}
    record = certificate.evaluate(subject, CertificateEvaluation(certificate=settings))
    found = {(row["metric"], row.get("variant")): row["value"] for row in record.metrics if row.get("epsilon") == 0.3}
    ensemble = subject.fixed_draws(2)
    offsets = torch.cartesian_prod(*[torch.linspace(-0.3, 0.3, 9)] * 4).view(-1, 1, 2, 2)
    survives = [
        int(label_lead(ensemble.mean_logits((image + offsets).clamp(0, 1)), label.expand(len(offsets))).min() > 0)
        for image, label in zip(subject.x_test[:10], subject.y_test[:10], strict=True)
    ]
    (columns,) = [entry["columns"] for entry in record.per_image if entry["epsilon"] == 0.3]
    assert columns["certified"] == survives == [1 - broken for broken in columns["broken"]]
    assert found["crown_accuracy", None] < found["certified_accuracy", None] == found["attacked_accuracy", None]
    assert found["undecided_share", None] == 0


def test_what_the_attacks_miss_is_counted(monkeypatch):
    monkeypatch.setattr(certificate, "run_attack", lambda predictor, images, *rest: images)
    settings = {"epsilon": [0.3], "samples": 2, "images": 10, "radius": False, "exact": True, "nodes": 100}
    record = certificate.evaluate(make_subject(), CertificateEvaluation(certificate=settings))
    found = {(row["metric"], row.get("variant")): row["value"] for row in record.metrics}
    fell = found["certificate_clean_accuracy", None] - found["attacked_accuracy", None]
    assert found["missed_share", "adaptive"] == found["missed_share", "pgd"] == pytest.approx(fell)
    assert fell > 0
    assert found["missed_share_upper", "pgd"] == pytest.approx(fell + found["undecided_share", None])


def test_a_curved_activation_is_refused_for_branching():
    subject = make_subject(TINY | {"activation": "tanh"})
    with pytest.raises(LipbnnError, match=r"has Tanh.*exact: false"):
        certificate.evaluate(subject, CertificateEvaluation(certificate={"exact": True}))


def test_the_exact_means_slope_is_that_of_the_mean_weights_in_a_linear_model():
    subject = make_subject({"name": "mlp", "widths": []}, std=1.0)
    found, _ = constants(subject, bracket=True, bracket_samples=2)
    (weight,) = subject.posterior.network.matrices(subject.posterior.mean)
    assert found["mean_slope_low"] < torch.linalg.matrix_norm(weight, 2) < found["mean_slope_high"]
    assert found["mean_slope_high"] - found["mean_slope_low"] == pytest.approx(2 * 3.3 / 1000**0.5, rel=0.1)

    point, _ = constants(make_subject({"name": "mlp", "widths": []}, std=0.0), bracket=True)
    assert point["mean_slope_low"] == point["mean_slope_high"] == pytest.approx(point["bracket_upper"], rel=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_with_zero_means_the_slope_reaches_zero_where_the_bracket_measures_noise(seed):
    subject = make_subject(std=1.0, seed=seed)
    subject.posterior.mean.zero_()
    found, _ = constants(subject, bracket=True, bracket_samples=5, slope_samples=300)
    assert found["mean_slope_low"] == 0
    assert found["mean_slope_high"] < 0.5 * found["bracket_lower"]
