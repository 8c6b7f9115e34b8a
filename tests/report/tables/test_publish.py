"""Making a reference from a finished study."""

import os
import re
import shutil
from copy import deepcopy
from dataclasses import replace

import pandas as pd
import pytest
import yaml
from matplotlib.figure import Figure

from lipbnn.cli import main
from lipbnn.errors import LipbnnError
from lipbnn.files import read_json, write_json
from lipbnn.report.publish import publish, rebuild
from lipbnn.report.tables.formats import to_markdown
from lipbnn.results.reading import read_outcomes, read_results
from lipbnn.results.verdicts import judge_claims
from lipbnn.study.planning import make_plan


@pytest.fixture
def finished(everything, tmp_path):
    return finish(shutil.copytree(everything.folder, tmp_path / "my study", copy_function=shutil.copyfile))


def finish(folder):
    """With a stand-in for each figure that a reference cannot draw again."""
    results = read_results(folder)
    figures = [
        {
            "name": f"{name}-norms",
            "kind": "norms",
            "section": "",
            "experiments": [name],
            "title": "A [b]",
            "caption": "",
        }
        for name in results.history["experiment"].unique()
    ]
    write_json(folder / "figures" / "index.json", {"items": figures})
    for figure in figures:
        (folder / "figures" / f"{figure['name']}.png").write_text(str(results.history["seed"].nunique()))
    (folder / "report.html").touch()
    os.utime(folder / "metrics.csv", (1000, 1000))
    return folder


@pytest.fixture(autouse=True)
def no_pixels(monkeypatch):
    """Rendering is tested elsewhere, and takes long."""
    monkeypatch.setattr("os.fsync", lambda _: None)
    monkeypatch.setattr("lipbnn.report.publish._small_png", lambda _: b"")
    monkeypatch.setattr("lipbnn.report.figures.plot.plot", lambda *_, **__: Figure())


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_reference_is_readable_and_shows_its_origin_tables_and_figures(everything, finished, tmp_path):
    target = tmp_path / "reference" / "mine"
    publish(finished, target)
    assert not [name for name in contents(target) if name.endswith((".html", ".pdf", "timestamp"))]
    ours, theirs = read_results(finished), read_results(target)
    minor = ["adversarial_brier", "adversarial_ece"]
    minor += [f"adversarial_{part}_uncertainty" for part in ("total", "aleatoric", "epistemic")]
    assert theirs.metrics.equals(ours.metrics[~ours.metrics["metric"].isin(minor)].reset_index(drop=True))
    assert theirs.study == ours.study and theirs.history.empty and not ours.history.empty

    readme = (target / "README.md").read_text(encoding="utf-8")
    assert readme.startswith("# All &lt;of&gt; it") and "c0ffee" in readme and "Abacus" in readme
    verdict = "| SEBR helps. | **depends on the test** | holds: paper; fails: audit |"
    order = ("“SEBR helps.”", "![", verdict, "<details><summary>How each", "Beside the paper")
    places = [readme.index(text) for text in order]
    assert places == sorted(places) and "![A \\[b\\]](figures/norms-norms.png)" in readme
    assert "Prior variance: settings" in (target / "settings.md").read_text(encoding="utf-8")
    shown = {table.kind for table in everything.tables.values() if to_markdown(table).split("\n\n")[1] in readme}
    assert {"verdicts", "claims", "published", "masking", "certificate"} <= shown and not shown & {
        "claim_cells",
        "calibration",
    }
    assert all((target / link).exists() for link in re.findall(r"\]\((.*?)\)", readme))


def test_a_part_that_another_reference_has_is_linked_and_not_copied(finished, tmp_path):
    part, whole = tmp_path / "reference" / "the part", tmp_path / "reference" / "whole"
    publish(finished, part)
    study, rows = read_json(part / "study.json"), pd.read_csv(part / "metrics.csv", dtype=str)
    write_json(part / "study.json", study | {"experiments": {"priors": study["experiments"]["priors"]}})
    rows = rows[rows["experiment"] == "priors"]
    for values, is_linked in ((rows["value"], True), ("0.5", False)):
        rows.assign(value=values).to_csv(part / "metrics.csv", index=False)
        publish(finished, whole)
        assert ("(../the%20part/README.md)" in (whole / "README.md").read_text(encoding="utf-8")) == is_linked
        assert bool(list(whole.glob("tables/priors-*"))) != is_linked


def test_what_a_study_says_of_an_experiment_stands_above_its_tables(study, tmp_path):
    shared = {"seed": 1, "attacks": [], "lipschitz": False, "report": {"section": "Both"}}
    made = study({"a": shared | {"title": "A*", "description": "Only a <guess>."}, "silent": shared})
    publish(finish(made.folder), tmp_path / "reference")
    page = (tmp_path / "reference" / "README.md").read_text(encoding="utf-8")
    assert "## Both\n\n**A\\*:** Only a &lt;guess&gt;.\n\n" in page


def test_no_colon_follows_a_title_or_note_that_is_a_question(study, tmp_path):
    asked = {"title": "Why?", "description": "Because.", "report": {"section": "Both"}, "prior_variance": [0.1, 1]}
    test = {"metric": "clean_accuracy", "each": "prior_variance", "above": 0, "note": "Does it?"}
    claim = {"id": "a", "words": "It learns.", "tests": [test]}
    publish(finish(study({"a": asked}, claims=[claim]).folder), tmp_path / "reference")
    page = (tmp_path / "reference" / "README.md").read_text(encoding="utf-8")
    assert "**Why?** Because." in page and "| Does it? " in page and "?:" not in page


def test_an_old_reference_is_replaced_whole_or_not_at_all_and_a_users_files_stay(finished, tmp_path, monkeypatch):
    target = tmp_path / "reference" / "mine"
    publish(finished, target)
    first = contents(target)
    for name in ("notes.txt", "figures/mine.png", "tables/mine.csv"):
        first[name] = b"mine"
        (target / name).write_bytes(b"mine")

    def full_disk(*_):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch, pytest.raises(LipbnnError, match="No space left"):
        patch.setattr("os.fsync", full_disk)
        publish(finished, target)
    assert contents(target) == first
    publish(finished, target)
    assert contents(target) == first and list(target.parent.iterdir()) == [target]


@pytest.mark.parametrize("name", ["report.html", "claims.csv", "figures/norms-norms.png"])
def test_an_unfinished_study_is_refused(finished, tmp_path, name):
    (finished / name).unlink()
    with pytest.raises(LipbnnError, match=f"not finished: {name} is missing"):
        publish(finished, tmp_path / "reference")
    assert not (tmp_path / "reference").exists()


def test_a_report_of_earlier_numbers_is_refused(finished, tmp_path):
    os.utime(finished / "report.html", (0, 0))
    with pytest.raises(LipbnnError, match=r"report\.html is older"):
        publish(finished, tmp_path / "reference")


def test_a_part_of_a_study_says_what_it_lacks(everything, finished, tmp_path, capsys):
    own = everything.folder.with_suffix(".yaml")
    whole = yaml.safe_load(own.read_text())
    whole["experiments"]["priors"]["seed"] = [1, 2, 6, 7, 8]
    whole["experiments"]["later"] = {}
    (tmp_path / "whole.yaml").write_text(yaml.safe_dump(whole, sort_keys=False))
    finished.rename(tmp_path / "mine")

    def readme(name, *options):
        main(["publish", str(own), "--results", str(tmp_path), *options])
        return (tmp_path / "reference" / name / "README.md").read_text(encoding="utf-8")

    assert "partial" not in readme("mine") + capsys.readouterr().out
    top = readme("whole", "--part-of", str(tmp_path / "whole.yaml")).split("![")[0]
    assert "is partial" in top and "\n- priors: 16 of 40 runs (seed 7, seed 8)\n- later: every run\n" in top
    assert "partial reference" in capsys.readouterr().out


class TestAdding:
    @pytest.fixture(scope="class")
    @staticmethod
    def parts(study):
        """Three experiments, each by itself and all as one study, whose claims are within one part or across all."""
        common = {"sebr_lambda": [0, 0.02], "lipschitz": False, "attacks": {"method": "fgsm", "epsilon": [0.1, 0.2]}}
        experiments = {
            "a": common | {"training": {"track_norms": True}},
            "b": common | {"dataset": "fashion-mnist"},
            "c": common | {"grid": {"norm": {"1.10": {"model": "lenet"}, "=2": {"model": "mlp-1200"}}}},
        }
        test = {"metric": "adversarial_accuracy", "where": {"attack": "fgsm"}, "along": "sebr_lambda", "above": 0}
        own = {"id": "own", "words": "In a.", "tests": test | {"experiment": "a", "each": "epsilon"}}
        both = {"id": "both", "words": "In both.", "tests": [own["tests"], own["tests"] | {"experiment": "b"}]}
        minor = {"id": "minor", "words": "In all.", "tests": test | {"metric": "adversarial_ece", "each": "epsilon"}}
        minor["tests"] |= {"experiment": ["a", "b"], "each": ["experiment", "epsilon"], "protocol": "ece"}
        tables = {"mine": {"experiment": ["a", "b"], "rows": ["dataset"], "columns": [{"metric": "clean_accuracy"}]}}
        whole = study(experiments, title="Whole", claims=[own, both, minor], tables=tables)
        folders = {
            name: finish(study({name: one}, claims=[own] * (name == "a")).folder) for name, one in experiments.items()
        }
        for name, folder in folders.items():
            provenance = read_json(folder / "provenance.json") | {"commit": f"of-{name}"}
            write_json(folder / "provenance.json", provenance | {"notes": [{"text": f"Mind {name}.", "about": ""}]})
        return folders, finish(whole.folder), make_plan(str(whole.folder.with_suffix(".yaml")))

    def test_parts_in_any_order_give_the_reference_of_the_whole(self, parts, tmp_path):
        folders, whole, plan = parts
        expected, target = tmp_path / "one" / "whole", tmp_path / "other" / "whole"
        publish(whole, expected, plan)
        lacks = [publish(folders[name], target, plan, add=True) for name in "acb"]
        assert lacks == [["b: every run", "c: every run"], ["b: every run"], []]
        ours, theirs = contents(target), contents(expected)
        compared = [name for name in theirs if name.endswith(".csv") and name != "reference.csv"]  # It has no rows.
        assert {"tables/a-norms.csv", "tables/mine.csv"} <= set(compared)
        assert read_results(target).claim_cells["images"].tolist() == [50] * 6 + [0] * 4
        assert {name: ours[name] for name in compared} == {name: theirs[name] for name in compared}
        assert read_results(target).study == read_results(expected).study and ours.keys() == theirs.keys()
        readme, provenance = ours["README.md"].decode(), read_results(target).provenance
        assert readme.split("## Origin")[0].count("![") == theirs["README.md"].decode().count("![")
        assert re.findall(r"Mind (.)", readme) == [*"acb"]
        assert re.findall(r"(\w+): collected at commit of-(.)", readme) == [("a", "a"), ("c", "c"), ("rest", "b")]
        assert provenance["seconds"] == read_results(expected).provenance["seconds"]
        assert sum(jobs["seconds"] for jobs in provenance["environments"]) == provenance["seconds"]

    def test_a_reference_keeps_the_outcomes_behind_its_intervals_and_no_others(self, parts, tmp_path):
        _, whole, plan = parts
        publish(whole, tmp_path / "whole", plan)
        reference = read_results(tmp_path / "whole")
        outcomes = read_outcomes(reference)
        again = judge_claims(plan.claims, reference.metrics, outcomes)[1]
        for column in ("low", "high", "images"):
            assert again[column].tolist() == pytest.approx(read_results(whole).claim_cells[column].tolist())
        rows = reference.metrics.loc[list(outcomes)]
        assert set(rows["experiment"]) == {"a", "b"} and set(rows["attack"]) == {"fgsm"} and len(rows) == 2 * 2 * 2 * 3

    def test_a_reference_is_rebuilt_from_its_own_files(self, parts, tmp_path):
        _, whole, plan = parts
        publish(whole, target := tmp_path / "whole", plan)
        before = contents(target)
        for name in ("README.md", "tables/mine.csv"):
            (target / name).unlink()
        rebuild(target, plan)
        after = contents(target)
        assert after.keys() == before.keys()
        assert all(after[name] == before[name] for name in before if name.endswith((".md", "metrics.csv", "mine.csv")))
        assert after["figures/a-norms.png"] == b"3"

    def test_a_redrawn_reference_has_the_words_and_claims_of_today(self, parts, tmp_path, capsys):
        folders, whole, _ = parts
        study, file = yaml.safe_load(whole.with_suffix(".yaml").read_text()), tmp_path / "today.yaml"
        study["claims"][0] |= {"id": "renamed", "words": "Anew."}

        def redraw():
            file.write_text(yaml.safe_dump(study, sort_keys=False))
            return main(["publish", str(file), "--redraw", "--results", str(tmp_path)])

        assert redraw() == 1 and "no reference" in capsys.readouterr().err
        publish(folders["a"], target := tmp_path / "reference" / "today")
        (target / "outcomes.npz").unlink()
        old = read_results(target).claims[["low", "images"]]
        assert redraw() == 0 and "**Anew.**" in (target / "README.md").read_text(encoding="utf-8")
        assert read_results(target).claims[["low", "images"]][:1].equals(old)
        before, study["experiments"]["a"]["training"]["epochs"] = contents(target), 7
        assert redraw() == 1 and "no longer asks for" in capsys.readouterr().err and contents(target) == before

    def test_a_corrected_description_reaches_an_experiment_that_was_published_before(self, parts, tmp_path):
        folders, _, plan = parts
        publish(folders["a"], tmp_path / "whole", plan)
        plan = deepcopy(plan)
        plan.experiments["a"].settings["description"] = "As corrected."
        publish(folders["c"], tmp_path / "whole", plan, add=True)
        assert "As corrected." in (tmp_path / "whole" / "README.md").read_text(encoding="utf-8")

    def test_a_verdict_whose_rule_has_changed_is_judged_again(self, parts, tmp_path):
        folders, _, plan = parts
        publish(folders["a"], tmp_path / "whole", plan)
        own = plan.claims[0].model_copy(update={"tests": (plan.claims[0].tests[0].model_copy(update={"above": 0.9}),)})
        assert read_results(tmp_path / "whole").claims["verdict"].tolist() == ["holds"]
        publish(folders["c"], tmp_path / "whole", replace(plan, claims=(own,)), add=True)
        assert read_results(tmp_path / "whole").claims["verdict"].tolist() == ["fails"]

    @pytest.mark.parametrize(
        ("name", "change", "message"),
        [
            ("b", {"attacks": {"method": "fgsm", "epsilon": 0.01}}, "in its attacks"),
            ("b", {"dataset": "mnist"}, "in its runs"),
            ("typo", {}, "has no experiment typo"),
        ],
    )
    def test_a_part_with_other_settings_is_refused(self, study, parts, tmp_path, name, change, message):
        folders, _, plan = parts
        publish(folders["a"], tmp_path / "whole", plan)
        settings = yaml.safe_load(folders["b"].with_suffix(".yaml").read_text())["experiments"]["b"]
        with pytest.raises(LipbnnError, match=message):
            publish(finish(study({name: settings | change}).folder), tmp_path / "whole", plan, add=True)

    def test_without_its_outcomes_a_verdict_stays_and_one_that_is_judged_again_says_so(self, parts, tmp_path):
        folders, _, plan = parts
        publish(folders["a"], tmp_path / "whole", plan)
        before = pd.read_csv(tmp_path / "whole" / "claim_cells.csv")
        (tmp_path / "whole" / "outcomes.npz").unlink()
        publish(folders["b"], tmp_path / "whole", plan, add=True)
        after = pd.read_csv(tmp_path / "whole" / "claim_cells.csv")
        assert after["low"][:2].tolist() == pytest.approx(before["low"].tolist())
        assert after["images"].tolist()[:6] == [50, 50, 0, 0, 50, 50]
        assert "but not the choice of test" in (tmp_path / "whole" / "README.md").read_text(encoding="utf-8")

    @pytest.fixture
    def some_of_a(self, study, parts):
        settings = yaml.safe_load(parts[0]["a"].with_suffix(".yaml").read_text())["experiments"]["a"]
        return lambda **change: finish(study({"a": settings | change}).folder)

    @pytest.mark.parametrize("later", [[6], [2, 6], [1, 2, 6]])
    def test_seeds_that_come_later_give_the_numbers_and_verdicts_of_all(self, parts, some_of_a, tmp_path, later):
        folders, _, plan = parts
        expected, target = tmp_path / "one" / "whole", tmp_path / "other" / "whole"
        for reference, additions in {
            expected: [folders["a"]],
            target: [some_of_a(seed=s) for s in ([1, 2], later)],
        }.items():
            for folder in [folders["b"], *additions]:
                lacks = publish(folder, reference, plan, add=True)
            assert lacks == ["c: every run"]
        ours, theirs = read_results(target), read_results(expected)
        assert ours.claims.equals(theirs.claims) and ours.claim_cells.equals(theirs.claim_cells)
        assert ours.study == theirs.study and ours.provenance["settings"] == theirs.provenance["settings"]
        assert sorted(contents(target)["metrics.csv"].splitlines()) == sorted(
            contents(expected)["metrics.csv"].splitlines()
        )
        assert [part["experiments"] for part in ours.provenance["earlier"]] == [["b"], ["a"]][: 1 + (len(later) < 3)]

    def test_a_figure_is_drawn_again_for_all_seeds(self, parts, some_of_a, tmp_path):
        for seeds in ([1, 2], [6]):
            publish(some_of_a(seed=seeds), tmp_path / "whole", parts[2], add=True)
        captions = {item["kind"]: item["caption"] for item in read_json(tmp_path / "whole/figures/index.json")["items"]}
        assert "3 seeds" in captions["epsilon"]
        assert "runs of a," in (tmp_path / "whole/README.md").read_text("utf-8")

    @pytest.mark.parametrize(
        ("first", "second", "message"),
        [
            ({"attacks": {"method": "fgsm", "epsilon": 0.3}}, {}, "differ from the new ones in their attacks"),
            ({"sebr_lambda": 0}, {}, "all its runs"),
            ({}, {"sebr_lambda": 0}, "all its runs"),
        ],
    )
    def test_seeds_that_do_not_fit_together_are_refused(self, parts, some_of_a, tmp_path, first, second, message):
        publish(some_of_a(seed=[1, 2], **first), tmp_path / "whole", parts[2])
        before = contents(tmp_path)
        with pytest.raises(LipbnnError, match=message):
            publish(some_of_a(seed=6, **second), tmp_path / "whole", parts[2], add=True)
        assert contents(tmp_path) == before

    def test_a_setting_that_an_earlier_release_lacked_counts_as_its_default(self, parts, some_of_a, tmp_path):
        target, later, plan = tmp_path / "whole", some_of_a(seed=6), parts[2]
        publish(some_of_a(seed=[1, 2]), target, plan)
        study = read_json(target / "study.json")
        settings = study["experiments"]["a"]["settings"]
        (attack,) = settings["attacks"]

        assert attack["prediction"].pop("shared") is False
        write_json(target / "study.json", study)
        with pytest.raises(LipbnnError, match="differ from the new ones in their attacks"):
            publish(later, target, plan, add=True)

        attack["prediction"]["shared"] = False
        del settings["prediction"]["shared"], settings["shift"], settings["metrics"], attack["norm"], attack["knows"]
        write_json(target / "study.json", study)
        publish(later, target, plan, add=True)
        assert read_results(target).study["experiments"]["a"]["seeds"] == [1, 2, 6]


def test_a_users_file_and_the_study_itself_are_never_replaced(finished, tmp_path):
    (tmp_path / "thesis").mkdir()
    (tmp_path / "thesis" / "README.md").write_text("mine")
    for target, message in {tmp_path / "thesis": "did not write", finished: "overlap", tmp_path: "overlap"}.items():
        with pytest.raises(LipbnnError, match=message):
            publish(finished, target)
    assert contents(tmp_path / "thesis") == {"README.md": b"mine"}
