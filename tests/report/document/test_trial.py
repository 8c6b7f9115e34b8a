"""What must not be overlooked: that a study is a trial, and the notes of its jobs."""

import csv
import re
from html import unescape

import pytest
from matplotlib.text import Text

from lipbnn.errors import LipbnnError
from lipbnn.files import read_json, write_json
from lipbnn.report.build import write_report
from lipbnn.report.figures.write import drawings, finished
from lipbnn.report.publish import publish
from lipbnn.report.selection import read_selection
from lipbnn.report.tables import main_table
from lipbnn.report.tables.writing import write_tables
from lipbnn.results.reading import read_results

ODD = "<i>3 files</i> & $x$ *were* {{ left }} out."
STUDY = {
    "experiments": {
        "e": {
            "dataset": "mnist",
            "prior_variance": [0.1, 1],
            "seed": [1, 2],
            "training": {"epochs": 1},
            "attacks": [{"method": "pgd_sign"}],
            "report": {"published": "blaas"},
        }
    },
    "claims": [
        {
            "id": "a",
            "words": "It learns.",
            "tests": [{"metric": "clean_accuracy", "each": "prior_variance", "above": 0}],
        }
    ],
}


def amend(path, **keys):
    write_json(path, read_json(path) | keys)


def drawn(folder):
    return {item["kind"]: (item, drawing) for item, drawing in drawings(read_selection(read_results(folder)))}


@pytest.fixture(scope="module")
def trial(made_up, tmp_path_factory):
    folder = made_up(tmp_path_factory.mktemp("trial"), STUDY)
    amend(folder / "study.json", trial=True)
    (data,) = read_json(folder / "provenance.json")["data"]
    notes = [{"text": f"Note: {ODD} Set `a<b`.", "about": "<i>mine"}]
    (jobs,) = read_json(folder / "provenance.json")["environments"]
    amend(folder / "provenance.json", environments=[jobs, jobs | {"cpu": "Slide rule"}])
    amend(folder / "provenance.json", notes=notes, data=[data | {"summary": f"Summary: {ODD}"}])
    write_tables(folder)
    write_json(folder / "figures" / "index.json", {"items": []})
    write_report(folder)
    return folder


def test_every_table_of_a_trial_says_so_and_judges_nothing(trial):
    files = [file for file in (trial / "tables").iterdir() if file.suffix != ".json"]
    assert {"claims.md", "e-published.tex"} <= {file.name for file in files}
    for text in [main_table(trial), *(file.read_text(encoding="utf-8") for file in files)]:
        assert "not a result" in text
        assert not re.search(r"holds|fails|inconclusive|†|dagger|cells match", text)
    (claim,) = csv.DictReader((trial / "tables" / "claims.csv").read_text(encoding="utf-8").splitlines())
    assert (claim["Claim"], claim["Compares"]) == ("It learns.", "2 cells")


def test_every_figure_of_a_trial_is_stamped(trial):
    figures = drawn(trial)
    assert set(figures) == {"overview", "constant", "tradeoff", "margin", "examples"}
    for item, drawing in figures.values():
        assert "not a result" in finished(item, drawing)["caption"]
        assert "Trial, not a result" in [text.get_text() for text in drawing.figure.findobj(Text)]


def test_the_page_opens_with_the_trial_and_the_notes_as_text(trial):
    page = (trial / "report.html").read_text(encoding="utf-8")
    top, rest = unescape(page).split("</header>")
    assert "Trial, not a result" in top and f"Note: {ODD} Set <code>a<b</code>." in top
    assert re.search("different processors: Abacus.* and Slide rule", top)
    assert f"Summary: {ODD}" in rest.split("Provenance</h3>")[1]
    assert "<i>" not in page and "verdict" not in rest.lower()


def test_a_trial_is_not_published(trial, tmp_path):
    with pytest.raises(LipbnnError, match="holds a trial"):
        publish(trial, tmp_path / "reference")
    assert not (tmp_path / "reference").exists()


def test_a_table_of_features_is_not_drawn_as_pictures(made_up, tmp_path):
    folder = made_up(tmp_path, {"experiments": {"e": {"training": {"epochs": 1}, "attacks": [{"method": "fgsm"}]}}})
    assert set(drawn(folder)) == {"examples"}
    (data,) = read_json(folder / "provenance.json")["data"]
    amend(folder / "provenance.json", data=[data | {"features": True}])
    assert not drawn(folder)
