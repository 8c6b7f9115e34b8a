"""The figures are checked on what they draw, against the formulas behind the made-up measurements."""

from dataclasses import replace
from itertools import pairwise

import matplotlib.style
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.text import Text
from PIL import Image

from lipbnn.files import read_json
from lipbnn.report.figures import write_figures
from lipbnn.report.figures.axis import level, setting_axis
from lipbnn.report.figures.effects import lead
from lipbnn.report.figures.frontier import frontier
from lipbnn.report.figures.panels import STYLE, Panel, curves, log_scale
from lipbnn.report.figures.sweep import read_sweeps, spaced
from lipbnn.report.figures.write import KINDS, drawings
from lipbnn.results.reading import read_results

ODD = "_a $^$ <b>"
STUDY = {
    "experiments": {
        "sweep": {
            "report": {"section": "One"},
            "training": {"epochs": 3},
            "lipschitz": {"bracket": True, "prior_samples": [10, 1000]},
            "certificate": {"epsilon": [0.01, 0.1]},
            "grid": {"sebr_lambda": [0, 0.02], "prior_variance": [100, 0.01, 1, 1e4], "seed": [1, 2, 6]},
            "attacks": [{"method": ["pgd_sign", "adaptive"]}],
        },
        "threats": {
            "report": {"section": "One"},
            "training": {"epochs": 3, "track_norms": True},
            "lipschitz": False,
            "grid": {"sebr_lambda": [0.02, 0.05], "seed": [1, 2]},
            "attacks": [
                {"method": ["fgsm", "pgd_sign"], "epsilon": [0.1, 0.2], "clip": True},
                {"method": "fgsm", "epsilon": [0.1, 0.2], "per_image": True},
                {"method": "pgd_sign", "epsilon": [0.1, 0.2], "steps": 100},
            ],
        },
        "again": {"extends": "threats", "report": {"section": "Two"}, "attacks": [], "sebr_lambda": 0.02, "seed": 1},
    },
    "claims": [
        {
            "id": "a",
            "words": "It is $right$",
            "tests": [{"experiment": "again", "metric": "clean_accuracy", "above": 0}],
        }
    ],
}
SMALL = {
    "experiments": {
        "own": {
            "title": "Why?",
            "report": {"section": "One"},
            "training": {"epochs": 2},
            "lipschitz": False,
            # `label` is also a column of per_image.csv.
            "grid": {"label": {ODD: {"training": {"optimizer": "sgd"}}, "NA": {}}},
            "attacks": [{"method": "fgsm", "per_image": True}],
        }
    }
}


@pytest.fixture(scope="module")
def folder(made_up, tmp_path_factory):
    return made_up(tmp_path_factory.mktemp("figures"), STUDY)


@pytest.fixture(scope="module")
def drawn(folder):
    with matplotlib.style.context(STYLE):
        return {(sweep and sweep.name, kind): drawing for kind, sweep, drawing in drawings(read_results(folder))}


def texts(figure):
    return [text.get_text() for text in figure.findobj(Text)]


def panel(drawing, title):
    (plot,) = (plot for plot in drawing.figure.axes if plot.get_title().replace("\n", " ") == title)
    return plot


def test_figures_exist_only_where_there_is_data_and_do_not_repeat(drawn):
    kinds = {name: {kind for owner, kind in drawn if owner == name} for name in (None, "sweep", "threats", "again")}
    assert kinds[None] == {"claims"}
    assert kinds["sweep"] == set(KINDS) - {"strongest", "epsilon", "draws", "histograms", "norms"}
    assert kinds["threats"] == {"strongest", "epsilon", "rivals", "histograms", "norms"}
    assert kinds["again"] == {"training"}


def test_constant_shows_the_mean_and_range_over_seeds_with_zero_in_view(drawn):
    prior, posterior = drawn["sweep", "constant"].figure.axes
    assert (prior.get_yscale(), posterior.get_yscale()) == ("log", "symlog")
    assert [tick.get_text() for tick in posterior.get_xticklabels()] == ["0.01", "1", "100", "10000"]
    assert posterior.get_ylim()[0] < 0
    assert any(np.allclose(line.get_ydata(), [0, 1.3, 13, 130]) for line in posterior.lines)
    edges = np.concatenate([band.get_paths()[0].vertices[:, 1] for band in posterior.collections])
    assert np.isclose(edges, 110).any()
    assert np.isclose(edges, 160).any()


def test_overview_shows_the_strongest_attack_beside_clean_accuracy(drawn):
    clean, attacked, _ = drawn["sweep", "overview"].figure.axes
    np.testing.assert_allclose(clean.lines[0].get_ydata(), 87)
    decayed = 87 * np.exp(-0.5 * np.array([0.01, 1, 100, 1e4]) ** 0.2)
    harm = decayed - attacked.lines[0].get_ydata()
    np.testing.assert_allclose(harm, harm[0])
    assert harm[0] >= 2


def test_the_loss_under_the_adaptive_attack_is_not_drawn(drawn):
    assert "Adversarial loss" not in texts(drawn["sweep", "tradeoff"].figure)


def test_a_figure_of_numbers_that_an_earlier_one_has_is_left_out(made_up, tmp_path):
    whole = {"prior_variance": [1, 2], "seed": [1, 2], "attacks": [], "training": {"epochs": 1}}
    folder = made_up(tmp_path, {"experiments": {"whole": whole, "part": whole | {"seed": 1}}})
    assert {sweep.name for _, sweep, _ in drawings(read_results(folder))} == {"whole"}


def test_clipped_and_unclipped_attacks_never_share_a_panel(drawn):
    for title, rate in {"FGSM, clipped": 5, "FGSM, unclipped": 10}.items():
        lines = sorted(tuple(line.get_ydata()) for line in panel(drawn["threats", "epsilon"], title).lines)
        expected = [
            100 * ((0.885 + weight) * np.exp(-rate * np.array([0, 0.1, 0.2])) - [0, 0.001, 0.001])
            for weight in (0.02, 0.05)
        ]
        np.testing.assert_allclose(lines, expected)
    for title, attacks in {"ε = 0.1, clipped": 3, "ε = 0.1, unclipped": 1}.items():
        assert len(panel(drawn["threats", "rivals"], title).get_yticks()) == attacks


def test_two_uses_of_one_attack_are_not_averaged(drawn):
    short, long = (panel(drawn["threats", "epsilon"], f"Signed PGD, {steps} steps, clipped") for steps in (20, 100))
    np.testing.assert_allclose(short.lines[0].get_ydata() - long.lines[0].get_ydata(), [0, 8, 8])


def test_the_strongest_attack_is_drawn_only_where_all_attacks_ran(made_up, tmp_path):
    attacks = [
        {"method": "pgd_sign", "epsilon": [0.1, 0.2], "steps": 100},
        {"method": "pgd_mean", "epsilon": [0.1, 0.2, 0.3]},
    ]
    (sweep,) = read_sweeps(read_results(made_up(tmp_path, {"experiments": {"e": {"attacks": attacks}}})))
    ((line,),) = (plot.lines for plot in KINDS["strongest"](sweep).figure.axes)
    np.testing.assert_allclose(line.get_xydata(), [[0, 90], [0.1, 90 * np.exp(-0.5) - 10], [0.2, 90 * np.exp(-1) - 10]])


def test_a_value_keeps_its_colour_in_every_experiment(drawn):
    def colours(drawing):
        key = drawing.figure.legends[0]
        return {
            text.get_text(): to_hex(line.get_color()) for text, line in zip(key.texts, key.get_lines(), strict=True)
        }

    first, second = colours(drawn["sweep", "constant"]), colours(drawn["threats", "epsilon"])
    assert first["0.02"] == second["0.02"]
    assert len({*first.values(), *second.values()}) == 3


def test_heat_map_puts_each_cell_in_its_place(drawn):
    plot = drawn["sweep", "heatmap"].figure.axes[2]
    assert [tick.get_text() for tick in plot.get_yticklabels()] == ["0", "0.02"]
    expected = np.array([[0, 1.3, 13, 130]]) / [[1], [1.02]]
    np.testing.assert_allclose(plot.collections[0].get_array().reshape(2, 4), expected)
    # In percent, as its title says: a map with many cells has a colour bar in place of numbers.
    assert drawn["sweep", "heatmap"].figure.axes[0].collections[0].get_array().min() == pytest.approx(87)


def test_guide_falls_with_the_root_of_the_samples(drawn):
    guides = [line for line in drawn["sweep", "prior-samples"].figure.axes[0].lines if line.get_linestyle() == ":"]
    assert [line.get_ydata()[0] / line.get_ydata()[-1] for line in guides] == pytest.approx([10] * 4)


def test_margin_is_divided_by_the_constant_of_its_own_run(drawn):
    ratio, radius = drawn["sweep", "margin"].figure.axes[2:]
    np.testing.assert_allclose([line.get_ydata() for line in ratio.lines], np.full((2, 3), 1 / 7))
    assert sorted(line.get_ydata()[1] for line in radius.lines) == pytest.approx([0.0125, 0.0125, 0.05, 0.05])


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ({"above": 1, "below": np.nan, "measure": "difference"}, [1, 0, 3]),
        ({"above": np.nan, "below": 3, "measure": "value"}, [1, 2, -1]),
        ({"above": 2, "below": np.nan, "measure": "ratio"}, [0, -np.log(2), np.log(2)]),
    ],
)
def test_the_side_in_favour_of_a_claim_is_the_right(rule, expected):
    np.testing.assert_allclose(lead(pd.Series({"effect": 2, "low": 1, "high": 4, **rule})), expected)


def test_settings_that_follow_from_a_labelled_axis_are_no_axes(made_up, tmp_path):
    defences = {"none": {}, "penalty": {"sebr_lambda": 0.02}, "tight": {"prior_variance": 0.1}}
    grid = {"dataset": ["mnist", "fashion-mnist"], "defence": defences}
    (sweep,) = read_sweeps(read_results(made_up(tmp_path, {"experiments": {"e": {"grid": grid, "attacks": []}}})))
    assert [axis.setting for axis in sweep.axes] == ["defence", "dataset"]
    assert list(sweep.main.names) == list(defences)


@pytest.mark.filterwarnings("error::UserWarning")
def test_files_are_the_same_each_time_and_users_text_stays_text(made_up, tmp_path):
    folder = made_up(tmp_path, SMALL)
    write_figures(folder)
    first = {file.name: file.read_bytes() for file in (folder / "figures").iterdir()}
    (folder / "figures" / "stale.png").touch()
    with matplotlib.rc_context({"font.size": 30}):
        write_figures(folder)
    assert {file.name: file.read_bytes() for file in (folder / "figures").iterdir()} == first

    items = read_json(folder / "figures" / "index.json")["items"]
    assert [item["kind"] for item in items] == ["histograms", "training", "examples"]
    for item in items:
        assert item["title"].startswith("Why? ")
        assert item["caption"].endswith("Training images: 40; test images: 40; epochs: 2.")
        assert first[f"{item['name']}.pdf"].startswith(b"%PDF")
        with Image.open(folder / "figures" / f"{item['name']}.png") as image:
            assert image.convert("RGB").getpixel((0, 0)) == (255, 255, 255)
    with matplotlib.style.context(STYLE):
        assert {ODD, "NA"} <= set(texts(next(drawings(read_results(folder)))[2].figure))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.sampled_from([0.0, 1e-4, 0.003, 0.01, 0.02, 1.0, 5.0, 1e6]), min_size=1))
def test_positions_keep_the_order_of_the_values(values):
    positions = setting_axis("x", map(level, values)).positions
    assert [float(value) for value in positions] == sorted(set(values))
    assert np.isfinite(list(positions.values())).all()
    assert (np.diff(list(positions.values())) > 0).all()


@pytest.mark.parametrize(
    ("values", "scale"),
    [
        ([1, 5], "linear"),
        ([0, 0], "linear"),
        ([0.01, 1, 1e4], "log"),
        ([0, 1, 100], "symlog"),
        ([5e-4, 5e-3, 1, 9], "log"),
        ([1e-9, 3, 9], "linear"),
    ],
)
def test_log_scale_never_hides_a_zero(values, scale):
    plot = Figure().add_subplot()
    log_scale(plot, "y", pd.Series(values, dtype=float))
    assert plot.get_yscale() == scale


@pytest.mark.parametrize("values", [np.arange(1, 201), np.geomspace(1e-3, 1e3, 200), np.linspace(0.5, 0.6, 200)])
def test_the_labels_of_a_long_axis_do_not_overlap(values):
    axis = setting_axis("prior_variance", map(level, values.round(6).tolist()))
    rows = pd.DataFrame({axis.column: list(axis.names)[::20], "value": 1.0})
    with matplotlib.style.context(STYLE):
        figure = curves([Panel("", "", rows)] * 4, 4, axis, None)
        figure.draw_without_rendering()
    ticks = figure.axes[0].get_xticklabels()
    places = figure.axes[0].transData.transform([tick.get_position() for tick in ticks])[:, 0]
    boxes = [tick.get_window_extent() for tick in ticks]
    assert [tick.get_text() for tick in ticks[:: len(ticks) - 1]] == list(axis.names.values())[::199]
    if ticks[0].get_rotation():
        assert np.diff(places).min() > 2 * ticks[0].get_size() * figure.dpi / 72
    else:
        assert not any(left.overlaps(right) for left, right in pairwise(boxes))


def test_a_class_is_named_in_full_under_its_image_or_in_the_caption(folder):
    sweep = read_sweeps(read_results(folder))[0]
    classes = ["Ankle boot", "Tomato leaf with early blight"]
    drawing = KINDS["examples"](replace(sweep, examples=[e | {"classes": classes} for e in sweep.examples]))
    assert {"Ankle\nboot", "#1", "#1✗"} <= set(texts(drawing.figure))
    assert drawing.sentences[-1].endswith("#1 is Tomato leaf with early blight.")


def test_spaced_radii():
    assert spaced([0.3, 0, 0.04, 0.16], 1) == [0.16]
    assert spaced(range(10), 3) == [2, 5, 8]
    assert spaced([0], 1) == [0]


def test_a_frontier_joins_each_defences_means_in_the_order_of_its_strength(made_up, tmp_path):
    shared = {"report": {"section": "One"}, "lipschitz": False, "seed": [1, 2], "attacks": "adaptive"}
    grids = {"penalty": {"sebr_lambda": [0.2, 0, 0.02]}, "prior": {"prior_variance": [1, 0.1, 10]}}
    study = {"experiments": {name: shared | {"grid": grid} for name, grid in grids.items()}}
    results = read_results(made_up(tmp_path, study))
    sweeps = read_sweeps(results)
    for line, (name, (axis,)) in zip(frontier(sweeps).figure.axes[0].lines, grids.items(), strict=True):
        means = 100 * results.metrics.query(f"experiment == {name!r}").groupby(["metric", axis])["value"].mean()
        assert line.get_xdata() == pytest.approx(means["clean_accuracy"].tolist())
        assert line.get_ydata() == pytest.approx(means["adversarial_accuracy"].tolist())
    other_radius = replace(sweeps[1], metrics=sweeps[1].metrics.assign(epsilon=0.3))
    assert frontier([sweeps[0], other_radius]) is None
