"""The numbers of the findings on the defences are those of the references."""

import runpy
from math import ceil
from pathlib import Path

import pandas as pd
import pytest
from scipy.stats import spearmanr

from lipbnn.results.reading import read_results
from lipbnn.shipped import ROOT
from lipbnn.study.planning import make_plan

says = runpy.run_path(Path(__file__).with_name("test_findings.py"))["says"]
REFERENCES, PAGE = ROOT / "results" / "reference", "docs/findings/defences.md"
DATASETS = ("mnist", "fashion-mnist")
ATTACKED, PROVED, ESTIMATE = "adversarial_accuracy", "predictive_certified_accuracy", "posterior_lipschitz_l2"
SHRINKING = ["plain", "prior", "decay", "sebr"]
TRAINING = ["jacobian", "fgsm", "pgd", "trades", "interval"]
METHODS = {
    "No defence": "",
    "A tighter prior": ", α² = 0.03",
    "Weight decay": ", λ = 0.0006",
    "SEBR": ", λ = 0.02",
    "Jacobian penalty": ", λ = 0.03",
    "FGSM training": ", ε = 0.1",
    "PGD training": ", ε = 0.06",
    "TRADES": ", β = 1",
    "Interval training": ", ε = 0.05",
    "Not Bayesian (MAP)": "",
    "MAP with TRADES": "",
}


def without_repeats(reference):
    rows = read_results(REFERENCES / reference).metrics
    return rows[rows["attack"].isna() | (rows["attack"] == "adaptive")]


@pytest.fixture(scope="module")
def rows():
    return without_repeats("defences")


@pytest.fixture(scope="module")
def chosen(rows):
    """In percent, by data set and method."""
    own = rows[(rows["experiment"] == "chosen") & (rows["epsilon"].isna() | (rows["epsilon"] == 0.1))]
    return 100 * own.pivot_table("value", ["dataset", "method"], "metric")[["clean_accuracy", ATTACKED, PROVED]]


def has_row(label, *numbers):
    says(PAGE, f"| {label} |" + " {} |" * len(numbers), *numbers)


def correlations(rows, experiments, measure):
    runs = rows[rows["experiment"].isin(experiments)].pivot_table("value", ["dataset", "seed", "run"], "metric")
    by_seed = runs.groupby(["dataset", "seed"]).apply(lambda own: spearmanr(own[measure], own[ATTACKED]).statistic)
    return [by_seed[dataset].mean() for dataset in DATASETS]


def test_the_seeds_and_the_verdicts(rows):
    assert set(rows.groupby("experiment")["seed"].nunique()) == {5}
    assert read_results(REFERENCES / "defences").claims["verdict"].tolist() == ["holds"] * 7


def test_the_intervention(rows):
    means = rows[rows["experiment"] == "rescaled"].pivot_table("value", ["dataset", "network", "variant"], "metric")
    networks = means.groupby(["dataset", "network"])
    assert (networks.max() / networks.min())["rescaled_lipschitz_l2"].tolist() == pytest.approx([100] * 6, rel=1e-3)
    for page in (PAGE, "README.md"):
        says(page, "by at most {} points", ceil(100 * (networks.max() - networks.min())["rescaled_accuracy"].max()))


def test_the_rank_correlations(rows):
    stored = pd.read_csv(REFERENCES / "defences" / "tables" / "plain-correlations.csv", index_col="Measure")
    experiments = [*SHRINKING, *TRAINING, "map", "sgd"]
    for name, measure in zip(stored.index, [ESTIMATE, "jacobian_norm", "product_bound", "linear_radius"], strict=True):
        has_row(name, *(truth := correlations(rows, experiments, measure)))
        assert stored.loc[name, ["MNIST", "Fashion-MNIST"]].tolist() == pytest.approx(truth, abs=0.0051)
    says(
        PAGE,
        "over {} networks",
        rows.query("experiment in @experiments").groupby(["dataset", "seed"])["run"].nunique().max(),
    )
    says(PAGE, "reaches {} on MNIST and {} on Fashion-MNIST", *correlations(rows, SHRINKING, ESTIMATE))


def test_each_defence_at_its_chosen_strength(chosen):
    for method, strength in METHODS.items():
        has_row(method + strength, *(number for dataset in DATASETS for number in chosen.loc[dataset, method]))
    attacked, proved = chosen.loc["mnist", ATTACKED], chosen.loc["mnist", PROVED]
    trained = attacked[["FGSM training", "PGD training", "TRADES"]].mean()
    says(PAGE, "from {}% to about {}%", attacked["No defence"], trained)
    says(
        "README.md",
        "gets {}% of MNIST right with no defence, {}% with SEBR, and {}% with such training",
        *attacked[["No defence", "SEBR", "TRADES"]],
    )
    others = proved.drop("Interval training").max()
    says(
        PAGE,
        "prove {}% of the MNIST images safe, and the next best defence {}%",
        proved["Interval training"],
        others,
    )
    says(
        PAGE,
        "{}% of MNIST right where a single network (MAP) keeps {}%",
        *attacked[["No defence", "Not Bayesian (MAP)"]],
    )
    says(PAGE, "is ahead, {}% against {}%", *attacked[["MAP with TRADES", "TRADES"]])


def test_the_strengths_follow_their_rule():
    rows, planned = without_repeats("tuning"), make_plan("defences").experiments
    rows = rows[rows["experiment"].str.startswith("strength-")]
    plain = rows.query("experiment == 'strength-prior' and prior_variance == 1 and metric == 'clean_accuracy'")
    taken = {cell.run.name for cell in planned["chosen"].cells}
    for name in [*SHRINKING[1:], *TRAINING]:
        (axis,) = set(planned[name].axes) - {"dataset", "seed"}
        own = rows[rows["experiment"] == f"strength-{name}"].pivot_table("value", axis, ["metric", "dataset"])
        cost = plain.set_index("dataset")["value"] - own["clean_accuracy"]
        best = own[ATTACKED][cost.max(axis=1) <= 0.15].mean(axis=1).idxmax()
        assert {cell.coordinates[axis] for cell in planned[name].cells if cell.run.name in taken} == {best}


def test_sebr_against_the_prior_and_weight_decay(rows):
    means = 100 * rows.pivot_table("value", ["experiment", "dataset", "prior_variance", "sebr_lambda"], "metric")

    def best(experiment, dataset):
        return means.loc[f"frontier-{experiment}", dataset].nlargest(1, ATTACKED).iloc[0][["clean_accuracy", ATTACKED]]

    for label, experiment in {"Weight decay": "decay", "A tighter prior": "prior", "SEBR": "sebr"}.items():
        has_row(label, *(number for dataset in DATASETS for number in best(experiment, dataset)))
    plain = means.loc["frontier-sebr", :, 1, 0].loc[list(DATASETS), ["clean_accuracy", ATTACKED]]
    has_row("No defence, α² = 1", *plain.to_numpy().flat)
