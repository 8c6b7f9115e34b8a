"""Norms, the attacker's knowledge and samplers that did not converge, in tables and figures alike."""

from functools import partial

import numpy as np
import pytest
from matplotlib.text import Text

from lipbnn.report.selection import read_selection
from lipbnn.report.tables.writing import make_tables
from lipbnn.results.reading import read_results

GRID = {"inference": ["vi", "chain.py:fit"], "prior_variance": [1, 10], "seed": [1, 2]}
RADII = ["4/255", "8/255"]
STUDY = {
    "experiments": {
        "e": {
            "grid": GRID,
            "attacks": [{"method": "pgd_sign", "epsilon": RADII, "norm": norm} for norm in ("inf", 2)],
        },
        "draws": {
            "lipschitz": False,
            "grid": GRID | {"prior_variance": [1], "prediction.samples": [4, 40, 400]},
            "attacks": [{"method": "pgd_sign", "knows": knows} for knows in ("samples", "posterior")],
        },
    },
    "tables": {
        "main": {
            "experiment": "e",
            "columns": ["clean_accuracy", "adversarial_accuracy"],
            "where": {"epsilon": "8/255"},
        }
    },
}


@pytest.fixture(scope="module")
def results(made_up, tmp_path_factory):
    root = tmp_path_factory.mktemp("threats")
    (root / "chain.py").write_text("def fit(problem): ...")
    return read_results(made_up(root, STUDY))


@pytest.fixture(scope="module")
def tables(results):
    return make_tables(read_selection(results))


@pytest.fixture(scope="module")
def draw(results, draw):
    return partial(draw, results.folder)


def test_methods_share_a_column_only_under_one_threat_model(tables):
    table = tables["main"]
    threats = [column.group.partition(", ")[2] for column in table.columns[3:]]
    assert threats == [f"{norm}, draws {known}" for known in ("unknown", "known") for norm in ("L∞", "L₂")]
    assert [[cell.text != "–" for cell in row[3:]] for row in table.rows[::2]] == [
        [True] * 2 + [False] * 2,
        [False] * 2 + [True] * 2,
    ]
    assert all(norm in table.caption for norm in ("L∞", "L₂"))


def test_every_number_of_a_sampler_that_did_not_converge_is_marked_and_none_is_bold(tables):
    for name, table in tables.items():
        if table.kind in ("settings", "labels") or "e" not in table.experiments:
            continue
        for row in table.rows:
            for column, cell in list(zip(table.columns, row, strict=True))[table.stub :]:
                words = " ".join(
                    [
                        table.title,
                        table.caption.partition("Setting")[2].partition("Scale")[0],
                        str(column),
                        *map(str, row[: table.stub]),
                    ]
                ).split()
                doubtful = (
                    "10" in [word.strip(",;.") for word in words]
                    and any(word.strip(":,;.") == "fit" for word in words)
                    and cell.text != "–"
                )
                assert ("‡" in cell.note) == doubtful, (name, words)
                assert not (doubtful and cell.mark == "best")
        assert "‡ The sampler did not converge" in table.caption, name
    assert [row[2].mark for row in tables["main"].rows] == ["", "", "best", ""]
    assert [[cell.text for cell in row[-2:]] for row in tables["e-sampler"].rows] == [
        ["1.010", "2 of 2"],
        ["1.260", "1 of 2"],
    ]


def test_a_panel_has_one_threat_model_and_rings_what_did_not_converge(draw):
    figure, words = draw("e", "epsilon")
    assert [len(plot.lines) for plot in figure.axes] == [1] * 8
    ringed = [plot.get_title().replace("\n", " ") for plot in figure.axes if plot.findobj(lambda a: a.get_gid())]
    assert ringed == [f"α² = 10, {norm}, draws known" for norm in ("L∞", "L₂")]
    assert "support no verdict: fit, α² = 10." in words and "draws known" in words
    assert figure.axes[0].get_xticklabels()[-1].get_text() == "8/255"


def test_accuracy_against_the_draws_has_a_line_per_method_and_knowledge(draw):
    (plot,) = draw("draws", "draws")[0].axes
    unknown = 88.5 * np.exp(-0.5) - 2
    for line, counts, known in zip(plot.lines, [[4, 40, 400]] * 2 + [[4, 10]] * 2, [True, False] * 2, strict=True):
        np.testing.assert_allclose(10 ** np.array(line.get_xdata()), counts)
        np.testing.assert_allclose(line.get_ydata(), unknown * (np.array(counts) / 400 if known else 1))
    assert len({(line.get_marker(), line.get_linestyle()) for line in plot.lines}) == 4
    assert draw("e", "draws") is None


def test_examples_show_every_method(draw):
    titles = {plot.get_title() for plot in draw("e", "examples")[0].axes}
    assert titles == {f"{name}, α² = {variance}" for variance in (1, 10) for name in ("VI", "fit")}


def test_a_study_sets_the_width_and_the_style(draw, tmp_path):
    (sheet := tmp_path / "paper.mplstyle").write_text("font.size: 11\ntext.usetex: True\n")
    for kind in ("draws", "examples"):
        figure, _ = draw("draws", kind, width=3.25, style=["ggplot", str(sheet)])
        assert figure.get_figwidth() == 3.25
        assert not any(text.get_usetex() for text in figure.findobj(Text))
    assert draw("draws", "draws", style=[str(sheet)])[0].axes[0].xaxis.label.get_size() == 11
