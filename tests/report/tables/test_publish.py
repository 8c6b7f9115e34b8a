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
from lipbnn.results.reading import read_results


@pytest.fixture
def finished(everything, tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)
    folder = shutil.copytree(everything.folder, tmp_path / "my study", copy_function=shutil.copyfile)
    figure = {
        "name": "curve",
        "kind": "epsilon",
        "section": "Table 2",
        "experiments": [],
        "title": "A [b]",
        "caption": "c",
    }
    write_json(folder / "figures" / "index.json", {"items": [figure]})
    for name in ("figures/curve.png", "figures/curve.pdf", "tables/.snakemake_timestamp", "report.html"):
        (folder / name).touch()
    os.utime(folder / "metrics.csv", (1000, 1000))
    return folder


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
    assert "### MNIST, beside the paper" in readme
    assert "Prior variance: settings" in (target / "settings.md").read_text(encoding="utf-8")
    assert "![A \\[b\\]](figures/curve.png)" in readme
    shown = {
        item["kind"]
        for name, item in everything.items.items()
        if everything.text(name, "md").split("\n\n")[1] in readme
    }
    assert {"claims", "published", "masking", "certificate"} <= shown and not shown & {"claim_cells", "calibration"}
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


def test_an_old_reference_is_replaced_whole_or_not_at_all(finished, tmp_path, monkeypatch):
    target = tmp_path / "reference" / "mine"
    publish(finished, target)
    first = contents(target)
    (target / "stale.txt").touch()

    def full_disk(*_):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch, pytest.raises(LipbnnError, match="No space left"):
        patch.setattr(shutil, "copyfile", full_disk)
        publish(finished, target)
    assert contents(target) == first | {"stale.txt": b""}
    publish(finished, target)
    assert contents(target) == first and list(target.parent.iterdir()) == [target]


@pytest.mark.parametrize("name", ["report.html", "claims.csv", "figures/curve.png"])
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
    assert readme("whole", "--part-of", str(tmp_path / "whole.yaml")).split("\n\n")[1:3] == [
        "**This reference is partial.** Of the study whole, it lacks:",
        "- priors: 16 of 40 runs (seed 7, seed 8)\n- later: every run",
    ]
    assert "partial reference" in capsys.readouterr().out


def test_only_a_reference_is_ever_replaced(finished, tmp_path):
    (tmp_path / "thesis").mkdir()
    (tmp_path / "thesis" / "draft.tex").touch()
    for target, message in {tmp_path / "thesis": "is no reference", finished: "overlap", tmp_path: "overlap"}.items():
        with pytest.raises(LipbnnError, match=message):
            publish(finished, target)
