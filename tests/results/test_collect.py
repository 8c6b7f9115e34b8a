import csv
import json
import re
import socket
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lipbnn
from lipbnn import layout
from lipbnn.columns import FILES
from lipbnn.errors import LipbnnError
from lipbnn.files import read_json, write_json
from lipbnn.outcomes import pack
from lipbnn.results import seals
from lipbnn.results.collect import collect
from lipbnn.results.reading import read_results, read_within
from lipbnn.settings.claims import Claim


def collected(plan, results, **config):
    collect(plan, results, config)
    return read_results(results / plan.name)


def test_metrics_have_the_documented_columns_and_the_stored_values(finished, tmp_path):
    plan = finished(experiments={"sweep": {}, "wide": {"width": 8}})
    results = collected(plan, tmp_path)
    assert sorted(path.name for path in results.folder.iterdir()) == sorted(FILES)
    lines = (results.folder / "metrics.csv").read_text().splitlines()
    assert lines[0] == (
        "experiment,dataset,model,prior_variance,sebr_lambda,seed,width,"
        "attack,epsilon,metric,value,run,clip,gradient,steps,average,samples,images,variant,knows,norm"
    )
    run = plan.cells[0].run.name
    tags = "True,,20,,,,pgd_sign,posterior,inf"
    assert lines[2] == f"sweep,toy,mlp-small,1.0,0.0,1,,strongest,0.1,adversarial_accuracy,0.255,{run},{tags}"
    clean = results.metrics.query("metric == 'clean_accuracy' and width == 8")
    assert clean["value"].tolist() == pytest.approx([0.51, 0.52, 0.53, 0.76, 0.77, 0.78])
    assert results.claims.empty and results.claim_cells.empty and results.reference.empty


def test_files_of_the_first_release_read_as_the_threat_models_that_they_were(finished, tmp_path):
    results = collected(finished(), tmp_path)
    assert {(entry["knows"], entry["norm"]) for entry in results.examples} == {("posterior", "inf")}
    before = results.metrics, results.per_image
    for name in ("metrics.csv", "per_image.csv"):
        pd.read_csv(results.folder / name).drop(columns=["knows", "norm"]).to_csv(results.folder / name, index=False)
    old = lipbnn.read_results(results.folder)
    for found, expected in zip((old.metrics, old.per_image), before, strict=True):
        pd.testing.assert_frame_equal(found, expected, check_like=True)
    assert old.metrics["norm"].fillna("").tolist()[:3] == ["", "inf", ""]


@pytest.mark.parametrize("first_release", [False, True])
def test_a_users_axis_keeps_the_name_of_a_later_tag(finished, tmp_path, first_release):
    folder = collected(finished(experiments={"sweep": {"grid.norm": "01"}}), tmp_path).folder
    if first_release:
        old = pd.read_csv(folder / "metrics.csv", dtype=str).drop(columns=["knows", "attack_norm"])
        old.to_csv(folder / "metrics.csv", index=False)
        (folder / "study.json").write_text((folder / "study.json").read_text().replace("grid.norm", "norm"))
    assert set(pd.read_csv(folder / "metrics.csv", dtype=str)["norm"]) == {"01"}
    public, within = lipbnn.read_results(folder), read_within(folder)
    assert public.coordinates[-1] == "norm" and public.free_axes("sweep") == ["sebr_lambda"]
    assert set(public.metrics["norm"]) == set(public.history["norm"]) == set(public.per_image["norm"]) == {"01"}
    assert set(public.metrics["attack_norm"].dropna()) == set(within.metrics["norm"].dropna()) == {"inf"}
    assert set(within.metrics["grid.norm"]) == set(within.history["grid.norm"]) == {"01"}


def test_results_that_a_command_has_left_behind_say_so(finished, tmp_path, recwarn):
    folder = collected(finished(), tmp_path).folder
    assert not recwarn
    seals.amend(folder, seals.COMMAND, outdated=True)
    with pytest.warns(UserWarning, match="outdated"):
        assert len(lipbnn.read_results(folder).metrics) == 18


def test_a_second_collection_gives_the_same_bytes(finished, tmp_path):
    folder = collected(finished(), tmp_path).folder
    before = [(folder / name).read_bytes() for name in FILES]
    collect(finished(), tmp_path, {})
    assert [(folder / name).read_bytes() for name in FILES] == before


def test_history_images_examples_and_sizes(finished, tmp_path):
    results = collected(finished(seeds=(7, 2), data={"validation_size": 2}), tmp_path)
    first = results.history.head(2)
    assert first["norm_1"].tolist() == [5, 6]
    assert first["penalty_term"].fillna(-1).tolist() == [-1, 0.25]
    attacked = results.per_image.query("attack == 'fgsm' and seed == 2 and sebr_lambda == 0")
    assert attacked[["image", "label", "radius"]].to_numpy().tolist() == [[0, 0, 0.5], [1, 1, 0.25]]
    assert [(entry["coordinates"]["seed"], entry["classes"]) for entry in results.examples] == [(7, ["cat", "dog"])] * 2
    (sizes,) = results.study["experiments"]["sweep"]["data"]
    assert (sizes["train"], sizes["test"], sizes["validation"]) == (4, 2, True)


@pytest.mark.parametrize("label", ["NA", "001", "1e3", "True", "null", "=1+1", "'=x", "-a", '@é,"b"\nc'])
def test_labels_stay_text(finished, tmp_path, label):
    test = {"protocol": label, "metric": "clean_accuracy", "each": "sebr_lambda", "above": 0, "where": {label: label}}
    plan = finished(experiments={label: {label: label}}, claims=[Claim(id=label, words=label, tests=test)])
    results = collected(plan, tmp_path)
    for frame in (results.metrics, results.history, results.per_image):
        assert set(frame["experiment"]) == set(frame[label]) == {label}
    assert results.claims.loc[0, ["claim", "protocol", "words", "verdict"]].tolist() == [label] * 3 + ["holds"]
    for path in results.folder.glob("*.csv"):
        with path.open(newline="", encoding="utf-8") as file:
            assert not [cell for row in csv.reader(file) for cell in row if re.match(r"[=@]|[+-]\D", cell)]


def test_an_axis_may_share_its_name_with_a_stored_column(finished, tmp_path):
    results = collected(finished(experiments={"sweep": {"label": "01", "penalty": "direct"}}), tmp_path)
    assert set(results.metrics["label"]) == set(results.per_image["label_axis"]) == {"01"}
    assert set(results.per_image["label"]) == {0, 1}
    assert set(results.history["penalty"]) == {"direct"}


@pytest.mark.parametrize("which", ["settings", "history", "evaluation", "data"])
@pytest.mark.parametrize("content", [None, b"", b'{"format": 1, "sec', b"[]", b"7", b'{"format": 1}', b'{"format": 2}'])
def test_a_missing_or_damaged_file_is_named_and_nothing_is_written(finished, tmp_path, which, content):
    plan = finished(seeds=(1,))
    cell = plan.cells[-1]
    path = {
        "settings": layout.run_folder(tmp_path, cell.run.name) / layout.SETTINGS,
        "history": layout.run_folder(tmp_path, cell.run.name) / layout.HISTORY,
        "evaluation": layout.evaluation_file(tmp_path, cell.run.name, cell.evaluations[0].name),
        "data": layout.data_file(tmp_path, cell.run.source),
    }[which]
    path.unlink() if content is None else path.write_bytes(content)
    with pytest.raises(LipbnnError, match=re.escape(str(path))):
        collect(plan, tmp_path, {})
    assert not (tmp_path / plan.name).exists()


def test_provenance_counts_shared_jobs_once_and_names_no_place(finished, tmp_path):
    plan = finished(experiments={"one": {}, "two": {}})
    provenance = collected(plan, tmp_path, data_dir=str(tmp_path / "data"), device="auto").provenance
    used = [
        (entry["device"], entry["runs"], entry["evaluations"], entry["seconds"]) for entry in provenance["environments"]
    ]
    assert used == [("cpu", 6, 4, 14), ("cuda", 0, 2, 1)]
    assert provenance["config"] == {"data_dir": "data", "device": "auto"}
    assert len(provenance["data"][0]["sha256"]) == 64
    assert str(tmp_path) not in json.dumps(provenance)
    assert f'"{socket.gethostname()}"' not in json.dumps(provenance)


def test_only_the_bulky_files_may_be_absent(finished, tmp_path):
    results = collected(finished(), tmp_path)
    for name in ("per_image.csv", "examples.json", "history.csv", "metrics.csv"):
        (results.folder / name).unlink()
    assert results.per_image.query("attack == 'fgsm' and seed == 1").empty
    assert results.examples == []
    assert results.history.empty
    with pytest.raises(LipbnnError, match=r"metrics\.csv does not exist"):
        results.metrics.head()


class TestReference:
    @pytest.fixture(autouse=True)
    def published(self, finished, tmp_path):
        target = tmp_path / "shipped" / "results" / "reference" / "study"
        target.parent.mkdir(parents=True)
        collected(finished(), tmp_path).folder.rename(target)

    @pytest.mark.parametrize(("shift", "agrees"), [(0, True), (0.029, True), (-0.031, False), (float("nan"), False)])
    def test_the_rule(self, finished, tmp_path, shift, agrees):
        """The seeds' accuracies are 0.01 apart, so the tolerance is 2 × 0.01 + 0.01."""
        table = collected(finished(shift=shift), tmp_path).reference
        assert table["metric"].tolist() == ["clean_accuracy", "adversarial_accuracy"] * 2
        assert table["agrees"].tolist() == [agrees, True] * 2
        assert table["seeds"].tolist() == [3] * 4
        first = table.loc[0, ["reference", "difference", "tolerance"]].tolist()
        assert first == pytest.approx([0.52, shift, 0.03], nan_ok=True)

    def test_only_shared_seeds_are_compared(self, finished, tmp_path):
        table = collected(finished(seeds=(3, 40)), tmp_path).reference
        assert table.loc[0, ["seeds", "ours", "reference", "tolerance"]].tolist() == pytest.approx(
            [1, 0.53, 0.53, 0.03]
        )

    def test_a_study_without_a_reference_is_compared_with_one_that_contains_it(self, finished, tmp_path):
        assert len(collected(replace(finished(), name="part"), tmp_path).reference) == 4
        wider = finished(experiments={"sweep": {}, "more": {}})
        assert collected(replace(wider, name="wider"), tmp_path).reference.empty

    def test_another_study_of_the_same_name_is_not_compared(self, finished, tmp_path):
        assert collected(finished(training={"epochs": 3}), tmp_path).reference.empty


def test_outcomes_stand_by_their_rows_and_widen_the_interval(finished, tmp_path):
    claim = Claim(id="c", words="W.", tests={"metric": "seconds_per_step", "along": "sebr_lambda", "above": 0})
    results = collected(finished(claims=[claim]), tmp_path)
    assert results.claims.loc[0, "high"] == pytest.approx(12.706 * 0.25, rel=1e-4)
    with np.load(results.folder / "outcomes.npz") as file:
        kept = {int(row): values.tolist() for row, values in file.items()}
    rows = results.metrics.query("metric == 'seconds_per_step'")["sebr_lambda"]
    assert kept == {row: [1 - strength, 1 + strength] for row, strength in rows.items()}


def test_the_manual_recomputes_an_interval_from_the_stored_outcomes(finished, tmp_path, monkeypatch):
    claim = Claim(id="c", words="W.", tests={"metric": "clean_accuracy", "along": "sebr_lambda", "above": 0})
    plan, random = finished(claims=[claim]), np.random.default_rng(0)
    ease = {strength: random.random(50) for strength in (0, 0.25)}
    for cell in plan.cells:
        path = layout.evaluation_file(tmp_path, cell.run.name, cell.evaluations[0].name)
        content, right = read_json(path), random.random(50) < ease[cell.run.sebr_lambda]
        content["metrics"][0] |= {"value": right.mean(), "outcomes": pack(right)}
        write_json(path, content)
    results, names = collected(plan, tmp_path), {}
    monkeypatch.chdir(Path(__file__).parents[2])
    exec(re.findall(r"```python\n(.*?)```", Path("docs/methods/verdicts.md").read_text("utf-8"), re.DOTALL)[0], names)
    published = pd.read_csv("results/reference/sebr/claim_cells.csv", index_col="experiment").loc["curve-mlp-mnist"]
    assert (names["low"], names["high"]) == pytest.approx((published.low, published.high))
    sides = (f"metric == 'clean_accuracy' and sebr_lambda == {strength}" for strength in (0.25, 0))
    assert names["interval"](results.folder, *sides) == pytest.approx(results.claims.loc[0, ["low", "high"]].tolist())
