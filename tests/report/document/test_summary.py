"""The opening sentences say what the verdicts and the means say, and no more."""

import pytest

from lipbnn.files import read_json, write_json
from lipbnn.report.summary import summary
from lipbnn.results.reading import read_within

RUNS = {"sebr_lambda": [0, 0.05], "seed": [1, 2, 3], "lipschitz": False, "training": {"epochs": 1}}
GAIN = {"metric": "clean_accuracy", "treatment": {"sebr_lambda": 0.05}, "control": {"sebr_lambda": 0}}
"""From 88% to 93%, by 5 points in every seed."""
HOLDS, FAILS, OPEN = GAIN | {"above": 0}, GAIN | {"above": 0.1}, GAIN | {"metric": "nll", "above": 0}


@pytest.fixture
def said(made_up, tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)

    def sentences(claims=(), stored=None, **settings):
        listed = [{"id": words, "words": words, "tests": tests} for words, tests in dict(claims).items()]
        folder = made_up(tmp_path, {"experiments": {"e": RUNS | settings}, "claims": listed})
        write_json(folder / "study.json", read_json(folder / "study.json") | (stored or {}))
        return summary(read_within(folder), [])

    return sentences


def test_only_a_claim_that_holds_in_every_test_is_stated_as_a_fact(said):
    split = [HOLDS | {"protocol": "a"}, FAILS | {"protocol": "b"}]
    tally, *found = said({"Much.": FAILS, "Perhaps.": OPEN, "Either.": split, "It helps": HOLDS})
    assert tally.rest == "Of 4 claims, 1 holds, 1 fails, 1 depends on the test and 1 stays open."
    assert found == [
        ("It helps.", "The clean accuracy is 93% against 88%."),
        ("This fails:", "“Much.” The clean accuracy is 93% against 88%."),
        ("This depends on how it is tested:", "“Either.” It holds (a) and fails (b)."),
        ("This stays open:", "“Perhaps.”"),
    ]


@pytest.mark.parametrize(("test", "verdict"), [(HOLDS, "holds"), (FAILS | {"guessed": True}, "is not reproduced")])
def test_a_verdict_beside_an_open_test_is_not_the_claims(said, test, verdict):
    _, found = said({"Partly.": [test | {"protocol": "a"}, OPEN | {"protocol": "b"}]})
    assert found == (f"This {verdict} in some tests:", f"“Partly.” It {verdict} (a) and stays open (b).")


def test_a_failure_is_named_however_many_claims_hold_before_it(said):
    tally, *found = said({f"Claim {number}.": HOLDS for number in range(6)} | {"Much.": FAILS})
    assert "6 hold and 1 fails" in tally.rest and len(found) == 4 and "Much." in found[-1].rest


def test_a_partial_study_speaks_only_of_what_has_run(said):
    along = {"metric": "clean_accuracy", "along": "sebr_lambda", "above": 0}
    tally, found = said({"It rises.": along}, {"lacks": ["later: every run"]})
    assert "part of the study" in tally.rest and "from 88% to 93%" in found.rest


def test_bounds_are_not_passed_off_as_values(said):
    bracket = {"metric": "certified_accuracy", "where": {"epsilon": 0.005}, "each": "sebr_lambda", "above": 0}
    assert said({"Robust.": bracket}, certificate=True)[1] == ("Robust.", "")


def test_a_claim_about_a_bound_itself_gives_its_value(said):
    bound = {"metric": "certified_accuracy", "where": {"epsilon": 0.005, "sebr_lambda": 0}, "above": 0}
    found = said({"Proved.": bound | {"upper": "certified_accuracy"}}, certificate=True)[1]
    assert "certified accuracy is 72%" in found.rest  # 88% times exp(−8 × 0.005 × 5).


def test_an_open_claim_says_in_how_many_cases_it_holds_and_is_not_stated_as_a_fact(said):
    """The means are 88%, 93% and 98%, and each interval reaches 2.5 points to either side."""
    level = {"metric": "clean_accuracy", "each": "sebr_lambda", "above": 0.87}
    tally, found, *_ = said({"It is high.": level}, sebr_lambda=[0, 0.05, 0.1])
    assert "stays open" in tally.rest and "holds in 2 of 3 cases, and stays open" in found.lead
    assert "“It is high.”" in found.rest and "in 3 of 3 cases" in found.rest


def test_an_open_claim_on_a_ratio_gives_the_ratio_that_was_tested(said):
    _, claim, *_ = said({"It helps.": GAIN | {"effect": "ratio", "above": 1}}, seed=1, attacks=[])
    assert f"the ratio is {94 / 89:.2f}" in claim.rest


def test_without_claims_one_threat_model_of_each_data_set_is_described(said):
    attacks = [{"method": "pgd_sign", "epsilon": [0.1, 0.2, 0.3]}, {"method": "pgd_sign", "norm": 2, "epsilon": 1}]
    first, second, scale = said(attacks=attacks, dataset=["mnist", "fashion-mnist"])
    # 88% and 93%, times exp(−0.2 × 5), less 2 points.
    assert first.lead == "On MNIST, accuracy under attack ranges from 30% (λ = 0) to 32% (λ = 0.05)."
    assert "88% and 93%" in first.rest and "ε = 0.2, L∞" in first.rest
    assert second.lead.startswith("On Fashion-MNIST") and "3 seeds" in scale.rest


def test_one_seed_decides_nothing_and_shows_its_accuracies(said):
    _, claim, found, scale = said({"It helps.": HOLDS}, seed=1, attacks=[])
    assert claim == (
        "This stays open:",
        "“It helps.” The clean accuracy is 94% against 89%. One seed gives no interval.",
    )
    assert "from 89% (λ = 0) to 94% (λ = 0.05)" in found.lead and "one seed" in scale.rest


def test_a_sampler_that_did_not_converge_is_left_out(said, tmp_path):
    (tmp_path / "own.py").write_text("def fit(problem): ...")
    found, scale = said(inference="own.py:fit", sebr_lambda=0, prior_variance=[1, 10], attacks=[])
    assert found.lead.endswith("accuracy is 93%.") and "did not converge" in scale.rest


def test_a_trial_gives_no_number_and_no_verdict(said):
    ((lead, rest),) = said({"It helps.": HOLDS, "Perhaps.": OPEN}, {"trial": True})
    assert not lead and "6 runs" in rest and "1 claim of 2" in rest and "%" not in rest and "hold" not in rest
