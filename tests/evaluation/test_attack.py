from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.distributions import Normal, kl_divergence
from torch.nn.functional import cross_entropy

from lipbnn.evaluation import attack, threats, timing
from lipbnn.evaluation.record import Subject
from lipbnn.inference.vi.loop import train
from lipbnn.model.posterior import MeanField
from lipbnn.outcomes import unpack
from lipbnn.settings.attack import AttackSettings
from lipbnn.settings.evaluation import AttackEvaluation, TimingEvaluation


@pytest.fixture(scope="module")
def subject(new_trainer):
    trainer = new_trainer(prior_variance=2, training={"epochs": 30, "learning_rate": 0.03, "kl_weight": 0.01})
    list(train(trainer))
    posterior = MeanField(trainer.network, trainer.mean.detach(), trainer.posterior().std.detach())
    labels = trainer.labels[:30].clone()
    labels[:6] = (labels[:6] + 1) % 3  # So that clean and net accuracy differ.
    return Subject(trainer.run, posterior, trainer.images, trainer.labels, trainer.images[:30], labels)


def evaluate(subject, *entries):
    attacks = [resolved for entry in entries for resolved in AttackSettings(**entry).resolve()]
    return attack.evaluate(subject, AttackEvaluation(attacks=attacks))


def values(record, **where):
    return {row["metric"]: row["value"] for row in record.metrics if all(row.get(k) == v for k, v in where.items())}


def test_the_scores_of_a_network_without_noise_are_its_plain_ones(subject):
    posterior = replace(subject.posterior, std=torch.full_like(subject.posterior.std, 1e-6))
    record = evaluate(replace(subject, posterior=posterior), {"method": "fgsm", "epsilon": 0.2})
    images, labels = subject.x_test.clone().requires_grad_(), subject.y_test
    clean = posterior.mean_logits(images)
    attacked = posterior.mean_logits(images + 0.2 * torch.autograd.grad(cross_entropy(clean, labels), images)[0].sign())
    kl = kl_divergence(Normal(posterior.mean, posterior.std), Normal(0, 2**0.5)).sum()
    expected = {
        "train_accuracy": torch.tensor(1.0),
        "clean_accuracy": torch.tensor(0.8),
        "nll": cross_entropy(clean, labels),
        "negative_elbo": cross_entropy(posterior.mean_logits(subject.x_train), subject.y_train) + kl / 60,
        "adversarial_accuracy": (attacked.argmax(1) == labels).float().mean(),
        "net_adversarial_accuracy": (attacked.argmax(1) == clean.argmax(1)).float().mean(),
        "adversarial_loss": cross_entropy(attacked, labels),
    }
    found = values(record)
    assert {name: found[name] for name in expected} == pytest.approx({k: v.item() for k, v in expected.items()}, 1e-3)
    assert found["adversarial_accuracy"] != found["net_adversarial_accuracy"]


def test_a_radius_of_zero_changes_nothing(subject):
    found = values(evaluate(subject, {"method": "pgd_sign", "epsilon": 0}))
    assert (found["adversarial_accuracy"], found["adversarial_loss"]) == (found["clean_accuracy"], found["nll"])
    assert found["net_adversarial_accuracy"] == 1


def test_the_strongest_attack_is_chosen_within_one_threat_model(subject):
    weak = {"method": "pgd_gradient", "epsilon": 0.25, "step_size": 1e-6}
    unclipped = {"method": "pgd_mean", "epsilon": 0.25, "clip": False, "steps": 2, "step_size": 1e-6}
    record = evaluate(subject, weak, {"method": "pgd_sign", "epsilon": 0.25}, unclipped)
    assert values(record, attack="strongest", clip=True, variant="pgd_sign") == values(record, attack="pgd_sign")
    assert values(record, attack="strongest", clip=False) == values(record, attack="pgd_mean")
    accuracies = [values(record, attack=name)["adversarial_accuracy"] for name in ("pgd_sign", "pgd_gradient")]
    assert accuracies[0] < accuracies[1]


def test_the_adaptive_attack_lends_the_strongest_its_accuracy_alone(subject):
    weak = {"method": "pgd_gradient", "epsilon": 0.25, "step_size": 1e-6}
    record = evaluate(subject, weak, {"method": "adaptive", "epsilon": 0.25})
    lowest = values(record, attack="adaptive")["adversarial_accuracy"]
    assert values(record, attack="strongest") == values(record, attack="pgd_gradient") | {
        "adversarial_accuracy": lowest
    }
    assert lowest < values(record, attack="pgd_gradient")["adversarial_accuracy"]


def test_an_attack_is_scored_on_samples_that_it_has_not_seen(subject, monkeypatch):
    seeds = {}

    def spy(name):
        original = getattr(threats, name)

        def call(*arguments):
            seeds.setdefault(name, set()).add(arguments[-1].initial_seed())
            return original(*arguments)

        monkeypatch.setattr(threats, name, call)

    spy("run_attack")
    spy("score")
    evaluate(subject, {"method": "pgd_sign"})
    assert seeds["run_attack"].isdisjoint(seeds["score"])


def test_each_number_says_how_it_was_measured(subject):
    record = evaluate(subject, {"method": "pgd_released", "per_image": True, "masking": True})
    tags = {"clip": False, "gradient": "mean_network", "steps": 15, "average": "logits", "samples": 5, "images": 30}
    assert {"adversarial_accuracy", "masking_flagged"} <= set(values(record, attack="pgd_released", **tags))
    columns = record.per_image[1]["columns"]
    correct = sum(
        label == prediction for label, prediction in zip(columns["label"], columns["prediction"], strict=True)
    )
    assert correct / 30 == values(record, attack="pgd_released")["adversarial_accuracy"]


def test_timing_scales_the_step_to_an_epoch_for_each_penalty(subject):
    record = timing.evaluate(subject, TimingEvaluation(timing={"steps": 1}))
    for variant in ("none", "direct", "sebr_literal", "sebr"):
        found = values(record, variant=variant, steps=1)
        assert found["seconds_per_epoch"] == 3 * found["seconds_per_step"]


def test_timed_penalties_of_one_name_stay_apart(subject):
    penalties = ["sebr", {"name": "sebr", "options": {"iterations": 1}}]
    record = timing.evaluate(subject, TimingEvaluation(timing={"steps": 1, "penalties": penalties}))
    assert {row["variant"] for row in record.metrics} == {"none", "sebr", "sebr (2)"}


def test_each_images_outcome_is_kept_and_gives_the_area_under_the_curve(subject):
    record = evaluate(subject, {"method": "pgd_sign", "epsilon": [0.1, 0.2, 0.5], "per_image": True})
    right = [np.equal(entry["columns"]["prediction"], entry["columns"]["label"]) for entry in record.per_image]
    kept = [row for row in record.metrics if "outcomes" in row and row.get("attack") != "strongest"]
    accuracies = [unpack(r["outcomes"]) for r in kept if r["metric"] in ("clean_accuracy", "adversarial_accuracy")]
    assert np.array_equal(accuracies, right) and right[0].mean() > right[-1].mean()
    assert all(unpack(row["outcomes"]).mean() == pytest.approx(row["value"], rel=1e-4) for row in kept)
    expected = np.mean(right, axis=1) @ [0.05, 0.1, 0.2, 0.15] / 0.5
    assert values(record, epsilon=0.5)["adversarial_area"] == pytest.approx(expected)


def test_large_logits_mask_fgsm_but_not_its_rescaled_form(subject):
    def accuracies(factor):
        mean = subject.posterior.mean.clone()
        for part in subject.posterior.network.unflatten(mean)[-2:]:
            part *= factor
        scaled = replace(subject, posterior=replace(subject.posterior, mean=mean, std=torch.full_like(mean, 1e-8)))
        record = evaluate(scaled, {"method": ["fgsm", "fgsm_rescaled"], "epsilon": 1})
        return [values(record, attack=name)["adversarial_accuracy"] for name in ("fgsm", "fgsm_rescaled")]

    (plain, rescaled), (masked, unmasked) = accuracies(1), accuracies(1024)
    assert masked > plain + 0.3 and unmasked == rescaled <= plain


def test_one_step_attacks_alone_are_not_called_the_strongest(subject):
    record = evaluate(subject, {"method": "fgsm", "epsilon": [0.1, 0.2]}, {"method": "pgd_released", "epsilon": 0.2})
    assert {row["epsilon"] for row in record.metrics if row.get("attack") == "strongest"} == {0.2}


def test_an_attack_that_leaves_mistakes_alone_has_no_net_accuracy(subject):
    record = evaluate(subject, {"method": "adaptive", "steps": 2, "queries": 0})
    assert "adversarial_accuracy" in values(record, attack="strongest")
    assert "net_adversarial_accuracy" not in values(record)
