"""Detection by uncertainty, against counts of pairs and a linear model's closed form."""

from dataclasses import replace

import mpmath
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_curve

from lipbnn.attacks.evasion import Evasion, uncertainty
from lipbnn.errors import LipbnnError
from lipbnn.evaluation import detection
from lipbnn.evaluation.record import Subject
from lipbnn.evaluation.uncertainty import classification_uncertainty
from lipbnn.model.entropy import log_entropies
from lipbnn.model.posterior import FixedPredictor, Samples
from lipbnn.settings.attack import AttackSettings
from lipbnn.settings.evaluation import DetectionEvaluation
from lipbnn.settings.run import RunSettings
from lipbnn.study.planning import make_plan

RUN = RunSettings(source={"name": "random", "digest": "0"})


def rows(subject, entry=None, **settings):
    attacks = AttackSettings(**entry).resolve() if entry else ()
    found = detection.evaluate(subject, DetectionEvaluation(attacks=attacks, detection=settings)).metrics
    return {(row.get("attack"), row["variant"], row["metric"]): row["value"] for row in found}


def share_of_pairs(clean, suspect):
    return ((suspect[:, None] > clean).double() + 0.5 * (suspect[:, None] == clean)).mean().item()


@pytest.fixture
def subject(random_posterior):
    posterior, generator = (
        random_posterior({"widths": []}, classes=2, std=0.3, scale=2),
        torch.Generator().manual_seed(1),
    )
    posterior.mean[32:] = -posterior.mean[:32].view(2, 16).sum(1) / 2
    pool, images = (
        Samples(posterior.network, posterior.draw(5, generator).weights),
        torch.rand(100, 1, 4, 4, generator=generator),
    )
    labels = posterior.mean_logits(images).argmax(1)
    return Subject(RUN, pool, images, labels, images, labels)


def test_the_outliers_auroc_is_the_share_of_pairs_in_order(subject):
    outliers = 0.4 + 0.2 * subject.x_test[:30]
    found = rows(replace(subject, other_images=(outliers,)), uncertainty=["total", "aleatoric", "epistemic"])
    pool = subject.posterior.draw(5, torch.Generator())
    clean, other = (classification_uncertainty(pool(images))._asdict() for images in (subject.x_test, outliers))
    for part in clean:
        assert found[None, part, "outlier_auroc"] == pytest.approx(share_of_pairs(clean[part], other[part]), abs=1e-3)
        assert (clean[part] > found[None, part, "detection_threshold"] + 1e-6).sum() == 5
        rejected = (other[part] > found[None, part, "detection_threshold"]).float().mean().item()
        assert found[None, "0.05", f"detection_rate_{part}"] == pytest.approx(rejected)
    assert found[None, "total", "outlier_auroc"] > 0.7


@given(*[st.lists(st.integers(0, 9), min_size=1, max_size=90)] * 2)
def test_the_roc_is_scikit_learns_also_with_ties(clean, suspect):
    false, true, _ = roc_curve([0] * len(clean) + [1] * len(suspect), clean + suspect, drop_intermediate=False)
    found = [detection.detection_rate(torch.tensor(clean), torch.tensor(suspect), at) for at in detection.ROC_POINTS]
    assert found == pytest.approx([true[false <= at + 1e-9].max() for at in detection.ROC_POINTS])


@pytest.mark.parametrize("scale", [1, 200, 1e6])
def test_no_scale_of_the_logits_turns_the_ranking_into_ties(subject, scale):
    """With two classes and one draw, the entropy falls with the gap between the logits."""
    network, weights, outliers = (
        subject.posterior.network,
        subject.posterior.weights[0],
        0.3 + 0.4 * subject.x_test[:30],
    )
    clean, other = (-network(images, weights).diff().abs().flatten() for images in (subject.x_test, outliers))
    scaled = replace(subject, posterior=Samples(network, scale * weights[None]), other_images=(outliers,))
    assert rows(scaled)[None, "total", "outlier_auroc"] == pytest.approx(share_of_pairs(clean, other), abs=1e-3)


@pytest.mark.parametrize(("scale", "spread"), [(1, 1), (1, 1e-4), (1, 0), (300, 1), (300, 300)])
def test_the_logarithms_are_those_of_entropies_with_a_thousand_digits(scale, spread):
    generator = torch.Generator().manual_seed(0)
    logits = scale * torch.randn(1, 2, 3, generator=generator) + spread * torch.randn(3, 2, 3, generator=generator)
    found = log_entropies([(slice(2), logits[:1]), (slice(2), logits[1:])], logits[0], 3, 3)
    with mpmath.workdps(1000):
        for image, draws in enumerate(logits.transpose(0, 1).tolist()):
            shares = [[mpmath.exp(one) / sum(map(mpmath.exp, draw)) for one in draw] for draw in draws]
            mean = [sum(column) / 3 for column in zip(*shares, strict=True)]
            total, *own = (-sum(p * mpmath.log(p) for p in row) for row in (mean, *shares))
            truth = [float(mpmath.log(part)) for part in (total, sum(own) / 3, spread and total - sum(own) / 3)]
            assert [part[image].item() for part in found.values()] == pytest.approx(truth, abs=1e-5)


def test_evading_a_linear_model_takes_the_far_corner_and_hides_what_a_blind_attack_shows(subject):
    network, weights = subject.posterior.network, subject.posterior.weights[0]
    subject, images, labels = (
        replace(subject, posterior=Samples(network, weights[None])),
        subject.x_test,
        subject.y_test,
    )
    corners = images + 0.2 * (weights[:16] - weights[16:32]).sign().view(1, 4, 4) * (2 * labels - 1).view(-1, 1, 1, 1)
    before, after = (network(x, weights) for x in (images, corners))
    clean, attacked = (classification_uncertainty(logits[None]).total for logits in (before, after))
    is_right = after.argmax(1) == labels
    fooled = (before.argmax(1) == labels) & ~is_right
    guarded = is_right | (attacked > clean.sort().values[94])

    timid = {"method": "pgd_sign", "epsilon": 0.2, "clip": False, "steps": 1, "step_size": 0.06, "random_start": False}
    found = rows(subject, timid)
    assert found["evasive", "total", "fooled"] == pytest.approx(fooled.float().mean().item())
    assert found["evasive", "total", "detection_auroc"] == pytest.approx(
        share_of_pairs(clean, attacked[fooled]), abs=1e-3
    )
    assert found["evasive", "total", "guarded_accuracy"] == pytest.approx(guarded.float().mean().item())
    assert found["evasive", "total", "detection_auroc"] < found["pgd_sign", "total", "detection_auroc"] - 0.2
    assert {metric for _, part, metric in found if part == "epistemic"} == {"detection_threshold"}


@pytest.mark.parametrize("part", ["total", "aleatoric", "epistemic"])
def test_the_evader_is_as_good_as_brute_force_in_two_pixels(random_posterior, part):
    generator = torch.Generator().manual_seed(0)
    pool = random_posterior({"widths": [8]}, (1, 1, 2), classes=3, scale=0.5, std=0.15, seed=3).draw(4, generator)
    pool.network.set_normalization(torch.tensor(0.5), torch.tensor(0.1))
    images = torch.rand(40, 1, 1, 2, generator=generator)
    labels = pool(images).softmax(-1).mean(0).argmax(1)

    def doubt_if_wrong(points, labels):
        logits = pool(points)
        doubt = getattr(classification_uncertainty(logits.double()), part)
        torch.testing.assert_close(uncertainty(logits, part).double(), doubt, atol=1e-5, rtol=0)
        return doubt.where(logits.softmax(-1).mean(0).argmax(1) != labels, torch.inf)

    grid = torch.cartesian_prod(*[torch.linspace(-0.4, 0.4, 21)] * 2).view(-1, 1, 1, 1, 2)
    least = doubt_if_wrong((images + grid).clamp(0, 1).flatten(0, 1), labels.repeat(441)).view(441, -1).amin(0)
    (settings,) = AttackSettings(method="adaptive").resolve()
    found = Evasion(FixedPredictor(pool), images, labels, 0.4, settings, generator).evade(part, [])
    assert (found - images).abs().max() <= 0.4 + 1e-6 and least.isfinite().sum() > 15
    assert (doubt_if_wrong(found, labels) <= 1.2 * least + 1e-3).float().mean() >= 0.9


def plan(tmp_path, experiment):
    (tmp_path / "study.yaml").write_text(f"experiments: {{e: {{{experiment}}}}}")
    return make_plan(tmp_path / "study.yaml")


def test_each_threat_model_gets_one_evader_and_the_outliers_are_prepared(tmp_path):
    attacks = "[{method: [pgd_sign, adaptive], epsilon: [0, 0.1]}, {method: pgd_sign, norm: 2, epsilon: 1}]"
    found = plan(tmp_path, f"attacks: {attacks}, detection: {{outliers: Fashion-MNIST}}")
    job = found.cells[0].evaluations[-1]
    assert [(one.epsilon, one.norm) for one in job.evasive_attacks()] == [((0.1,), "inf"), ((1,), 2)]
    assert {source.name for source in found.sources.values()} == {"mnist-5k", "fashion-mnist"}


@pytest.mark.parametrize(
    ("outliers", "message"),
    [("cifar10", "are 3×32×32, but"), ("mnist-5k", "own data set"), ("fashon-mnist", "Did you mean")],
)
def test_outliers_that_do_not_fit_are_refused_at_planning(tmp_path, outliers, message):
    with pytest.raises(LipbnnError, match=rf"detection\.outliers.*{message}"):
        plan(tmp_path, f"detection: {{outliers: {outliers}}}")
