"""Evaluations of a posterior that is not mean-field: a pool of three networks."""

from dataclasses import dataclass, replace

import pytest
import torch
from torch import nn

from lipbnn.errors import LipbnnError
from lipbnn.evaluation import attack, certificate, lipschitz
from lipbnn.evaluation.record import Subject
from lipbnn.model import predictive
from lipbnn.model.build import build_network
from lipbnn.model.network import Network
from lipbnn.model.posterior import Ensemble, Posterior
from lipbnn.settings.attack import AttackSettings
from lipbnn.settings.evaluation import AttackEvaluation, CertificateEvaluation, LipschitzEvaluation
from lipbnn.settings.run import RunSettings


@dataclass
class Pool(Posterior):
    network: Network
    members: torch.Tensor
    size = 3
    independent_layers = False

    def draw(self, samples, generator):
        return Ensemble(self.network, self.members[torch.randperm(3, generator=generator)[:samples]])


@pytest.fixture
def subject():
    run = RunSettings(source={"name": "random", "digest": "0"}, model={"name": "mlp", "widths": [6]})
    network, generator = build_network(run.model, (1, 2, 2), 3), torch.Generator().manual_seed(1)
    members = torch.randn(3, network.size, generator=generator) * torch.tensor([[0.3], [1], [3]])
    x = torch.rand(20, 1, 2, 2, generator=generator)
    y = network(x, members).softmax(-1).mean(0).argmax(1)
    return Subject(run, Pool(network, members), x, y, x, y)


def test_scores_are_those_of_the_whole_pool_and_say_so(subject, caplog, monkeypatch):
    monkeypatch.setattr(predictive, "CPU_BUDGET", subject.posterior.network.size)
    attacks = AttackSettings(method=["pgd_sign", "pgd_mean", "adaptive"], steps=3, queries=2, masking=True).resolve()
    rows = attack.evaluate(subject, AttackEvaluation(attacks=attacks)).metrics
    clean = {row["metric"]: row["value"] for row in rows if "attack" not in row}
    probabilities = subject.posterior.network(subject.x_test, subject.posterior.members).softmax(-1).mean(0)
    assert clean["nll"] == pytest.approx(-probabilities.amax(1).log().mean().item())
    assert "negative_elbo" not in clean
    assert {row["samples"] for row in rows} == {3}
    assert {row.get("attack") for row in rows} == {None, "pgd_sign", "adaptive", "strongest"}
    assert "pgd_mean is left out" in caplog.text
    assert {row["knows"] for row in rows if "attack" in row} == {"samples"}


def test_a_part_of_the_pool_is_a_predictor_too(subject):
    attacks = AttackSettings(method="adaptive", epsilon=0.5, steps=5, prediction={"samples": 2}).resolve()
    rows = attack.evaluate(subject, AttackEvaluation(attacks=attacks, prediction={"samples": 2})).metrics
    found = {row["metric"]: row["value"] for row in rows}
    assert {row["samples"] for row in rows} == {2}
    assert found["adversarial_accuracy"] < found["clean_accuracy"]


def test_constants_are_those_of_the_whole_pool(subject):
    rows = lipschitz.evaluate(subject, LipschitzEvaluation(lipschitz={"bracket": True, "prior": True})).metrics
    found = {row["metric"]: row["value"] for row in rows}
    network, members = subject.posterior.network, subject.posterior.members
    quotients = torch.pdist(network(subject.x_test, members).mean(0)) / torch.pdist(subject.x_test.flatten(1))
    first, second = (torch.linalg.matrix_norm(matrices, 2) for matrices in network.matrices(members))
    assert found["posterior_lipschitz_l2"] == pytest.approx(quotients.max().item(), rel=1e-4)
    assert found["product_bound"] == pytest.approx((first * second).mean().item(), rel=1e-4)
    assert "frobenius_bound" not in found
    assert {row["samples"] for row in rows if not row["metric"].startswith("prior")} == {3}
    assert {row["samples"] for row in rows if row["metric"].startswith("prior_lipschitz")} == {100}


def test_a_certificate_counts_the_draws_that_exist(subject):
    rows = certificate.evaluate(subject, CertificateEvaluation(certificate={"epsilon": 0.01, "radius": False})).metrics
    assert {row["samples"] for row in rows} == {3}


def test_a_pool_has_no_mean_network_and_shares_no_batch_norm(subject):
    with pytest.raises(LipbnnError, match="no mean network"):
        subject.posterior.mean_logits(subject.x_test)
    network = Network(nn.Sequential(nn.Flatten(), nn.BatchNorm1d(4), nn.Linear(4, 3)), (1, 2, 2), 3)
    with pytest.raises(LipbnnError, match="cannot share the running statistics"):
        replace(subject, posterior=Pool(network, torch.ones(3, network.size)))
