"""Making a reference from a finished study."""

import os
import re
import shutil

import pandas as pd
import pytest
import yaml

from lipbnn.cli import main
from lipbnn.errors import LipbnnError
from lipbnn.files import read_json, write_json
from lipbnn.report.publish import publish
from lipbnn.report.tables.formats import to_markdown
from lipbnn.results.reading import read_results
from tests.report.tables.finished import contents, finish

pytestmark = pytest.mark.usefixtures("no_pixels")


@pytest.fixture
def finished(everything, tmp_path):
    return finish(shutil.copytree(everything.folder, tmp_path / "my study", copy_function=shutil.copyfile))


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


def test_a_users_file_and_the_study_itself_are_never_replaced(finished, tmp_path):
    (tmp_path / "thesis").mkdir()
    (tmp_path / "thesis" / "README.md").write_text("mine")
    for target, message in {tmp_path / "thesis": "did not write", finished: "overlap", tmp_path: "overlap"}.items():
        with pytest.raises(LipbnnError, match=message):
            publish(finished, target)
    assert contents(tmp_path / "thesis") == {"README.md": b"mine"}
