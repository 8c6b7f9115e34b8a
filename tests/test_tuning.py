"""The settings of sebr-long are those that the rules of sebr-long-tuning pick from its reference."""

import pandas as pd
import pytest

from lipbnn.results.reading import read_results
from lipbnn.shipped import ROOT
from lipbnn.study.planning import make_plan

CELL = ["dataset", "attack", "epsilon"]


def accuracies(rows):
    return rows[rows["metric"].isin(["clean_accuracy", "adversarial_accuracy"])].fillna({"attack": "", "epsilon": 0})


def ours(experiment):
    rows = accuracies(read_results(ROOT / "results" / "reference" / "sebr-long-tuning").metrics)
    return rows[rows["experiment"] == experiment]


def theirs(sebr_lambda, table="sebr", model="lenet"):
    rows = accuracies(pd.read_csv(ROOT / "studies" / "published" / f"{table}.csv"))
    return rows[rows["model"].str.contains(model) & (rows["sebr_lambda"] == sebr_lambda)].set_index(CELL)["value"]


@pytest.fixture(scope="module")
def distances():
    """In points, from the paper's column without SEBR: a row for each candidate, and a column for each data set."""
    rows = ours("lenet").join(theirs("0").rename("paper"), on=CELL, how="inner")
    rows["distance"] = 100 * (rows["value"] - rows["paper"]).abs()
    return rows.pivot_table("distance", ["network", "recipe"], "dataset")[["mnist", "fashion-mnist"]]


def test_the_docs_give_each_lenets_distance_from_the_paper(distances):
    page = (ROOT / "docs" / "departures.md").read_text(encoding="utf-8")
    assert len(distances) == 4
    for _, row in distances.iterrows():
        assert " | ".join(f"{value:.1f}" for value in (*row, row.mean())) in page


@pytest.mark.parametrize("experiment", ["lenet-mnist", "lenet-fashion"])
def test_the_nearest_lenet_is_trained(distances, experiment):
    nearest = distances.mean(axis=1).idxmin()
    candidates = make_plan("sebr-long-tuning").experiments["lenet"].cells
    best = next(c.run for c in candidates if (c.coordinates["network"], c.coordinates["recipe"]) == nearest)
    run = make_plan("sebr-long").experiments[experiment].cells[0].run
    assert (run.model, run.prior_variance, run.training) == (best.model, best.prior_variance, best.training)


@pytest.mark.parametrize(("experiment", "dataset"), [("lenet-mnist", "mnist"), ("lenet-fashion", "fashion-mnist")])
def test_lenets_lambda_is_the_best_and_not_at_an_edge(experiment, dataset):
    scores = ours("lambda").query("dataset == @dataset and attack != 'strongest'")
    scores = scores.pivot(index="sebr_lambda", columns="attack", values="value")
    allowed_cost = (theirs("0") - theirs(">0"))[dataset, "", 0] + 0.01
    best = scores.loc[scores[""] >= scores.loc[0, ""] - allowed_cost, "fgsm"].idxmax()
    assert scores.index.min() < best < scores.index.max()
    assert {cell.run.sebr_lambda for cell in make_plan("sebr-long").experiments[experiment].cells} == {0, best}


@pytest.mark.parametrize(("sweep", "model"), [("radius", "mlp"), ("radius-lenet", "lenet")])
def test_the_training_radius_is_the_nearest_and_not_at_an_edge(sweep, model):
    rows = ours(sweep).join(theirs("0", "sebr-adversarial", model).rename("paper"), on=CELL, how="inner")
    by_radius = (100 * (rows["value"] - rows["paper"]).abs()).groupby(rows["training.adversarial_epsilon"])
    distances, cells = by_radius.mean(), make_plan("sebr-long").experiments[f"{model}-adversarial"].cells
    assert set(by_radius.size()) == {7} and distances.index.min() < distances.idxmin() < distances.index.max()
    assert {cell.run.training.adversarial_epsilon for cell in cells} == {distances.idxmin()}
    page = (ROOT / "docs" / "departures.md").read_text(encoding="utf-8")
    assert " | ".join(f"{value:.1f}" for value in distances) in page
