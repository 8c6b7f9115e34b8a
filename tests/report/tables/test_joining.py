"""A reference that grows by experiments and seeds, or is drawn again from its own numbers."""

import re
from copy import deepcopy
from dataclasses import replace

import pandas as pd
import pytest
import yaml

from lipbnn.cli import main
from lipbnn.errors import LipbnnError
from lipbnn.files import read_json, write_json
from lipbnn.report.publish import publish, rebuild
from lipbnn.results.reading import read_outcomes, read_results
from lipbnn.results.verdicts import judge_claims
from lipbnn.study.planning import make_plan
from tests.report.tables.finished import contents, finish

pytestmark = pytest.mark.usefixtures("no_pixels")


@pytest.fixture(scope="module")
def parts(study):
    """Three experiments, each by itself and all as one study, whose claims are within one part or across all."""
    common = {"sebr_lambda": [0, 0.02], "lipschitz": False, "attacks": {"method": "fgsm", "epsilon": [0.1, 0.2]}}
    experiments = {
        "a": common | {"training": {"track_norms": True}},
        "b": common | {"dataset": "fashion-mnist"},
        "c": common | {"grid": {"norm": {"1.10": {"model": "lenet"}, "=2": {"model": "mlp-1200"}}}},
    }
    test = {"metric": "adversarial_accuracy", "where": {"attack": "fgsm"}, "along": "sebr_lambda", "above": 0}
    own = {"id": "own", "words": "In a.", "tests": test | {"experiment": "a", "each": "epsilon"}}
    both = {"id": "both", "words": "In both.", "tests": [own["tests"], own["tests"] | {"experiment": "b"}]}
    minor = {"id": "minor", "words": "In all.", "tests": test | {"metric": "adversarial_ece", "each": "epsilon"}}
    minor["tests"] |= {"experiment": ["a", "b"], "each": ["experiment", "epsilon"], "protocol": "ece"}
    tables = {"mine": {"experiment": ["a", "b"], "rows": ["dataset"], "columns": [{"metric": "clean_accuracy"}]}}
    whole = study(experiments, title="Whole", claims=[own, both, minor], tables=tables)
    folders = {
        name: finish(study({name: one}, claims=[own] * (name == "a")).folder) for name, one in experiments.items()
    }
    for name, folder in folders.items():
        provenance = read_json(folder / "provenance.json") | {"commit": f"of-{name}"}
        write_json(folder / "provenance.json", provenance | {"notes": [{"text": f"Mind {name}.", "about": ""}]})
    return folders, finish(whole.folder), make_plan(str(whole.folder.with_suffix(".yaml")))


def test_parts_in_any_order_give_the_reference_of_the_whole(parts, tmp_path):
    folders, whole, plan = parts
    expected, target = tmp_path / "one" / "whole", tmp_path / "other" / "whole"
    publish(whole, expected, plan)
    lacks = [publish(folders[name], target, plan, add=True) for name in "acb"]
    assert lacks == [["b: every run", "c: every run"], ["b: every run"], []]
    ours, theirs = contents(target), contents(expected)
    compared = [name for name in theirs if name.endswith(".csv") and name != "reference.csv"]  # It has no rows.
    assert {"tables/a-norms.csv", "tables/mine.csv"} <= set(compared)
    assert read_results(target).claim_cells["images"].tolist() == [50] * 6 + [0] * 4
    assert {name: ours[name] for name in compared} == {name: theirs[name] for name in compared}
    assert read_results(target).study == read_results(expected).study and ours.keys() == theirs.keys()
    readme, provenance = ours["README.md"].decode(), read_results(target).provenance
    assert readme.split("## Origin")[0].count("![") == theirs["README.md"].decode().count("![")
    assert re.findall(r"Mind (.)", readme) == [*"acb"]
    assert re.findall(r"(\w+): collected at commit of-(.)", readme) == [("a", "a"), ("c", "c"), ("rest", "b")]
    assert provenance["seconds"] == read_results(expected).provenance["seconds"]
    assert sum(jobs["seconds"] for jobs in provenance["environments"]) == provenance["seconds"]


def test_a_reference_keeps_the_outcomes_behind_its_intervals_and_no_others(parts, tmp_path):
    _, whole, plan = parts
    publish(whole, tmp_path / "whole", plan)
    reference = read_results(tmp_path / "whole")
    outcomes = read_outcomes(reference)
    again = judge_claims(plan.claims, reference.metrics, outcomes)[1]
    for column in ("low", "high", "images"):
        assert again[column].tolist() == pytest.approx(read_results(whole).claim_cells[column].tolist())
    rows = reference.metrics.loc[list(outcomes)]
    assert set(rows["experiment"]) == {"a", "b"} and set(rows["attack"]) == {"fgsm"} and len(rows) == 2 * 2 * 2 * 3


def test_a_reference_is_rebuilt_from_its_own_files(parts, tmp_path):
    _, whole, plan = parts
    publish(whole, target := tmp_path / "whole", plan)
    before = contents(target)
    for name in ("README.md", "tables/mine.csv"):
        (target / name).unlink()
    rebuild(target, plan)
    after = contents(target)
    assert after.keys() == before.keys()
    assert all(after[name] == before[name] for name in before if name.endswith((".md", "metrics.csv", "mine.csv")))
    assert after["figures/a-norms.png"] == b"3"


def test_a_redrawn_reference_has_the_words_and_claims_of_today(parts, tmp_path, capsys):
    folders, whole, _ = parts
    study, file = yaml.safe_load(whole.with_suffix(".yaml").read_text()), tmp_path / "today.yaml"
    study["claims"][0] |= {"id": "renamed", "words": "Anew."}

    def redraw():
        file.write_text(yaml.safe_dump(study, sort_keys=False))
        return main(["publish", str(file), "--redraw", "--results", str(tmp_path)])

    assert redraw() == 1 and "no reference" in capsys.readouterr().err
    publish(folders["a"], target := tmp_path / "reference" / "today")
    (target / "outcomes.npz").unlink()
    old = read_results(target).claims[["low", "images"]]
    assert redraw() == 0 and "**Anew.**" in (target / "README.md").read_text(encoding="utf-8")
    assert read_results(target).claims[["low", "images"]][:1].equals(old)
    before, study["experiments"]["a"]["training"]["epochs"] = contents(target), 7
    assert redraw() == 1 and "no longer asks for" in capsys.readouterr().err and contents(target) == before


def test_a_corrected_description_reaches_an_experiment_that_was_published_before(parts, tmp_path):
    folders, _, plan = parts
    publish(folders["a"], tmp_path / "whole", plan)
    plan = deepcopy(plan)
    plan.experiments["a"].settings["description"] = "As corrected."
    publish(folders["c"], tmp_path / "whole", plan, add=True)
    assert "As corrected." in (tmp_path / "whole" / "README.md").read_text(encoding="utf-8")


def test_a_verdict_whose_rule_has_changed_is_judged_again(parts, tmp_path):
    folders, _, plan = parts
    publish(folders["a"], tmp_path / "whole", plan)
    own = plan.claims[0].model_copy(update={"tests": (plan.claims[0].tests[0].model_copy(update={"above": 0.9}),)})
    assert read_results(tmp_path / "whole").claims["verdict"].tolist() == ["holds"]
    publish(folders["c"], tmp_path / "whole", replace(plan, claims=(own,)), add=True)
    assert read_results(tmp_path / "whole").claims["verdict"].tolist() == ["fails"]


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("b", {"attacks": {"method": "fgsm", "epsilon": 0.01}}, "in its attacks"),
        ("b", {"dataset": "mnist"}, "in its runs"),
        ("typo", {}, "has no experiment typo"),
    ],
)
def test_a_part_with_other_settings_is_refused(study, parts, tmp_path, name, change, message):
    folders, _, plan = parts
    publish(folders["a"], tmp_path / "whole", plan)
    settings = yaml.safe_load(folders["b"].with_suffix(".yaml").read_text())["experiments"]["b"]
    with pytest.raises(LipbnnError, match=message):
        publish(finish(study({name: settings | change}).folder), tmp_path / "whole", plan, add=True)


def test_without_its_outcomes_a_verdict_stays_and_one_that_is_judged_again_says_so(parts, tmp_path):
    folders, _, plan = parts
    publish(folders["a"], tmp_path / "whole", plan)
    before = pd.read_csv(tmp_path / "whole" / "claim_cells.csv")
    (tmp_path / "whole" / "outcomes.npz").unlink()
    publish(folders["b"], tmp_path / "whole", plan, add=True)
    after = pd.read_csv(tmp_path / "whole" / "claim_cells.csv")
    assert after["low"][:2].tolist() == pytest.approx(before["low"].tolist())
    assert after["images"].tolist()[:6] == [50, 50, 0, 0, 50, 50]
    assert "but not the choice of test" in (tmp_path / "whole" / "README.md").read_text(encoding="utf-8")


@pytest.fixture
def some_of_a(study, parts):
    settings = yaml.safe_load(parts[0]["a"].with_suffix(".yaml").read_text())["experiments"]["a"]
    return lambda **change: finish(study({"a": settings | change}).folder)


@pytest.mark.parametrize("later", [[6], [2, 6], [1, 2, 6]])
def test_seeds_that_come_later_give_the_numbers_and_verdicts_of_all(parts, some_of_a, tmp_path, later):
    folders, _, plan = parts
    expected, target = tmp_path / "one" / "whole", tmp_path / "other" / "whole"
    for reference, additions in {
        expected: [folders["a"]],
        target: [some_of_a(seed=s) for s in ([1, 2], later)],
    }.items():
        for folder in [folders["b"], *additions]:
            lacks = publish(folder, reference, plan, add=True)
        assert lacks == ["c: every run"]
    ours, theirs = read_results(target), read_results(expected)
    assert ours.claims.equals(theirs.claims) and ours.claim_cells.equals(theirs.claim_cells)
    assert ours.study == theirs.study and ours.provenance["settings"] == theirs.provenance["settings"]
    assert sorted(contents(target)["metrics.csv"].splitlines()) == sorted(
        contents(expected)["metrics.csv"].splitlines()
    )
    assert [part["experiments"] for part in ours.provenance["earlier"]] == [["b"], ["a"]][: 1 + (len(later) < 3)]


def test_a_figure_is_drawn_again_for_all_seeds(parts, some_of_a, tmp_path):
    for seeds in ([1, 2], [6]):
        publish(some_of_a(seed=seeds), tmp_path / "whole", parts[2], add=True)
    captions = {item["kind"]: item["caption"] for item in read_json(tmp_path / "whole/figures/index.json")["items"]}
    assert "3 seeds" in captions["epsilon"]
    assert "runs of a," in (tmp_path / "whole/README.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({"attacks": {"method": "fgsm", "epsilon": 0.3}}, {}, "differ from the new ones in their attacks"),
        ({"sebr_lambda": 0}, {}, "all its runs"),
        ({}, {"sebr_lambda": 0}, "all its runs"),
    ],
)
def test_seeds_that_do_not_fit_together_are_refused(parts, some_of_a, tmp_path, first, second, message):
    publish(some_of_a(seed=[1, 2], **first), tmp_path / "whole", parts[2])
    before = contents(tmp_path)
    with pytest.raises(LipbnnError, match=message):
        publish(some_of_a(seed=6, **second), tmp_path / "whole", parts[2], add=True)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({"grid": {"lipschitz.samples": [5, 100]}}, {"grid": {"lipschitz.samples": [5, 20]}}, "grid"),
        ({"grid": {"lipschitz.samples": [5, 100]}}, {"lipschitz": {"samples": 5}}, "grid"),
        (*({"grid": {"way": {"x": {}, "y": {"data": {"test_size": size}}}}} for size in (500, 200)), "labelled"),
    ],
)
def test_the_same_runs_are_not_joined_if_any_of_their_evaluations_differs(study, tmp_path, first, second, message):
    common = {"attacks": [], "lipschitz": "lipschitz.samples" in first.get("grid", {})}
    old, new = (
        finish(study({"a": common | own | {"seed": seed}}).folder) for own, seed in ((first, 1), (second, [1, 2]))
    )
    plan = make_plan(str(new.with_suffix(".yaml")))
    publish(new, tmp_path / "whole", plan)
    with pytest.raises(LipbnnError, match=f"in its {message}"):
        publish(old, tmp_path / "whole", plan, add=True)


def test_an_earlier_releases_experiment_stays_but_takes_no_more_seeds(parts, some_of_a, tmp_path):
    target, plan = tmp_path / "whole", parts[2]
    publish(some_of_a(seed=[1, 2]), target, plan)
    study = read_json(target / "study.json")
    del study["experiments"]["a"]["settings"]["shift"]
    write_json(target / "study.json", study)
    publish(parts[0]["b"], target, plan, add=True)
    with pytest.raises(LipbnnError, match="differ from the new ones in their shift"):
        publish(some_of_a(seed=6), target, plan, add=True)
    assert read_results(target).study["experiments"]["a"]["seeds"] == [1, 2]
    publish(parts[0]["a"], target, plan, add=True)
    assert read_results(target).study["experiments"]["a"]["seeds"] == [1, 2, 6]
