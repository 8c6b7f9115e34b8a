"""The figures are checked on what they draw, against the formulas behind the made-up measurements."""

from itertools import pairwise

import matplotlib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.text import Text
from PIL import Image

from lipbnn.errors import LipbnnError
from lipbnn.files import read_json, write_json
from lipbnn.report import exhibits
from lipbnn.report.figures import write_figures
from lipbnn.report.figures.axis import Axis
from lipbnn.report.figures.panels import grid, log_scale, styled
from lipbnn.report.figures.presets import frontier
from lipbnn.report.figures.write import KINDS, OF_A_SECTION, drawings
from lipbnn.report.selection import read_selection
from lipbnn.results.reading import read_results
from lipbnn.settings.presentation import FIGURES

CURVES = ("predictive", "shift", "roc")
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


def listed(folder):
    return [item for item, _ in drawings(read_selection(read_results(folder)))]


def texts(figure):
    return [text.get_text() for text in figure.findobj(Text)]


def panel(figure, title):
    (plot,) = (plot for plot in figure.axes if plot.get_title().replace("\n", " ") == title)
    return plot


def test_figures_exist_only_where_there_is_data_and_do_not_repeat(folder):
    items = listed(folder)
    kinds = {name: {item["kind"] for item in items if item["experiments"] == [name]} for name in STUDY["experiments"]}
    assert kinds["sweep"] == set(KINDS) - {"strongest", "epsilon", "draws", "histograms", "norms", *CURVES}
    assert kinds["threats"] == {"overview", "strongest", "epsilon", "rivals", "histograms", "norms"}
    assert kinds["again"] == {"training"} and set(FIGURES) == {*OF_A_SECTION, *KINDS}


def test_the_slopes_are_no_constants_and_show_their_mean_and_range_with_zero_in_view(folder, draw):
    figure, caption = draw(folder, "sweep", "constant")
    jacobian, estimate = figure.axes
    assert "Jacobian" in jacobian.get_ylabel() and "estimate" in estimate.get_ylabel() and "Eq. 10" in caption
    assert estimate.get_yscale() == "symlog" and estimate.get_ylim()[0] < 0
    assert [tick.get_text() for tick in estimate.get_xticklabels()] == ["0.01", "1", "100", "10000"]
    np.testing.assert_allclose(estimate.lines[0].get_ydata(), [0, 1.3, 13, 130])
    edges = estimate.collections[0].get_paths()[0].vertices[:, 1]
    assert np.isclose(edges, 110).any() and np.isclose(edges, 160).any()


def test_overview_shows_the_strongest_attack_between_clean_accuracy_and_the_jacobian(folder, draw):
    clean, attacked, slope = draw(folder, "sweep", "overview")[0].axes
    np.testing.assert_allclose(clean.lines[0].get_ydata(), 87)
    decayed = 87 * np.exp(-0.5 * np.array([0.01, 1, 100, 1e4]) ** 0.2)
    np.testing.assert_allclose(attacked.lines[0].get_ydata(), decayed - 3)
    np.testing.assert_allclose(slope.lines[0].get_ydata(), [0, 3.9, 39, 390])


def test_a_figure_of_numbers_that_an_earlier_one_has_is_left_out_unless_it_is_the_main_one(made_up, tmp_path):
    whole = {"prior_variance": [1, 2], "seed": [1, 2], "attacks": "fgsm", "training": {"epochs": 1}}
    study = {"experiments": {"whole": whole, "part": whole | {"seed": 1}}, "figures": {"main": "part-margin"}}
    items = listed(folder := made_up(tmp_path, study))
    assert [item["name"] for item in items if item["experiments"] == ["part"]] == ["part-margin"]
    assert exhibits.shown_figures(items, read_results(folder).study)[0]["name"] == "part-margin"
    with pytest.raises(LipbnnError, match="Did you mean 'part-margin'"):
        made_up(tmp_path, study | {"figures": {"main": "part-margins"}})


def test_clipped_and_unclipped_attacks_and_two_uses_of_one_never_share_a_panel(folder, draw):
    figure, _ = draw(folder, "threats", "epsilon")
    for title, rate in {"FGSM, clipped": 5, "FGSM, unclipped": 10}.items():
        expected = [
            100 * ((0.885 + weight) * np.exp(-rate * np.array([0, 0.1, 0.2])) - [0, 0.001, 0.001])
            for weight in (0.02, 0.05)
        ]
        np.testing.assert_allclose([line.get_ydata() for line in panel(figure, title).lines], expected)
    short, long = (panel(figure, f"Signed PGD, clipped, {steps} steps") for steps in (20, 100))
    np.testing.assert_allclose(short.lines[0].get_ydata() - long.lines[0].get_ydata(), [0, 8, 8])


def test_the_strongest_attack_is_drawn_only_where_all_attacks_ran(made_up, draw, tmp_path):
    attacks = [
        {"method": "pgd_sign", "epsilon": [0.1, 0.2], "steps": 100},
        {"method": "pgd_mean", "epsilon": [0.1, 0.2, 0.3]},
    ]
    figure, _ = draw(made_up(tmp_path, {"experiments": {"e": {"attacks": attacks}}}), "e", "strongest")
    ((line,),) = (plot.lines for plot in figure.axes)
    np.testing.assert_allclose(line.get_xydata(), [[0, 90], [0.1, 90 * np.exp(-0.5) - 10], [0.2, 90 * np.exp(-1) - 10]])


def test_a_radius_that_is_an_axis_is_drawn_as_one_line(made_up, draw, tmp_path):
    experiment = {"attacks": "fgsm", "grid": {"attacks.epsilon": [0.1, 0.2]}}
    figure, _ = draw(made_up(tmp_path, {"experiments": {"e": experiment}}), "e", "epsilon")
    assert [list(line.get_xdata()) for plot in figure.axes for line in plot.lines] == [[0, 0.1, 0.2]]


def colours(figure):
    key = figure.legends[0]
    return {text.get_text(): to_hex(line.get_color()) for text, line in zip(key.texts, key.get_lines(), strict=True)}


def test_a_value_keeps_its_colour_in_every_experiment(folder, draw):
    first, second = colours(draw(folder, "sweep", "constant")[0]), colours(draw(folder, "threats", "epsilon")[0])
    assert first["0.02"] == second["0.02"] and len({*first.values(), *second.values()}) == 3


@pytest.mark.parametrize("count", [8, 14])
def test_many_methods_get_colours_that_lie_apart_and_none_is_grey(made_up, draw, tmp_path, count):
    methods = {f"m{index}": {"sebr_lambda": index / 100} for index in range(count)}
    experiment = {"grid": {"method": methods}, "attacks": {"method": "fgsm", "epsilon": [0.1, 0.2]}, "lipschitz": False}
    found = colours(draw(made_up(tmp_path, {"experiments": {"e": experiment}}), "e", "epsilon")[0])
    rgb = np.array([to_rgb(colour) for colour in found.values() if colour != "#000000"])
    assert len(found) == count and np.ptp(rgb, axis=1).min() > 0.25
    assert count > 8 or np.sort(np.linalg.norm(rgb - rgb[:, None], axis=2))[:, 1].min() > 0.2


def test_guide_falls_with_the_root_of_the_samples(folder, draw):
    guides = [line for line in draw(folder, "sweep", "prior-samples")[0].axes[0].lines if line.get_linestyle() != "-"]
    assert [line.get_ydata()[0] / line.get_ydata()[-1] for line in guides] == pytest.approx([10] * 4)


def test_margin_is_divided_by_the_slope_of_its_own_run(folder, draw):
    ratio = draw(folder, "sweep", "margin")[0].axes[2]
    np.testing.assert_allclose([line.get_ydata() for line in ratio.lines], np.full((2, 3), 1 / 3))


def test_norms_and_histograms_show_what_was_stored(folder, draw):
    layer = draw(folder, "threats", "norms")[0].axes[1]
    norm, bound = (line.get_ydata() for line in layer.lines[::2])
    np.testing.assert_allclose([norm, bound / 1.5], [2 + 1.15 / np.arange(1, 4) - 0.4] * 2)
    figure, _ = draw(folder, "threats", "histograms")
    assert [round(step.get_data().values.sum()) for plot in figure.axes for step in plot.patches] == [100] * 16


@pytest.mark.filterwarnings("error::UserWarning")
def test_files_are_the_same_each_time_and_users_text_and_files_stay(made_up, draw, tmp_path):
    folder = made_up(tmp_path, SMALL)
    write_figures(folder)
    (folder / "figures" / "mine.png").touch()
    first = {file.name: file.read_bytes() for file in (folder / "figures").iterdir()}
    with matplotlib.rc_context({"font.size": 30}):
        write_figures(folder)
    assert {file.name: file.read_bytes() for file in (folder / "figures").iterdir()} == first

    items = exhibits.items(folder / "figures")
    assert [item["kind"] for item in items] == ["overview", "histograms", "training", "examples"]
    for item in items:
        assert item["title"].startswith("Why? ") and "40 training images, 2 epochs" in item["caption"]
        assert first[f"{item['name']}.pdf"].startswith(b"%PDF")
        with Image.open(folder / "figures" / f"{item['name']}.png") as image:
            assert image.convert("RGB").getpixel((0, 0)) == (255, 255, 255)
    assert {ODD, "NA"} <= set(texts(draw(folder, "own", "histograms")[0]))


@given(st.sets(st.sampled_from([0.0, 1e-4, 0.003, 0.01, 0.02, 1.0, 5.0, 1e6]), min_size=1))
def test_positions_keep_the_order_of_the_values(values):
    positions = list(Axis("x", "", dict.fromkeys(sorted(values), "")).positions.values())
    assert np.isfinite(positions).all() and (np.diff(positions) > 0).all()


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
    log_scale(plot, "y", values)
    assert plot.get_yscale() == scale


@pytest.mark.parametrize("values", [np.arange(1, 201), np.geomspace(1e-3, 1e3, 200), np.linspace(0.5, 0.6, 200)])
def test_the_labels_of_a_long_axis_do_not_overlap(values):
    axis = Axis("x", "", {value: f"{value:g}" for value in values.round(6).tolist()})
    with styled({}):
        figure, (plot, *_) = grid([""] * 4, 4)
        plot.plot(list(axis.positions.values()), values)
        axis.mark(plot, 16)
        figure.draw_without_rendering()
    ticks = plot.get_xticklabels()
    places = plot.transData.transform([tick.get_position() for tick in ticks])[:, 0]
    assert [tick.get_text() for tick in ticks[:: len(ticks) - 1]] == list(axis.names.values())[::199]
    if ticks[0].get_rotation():
        assert np.diff(places).min() > 2 * ticks[0].get_size() * figure.dpi / 72
    else:
        assert not any(a.overlaps(b) for a, b in pairwise(tick.get_window_extent() for tick in ticks))


def test_a_class_is_named_in_full_under_its_image_or_in_the_caption(made_up, draw, tmp_path):
    path = made_up(tmp_path, SMALL) / "examples.json"
    classes = {"classes": ["Ankle boot", "Tomato leaf with early blight"]}
    write_json(path, {"examples": [example | classes for example in read_json(path)["examples"]]})
    figure, caption = draw(path.parent, "own", "examples")
    assert {"Ankle\nboot", "#1", "#1✗"} <= set(texts(figure)) and "#1 is Tomato leaf with early blight." in caption


def test_a_frontier_joins_each_defences_means_in_the_order_of_its_strength(made_up, tmp_path):
    shared = {"report": {"section": "One"}, "lipschitz": False, "seed": [1, 2], "attacks": "adaptive"}
    grids = {"penalty": {"sebr_lambda": [0.2, 0, 0.02]}, "prior": {"prior_variance": [1, 0.1, 10]}}
    experiments = {name: shared | {"grid": grid} for name, grid in grids.items()}
    experiments["far"] = experiments["prior"] | {"attacks": {"method": "adaptive", "epsilon": 0.3}}
    results = read_results(made_up(tmp_path, {"experiments": experiments}))
    found = read_selection(results)
    near, apart = (found.where({"experiment": ["penalty", other]}) for other in ("prior", "far"))
    for line, (name, (axis,)) in zip(frontier(near).figure.axes[0].lines, grids.items(), strict=True):
        means = 100 * results.metrics.query(f"experiment == {name!r}").groupby(["metric", axis])["value"].mean()
        assert line.get_xdata() == pytest.approx(means["clean_accuracy"].tolist())
        assert line.get_ydata() == pytest.approx(means["adversarial_accuracy"].tolist())
    assert frontier(apart) is None


@pytest.mark.parametrize("method", ["laplace", "map"])
def test_a_caption_says_where_a_penalised_laplace_lies(made_up, tmp_path, draw, method):
    experiment = {"inference": method, "sebr_lambda": [0, 0.02], "lipschitz": False, "attacks": "adaptive"}
    _, caption = draw(made_up(tmp_path, {"experiments": {"e": experiment}}), "e", "overview")
    assert ("curvature" in caption) == (method == "laplace")


def test_the_names_of_many_methods_do_not_run_into_each_other(made_up, tmp_path, draw):
    methods = {f"A method of rank {rank}": {"prior_variance": rank} for rank in range(1, 12)}
    folder = made_up(tmp_path, {"experiments": {"e": {"grid": {"method": methods}, "attacks": "adaptive"}}})
    figure, _ = draw(folder, "e", "overview")
    figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in figure.axes[0].get_xticklabels()]
    assert len(boxes) == 11 and all(box.count_overlaps(boxes) == 1 for box in boxes)
