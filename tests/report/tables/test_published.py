import math
import re
from decimal import Decimal

import pytest

from lipbnn.errors import LipbnnError
from lipbnn.report.tables.papers import Published, read_published

BARE = {"attacks": [], "lipschitz": False, "seed": 1}


@pytest.mark.parametrize(
    ("metric", "paper", "ours", "missed"),
    [
        ("clean_accuracy", "0.945", 0.915, False),
        ("clean_accuracy", "0.945", 0.9149, True),
        ("clean_accuracy", "0.945", 0.976, True),
        ("adversarial_accuracy", "0.01", 0.03, False),
        ("clean_accuracy", "0.945", math.nan, True),
        ("adversarial_loss", "10.0", 15.07, False),
        ("adversarial_loss", "10.0", 15.08, True),
        ("adversarial_loss", "10.0", 6.64, False),
        ("adversarial_loss", "10.0", 6.63, True),
        ("prior_lipschitz_l2", "0.0", 0.07, False),
        ("prior_lipschitz_l2", "0.0", 0.08, True),
        ("prior_lipschitz_l2", "0.00", 0.07, True),
    ],
)
def test_the_rule_for_a_miss(metric, paper, ours, missed):
    assert Published("", metric, {}, Decimal(paper), None).missed_by(ours) == missed


def test_a_cell_within_the_papers_own_spread_matches_and_both_counts_are_given(study, tmp_path):
    rows = ["1,clean_accuracy,0.90,", "2,clean_accuracy,0.86,0.05", "3,clean_accuracy,0.86,0.049"]
    (path := tmp_path / "theirs.csv").write_text("\n".join(["prior_variance,metric,value,spread", *rows]))
    made = study({"e": BARE | {"prior_variance": [1, 2, 3], "report": {"published": str(path)}}})
    assert re.findall(r"(\d) of 3", made.items["e-published"]["caption"]) == ["1", "2"]
    marks = made.row("e-published", "Clean accuracy (%)", "Difference")
    assert [key for key, text in marks.items() if text == "†"] == ["α² = 3 (note)"]


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("blaas", 72),
        ("sebr", 56),
        ("sebr-adversarial", 28),
        ("sebr-timing", 2),
        ("sebr-lambda", 18),
        ("sebr-norms", 36),
    ],
)
def test_every_cell_of_the_papers_is_there_once(name, rows):
    published = read_published(name)
    assert len(published) == len({(row.metric, *row.where.items()) for row in published}) == rows
    assert all(row.source.startswith(("Blaas", "Zhang")) for row in published)


@pytest.mark.parametrize(("name", "total"), [("sebr", "134.97"), ("sebr-adversarial", "39.30")])
def test_the_accuracies_give_the_papers_own_differences(name, total):
    """`total` is the sum of the table's Δ column."""
    signed = (row.value if row.where["sebr_lambda"] == ">0" else -row.value for row in read_published(name))
    assert 100 * sum(signed) == Decimal(total)


def test_with_sebr_matches_none_of_several_lambdas(study):
    made = study({"e": BARE | {"model": "lenet", "sebr_lambda": [0, 0.01, 0.02], "report": {"published": "sebr"}}})
    assert [column for column in made.rows("e-published")[0] if column.endswith("Paper")] == ["λ = 0: Paper"]


def test_a_published_number_may_stand_beside_either_of_two_models(study, tmp_path):
    (path := tmp_path / "theirs.csv").write_text("model,metric,value\nlenet|lenet-bn,clean_accuracy,0.5")
    made = study({"e": BARE | {"grid": {"model": ["lenet", "mlp", "lenet-bn"]}, "report": {"published": str(path)}}})
    papers = [name for name in made.rows("e-published")[0] if name.endswith("Paper")]
    assert papers == ["LeNet: Paper", "LeNet with batch norm: Paper"]


def test_a_comparison_without_a_match_is_reported(study, caplog):
    assert not study({"e": BARE | {"report": {"published": "sebr"}}}).names("published")
    assert "Nothing in the experiment e matches" in caplog.text


def test_a_file_saved_by_a_spreadsheet(study, tmp_path):
    path = tmp_path / "theirs.csv"
    path.write_bytes("\ufeffdataset;prior_variance;metric;value\r\nMNIST;1,0;clean_accuracy;0,90\r\n;;;\r\n".encode())
    (row,) = study({"e": BARE | {"report": {"published": str(path)}}}).rows("e-published")
    assert list(row.values()) == ["Clean accuracy (%)", "90", "91.0", "1.0"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "needs the columns"),
        ("metric,value\nclean_acuracy,0.9", "line 2.*Did you mean 'clean_accuracy'"),
        ("metric,value\nclean_accuracy,94.5", "as fractions"),
        ("metric,value\nnll,n/a", "'n/a' is not a number"),
        ("source,metric,value\nSmith, Table 1,nll,1", "in quotes"),
    ],
)
def test_a_faulty_file_is_explained(tmp_path, content, message):
    (tmp_path / "theirs.csv").write_text(content)
    with pytest.raises(LipbnnError, match=message):
        read_published(str(tmp_path / "theirs.csv"))
