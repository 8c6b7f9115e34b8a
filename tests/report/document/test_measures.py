"""The figure of robustness against two measures, and its rank correlations against SciPy's."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

from lipbnn.report.figures.measures import measures
from lipbnn.report.selection import read_selection
from lipbnn.report.tables.formats import to_frame
from lipbnn.report.tables.writing import make_tables
from lipbnn.results.reading import read_within

SHARED = {"report": {"section": "One"}, "seed": [1, 2], "attacks": {"method": ["pgd_sign", "adaptive"]}}
GRIDS = {"prior": {"prior_variance": [0.1, 1, 10]}, "penalty": {"sebr_lambda": [0, 0.02, 0.2]}}
STUDY = {
    "experiments": {name: SHARED | {"grid": {"model": ["mlp-small", "lenet"], **grid}} for name, grid in GRIDS.items()}
}
MEASURES = {"posterior_lipschitz_l2": "Lipschitz estimate", "linear_radius": "Linearised radius"}


def rescaled(run):
    """Which of the two attacks is the stronger depends on the seed."""
    for factor in (0.1, 10):
        yield run | {"variant": factor, "metric": "rescaled_lipschitz_l2", "value": 2 * factor}
        yield run | {"variant": factor, "metric": "rescaled_linear_radius", "value": 0.5}
        for seed, attack in enumerate(["pgd_sign", "adaptive"], 1):
            threat = {"attack": attack, "epsilon": 0.1, "norm": "inf", "clip": True, "knows": "posterior"}
            value = 0.3 + factor / 100 + 0.2 * (seed == run["seed"])
            yield run | threat | {"variant": factor, "metric": "rescaled_accuracy", "value": value}


@pytest.fixture(scope="module")
def results(made_up, tmp_path_factory):
    folder = made_up(tmp_path_factory.mktemp("measures"), STUDY)
    rows = pd.read_csv(folder / "metrics.csv", dtype={"norm": str})
    runs = rows[rows["metric"] == "posterior_lipschitz_l2"]
    radii = dict(zip(runs["run"].unique(), np.random.default_rng(0).uniform(1, 2, len(runs)), strict=False))
    first = runs.query("experiment == 'prior' and prior_variance == 1 and model == 'mlp-small'").to_dict("records")
    added = [row for run in first for row in rescaled(run)]
    added += runs.assign(metric="linear_radius", value=runs["run"].map(radii)).to_dict("records")
    pd.concat([rows, pd.DataFrame(added)]).to_csv(folder / "metrics.csv", index=False)
    return read_within(folder)


def networks(results, model):
    """The run that both experiments have counts once."""
    rows = results.metrics.query("model == @model and (attack.isna() or attack == 'strongest')")
    return rows.pivot_table("value", ["seed", "prior_variance", "sebr_lambda"], "metric")


def test_the_panels_and_the_table_have_each_setting_once_and_scipys_correlation(results):
    found = read_selection(results)
    panels, table = iter(measures(found).figure.axes), to_frame(make_tables(found)["prior-correlations"])
    for model, label in {"mlp-small": "Small MLP", "lenet": "LeNet"}.items():
        runs = networks(results, model)
        for (measure, name), panel in zip(MEASURES.items(), panels, strict=False):
            pairs = runs[[measure, "adversarial_accuracy"]] * [1, 100]
            markers = [point for line in panel.lines if not line.get_gid() for point in line.get_xydata().tolist()]
            np.testing.assert_allclose(sorted(markers), sorted(pairs.groupby(level=[1, 2]).mean().to_numpy().tolist()))
            truth = np.mean([spearmanr(own).statistic for _, own in pairs.groupby(level=0)])
            title = panel.get_title().replace("\n", " ").replace("−", "-")
            assert label in title and panel.get_xlabel().startswith(name)
            assert float(title.split()[-1]) == pytest.approx(truth, abs=0.0051)
            stored = table.set_index("Measure").loc[name, f"MNIST-5k, {label}"]
            assert float(stored) == pytest.approx(truth, abs=0.0051)


def test_a_rescaled_network_is_a_line_under_each_runs_strongest_attack(results):
    found = read_selection(results)
    estimate, radius, *others = measures(found).figure.axes
    for panel, places in ((estimate, [0.2, 20]), (radius, [0.5, 0.5])):
        (line,) = (line for line in panel.lines if line.get_gid() == "rescaled")
        np.testing.assert_allclose(line.get_xydata().T, [places, [30.1, 40]])
    assert not any(line.get_gid() for panel in others for line in panel.lines)
    assert (estimate.get_xscale(), radius.get_xscale()) == ("log", "linear")
    assert [text.get_text() for text in estimate.texts] == ["×0.1", "×10"]
    table = to_frame(make_tables(found)["prior-rescaling"])
    assert table[["Factor", "Lipschitz estimate"]].to_numpy().tolist() == [["×0.1", "0.200"], ["×10", "20.0"]]


@pytest.mark.parametrize("main", ["", "prior-measures"])
def test_without_the_intervention_it_is_drawn_only_as_the_main_figure(made_up, tmp_path, main):
    study = {"experiments": {"prior": SHARED | {"grid": GRIDS["prior"]}}, "figures": {"main": main}}
    drawing = measures(read_selection(read_within(made_up(tmp_path, study))))
    assert bool(drawing) == bool(main)
    if drawing:
        (panel,) = drawing.figure.axes
        assert len({line.get_color() for line in panel.lines}) == 3 and panel.get_title().endswith("−1.00")
