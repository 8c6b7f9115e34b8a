"""Tables, figures and claims take the same seeds, and none of them drops one unsaid."""

import numpy as np
import pytest

from lipbnn.report.selection import read_selection
from lipbnn.report.tables.writing import make_tables
from lipbnn.results.csv_files import write_csv
from lipbnn.results.reading import read_results
from lipbnn.results.verdicts import judge_claims
from lipbnn.settings.claims import Claim

CONSTANT = "posterior_lipschitz_l2"
STUDY = {"experiments": {"e": {"prior_variance": [1, 4, 9], "seed": [1, 2, 6], "attacks": []}}}


def judged(metrics, **where):
    test = {"metric": CONSTANT, "each": "prior_variance", "where": where, "above": 0}
    return judge_claims([Claim(id="a", words="It is positive.", tests=[test])], metrics, {})[1]


@pytest.mark.parametrize("fault", [np.inf, np.nan, "no row"])
def test_all_three_have_the_same_means_and_name_the_seed_that_spoils_one(made_up, draw, tmp_path, fault):
    folder = made_up(tmp_path, STUDY)
    rows = read_results(folder).metrics
    spoilt = (rows["metric"] == CONSTANT) & (rows["prior_variance"] == 4) & (rows["seed"] == 2)
    write_csv(
        folder / "metrics.csv",
        rows[~spoilt] if fault == "no row" else rows.assign(value=rows["value"].mask(spoilt, fault)),
    )
    results, means, reason = read_results(folder), [1.3, 3.9], "no finite value for seed 2"

    (row,) = [
        row
        for row in make_tables(read_selection(results))["e-metrics"].rows
        if row[0].text == "Posterior Lipschitz estimate, L₂"
    ]
    assert [float(cell.text) for cell in row[1::2]] == means
    assert str(row[2]) == f"– ({reason})"

    figure, words = draw(folder, "e", "constant")
    assert list(figure.axes[1].lines[0].get_ydata()) == pytest.approx(means)
    assert f"Posterior Lipschitz estimate, L₂, α² = 4 ({reason})." in words

    cells = judged(results.metrics)
    assert list(cells["effect"].dropna()) == pytest.approx(means)
    assert list(cells["verdict"]) == ["holds", "inconclusive", "holds"] and reason in cells["problem"][1]
    assert not judged(results.metrics, seed=[1, 6])["problem"].any()


def test_tables_and_figures_give_an_attack_the_same_name(made_up, draw, tmp_path):
    attacks = [{"method": "pgd_sign", "epsilon": [0.1, 0.2], "steps": steps} for steps in (10, 50)]
    attacks.append({"method": "pgd_sign", "epsilon": [0.1, 0.2], "steps": 30, "clip": False})
    experiment = {"seed": [1, 2], "attacks": attacks, "report": {"layout": "attacks"}}
    results = read_results(made_up(tmp_path, {"experiments": {"e": experiment}}))
    table = {
        row[0].text: float(row[2].text)
        for row in make_tables(read_selection(results))["e-attacks"].rows
        if row[1].text == "0.1"
    }
    lines = {plot.get_title(): plot.lines[0].get_ydata()[1] for plot in draw(results.folder, "e", "epsilon")[0].axes}
    for steps, clip, rate in [(10, "clipped", 0.5), (50, "clipped", 0.5), (30, "unclipped", 1)]:
        expected = pytest.approx(88.5 * np.exp(-rate) - steps / 10, abs=0.05)
        assert table[f"Signed PGD, {clip}, {steps} steps"] == expected
        assert lines[f"{clip}, {steps} steps"] == expected
