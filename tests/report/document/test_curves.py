"""The figures of shift, of detection and of the exact predictive, against made-up curves."""

import shutil

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex

from lipbnn.report.labels import ENCLOSURE
from lipbnn.report.selection import read_selection
from lipbnn.report.tables.formats import to_frame
from lipbnn.report.tables.writing import make_tables
from lipbnn.results.reading import read_within
from lipbnn.settings.metrics import measured_along

ADAPTIVE = {"method": "adaptive", "epsilon": [0.01, 0.05, 0.2]}
ATTACKS = [ADAPTIVE, ADAPTIVE | {"norm": 2}, ADAPTIVE | {"clip": False}, {"method": "pgd_sign", "epsilon": 0.05}]
STUDY = {
    "experiments": {"e": {"prior_variance": [1, 2], "seed": [1, 2], "lipschitz": False, "attacks": ATTACKS}},
    "tables": {"mine": {"columns": "shift_noise_accuracy"}},
}


def curves(variance):
    for metric in measured_along("rotation", "noise"):
        for level, value in ({0: 0.9, 5: 0.6, 30: 0.3} if "rotation" in metric else {0: 0.9, 8 / 255: 0.5}).items():
            yield {"metric": metric, "variant": level, "value": value / variance}
    for suspects, power in (({}, 4), ({"attack": "evasive", "epsilon": 0.05, "norm": "inf"}, 1)):
        for entropy, factor in {"total": 1, "epistemic": 2}.items():
            for rate in (0, 0.25, 1):
                value = rate ** (1 / power / factor / variance)
                yield {"metric": f"detection_rate_{entropy}", "variant": rate, "value": value, **suspects}
    for metric, slope in zip(ENCLOSURE, (8, 2), strict=True):
        for epsilon in (0.01, 0.05):
            threat = {"epsilon": epsilon, "norm": "inf", "clip": True, "samples": None}
            yield {"metric": metric, "value": 0.9 - slope * epsilon * variance, **threat}


@pytest.fixture(scope="module")
def folder(made_up, tmp_path_factory):
    folder = made_up(tmp_path_factory.mktemp("curves"), STUDY)
    rows = pd.read_csv(folder / "metrics.csv", dtype={"norm": str})
    runs = rows[rows["metric"] == "clean_accuracy"].to_dict("records")
    added = pd.DataFrame([run | row for run in runs for row in curves(run["prior_variance"])])
    added["value"] += (added["seed"] - 1.5) / 50
    pd.concat([rows, added]).to_csv(folder / "metrics.csv", index=False)
    return folder


def test_each_shift_has_a_row_of_panels_along_its_severity(folder, draw):
    panels = draw(folder, "e", "shift")[0].axes
    assert [panel.get_xlabel().split()[0] for panel in panels] == ["Angle"] * 4 + ["Standard"] * 4
    assert [panel.get_ylabel() for panel in panels] == ["Accuracy (%)", "NLL", "ECE", "Entropy (nats)"] * 2
    np.testing.assert_allclose(panels[0].lines[1].get_xydata(), [[0, 45], [5, 30], [30, 15]])
    np.testing.assert_allclose(panels[5].lines[0].get_xydata(), [[0, 0.9], [8 / 255, 0.5]])


def test_each_kind_of_suspect_has_a_panel_of_roc_curves(folder, draw):
    panels = {panel.get_title(): panel for panel in draw(folder, "e", "roc")[0].axes}
    assert set(panels) == {"Outliers", "Evasive, ε = 0.05"}
    for panel, power in ((panels["Outliers"], 4), (panels["Evasive, ε = 0.05"], 1)):
        *lines, _chance = panel.lines
        assert all(list(line.get_xdata()) == [0, 25, 100] for line in lines)
        rates = sorted(line.get_ydata()[1] for line in lines)
        assert rates == pytest.approx([100 * 0.25 ** (1 / power / factor) for factor in (1, 2, 2, 4)])


def test_the_enclosure_is_a_band_with_only_the_comparable_attack_beside_it(folder, draw):
    (panel,) = draw(folder, "e", "predictive")[0].axes
    bands = [one for one in panel.collections if one.get_gid() == "band"]
    for band, variance in zip(bands, (1, 2), strict=True):
        corners = {(x, round(100 * (0.9 - slope * x * variance))) for x in (0.01, 0.05) for slope in (8, 2)}
        assert {(x, round(y)) for x, y in band.get_paths()[0].vertices} == corners
        colour = to_hex(band.get_facecolor()[0])
        (attack,) = (line for line in panel.lines if line.get_linestyle() != "-" and line.get_color() == colour)
        radii = np.array([0.01, 0.05])
        np.testing.assert_allclose(attack.get_ydata(), 88.5 * np.exp(-5 * radii * variance**0.2) - 3)


def test_at_one_radius_the_sides_of_the_enclosure_stand_beside_each_other(folder, draw, tmp_path):
    folder = shutil.copytree(folder, tmp_path / "copy")
    rows = pd.read_csv(folder / "metrics.csv", dtype={"norm": str})
    rows[rows["epsilon"] != 0.01].to_csv(folder / "metrics.csv", index=False)
    (panel,) = draw(folder, "e", "predictive")[0].axes
    np.testing.assert_allclose([line.get_ydata() for line in panel.lines], [[50, 10], [80, 70]])


def test_the_attack_is_drawn_for_the_images_of_the_enclosure(folder, draw, tmp_path):
    folder = shutil.copytree(folder, tmp_path / "copy")
    rows = pd.read_csv(folder / "metrics.csv", dtype={"norm": str})
    rows.loc[rows["metric"].isin(ENCLOSURE), "images"] = 4
    rows.to_csv(folder / "metrics.csv", index=False)
    attacked = rows.index[rows["metric"] == "adversarial_accuracy"]
    np.savez(folder / "outcomes.npz", **{str(row): [1.0, 0, 0, 0, 1, 1, 1, 1] for row in attacked})
    (panel,) = draw(folder, "e", "predictive")[0].axes
    assert [[*line.get_ydata()] for line in panel.lines if line.get_linestyle() != "-"] == [[25, 25]] * 2


def test_the_tables_name_each_severity_and_both_sides_of_the_enclosure(folder):
    tables = {name: to_frame(table) for name, table in make_tables(read_selection(read_within(folder))).items()}
    shift = tables["e-shift"][["Shift", "Accuracy (%)"]][:4].to_numpy().tolist()
    assert shift == [
        ["None", "90.0"],
        ["Rotation, 5°", "60.0"],
        ["Rotation, 30°", "30.0"],
        ["Noise, σ = 8/255", "50.0"],
    ]
    assert tables["mine"]["Accuracy under noise (%), σ = 8/255"].tolist() == ["50.0", "25.0"]
    assert tables["e-predictive"][["ε", "Proved safe", "Not broken"]].iloc[1].tolist() == ["0.05", "50.0", "80.0"]
