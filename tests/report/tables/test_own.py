"""The tables that a study defines. The expected values follow from the formulas in conftest.py."""

import re
import shutil

import pytest

from lipbnn.report.tables import main_table, verdict_lines

METHODS = {"Baseline": {}, "SEBR": {"sebr_lambda": 0.02}, "R&D": {"sebr_lambda": 0.01}}
COLUMNS = ["clean_accuracy", "adversarial_accuracy", "nll", "ece"]
ATTACKS = [{"method": ["pgd_sign", "pgd_mean"], "epsilon": ["8/255", 0.1]}]
SETS = {"where": {"epsilon": 0.1}, "columns": "adversarial_accuracy", "experiment": "sets", "rows": "method"}


@pytest.fixture(scope="module")
def made(study):
    one = {"grid": {"method": METHODS}, "attacks": ATTACKS, "lipschitz": False}
    sets = one | {"grid": {"method": METHODS, "dataset": ["mnist", "cifar10"]}}
    twin = one | {"title": "Twin", "training": {"epochs": 7}}
    tables = {
        "main": {"experiment": "one", "rows": "method", "columns": COLUMNS},
        "down": SETS,
        "across": SETS | {"across": "dataset", "spread": False},
        "attacks": SETS | {"experiment": "one", "rows": "attack", "across": "method", "where": {"epsilon": "8/255"}},
        "shared": {"experiment": ["one", "sets"], "where": {"dataset": "mnist"}, "columns": "nll", "bold": False},
        "twins": {"experiment": ["one", "twin"], "rows": "method", "columns": ["nll", "certified_accuracy"]},
        "one-metrics": {"experiment": "one", "columns": {"metric": "nll", "heading": "Loss"}, "title": "Mine"},
    }
    test = {"experiment": "one", "metric": "adversarial_accuracy", "where": {"attack": "strongest", "epsilon": "8/255"}}
    test |= {"treatment": {"method": "SEBR"}, "control": {"method": "Baseline"}, "above": 0}
    claims = [{"id": "mine", "words": "It helps.", "tests": [test]}]
    return study({"one": one, "sets": sets, "twin": twin}, tables=tables, claims=claims)


def bold(made, name):
    return re.findall(r"\\textbf\{(.*?)\}", made.text(name, "tabular.tex"))


def test_methods_stand_against_each_metric_and_radius_with_the_best_in_bold(made):
    assert [row["Method"] for row in made.rows("main")] == list(METHODS)
    means = {key: value for key, value in made.row("main", "SEBR").items() if "spread" not in key}
    assert means == {
        "Method": "SEBR",
        "Clean accuracy (%)": "91.0",
        "Adversarial accuracy (%): ε = 8/255": f"{63 - 150 * 8 / 255:.1f}",
        "Adversarial accuracy (%): ε = 0.1": "48.0",
        "NLL": "0.910",
        "ECE": "0.910",
    }
    assert bold(made, "main") == ["93.0", "58.3", "48.0", "0.910", "0.910"]
    assert all(word in made.items["main"]["title"] for word in ("adversarial accuracy", "NLL", "ECE", "method"))
    caption = made.items["main"]["caption"]
    assert "Mean-network PGD with 20 steps; Signed PGD with 20 steps" in caption
    assert "λ = 0.02 (SEBR) or λ = 0.01 (R&D)" in caption
    assert main_table(made.folder).splitlines()[4].split()[:2] == ["Baseline", "93.0"]


def test_an_axis_that_is_not_named_is_never_averaged_and_data_sets_do_not_compete(made):
    assert [list(row.values())[:2] for row in made.rows("down")[:2]] == [
        ["Baseline", "MNIST"],
        ["Baseline", "CIFAR-10"],
    ]
    assert list(made.rows("across")[0]) == [
        "Method",
        *(f"{name}: Adversarial accuracy (%), ε = 0.1" for name in ("MNIST", "CIFAR-10")),
    ]
    assert bold(made, "down") == bold(made, "across") == ["48.0"] * 2


def test_methods_as_columns_compete_within_each_attack(made):
    assert [row["Attack"] for row in made.rows("attacks")] == ["Mean-network PGD", "Signed PGD", "Strongest"]
    assert bold(made, "attacks") == ["59.9", "58.3", "58.3"]


def test_experiments_share_a_row_only_if_they_share_its_runs(made):
    assert [row["Method"] for row in made.rows("shared")] == list(METHODS) and not bold(made, "shared")
    assert [row["Experiment"] for row in made.rows("twins")] == ["one", "Twin"] * 3


def test_a_column_without_results_stays_and_says_so(made):
    assert {row["Certified accuracy (%)"] for row in made.rows("twins")} == {""}
    assert "Nothing was measured for Certified accuracy" in made.items["twins"]["caption"]


def test_an_own_table_keeps_its_name(made):
    assert (made.items["one-metrics"]["title"], made.items["one-metrics-2"]["kind"]) == ("Mine", "metrics")
    assert "Loss" in made.rows("one-metrics")[0]
    assert list(made.rows("one-metrics-2")[0])[1::2] == list(METHODS)


def test_an_own_claim_has_no_protocol_and_says_what_it_compares(made):
    (claim,) = made.rows("protocol")
    assert "Protocol" not in claim and "SEBR against Baseline" in claim["Test"]
    assert claim["Deciding cell"] == "Strongest, ε = 8/255, L∞, draws unknown, clipped"
    assert verdict_lines(made.folder).split()[:4] == ["holds", "It", "helps.", "+10.0"]
    assert made.row("labels", "method", "R&D")["Sets"] == "sebr_lambda: 0.01"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_float_and_bare_tabular_fit_a_two_column_paper(made, pdflatex, tmp_path):
    bare = rf"\begin{{table}}\input{{{made.folder}/tables/shared.tabular.tex}}\end{{table}}"
    log = pdflatex([made.text("main", "tex") + made.text("shared", "tex") + bare], layout="twocolumn")
    assert "Overfull" not in log
    assert re.findall(r"newlabel\{(.*?)\}", (tmp_path / "tables.aux").read_text()) in (
        ["tab:main", "tab:shared"],
        ["tab:shared", "tab:main"],
    )
    assert [r"\begin{table*}" in made.text(name, "tex") for name in ("main", "shared")] == [True, False]
