"""The committed references are those of the shipped studies, and stay small."""

import re

import pytest

from lipbnn.results.reading import read_results
from lipbnn.shipped import ROOT
from lipbnn.study.planning import make_plan

REFERENCES = ROOT / "results" / "reference"


@pytest.mark.parametrize("name", sorted(folder.name for folder in REFERENCES.glob("[!.]*")))
def test_a_reference_has_its_studys_claims_and_a_short_page(name):
    claims = read_results(REFERENCES / name).claims
    assert set(zip(claims["claim"], claims["words"], strict=True)) <= {(c.id, c.words) for c in make_plan(name).claims}
    page = (REFERENCES / name / "README.md").read_text(encoding="utf-8")
    assert len(re.sub(r"(?s)<details>.*?</details>", "", page).splitlines()) < 800


def test_the_references_stay_small():
    sizes = [path.stat().st_size for path in REFERENCES.rglob("*") if path.is_file()]
    assert len(sizes) < 300 and sum(sizes) < 22e6
