"""What the attacker knows: which draws it gets, which ones score, and what a study may ask for."""

from dataclasses import replace

import pytest
import torch

from lipbnn.errors import LipbnnError
from lipbnn.evaluation import attack
from lipbnn.evaluation.record import Subject
from lipbnn.evaluation.threats import contests
from lipbnn.model.posterior import Samples
from lipbnn.settings.attack import AttackSettings
from lipbnn.settings.base import spell_radius
from lipbnn.settings.evaluation import AttackEvaluation
from lipbnn.settings.run import RunSettings
from lipbnn.study.planning import make_plan

RUN = RunSettings(source={"name": "random", "digest": "0"})


def resolved(*entries):
    return [one for entry in entries for one in AttackSettings(**entry).resolve()]


def accuracies(subject, *entries):
    rows = attack.evaluate(subject, AttackEvaluation(attacks=resolved(*entries))).metrics
    return [row for row in rows if row["metric"] == "adversarial_accuracy"]


@pytest.fixture
def subject(random_posterior):
    posterior = random_posterior({"widths": []}, classes=2, std=0.5)
    images = torch.rand(300, 1, 4, 4, generator=torch.Generator().manual_seed(1))
    labels = posterior.mean_logits(images).argmax(1)
    return Subject(RUN, posterior, images, labels, images, labels)


def pool(subject, chains, length):
    weights = subject.posterior.draw(chains * length, torch.Generator().manual_seed(0)).weights
    return replace(subject, posterior=Samples(subject.posterior.network, weights, chains))


def members(sampler):
    return {tuple(row) for row in sampler.draw(100, torch.Generator()).weights.tolist()}


def test_who_knows_the_samples_reaches_their_exact_robust_accuracy(subject):
    entry = {"method": "adaptive", "epsilon": 0.05, "clip": False, "prediction": {"samples": 3, "average": "logits"}}
    weights = subject.posterior.draw(3, subject.generator("prediction")).weights.mean(0)
    logits = subject.posterior.network(subject.x_test, weights)
    margins = (logits[:, 1] - logits[:, 0]) * (2 * subject.y_test - 1)
    exact = (margins > 0.05 * (weights[:16] - weights[16:32]).abs().sum()).float().mean().item()
    rows = accuracies(subject, entry | {"knows": ["samples", "posterior"]})
    found = {row["knows"]: row["value"] for row in rows if row["attack"] == "strongest"}
    assert found["samples"] == pytest.approx(exact)
    assert found["posterior"] > exact + 0.01


def test_a_pool_is_split_by_whole_chains(subject):
    subject = pool(subject, chains=3, length=4)
    chains = [{tuple(row) for row in chain.tolist()} for chain in subject.posterior.weights.split(4)]
    known, unknown = contests(subject, resolved({"method": "adaptive"}, {"method": "adaptive", "knows": "posterior"}))
    assert members(known.attacker) == members(known.scorer) == set.union(*chains)
    assert (members(unknown.scorer), members(unknown.attacker)) == (chains[0] | chains[1], chains[2])
    tags = [(contest.tags(0.1)["knows"], contest.tags(0.1)["samples"]) for contest in (known, unknown)]
    assert tags == [("samples", 12), ("posterior", 8)]


def test_an_attack_on_other_chains_does_not_stop_at_their_boundary(subject):
    subject = pool(subject, chains=2, length=1)
    (contest,) = contests(subject, resolved({"method": "adaptive", "knows": "posterior", "clip": False}))
    weights = contest.attacker.weights[0]
    direction = (weights[:16] - weights[16:32]).sign().view(1, 4, 4) * (2 * subject.y_test - 1).view(-1, 1, 1, 1)
    torch.testing.assert_close(contest.attacked(0.1), subject.x_test + 0.1 * direction)


def test_one_chain_is_never_halved_and_a_point_estimate_has_nothing_to_hide(subject):
    both = {"method": "pgd_sign", "knows": ["samples", "posterior"], "steps": 3}
    with pytest.raises(LipbnnError, match="come from one chain"):
        accuracies(pool(subject, chains=1, length=6), both)
    first, second, *_ = accuracies(pool(subject, chains=1, length=1), both)
    assert first | {"knows": "posterior"} == second != first


def test_norms_and_kinds_of_knowledge_never_compete(subject):
    entry = {"method": "pgd_mean", "steps": 2, "knows": ["samples", "posterior"]}
    rows = accuracies(subject, entry, entry | {"norm": 2})
    assert len({(row["norm"], row["knows"]) for row in rows[:4]}) == 4
    assert rows[4:] == [row | {"attack": "strongest", "variant": "pgd_mean"} for row in rows[:4]]


@pytest.fixture
def plan(tmp_path):
    def plan(experiment, rest=""):
        (tmp_path / "study.yaml").write_text(f"experiments: {{e: {{{experiment}}}}}\n{rest}")
        return make_plan(tmp_path / "study.yaml")

    return plan


def test_the_threat_model_and_the_draws_can_be_axes(plan):
    grid = "grid: {knows: [samples, posterior], norm: [inf, 2], prediction.samples: [1, 5]}"
    cells = plan(f"attacks: adaptive, {grid}").cells
    found = {(one.knows, one.norm, one.prediction.samples) for cell in cells for one in cell.evaluations[0].attacks}
    assert len(found) == 8 and len({cell.run.name for cell in cells}) == 1
    assert list(cells[-1].coordinates.values())[-3:] == ["posterior", 2, 5]


def test_a_radius_may_be_a_fraction_and_is_spelled_so(plan):
    (cell,) = plan(
        "attacks: {method: pgd_sign, epsilon: [8/255, 0.5 / 255], step_size: 2/255}, certificate: {epsilon: 1/255}, "
        "training: {adversarial_epsilon: 4/255}"
    ).cells
    (one,) = cell.evaluations[0].attacks
    radii = [
        *one.epsilon,
        one.step_size,
        *cell.evaluations[2].certificate.epsilon,
        cell.run.training.adversarial_epsilon,
    ]
    assert radii == [levels / 255 for levels in (0.5, 8, 2, 1, 4)]
    assert [*map(spell_radius, [*radii[:2], 0.2, 0.0313725, 0])] == ["0.5/255", "8/255", "0.2", "0.0313725", "0"]


@pytest.mark.parametrize(
    ("attacks", "message"),
    [
        ("{method: fgsm, norm: 1}", "should be 'inf' or 2"),
        ("{method: fgsm, norm: L2, epsilon: 29}", "at most 28, the L2 distance"),
        ("{method: fgsm, epsilon: 8/0}", "should be a number"),
        ("[fgsm, {method: fgsm, knows: posterior}]", "could not tell the two apart"),
    ],
)
def test_mistakes_are_refused_at_planning(plan, attacks, message):
    with pytest.raises(LipbnnError, match=message):
        plan(f"attacks: {attacks}")


@pytest.mark.parametrize(
    ("axis", "column"),
    [("norm: {a: {seed: 1}, b: {seed: 2}}", "grid.norm"), ("model.options.norm: [a, b]", "model.options.norm")],
)
def test_a_claim_still_finds_a_users_axis_called_norm(plan, tmp_path, axis, column):
    (tmp_path / "own.py").write_text("def net(shape, classes, norm=None): ...")
    claim = "claims: {id: c, words: w, tests: {metric: nll, where: {norm: a}, each: [norm, knows], above: 0}}"
    (test,) = plan(f"model: 'own.py:net', grid: {{{axis}}}", claim).claims[0].tests
    assert (test.where, test.each) == ({column: ("a",)}, (column, "knows"))
