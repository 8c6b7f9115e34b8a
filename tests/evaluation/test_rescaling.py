"""Rescaled logits against a posterior whose last layer really is multiplied."""

import pytest
import torch

from lipbnn.errors import LipbnnError
from lipbnn.evaluation import attack, lipschitz
from lipbnn.evaluation.record import Subject
from lipbnn.evaluation.rescaling import evaluate, rescaled
from lipbnn.model.dropout import Dropout
from lipbnn.model.posterior import MeanField, Samples
from lipbnn.settings.attack import AttackSettings
from lipbnn.settings.evaluation import AttackEvaluation, LipschitzEvaluation, RescalingEvaluation
from lipbnn.settings.run import RunSettings
from lipbnn.study.planning import make_plan

RUN = RunSettings(source={"name": "random", "digest": "0"})
SAME = {
    "rescaled_accuracy": "adversarial_accuracy",
    "rescaled_lipschitz_l2": "posterior_lipschitz_l2",
    "rescaled_jacobian_norm": "jacobian_norm",
    "rescaled_linear_radius": "linear_radius",
}


def seeded():
    return torch.Generator().manual_seed(0)


def of_kind(kind, posterior, factor=1):
    """With the weights and the bias of the last layer multiplied."""
    network, scales = posterior.network, torch.ones(posterior.network.size)
    for part in network.unflatten(scales)[-2:]:
        part *= factor
    if kind == "pool":
        return Samples(network, scales * posterior.draw(8, seeded()).weights, chains=2)
    if kind == "dropout":
        return Dropout(network, scales * posterior.mean, 0.2)
    return MeanField(network, scales * posterior.mean, scales * posterior.std)


@pytest.mark.parametrize(("kind", "knows"), [("vi", "posterior"), ("vi", "samples"), ("pool", "posterior")])
def test_each_factor_gives_the_numbers_of_a_network_with_that_last_layer(random_posterior, blobs, kind, knows):
    posterior, (images, _) = random_posterior(), blobs(30)
    labels, prediction = posterior.mean_logits(images).argmax(1), {"samples": 4}
    few = {"steps": 3, "gradient_samples": 3, "restarts": 1, "queries": 2, "prediction": prediction}
    attacks = AttackSettings(method=["pgd_sign", "adaptive"], epsilon=0.05, knows=knows, **few).resolve()

    def subject(factor):
        return Subject(RUN, of_kind(kind, posterior, factor), images, labels, images, labels)

    # Powers of two round alike, wherever they are applied.
    job = RescalingEvaluation(rescaling={"factors": [1 / 8, 1, 16]}, attacks=attacks, prediction=prediction)
    found = evaluate(subject(1), job).metrics
    assert len(found) == 3 * 5
    for factor in job.rescaling.factors:
        truth = attack.evaluate(subject(factor), AttackEvaluation(attacks=attacks, prediction=prediction)).metrics
        truth += lipschitz.evaluate(subject(factor), LipschitzEvaluation(lipschitz=prediction)).metrics
        truth = {(row["metric"], row.get("attack")): row for row in truth}
        for row in (row for row in found if float(row["variant"]) == factor):
            same = truth[SAME[row["metric"]], row.get("attack")]
            assert row | {"metric": same["metric"]} == pytest.approx(same | {"variant": row["variant"]})


@pytest.mark.parametrize("kind", ["vi", "pool", "dropout"])
def test_every_way_to_logits_is_rescaled_once_and_the_run_stays(random_posterior, blobs, kind):
    posterior, (images, _) = of_kind(kind, random_posterior()), blobs(6)

    def logits(of):
        ways = [of.draw(1, seeded())(images), of.draw(3, seeded())(images), of.marginal_logits(images, 3, seeded())]
        ways += [of.logits(images, count, seeded(), local=local) for count in (1, 3) for local in (False, True)]
        return torch.cat([*ways, *([of.mean_logits(images)[None]] if of.has_mean_network else [])])

    before = logits(posterior)
    torch.testing.assert_close(logits(rescaled(posterior, 0.3)), 0.3 * before)
    assert torch.equal(logits(posterior), before)


@pytest.mark.parametrize("factors", ["0", "-1", "1e9", "[]"])
def test_factors_that_make_no_sense_are_refused_at_planning(tmp_path, factors):
    (tmp_path / "study.yaml").write_text(f"experiments: {{e: {{rescaling: {{factors: {factors}}}}}}}")
    with pytest.raises(LipbnnError, match=r"rescaling\.factors"):
        make_plan(tmp_path / "study.yaml")
