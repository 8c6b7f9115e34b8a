"""The tables of whole studies. The expected values follow from the formulas in conftest.py."""

import re
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from safetensors.numpy import save

from lipbnn import shipped
from lipbnn.files import read_json, write_json
from lipbnn.report.measurements import worded
from lipbnn.report.tables import main_table
from lipbnn.report.tables.formats import to_text
from lipbnn.report.tables.writing import partial_table

BARE = {"attacks": [], "lipschitz": False}


def test_the_metrics_layout_leads_with_the_jacobian_and_leaves_the_prior_to_the_papers_table(everything):
    clean = everything.row("priors-metrics", "MNIST", "Clean accuracy (%)")
    assert (clean["α² = 0.1"], clean["α² = 0.1 (spread)"]) == ("93.0", f"{7**0.5:.1f}")
    assert everything.row("priors-metrics", "Fashion-MNIST", "Largest Jacobian norm")["α² = 10"] == "100"
    assert everything.row("priors-metrics", "MNIST", "Adversarial accuracy (%), ε = 0.1")["α² = 1"] == "38.0"
    ours, theirs = (everything.text(f"priors-{kind}", "csv") for kind in ("metrics", "published"))
    assert ours.index("Jacobian") < ours.index("Lipschitz estimate") and "constant" not in ours + theirs
    assert all(name in theirs and name not in ours for name in ("Prior Lipschitz", "Net adversarial"))


def test_the_priors_estimate_is_shown_on_request(study):
    made = study({"e": BARE | {"lipschitz": {"prior": True}}})
    assert made.row("e-metrics", "Prior Lipschitz estimate, L₂")["Value"] == "10.0"


def test_a_caption_says_the_scale_the_threat_and_the_budget(everything):
    caption = everything.items["priors-metrics"]["caption"]
    assert "5,000 training images, 100 epochs, 1 sample per step, 1,000 test images, 3 seeds" in caption
    assert "mean probabilities of 100 samples" in caption and "are clipped" in caption
    caption = everything.items["mlp-attacks"]["caption"]
    assert "mean logits of 5 samples" in caption and "not clipped" in caption and "maximum deviation" in caption
    assert "Released PGD with 15 steps" in caption and re.search(r"λ = 0.02 \(MLP-1200\) or λ = 0.01 \(LeNet", caption)
    assert "3 epochs (short) or 30 epochs (long)" in everything.items["audit-metrics"]["caption"]


def test_a_caption_has_every_number_of_samples(study):
    made = study({"e": {"attacks": [], "prediction": {"samples": 20}, "lipschitz": {"samples": 100}}})
    assert re.findall(r"(\d+) samples", made.items["e-metrics"]["caption"]) == ["20", "100"]


def test_nothing_is_said_of_the_training_of_an_imported_model(study, tmp_path):
    (weights := tmp_path / "w.safetensors").write_bytes(save({"w": np.zeros(1)}))
    theirs = {"inference": {"name": "trained", "options": {"weights": str(weights)}}}
    made = study({"theirs": BARE | theirs | {"data": {"test_size": 1000}}}, tables={"main": {"columns": "nll"}})
    for table in made.tables.values():
        assert not re.search(r"α²|λ|prior|lambda|training (image|row)|epochs", to_text(table) + table.caption[-200:])
    grid = {"method": {"theirs": theirs, "ours": {"prior_variance": 0.5}}}
    caption = study({"e": BARE | {"grid": grid}}).items["e-metrics"]["caption"]
    assert "of those trained here, α² = 0.5." in caption and "of those trained here, 5,000 training" in caption


def test_a_network_that_was_trained_without_its_prior_gets_no_variance(study):
    free = {"training": {"kl_weight": 0}}
    assert "α²" not in study({"e": BARE | free}).items["e-metrics"]["caption"]
    grid = {"method": {"free": free, "held": {"prior_variance": 0.5}}}
    assert "α² = 0.5 (held)." in study({"e": BARE | {"grid": grid}}).items["e-metrics"]["caption"]


def test_a_table_of_features_has_rows_and_no_images(study):
    made = study({"e": {"certificate": True}}, tables={"main": {"columns": "negative_elbo"}})
    path = made.folder / "provenance.json"
    write_json(path, read_json(path) | {"data": [part | {"features": True} for part in read_json(path)["data"]]})
    results = [table for table in made.tables.values() if table.kind != "settings"]
    assert not [table.kind for table in results if "image" in (to_text(table) + table.caption).lower()]
    assert "5,000 training rows" in made.tables["main"].caption
    assert not [table.kind for table in results if " an row" in table.caption]


def test_only_the_word_image_gives_way_to_row():
    rows = [SimpleNamespace(noun="row")]
    assert worded("Images like an image of ImageNet", rows) == "Rows like a row of ImageNet"


def test_a_setting_that_only_some_methods_read_is_given_with_their_names(study):
    caption = study({"e": BARE | {"grid": {"inference": ["vi", "map"]}}}).items["e-metrics"]["caption"]
    assert "per step (VI)" in caption and "epochs (" not in caption


def test_experiments_of_a_section_share_the_attacks_table(everything):
    assert everything.names("attacks") == ["mlp-attacks"]
    assert [row["Attack"] for row in everything.rows("mlp-attacks")[:3]] == ["None", "FGSM", "FGSM"]
    row = everything.row("mlp-attacks", "MLP-1200", "Released PGD", "0.16")
    assert list(row.values())[3:] == ["37.0", "3.0", "47.0", "3.0", "10.0"]
    # Its λ is another, and is written before the 0.
    assert everything.row("mlp-attacks", "LeNet", "None")["Δ"] == "-1.0"


def test_every_attack_stands_beside_the_strongest(everything):
    row = everything.row("priors-methods", "MNIST", "1", "0.1")
    assert [row[name] for name in ("Gradient PGD", "Signed PGD", "Strongest")] == ["48.0", "38.0", "38.0"]


def test_clipped_and_unclipped_attacks_keep_their_own_rows(everything):
    names = [row["Metric"] for row in everything.rows("audit-metrics") if row["Metric"].startswith("Adversarial acc")]
    assert names == ["Adversarial accuracy (%), clipped, ε = 0.1", "Adversarial accuracy (%), unclipped, ε = 0.1"]
    assert "audit-methods" not in everything.items


def test_cells_that_miss_the_paper_stay_and_are_marked(everything):
    paper, ours, difference = (
        everything.row("priors-published", "MNIST", "Clean accuracy (%)", whose)
        for whose in ("Paper", "Ours", "Difference")
    )
    assert (paper["α² = 1"], ours["α² = 1"], difference["α² = 1"]) == ("94.8", "93.0", "-1.8")
    assert (difference["α² = 0.01"], difference["α² = 0.01 (note)"], difference["α² = 1 (note)"]) == ("83.0", "†", "")


def test_every_comparison_with_a_paper_counts_its_misses(everything):
    compared = {"priors-published": 72, "mlp-published": 10, "timing-timing": 1, "norms-norms": 6}
    for name, cells in compared.items():
        misses = everything.text(name, "csv").count("†")
        assert f"{cells - misses} of {cells} " in everything.items[name]["caption"]


def test_with_sebr_matches_whichever_positive_lambda_there_is(everything):
    assert everything.row("mlp-published", "FGSM", "0.16")["With SEBR: Paper"] == "43.69"
    assert everything.row("cnn-published", "FGSM", "0.04")["With SEBR: Paper"] == "86.14"


def test_timing_compares_the_ratio(everything):
    row = everything.row("timing-timing", "Literal SEBR")
    assert (row["Ours: Speed-up over direct"], row["Paper: Speed-up over direct"]) == ("4.00", "4.03")
    assert row["Ours: Relative to no penalty"] == "2.00"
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
    assert everything.row("audit-prior-samples", "long")["T = 1000"] == "0.100"
    row = everything.row("audit-certificate", "long", "0.05")
    assert (row["Certified"], row["Attacked"]) == ("50.0", "70.0")
    caption = everything.items["audit-certificate"]["caption"]
    assert "mean logits of 7 samples" in caption and "200 test images" in caption


def test_a_mean_that_lacks_a_seed_names_it(everything):
    row = everything.row("audit-uncertainty", "long")
    when_wrong = "When wrong (nats)"
    assert (row[when_wrong], row[f"{when_wrong} (note)"]) == ("", "(no finite value for seed 6)")


def test_claims_show_effects_and_thresholds_in_points(everything):
    verdicts = [(row["Claim"], row["Effect"], row["Rule"], row["Verdict"]) for row in everything.rows("claims")]
    assert verdicts == [("SEBR helps.", "10.0", "> 5", "holds"), ("SEBR helps.", "10.0", "> 20", "fails")]
    paper, audit = everything.rows("protocol")
    assert paper["Test"] == "Adversarial accuracy (%), λ = 0.02 against λ = 0: difference > 5"
    assert re.fullmatch(r"ε = 0\.(04|16), FGSM, L∞, draws unknown, unclipped", audit["Deciding cell"])
    assert audit["All cells"].startswith("0 of 2 agree, 0 hold; pooled +10.0 [")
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
    assert set(made.items) == {"only-metrics", "only-calibration", "only-uncertainty"}
    assert not any("pm" in made.text(name, "tex") for name in made.items)


def test_further_axes_give_grouped_columns_or_rows(study):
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
    rows = [(row["α²"], row["Prior"], row["Clean accuracy (%)"]) for row in made.rows("large-metrics")]
    assert rows == [(str(value), prior, "91.5") for value in range(1, 13) for prior in ("Gaussian", "Laplace")]


def test_two_uses_of_one_attack_are_not_averaged(study):
    attacks = [{"method": "pgd_sign", **own} for own in ({}, {"steps": 5}, {"steps": 5, "gradient": "predictive"})]
    defence = {"plain": {}, "sebr": {"sebr_lambda": 0.02}, "tight": {"prior_variance": 0.01}}
    made = study({"e": BARE | {"attacks": attacks, "grid": {"defence": defence}, "report": {"layout": "attacks"}}})
    rows = made.rows("e-attacks")
    assert len({row["Attack"] for row in rows}) == len(rows) == 4
    assert [rows[1][label] for label in ("plain", "SEBR", "tight")] == ["38.0", "48.0", "38.0"]


def test_two_labels_that_set_two_settings_are_two_columns(study):
    defence = {"sebr": {"sebr_lambda": 0.02}, "tight": {"prior_variance": 0.01}}
    made = study({"e": BARE | {"grid": {"defence": defence}}})
    assert list(made.rows("e-metrics")[0])[1::2] == ["SEBR", "tight"]


def test_tables_of_numbers_that_earlier_ones_have_are_left_out(study):
    made = study({"whole": BARE, "part": {"attacks": [], "seed": [1, 2]}, "same": BARE})
    assert {name for name in made.items if not name.startswith("whole")} == {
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
    summary = made.row("reference", "e")
    assert (summary["Differ"], summary["Largest difference in accuracy (points)"]) == ("1", "41.0")
    (differing,) = made.rows("reference-2")
    assert (differing["Metric"], differing["Ours"], differing["Reference"]) == ("Clean accuracy (%)", "91.0", "50.0")


def test_one_experiment_writes_few_files_and_shows_its_accuracies_once(study):
    made = study(
        {"e": {"sebr_lambda": [0, 0.02]}}, tables={"main": {"columns": ["clean_accuracy", "adversarial_accuracy"]}}
    )
    assert len(list((made.folder / "tables").iterdir())) < 25
    assert [name for name, table in made.tables.items() if table.facts and not table.minor] == ["main"]


def test_a_half_done_study_shows_what_it_has(study):
    made = study({"first": BARE | {"sebr_lambda": [0, 0.02]}, "later": BARE | {"prior_variance": 3}})
    before = sorted(made.folder.parent.rglob("*"))
    done = [cell.run.name for cell in made.plan.experiments["first"].cells if cell.run.seed < 6]
    text = partial_table(made.plan, made.folder.parent, done)
    assert re.search(r"Clean accuracy \(%\) +91.5 ± 0.7 +89.5 ± 0.7", text) and "later" not in text
    assert "(partial)" in text and "4 of 9 runs" in text and sorted(made.folder.parent.rglob("*")) == before
    assert "0 of 9 runs" in partial_table(made.plan, made.folder.parent, [])


def test_the_terminal_gets_every_experiments_table_and_needs_no_pandas(everything):
    titles = [table.title for table in everything.tables.values() if table.kind in ("metrics", "attacks", "timing")]
    assert main_table(everything.folder).split("\n\n")[::2] == titles and len(titles) > 3
    code = "import sys, lipbnn.report.tables; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_every_table_compiles_and_fits_the_page(everything, pdflatex):
    log = pdflatex(everything.text(name, "tex") for name in everything.items)
    assert "Overfull" not in log and "too large" not in log
