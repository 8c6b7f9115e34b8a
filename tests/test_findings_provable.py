"""The numbers of the findings on provable robustness are those of the reference."""

import runpy
from pathlib import Path

import pytest

has_row, mean, results, says = map(
    runpy.run_path(str(Path(__file__).with_name("test_findings.py"))).get, ("has_row", "mean", "results", "says")
)
PAGE = "docs/findings/provable.md"
PROVED, ATTACKED = "predictive_certified_accuracy", "predictive_attacked_accuracy"


def measured(experiment, method, metric, **where):
    return mean("provable", experiment, metric, method=method, **where)


@pytest.mark.parametrize("experiment", ["mlp", "cnn"])
@pytest.mark.parametrize("method", ["Ordinary", "Interval"])
def test_the_tables(experiment, method):
    label = f"Small {experiment.upper()}, {method.lower()} training"
    bounds = [] if (experiment, method) == ("cnn", "Ordinary") else [PROVED, ATTACKED]
    has_row("provable", label, *(measured(experiment, method, metric) for metric in ["clean_accuracy", *bounds]))
    outliers = [measured(experiment, method, "outlier_auroc", variant=part) for part in ("total", "epistemic")]
    says(
        PAGE,
        f"| {experiment.upper()}, {method.lower()} | {{}} | {{}} | {{}} |",
        measured(experiment, method, "ece"),
        *outliers,
    )


def test_the_headline():
    numbers = [measured(experiment, "Interval", PROVED) for experiment in ("cnn", "mlp")]
    says(PAGE, "proved right on {}% of MNIST, and the small MLP of Blaas & Roberts on {}%", *numbers)
    says("README.md", "shows {}% of MNIST's images safe", numbers[0])


def test_the_scale_and_the_full_kl():
    runs = results("provable").study["runs"].values()
    assert {run["training"]["kl_weight"] for run in runs} == {1}
    says(PAGE, "means of {} seeds", len({run["seed"] for run in runs}))


def test_each_seed_passed_its_goal():
    rows = results("provable").metrics.query("metric == @PROVED and method == 'Interval'")
    least = rows.groupby("experiment")["value"].min()
    assert least["mlp"] > 0.75 and least["cnn"] > 0.9
