"""The tables of whole studies. The expected values follow from the formulas in conftest.py."""

import re
import shutil
import subprocess
import sys

import pytest

from lipbnn import shipped
from lipbnn.report.tables import main_table

BARE = {"attacks": [], "lipschitz": False}


def test_the_metrics_layout_has_nine_rows_for_each_data_set(everything):
    titles = [everything.items[f"priors-metrics-{number}"]["title"] for number in (1, 2)]
    assert titles == ["Prior variance: MNIST", "Prior variance: Fashion-MNIST"]
    assert len(everything.rows("priors-metrics-1")) == 9
    clean = everything.row("priors-metrics-1", "Clean accuracy (%)")
    assert (clean["α² = 0.1"], clean["α² = 0.1 (spread)"]) == ("93.0", f"{7**0.5:.1f}")
    assert everything.row("priors-metrics-1", "Posterior Lipschitz constant, L₂")["α² = 10"] == "100"
    assert everything.row("priors-metrics-1", "Adversarial accuracy (%)")["α² = 1"] == "38.0"


def test_a_caption_says_the_scale_and_the_threat(everything):
    caption = everything.items["priors-metrics-1"]["caption"]
    assert "5,000 training images, 1,000 test images, 100 epochs, 1 sample per step, 3 seeds" in caption
    assert "mean probabilities of 100 samples" in caption and "are clipped" in caption
    caption = everything.items["mlp-attacks"]["caption"]
    assert "mean logits of 5 samples" in caption and "not clipped" in caption and "maximum deviation" in caption
    assert "3 (short) or 30 (long) epochs" in everything.items["audit-metrics"]["caption"]
    assert all("training images" in item["caption"] for item in everything.items.values() if item["section"])


def test_experiments_of_a_section_share_the_attacks_table(everything):
    assert everything.names("attacks") == ["mlp-attacks"]
    assert [row["Attack"] for row in everything.rows("mlp-attacks")[:3]] == ["None", "FGSM", "FGSM"]
    row = everything.row("mlp-attacks", "MLP-1200", "Released PGD", "0.16")
    assert list(row.values())[3:] == ["37.0", "3.0", "47.0", "3.0", "10.0"]
    # Its λ is another, and is written before the 0.
    assert everything.row("mlp-attacks", "LeNet", "None")["Δ"] == "-1.0"


def test_every_attack_stands_beside_the_strongest(everything):
    row = everything.row("priors-methods", "MNIST", "1")
    assert [row[name] for name in ("Gradient PGD", "Signed PGD", "Strongest")] == ["48.0", "38.0", "38.0"]


def test_clipped_and_unclipped_attacks_keep_their_own_rows(everything):
    names = [row["Metric"] for row in everything.rows("audit-metrics") if row["Metric"].startswith("Adversarial acc")]
    assert names == ["Adversarial accuracy (%), clipped, ε = 0.1", "Adversarial accuracy (%), unclipped, ε = 0.1"]
    assert "audit-methods" not in everything.items


def test_cells_that_miss_the_paper_stay_and_are_marked(everything):
    paper, ours, difference = (
        everything.row("priors-published-1", "Clean accuracy (%)", whose) for whose in ("Paper", "Ours", "Difference")
    )
    assert (paper["α² = 1"], ours["α² = 1"], difference["α² = 1"]) == ("94.8", "93.0", "-1.8")
    assert (difference["α² = 0.01"], difference["α² = 0.01 (note)"], difference["α² = 1 (note)"]) == ("83.0", "†", "")


def test_every_comparison_with_a_paper_counts_its_misses(everything):
    compared = {"priors-published-1": 36, "mlp-published": 10, "timing-timing": 1, "norms-norms": 6}
    for name, cells in compared.items():
        misses = everything.text(name, "csv").count("†")
        assert f"Misses: {misses} of {cells}." in everything.items[name]["caption"]


def test_with_sebr_matches_whichever_positive_lambda_there_is(everything):
    assert everything.row("mlp-published", "FGSM", "0.16")["With SEBR: Paper"] == "43.69"
    assert everything.row("cnn-published", "FGSM", "0.04")["With SEBR: Paper"] == "86.14"


def test_timing_compares_the_ratio(everything):
    row = everything.row("timing-timing", "Literal SEBR")
    assert (row["Ours: Speed-up over direct"], row["Paper: Speed-up over direct"]) == ("4.00", "4.03")
    assert row["Ours: Time relative to no penalty"] == "2.00"
    assert "7 timed steps" in everything.items["timing-timing"]["caption"]
    assert "timing-metrics" not in everything.items


def test_norms_are_taken_at_the_start_the_peak_and_the_end(everything):
    row = everything.row("norms-norms", "1", "E‖W‖₂")
    assert [row[f"{moment}: Ours"] for moment in ("Start", "Peak", "End")] == ["6.0", "9.0", "3.0"]
    assert (row["End: Paper"], row["End: Ours (note)"]) == ("8.3", "†")


def test_the_audit_tables(everything):
    masking = everything.row("audit-masking", "short")
    assert (masking["One step"], masking["More steps"]) == ("passed 3/3", "flagged 2/3")
    assert everything.row("audit-bracket", "long")["Width, upper / lower"] == "2.50"
    assert everything.row("audit-prior-samples", "long")["T = 1,000"] == "0.100"
    assert everything.row("audit-certificate", "long", "Certified")["ε = 0.05"] == "50.0"
    assert everything.row("audit-certificate", "long", "Attacked")["ε = 0.05"] == "70.0"
    caption = everything.items["audit-certificate"]["caption"]
    assert "mean logit over 7 weight samples" in caption and "200 test images" in caption


def test_a_mean_that_lacks_a_seed_names_it(everything):
    row = everything.row("audit-uncertainty", "long")
    when_wrong = "Uncertainty (nats): When wrong"
    assert (row[when_wrong], row[f"{when_wrong} (note)"]) == ("", "(no finite value for seed 6)")


def test_claims_show_effects_and_thresholds_in_points(everything):
    paper, audit = everything.rows("claims")
    assert (paper["Claim"], paper["Effect"], paper["Verdict"]) == ("SEBR helps. (Zhang et al.)", "10.0", "holds")
    assert (audit["Test"], audit["Verdict"]) == ("A large gain: difference > 20", "fails")
    assert paper["Test"] == "Adversarial accuracy (%), λ = 0.02 against λ = 0: difference > 5"
    assert re.fullmatch(r"ε = 0\.(04|16), FGSM, L∞, draws unknown, unclipped", audit["Deciding cell"])
    assert audit["Deciding cell (note)"] == "(0 of 2 agree, 0 hold; pooled +10.0 [+10.0, +10.0])"
    assert len(everything.rows("claim-cells")) == 4


def test_settings_have_the_most_specific_origin_and_what_a_labelled_axis_sets(everything):
    origins = [everything.row("priors-settings", key)["Origin"] for key in ("training.epochs", "training.samples")]
    assert origins == ["stated", "assumed"]
    assert everything.row("audit-settings", "training.epochs")["Value"] == "short: 3; long: 30"


def test_an_axis_named_like_a_setting_or_a_heading_replaces_neither(study):
    sizes = {"few": {"prediction": {"samples": 5}}, "many": {}}
    grid = {"method": sizes, "Attack": {"a": {}, "b": {"prior_variance": 2}}, "sebr_lambda": [0, 0.02]}
    made = study({"e": BARE | {"seed": 1, "attacks": ["pgd_sign"], "grid": grid, "report": {"layout": "attacks"}}})
    values = {row["Setting"]: row["Value"] for row in made.rows("e-settings")}
    assert (values["attacks.method"], values["method"]) == ("pgd_sign", "few, many")
    assert values["prediction.samples"] == "few: 5; many: 100"
    rows = [line.split(",")[:3] for line in made.text("e-attacks", "csv").splitlines()[1:]]
    assert rows == [[size, label, attack] for size in sizes for label in "ab" for attack in ("None", "Signed PGD")]


def test_one_seed_shows_no_spread_and_no_table_is_empty(study):
    made = study({"only": BARE | {"seed": 1}})
    assert set(made.items) == {"only-metrics", "only-calibration", "only-uncertainty", "only-settings"}
    assert not any("±" in made.text(name, "md") for name in made.items)


def test_further_axes_give_grouped_columns_or_more_tables(study):
    small = {"sebr_lambda": [0, 0.02], "prior_variance": [0.1, 1]}
    large = {"prior_variance": list(range(1, 13)), "prior": ["gaussian", "laplace"]}
    made = study({"small": BARE | {"grid": small}, "large": BARE | {"grid": large, "seed": [1, 2]}})
    clean = made.row("small-metrics", "Clean accuracy (%)")
    assert list(clean.items())[1::2] == [
        ("λ = 0: α² = 0.1", "93.0"),
        ("λ = 0: α² = 1", "93.0"),
        ("λ = 0.02: α² = 0.1", "91.0"),
        ("λ = 0.02: α² = 1", "91.0"),
    ]
    assert made.items["large-metrics-4"]["title"] == "large: Laplace prior (part 2 of 2)"
    shown = [name for part in (3, 4) for name in list(made.rows(f"large-metrics-{part}")[0])[1::2]]
    assert shown == [f"α² = {value}" for value in range(1, 13)]


def test_two_uses_of_one_attack_are_not_averaged(study):
    attacks = [{"method": "pgd_sign", **own} for own in ({}, {"steps": 5}, {"steps": 5, "gradient": "predictive"})]
    defence = {"plain": {}, "sebr": {"sebr_lambda": 0.02}, "tight": {"prior_variance": 0.01}}
    made = study({"e": BARE | {"attacks": attacks, "grid": {"defence": defence}, "report": {"layout": "attacks"}}})
    rows = made.rows("e-attacks")
    assert len({row["Attack"] for row in rows}) == len(rows) == 4
    assert [rows[1][f"defence: {label}"] for label in ("plain", "SEBR", "tight")] == ["38.0", "48.0", "38.0"]


def test_two_labels_that_set_two_settings_are_two_columns(study):
    defence = {"sebr": {"sebr_lambda": 0.02}, "tight": {"prior_variance": 0.01}}
    made = study({"e": BARE | {"grid": {"defence": defence}}})
    assert list(made.rows("e-metrics")[0])[1::2] == ["SEBR", "tight"]


def test_tables_of_numbers_that_earlier_ones_have_are_left_out(study):
    made = study({"whole": BARE, "part": {"attacks": [], "seed": [1, 2]}, "same": BARE})
    assert {name for name in made.items if not name.startswith("whole") and not name.endswith("settings")} == {
        "part-metrics",
        "part-bounds",
        "same-metrics",
    }


def test_a_run_is_compared_with_the_shipped_reference(study, tmp_path, monkeypatch):
    reference = tmp_path / "results" / "reference" / "mine"
    shutil.copytree(study({"e": BARE | {"seed": 1}}).folder, reference)
    metrics = reference / "metrics.csv"
    metrics.write_text(metrics.read_text().replace("clean_accuracy,0.91", "clean_accuracy,0.5"))
    monkeypatch.setattr(shipped, "ROOT", tmp_path)
    made = study({"e": BARE | {"seed": 1}})
    summary = made.row("reference-1", "e")
    assert (summary["Differ"], summary["Largest difference in accuracy (points)"]) == ("1", "41.0")
    (differing,) = made.rows("reference-2")
    assert (differing["Metric"], differing["Ours"], differing["Reference"]) == ("Clean accuracy (%)", "91.0", "50.0")


def test_the_main_table_is_aligned_and_needs_no_pandas(everything):
    title, _, *lines = main_table(everything.folder).splitlines()
    assert title == "Prior variance: MNIST" and len(lines) == 11 and len(set(map(len, lines))) == 1
    code = "import sys, lipbnn.report.tables; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_every_table_compiles_and_fits_the_page(everything, pdflatex):
    log = pdflatex(everything.text(name, "tex") for name in everything.items)
    assert "Overfull" not in log and "too large" not in log
