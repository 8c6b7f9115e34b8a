import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from lipbnn.columns import METRICS
from lipbnn.results.verdicts import judge_claims
from lipbnn.settings.claims import Claim

GAIN = {"treatment": {"sebr_lambda": 0.02}, "control": {"sebr_lambda": 0}, "above": 0}
BASE = np.array([0.2, 0.5, 0.8])
NOISE = np.array([-0.01, 0, 0.01])


def rows(values, **columns):
    """One row per seed."""
    place = {"experiment": "sweep", "dataset": "mnist", "sebr_lambda": 0.0, "metric": "accuracy"} | columns
    name = "-".join(str(place.get(axis)) for axis in ("dataset", "sebr_lambda", "prior_variance"))
    return [
        dict.fromkeys(METRICS, np.nan) | {"seed": seed, "value": value, "run": f"{name}-{seed}"} | place
        for seed, value in enumerate(values)
    ]


def pair(gain, **columns):
    return rows(BASE, **columns) + rows(BASE + gain + NOISE, sebr_lambda=0.02, **columns)


def judge(table, *tests, outcomes=None):
    claim = Claim(id="claim", words="Words.", tests=[{"metric": "accuracy", **test} for test in tests])
    return judge_claims([claim], pd.DataFrame(table), outcomes or {})


def decide(table, *tests, outcomes=None):
    claims, _ = judge(table, *tests, outcomes=outcomes)
    assert len(claims) == 1
    return claims.iloc[0]


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.integers(2, 8), st.integers(0, 1000), st.sampled_from(["difference", "ratio"]))
def test_the_interval_is_scipys_paired_one_whatever_the_order_of_rows(seeds, seed, effect):
    random = np.random.default_rng(seed)
    control = random.uniform(0.1, 1, seeds)
    treatment = control * random.uniform(0.9, 1.4, seeds)
    table = random.permutation(rows(control) + rows(treatment, sebr_lambda=0.02)).tolist()
    forth, back, nothing = (np.log, np.exp, 1) if effect == "ratio" else (np.array, np.array, 0)
    found = decide(table, GAIN | {"effect": effect, "above": nothing})
    truth = stats.ttest_rel(forth(treatment), forth(control))
    assert [found.low, found.high] == pytest.approx(back(truth.confidence_interval(0.95)))
    assert found.effect == pytest.approx(back(np.mean(forth(treatment) - forth(control))))
    assert (found.verdict == "holds") == (truth.pvalue < 0.05 and truth.statistic > 0)


def test_a_value_is_tested_by_itself():
    found = decide(rows(0.1 + NOISE), {"below": 0.15})
    assert [found.low, found.high] == pytest.approx(stats.ttest_1samp(0.1 + NOISE, 0).confidence_interval())
    assert (found.verdict, found.rule, found.seeds) == ("holds", "value < 0.15", 3)


def test_one_seed_has_an_effect_but_no_interval():
    found = decide(rows([0.1]) + rows([0.9], sebr_lambda=0.02), GAIN)
    assert (found.verdict, found.effect, found.problem) == ("inconclusive", pytest.approx(0.8), "")
    assert np.isnan([found.low, found.high]).all()


@pytest.mark.parametrize(
    ("gains", "verdict", "decider"),
    [((0.3, 0.1, 0.2), "holds", 1), ((0.3, 0.2, 0.01), "inconclusive", 2), ((-0.1, 0.0, -0.3), "fails", 2)],
)
def test_the_least_favourable_cell_decides(gains, verdict, decider):
    table = [row for index, gain in enumerate(gains) for row in pair(gain, dataset=f"set{index}")]
    claims, cells = judge(table, GAIN | {"each": "dataset"})
    assert claims.loc[0, ["verdict", "cell", "cells"]].tolist() == [verdict, f"dataset = set{decider}", 3]
    assert claims.loc[0, "effect"] == pytest.approx(gains[decider])
    assert cells["effect"].tolist() == pytest.approx(gains)
    assert cells.index[cells["decides"]].tolist() == [decider]


def test_protocols_are_judged_apart_and_their_tests_together():
    audit = GAIN | {"protocol": "audit"}
    claims, _ = judge(pair(0.1), GAIN, audit, audit | {"above": 0.2}, audit | {"metric": "acuracy"})
    assert claims[["protocol", "verdict"]].to_numpy().tolist() == [["paper", "holds"], ["audit", "fails"]]
    assert "acuracy" in claims.loc[1, "problem"]


def test_along_compares_neighbours_in_numeric_order():
    levels = {"10": 2.5, "2": 3, "0.5": 1}
    table = [row for variance, level in levels.items() for row in rows(BASE + level, prior_variance=variance)]
    claims, cells = judge(table, {"along": "prior_variance", "above": 0})
    assert cells["cell"].tolist() == ["prior_variance = 0.5 → 2", "prior_variance = 2 → 10"]
    assert cells["effect"].tolist() == pytest.approx([2, -0.5])
    assert claims.loc[0, "verdict"] == "fails"


@pytest.mark.parametrize("treatment", [{"sebr_lambda": [0.02, 0.1]}, {}])
def test_one_baseline_serves_each_treatment(treatment):
    table = pair(0.1) + rows(BASE + 0.3, sebr_lambda=0.1)
    _, cells = judge(table, GAIN | {"treatment": treatment, "each": ["dataset", "sebr_lambda"]})
    assert cells["effect"].tolist() == pytest.approx([0.1, 0.3])


def test_sides_may_differ_in_experiment_and_metric():
    table = rows(BASE) + [
        row
        for epsilon in (0.1, 0.2)
        for row in rows(BASE - epsilon, experiment="audit", metric="attacked", epsilon=epsilon, clip=True)
    ]
    sides = {"treatment": {"experiment": "audit", "metric": "attacked"}, "control": {"attack": None}}
    _, cells = judge(table, {"experiment": "sweep", **sides, "each": "epsilon", "below": 0})
    assert cells["effect"].tolist() == pytest.approx([-0.1, -0.2])
    assert set(cells["metric"]) == {"attacked"}


@pytest.mark.parametrize(
    "where",
    [
        {"dataset": "FashionMNIST"},
        {"Dataset": "fashion_mnist"},
        {"learning_rate": "1e-3"},
        {"training.learning_rate": 0.001},
        {"clip": True},
        {"clip": "true"},
        {"recipe": "001"},
        {"attack": None},
    ],
)
def test_filters_forgive_spelling(where):
    wanted = pair(0.1, dataset="fashion-mnist", clip=True, recipe="001", **{"training.learning_rate": 1e-3})
    other = pair(-0.1, clip=False, recipe="1", attack="fgsm", **{"training.learning_rate": 1e-2})
    assert decide(wanted + other, GAIN | {"where": where}).effect == pytest.approx(0.1)


def test_a_run_that_two_experiments_share_counts_once():
    found = decide(pair(0.1) + pair(0.1, experiment="again"), GAIN)
    assert (found.verdict, found.seeds) == ("holds", 3)


def test_a_claim_about_the_attacker_compares_two_on_the_same_runs():
    table = rows(BASE, knows="samples") + rows(BASE + 0.1 + NOISE, knows="posterior")
    found = decide(table, {"treatment": {"knows": "posterior"}, "control": {"knows": "samples"}, "above": 0})
    assert (found.verdict, found.treated, found.controlled) == ("holds", "knows = posterior", "knows = samples")


def test_a_radius_is_named_and_found_as_a_fraction():
    found = decide(pair(0.1, epsilon=8 / 255) + pair(-0.1, epsilon=0.03), GAIN | {"where": {"epsilon": "8/255"}})
    assert (found.verdict, found.conditions) == ("holds", "epsilon = 8/255")


def test_a_claim_about_the_diagnostics_needs_no_convergence():
    table = rows([0, 0, 0], metric="converged") + rows(2 + NOISE, metric="r_hat")
    assert decide(table, {"metric": "r_hat", "above": 1.1}).verdict == "holds"


def test_the_strongest_attack_may_differ_between_seeds():
    table = pair(0.1, attack="strongest", variant="fgsm", steps=1)
    table[0] |= {"variant": "pgd_sign", "steps": 20}
    assert decide(table, GAIN).verdict == "holds"


@pytest.mark.parametrize(
    ("table", "test", "problem"),
    [
        (pair(0.1, clip=True) + pair(0.1, clip=False), GAIN, "list in `each`: clip (true, false)"),
        (pair(0.1) + pair(0.2, dataset="toy"), GAIN, "dataset (mnist, toy)"),
        (rows(BASE)[:1] + rows(BASE, dataset="toy")[1:], {"above": 0}, "dataset (mnist, toy)"),
        (rows(BASE) + rows(BASE + 0.1), {"above": 0}, "no column tells apart"),
        (rows(BASE, clip=True) + rows(BASE + 1, clip=False, sebr_lambda=0.02), GAIN, "Pin clip"),
        (
            rows(BASE, norm="2") + rows(BASE, norm="inf", sebr_lambda=0.02),
            GAIN,
            "norm = inf and the control has norm = 2",
        ),
        (
            rows(BASE, knows="samples") + rows(BASE, knows="posterior", sebr_lambda=0.02),
            GAIN | {"treatment": {"knows": "posterior"}, "control": {"knows": "samples"}},
            "two threat models",
        ),
        (pair(0.1) + rows([1, 0, np.nan], metric="converged"), GAIN, "did not converge for seeds 1, 2"),
        (pair(0.1), GAIN | {"where": {"dataset": "cifar10"}}, "Pin dataset to one of: mnist"),
        (pair(0.1, clip=True), GAIN | {"where": {"clip": 1}}, "Pin clip to one of: true"),
        (pair(0.1), GAIN | {"each": "datset"}, "Did you mean 'dataset'?"),
        (pair(0.1)[1:], GAIN, "Pin seed"),
        (pair(0.1) + rows(BASE, dataset="toy"), GAIN | {"each": "dataset"}, "treatment has no rows for dataset = toy"),
        (pair(-0.5), GAIN | {"effect": "ratio"}, "positive values, but accuracy is -0.31 for seed 0"),
        (pair(np.array([0.1, np.nan, 0.1])), GAIN, "has no finite value for seed 1"),
        (pair(0.1), {"along": "dataset", "above": 0}, "dataset has: mnist"),
        (rows(BASE), {"along": "sebr_lambda", "above": 0}, "two or more numbers"),
        (rows(BASE), {"control": {"sebr_lambda": 0}, "above": 0}, "the same rows"),
    ],
)
def test_what_cannot_be_compared_is_inconclusive_and_says_why(table, test, problem):
    found = decide(table, test)
    assert found.verdict == "inconclusive"
    assert problem in found.problem
    assert np.isnan(found.effect)


@pytest.mark.parametrize(
    ("treated", "verdict"),
    [((0.6, 0.9), "holds"), ((0.45, 0.9), "inconclusive"), ((0, 0.35), "inconclusive"), ((0, 0.2), "fails")],
)
def test_brackets_give_a_verdict_only_if_they_separate(treated, verdict):
    table = rows([0.3] * 3) + rows([0.5] * 3, metric="most")
    table += rows(treated[0] + NOISE, sebr_lambda=0.02) + rows(treated[1] + NOISE, sebr_lambda=0.02, metric="most")
    found = decide(table, GAIN | {"upper": "most"})
    assert found.verdict == verdict
    assert found.low == pytest.approx(stats.ttest_1samp(treated[0] + NOISE - 0.5, 0).confidence_interval().low)
    assert found.high == pytest.approx(stats.ttest_1samp(treated[1] + NOISE - 0.3, 0).confidence_interval().high)
    assert found.effect == pytest.approx(np.mean(treated) - 0.4)


def test_a_lower_bound_cannot_show_that_a_value_is_small():
    table = rows([0] * 3) + rows(0.4 + NOISE, metric="most")
    assert decide(table, {"upper": "most", "below": 0.05}).verdict == "inconclusive"
    assert decide(table, {"upper": "most", "below": 0.5}).verdict == "holds"
    assert "does not bound" in decide(table, {"metric": "most", "upper": "accuracy", "below": 0.5}).problem


def gains_in(*gains, **columns):
    return [row for index, gain in enumerate(gains) for row in pair(gain, dataset=f"set{index}", **columns)]


def test_a_gain_on_the_same_few_images_in_every_seed_is_not_certain():
    control, treatment = np.arange(100) < 50, np.arange(100) < 52
    table = rows([0.5] * 3) + rows([0.52] * 3, sebr_lambda=0.02)
    found = decide(table, GAIN, outcomes={row: ("test", treatment if row >= 3 else control) for row in range(6)})
    assert [found.low, found.high] == pytest.approx(stats.ttest_rel(1.0 * treatment, control).confidence_interval())
    assert (found.verdict, found.images, found.seeds_needed) == ("inconclusive", 100, np.inf)


@pytest.mark.parametrize(
    ("values", "images", "verdict"),
    [((0.31, 0.34), 100, "inconclusive"), ((0.31, 0.34), np.nan, "holds"), ((0, 1), 100, "holds")],
    ids=["measured on images", "of the weights alone", "a flag"],
)
def test_seeds_that_repeat_one_measurement_give_no_interval(values, images, verdict):
    table = rows([values[0]] * 3, images=images) + rows([values[1]] * 3, images=images, sebr_lambda=0.02)
    found = decide(table, GAIN)
    assert (found.verdict, found.effect) == (verdict, pytest.approx(values[1] - values[0]))
    assert np.isnan(found.low) == (verdict == "inconclusive")


@pytest.mark.parametrize(("loss", "others"), [(0.03, 0), (0.03, 3), (0.06, 3)])
def test_a_failure_is_corrected_for_the_number_of_cells(loss, others):
    table, test = gains_in(-loss, *[0.1] * others), GAIN | {"each": "dataset"}
    significant = stats.ttest_1samp(NOISE - loss, 0).pvalue < 0.05 / (1 + others)
    assert decide(table, test).verdict == ("fails" if significant else "inconclusive")


def test_cells_are_counted_and_pooled():
    table = gains_in(0.1, 0.01) + rows(BASE, dataset="x") + rows(BASE - 0.005 - NOISE, dataset="x", sebr_lambda=0.02)
    found = decide(table, GAIN | {"each": "dataset"})
    assert (found.cells, found.agreeing, found.holding, found.failing) == (3, 2, 1, 0)
    truth = stats.ttest_1samp((0.105 + NOISE) / 3, 0).confidence_interval()
    assert [found.pooled, found.pooled_low, found.pooled_high] == pytest.approx([0.035, *truth])


@pytest.mark.parametrize(("gain", "verdict"), [(0, "holds"), (0.04, "inconclusive"), (0.1, "fails"), (-0.1, "fails")])
def test_equivalence_needs_the_whole_interval_inside(gain, verdict):
    found = decide(pair(gain), GAIN | {"above": -0.05, "below": 0.05})
    assert (found.verdict, found.rule) == (verdict, "-0.05 < difference < 0.05")


@pytest.mark.parametrize("metric", ["bracket_lower", "bracket_upper"])
@pytest.mark.parametrize(("width", "verdict"), [(0.05, "holds"), (0.5, "inconclusive")])
def test_a_bracketed_quantity_needs_bounds_that_separate(metric, width, verdict):
    lowers = pair(0.2, metric="bracket_lower")
    table = lowers + [row | {"metric": "bracket_upper", "value": row["value"] + width} for row in lowers]
    found = decide(table, GAIN | {"metric": metric})
    assert (found.verdict, found.agreeing) == (verdict, verdict == "holds")


def test_guessed_settings_refute_nothing():
    guessed = GAIN | {"guessed": True}
    assert decide(pair(-0.1), guessed).verdict == "not reproduced"
    assert decide(pair(0.1), guessed).verdict == "holds"
    assert decide(pair(-0.1), GAIN).verdict == "fails"


def test_across_counts_settings_and_not_cells():
    table = gains_in(0.1, 0.1, recipe="a") + gains_in(0.1, -0.1, recipe="b") + gains_in(0.1, 0.01, recipe="c")
    found = decide(table, GAIN | {"each": "dataset", "across": "recipe"})
    assert (found.verdict, found.cells, found.agreeing, found.holding, found.failing) == ("mixed", 3, 2, 1, 1)


@pytest.mark.parametrize("gain", [0.002, 0.01, -0.01])
def test_the_seeds_that_are_needed_settle_it_about_four_times_in_five(gain):
    seeds = int(decide(pair(gain), GAIN).seeds_needed)
    studies = np.random.default_rng(0).normal(gain, NOISE.std(ddof=1), (2000, seeds))
    assert 0.75 < np.mean(stats.ttest_1samp(studies, 0, axis=1).pvalue < 0.05) < 0.9


def test_across_serves_a_shared_baseline_and_stays_open_beside_an_open_setting():
    def judged(**gains):
        table = [row for name, gain in gains.items() for row in rows(BASE + gain + NOISE, recipe=name)]
        test = {"treatment": {"recipe": list(gains)}, "control": {"recipe": "base"}, "across": "recipe", "above": 0}
        found = decide(table + rows(BASE, recipe="base"), test)
        return found.verdict, found.cells, found.holding, found.cell

    assert judged(a=0.1, b=-0.1, c=0.1) == ("mixed", 3, 2, "recipe = b")
    assert judged(a=-0.1, b=0.01) == ("inconclusive", 2, 0, "recipe = b")


@pytest.mark.parametrize(
    ("plain", "by_recipe", "expected"),
    [
        (0.1, (-0.1, -0.1), ("fails", 2, 0, 2)),
        (-0.1, (0.1, 0.1), ("fails", 2, 0, 2)),
        (0.1, (0.1, -0.1), ("mixed", 2, 1, 1)),
        (0.01, (0.1, -0.1), ("inconclusive", 2, 0, 1)),
    ],
)
def test_a_test_without_across_counts_under_every_setting(plain, by_recipe, expected):
    gains = zip("pab", (plain, *by_recipe), strict=True)
    table = pd.DataFrame([row for recipe, gain in gains for row in gains_in(gain, recipe=recipe)])
    wheres = {"where": {"recipe": "p"}}, {"where": {"recipe": ["a", "b"]}, "across": "recipe"}
    tests = [GAIN | {"metric": "accuracy"} | where for where in wheres]
    claims, _ = judge_claims([Claim(id="c", words="W.", tests=tests)], table, {})
    assert tuple(claims.loc[0, ["verdict", "cells", "holding", "failing"]]) == expected


def test_a_failure_under_known_settings_is_not_hidden_by_a_guessed_one():
    tests = [GAIN | {"metric": "accuracy", "where": {"dataset": f"set{i}"}, "guessed": bool(i)} for i in (0, 1)]
    claims, _ = judge_claims([Claim(id="c", words="W.", tests=tests)], pd.DataFrame(gains_in(-0.1, -0.2)), {})
    assert claims.loc[0, "verdict"] == "fails"


def test_outcomes_count_only_if_both_sides_have_them():
    found = decide(pair(0.1), GAIN, outcomes={row: ("test", np.arange(10) % 2) for row in range(3)})
    assert (found.verdict, found.images) == ("holds", 0)
