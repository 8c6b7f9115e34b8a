import csv

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lipbnn.results.csv_files import read_csv, write_csv


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.text("=+-@' \t\n,\"1.eNAé", min_size=1, max_size=5), min_size=1, max_size=8), st.floats(allow_nan=False)
)
def test_text_and_numbers_come_back(tmp_path_factory, texts, number):
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    write_csv(path, pd.DataFrame({"=text": texts, "value": number}))
    frame = read_csv(path, text=["=text"])
    assert frame["=text"].tolist() == texts
    assert frame["value"].tolist() == pytest.approx([number] * len(texts), rel=1e-12)


def test_formulas_are_escaped_and_numbers_are_not(tmp_path):
    cells = ["=A1", " +A1", "-2+3", "@x", "\tx", "a\r=A1", "-0.12", "it's"]
    write_csv(tmp_path / "table.csv", pd.DataFrame({"=head": cells, "number": -1.5}))
    with (tmp_path / "table.csv").open(newline="") as file:
        first, second = zip(*csv.reader(file), strict=True)
    assert first == ("'=head", "'=A1", "' +A1", "'-2+3", "'@x", "'\tx", "a\n=A1", "-0.12", "it's")
    assert set(second[1:]) == {"-1.5"}
